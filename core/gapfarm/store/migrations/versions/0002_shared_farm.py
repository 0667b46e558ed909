"""Results that stand, sweeps' origins and limits, workers' abilities, and scores of totals."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0002"
down_revision = "0001"

JSON = sa.JSON().with_variant(JSONB(), "postgresql")
_AGGREGATES = (
    "bias",
    "fill_total",
    "truth_total",
    "fill_spread",
    "truth_spread",
    "extremes_mae",
    "extremes_days",
)


def upgrade() -> None:
    _add_columns()
    _add_tables()
    _let_results_stand()
    _reopen_for_stationfill()
    _state_requirements()
    _keep_protocols()
    op.execute(
        """UPDATE links SET
        timeout_s = (SELECT timeout_s FROM jobs WHERE id = job_id),
        memory_limit_mb = (SELECT memory_limit_mb FROM jobs WHERE id = job_id)"""
    )
    # Which sweep dropped a job was not recorded, so it goes to those that have its series.
    op.execute(
        """INSERT INTO dropped_links (sweep_id, job_id)
        SELECT DISTINCT s.sweep_id, j.id FROM jobs j JOIN sweep_stations s ON s.series = j.series
        WHERE NOT EXISTS (SELECT 1 FROM links WHERE job_id = j.id)"""
    )


def _add_columns() -> None:
    op.add_column("jobs", sa.Column("result", sa.Integer()))
    op.add_column("jobs", sa.Column("requirement", sa.String(), nullable=False, server_default=""))
    op.add_column("jobs", sa.Column("remeasures", sa.Integer(), nullable=False, server_default="0"))
    op.add_column(
        "jobs", sa.Column("imported", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.drop_index("ix_jobs_next", "jobs")
    for table, name in (("jobs", "measured"), ("jobs", "alone"), ("links", "measured")):
        op.add_column(
            table, sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.true())
        )
    order = ["state", "hardware", "alone", "place", "remeasures", "id"]
    op.create_index("ix_jobs_next", "jobs", order)
    op.add_column("workers", sa.Column("slots", sa.Integer(), nullable=False, server_default="1"))
    op.add_column("links", sa.Column("timeout_s", sa.Float(), nullable=False, server_default="0"))
    op.add_column("links", sa.Column("memory_limit_mb", sa.Float()))
    op.add_column(
        "links", sa.Column("satisfied", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column("sweeps", sa.Column("submitter", sa.String()))
    op.add_column("sweeps", sa.Column("source", sa.String()))
    op.add_column("sweeps", sa.Column("revisions", JSON))
    op.add_column("sweeps", sa.Column("problem", sa.Text()))
    op.add_column("workers", sa.Column("fault", sa.Text()))
    op.add_column("workers", sa.Column("power_w", sa.Float()))
    op.add_column("workers", sa.Column("temperature_c", sa.Float()))
    op.add_column("attempts", sa.Column("mae_by_epochs", JSON))
    for name in _AGGREGATES:
        op.add_column("variable_scores", sa.Column(name, sa.Float()))
    for cost in ("s", "ram_mb", "power_w", "energy_j", "net_energy_j"):
        op.add_column("attempts", sa.Column(f"startup_{cost}", sa.Float()))


def _add_tables() -> None:
    def owner(name: str, table: str) -> sa.Column[int]:
        key = sa.ForeignKey(f"{table}.id", ondelete="CASCADE")
        return sa.Column(name, sa.Integer(), key, primary_key=True)

    requirement = sa.Column("requirement", sa.String(), primary_key=True)
    op.create_table("abilities", owner("worker_id", "workers"), requirement)
    op.create_table("dropped_links", owner("sweep_id", "sweeps"), owner("job_id", "jobs"))
    op.create_index("ix_dropped_links_job_id", "dropped_links", ["job_id"])
    hardware = sa.Column("hardware", sa.String(), primary_key=True)
    op.create_table("helpers", owner("sweep_id", "sweeps"), hardware)


def _keep_protocols() -> None:
    """Sweeps go on as they began: a search in each case, and every job measured but the masks."""
    op.execute("UPDATE jobs SET measured = false, alone = false WHERE kind = 'mask'")
    op.execute("UPDATE links SET measured = false WHERE role = 'mask'")
    sweeps = sa.table("sweeps", sa.column("id"), sa.column("spec", JSON))
    connection = op.get_bind()
    for sweep_id, spec in connection.execute(sa.select(sweeps)).all():
        own = sweeps.update().where(sweeps.c.id == sweep_id)
        tune = spec["tune"] and spec["tune"] | {"pool": "none"}
        connection.execute(own.values(spec=spec | {"measure": "all", "tune": tune}))


def _let_results_stand() -> None:
    """This also brings back the results that a cancelled or failed retry had hidden."""
    op.execute(
        """UPDATE jobs SET result =
        (SELECT max(number) FROM attempts WHERE job_id = jobs.id AND outcome = 'done')"""
    )
    op.execute(
        """UPDATE jobs SET state = 'done'
        WHERE result IS NOT NULL AND state IN ('failed', 'cancelled')"""
    )


def _reopen_for_stationfill() -> None:
    """No worker has its revision 1 any more, so sweeps that still need that are planned again."""
    op.execute(
        """UPDATE sweeps SET planned = false WHERE id IN (
        SELECT sweep_id FROM links JOIN jobs ON id = job_id
        WHERE model = 'StationFill' AND state NOT IN ('done', 'failed'))"""
    )


def _state_requirements() -> None:
    """Each job's spec says what it needs, and each sweep's jobs which revisions it was for."""
    jobs = sa.table(
        "jobs",
        sa.column("id"),
        sa.column("model"),
        sa.column("requirement"),
        sa.column("spec", JSON),
    )
    links = sa.table("links", sa.column("sweep_id"), sa.column("job_id"))
    sweeps = sa.table("sweeps", sa.column("id"), sa.column("revisions", JSON))
    model_revision = jobs.c.spec["revision"].as_integer()
    pattern = jobs.c.spec["scenario"]["pattern"].as_string()
    requirement = sa.case(
        (
            jobs.c.model.is_not(None),
            sa.cast(jobs.c.model, sa.String) + " revision " + sa.cast(model_revision, sa.String),
        ),
        (pattern.in_(["blocks", "cells"]), "the pypots runtime"),
        else_="the numpy runtime",
    )
    op.execute(jobs.update().values(requirement=requirement))

    connection = op.get_bind()
    linked = sa.select(links.c.sweep_id, jobs.c.model, model_revision).distinct()
    linked = linked.where(links.c.job_id == jobs.c.id, jobs.c.model != "StationFill")
    revisions: dict[int, dict[str, int]] = {}
    for sweep_id, model, number in connection.execute(linked):
        revisions.setdefault(sweep_id, {})[model] = number
    for sweep_id, numbers in revisions.items():
        connection.execute(sweeps.update().where(sweeps.c.id == sweep_id).values(revisions=numbers))
