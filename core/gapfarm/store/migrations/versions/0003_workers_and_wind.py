"""When workers were last heard and how they went, imported workers, and retries that run alone.

Also scores of wind speed and direction, which have no z-units, and StationFill's third revision.
"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0003"
down_revision = "0002"

JSON = sa.JSON().with_variant(JSONB(), "postgresql")


def upgrade() -> None:
    _describe_workers()
    _mark_imported_workers()
    _stop_abandoned_attempts()
    op.add_column("links", _flag("retried"))
    op.add_column("jobs", _flag("put_off"))
    op.create_index("ix_jobs_put_off", "jobs", ["put_off"])
    op.add_column("sweeps", sa.Column("races", JSON))
    with op.batch_alter_table("variable_scores") as table:
        for name in ("mae", "rmse"):
            table.alter_column(name, existing_type=sa.Float(), nullable=True)
    _reopen_for_stationfill()


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())


def _describe_workers() -> None:
    op.add_column("workers", sa.Column("heard_at", sa.Double()))
    op.add_column("workers", sa.Column("broker_fault", sa.Text()))
    op.add_column("workers", _flag("has_left"))
    op.add_column("workers", _flag("imported"))


def _mark_imported_workers() -> None:
    """They declared nothing here, and ran no job of this farm's own.

    Nor did a worker of schema 0001 declare anything. Its class is known by the lack of a module.
    """
    op.execute(
        """UPDATE workers SET imported = true
        WHERE fault IS NULL
        AND id NOT IN (SELECT worker_id FROM abilities)
        AND NOT EXISTS (SELECT 1 FROM attempts JOIN jobs ON jobs.id = job_id
            WHERE worker_id = workers.id AND NOT jobs.imported)
        AND hardware IN
            (SELECT name FROM hardware_classes WHERE CAST(facts AS text) LIKE '%"module"%')"""
    )


def _stop_abandoned_attempts() -> None:
    """Their jobs were cancelled after their workers had died, so nobody was left to say so."""
    op.execute(
        """UPDATE attempts SET outcome = 'stopped' WHERE outcome = 'running' AND NOT EXISTS
        (SELECT 1 FROM jobs WHERE id = job_id AND jobs.attempts = number AND state = 'running')"""
    )


def _reopen_for_stationfill() -> None:
    """No worker has its revision 2 any more, so sweeps that still need that are planned again."""
    op.execute(
        """UPDATE sweeps SET planned = false WHERE id IN (
        SELECT sweep_id FROM links JOIN jobs ON id = job_id
        WHERE model = 'StationFill' AND state NOT IN ('done', 'failed'))"""
    )
    sweeps = sa.table(
        "sweeps", sa.column("id"), sa.column("planned", sa.Boolean), sa.column("revisions", JSON)
    )
    connection = op.get_bind()
    unplanned = sa.select(sweeps.c.id, sweeps.c.revisions).where(~sweeps.c.planned)
    for sweep_id, revisions in connection.execute(unplanned).all():
        if revisions and "StationFill" in revisions:
            own = sweeps.update().where(sweeps.c.id == sweep_id)
            connection.execute(own.values(revisions=revisions | {"StationFill": 3}))
