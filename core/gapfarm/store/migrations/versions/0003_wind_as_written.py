"""When workers were last heard and how they went, imported workers, and retries that run alone."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _describe_workers()
    _mark_imported_workers()
    _stop_abandoned_attempts()
    op.add_column("links", _flag("retried"))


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
