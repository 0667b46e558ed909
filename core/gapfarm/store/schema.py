"""Brings a database to this release's schema: its tables by migrations, and then its views."""

from pathlib import Path

from sqlalchemy import Connection, inspect, select, text

from gapfarm.errors import FarmError
from gapfarm.release import PROTOCOL
from gapfarm.store.tables import farm
from gapfarm.wording import command

# The views that users query, in SQL that SQLite and PostgreSQL read alike.
#
# They are dropped before an upgrade and created after it, so a change here needs a new revision.

_COSTS = """
    a.fit_s, a.impute_s, a.fit_s + a.impute_s AS time_s,
    (a.fit_power_w * a.fit_s + a.impute_power_w * a.impute_s)
        / NULLIF(a.fit_s + a.impute_s, 0) AS power_w,
    a.fit_energy_j + a.impute_energy_j AS energy_j,
    a.fit_net_energy_j + a.impute_net_energy_j AS net_energy_j,
    a.impute_energy_j, a.power_samples, a.ram_mb"""

_PHASES = """
    a.fit_power_w, a.impute_power_w, a.fit_energy_j, a.fit_net_energy_j, a.impute_net_energy_j,
    a.idle_power_w, a.rss_mb, a.gpu_reserved_mb"""

_STATE = """
    CASE WHEN j.result IS NOT NULL THEN 'done'
        WHEN s.cancelled AND NOT l.retried AND j.state IN ('queued', 'running') THEN 'cancelled'
        ELSE j.state END AS state"""

_LINKED_JOBS = """links l
JOIN sweeps s ON s.id = l.sweep_id
JOIN jobs j ON j.id = l.job_id
LEFT JOIN attempts a ON a.job_id = j.id AND a.number = COALESCE(j.result, j.attempts)
    AND (j.result IS NOT NULL OR a.outcome = j.state)
LEFT JOIN workers w ON w.id = a.worker_id"""

VIEWS = {
    "results": f"""
SELECT s.name AS sweep, j.id AS job_id,
    CASE WHEN l.role = 'screen' AND j.kind <> 'smoke' THEN 'screen' ELSE j.kind END AS kind,
    {_STATE},
    j.model, l.station, l.scenario, l.repeat, l.role = 'tuned' AS tuned, j.params,
    j.hardware, w.name AS worker, j.attempts,
    a.hidden_cells, a.mae, a.rmse, a.r2, a.n_parameters, {_COSTS},
    a.error, a.cause, a.disturbed, l.role, l.trial, l.note, {_PHASES},
    a.acceptance, a.coverage, a.model_notes, l.fitted_on, n.source_id AS fit_job_id,
    j.seed, j.series AS data_hash, w.versions, j.measured, w.hardware AS ran_on,
    j.requirement
FROM {_LINKED_JOBS}
LEFT JOIN needs n ON n.job_id = j.id AND n.role = 'fit'
WHERE j.kind NOT IN ('mask', 'fit', 'fill', 'deploy')""",
    "deployed_results": f"""
SELECT s.name AS sweep, j.id AS job_id, {_STATE},
    j.model, l.role = 'deployed tuned' AS tuned, j.params, j.hardware, w.name AS worker,
    l.station, l.scenario, d.rows AS series_rows, a.impute_calls AS runs,
    a.startup_ram_mb, {_COSTS.replace("fit_", "startup_")}, {_PHASES.replace("fit_", "startup_")},
    a.error, a.cause, a.disturbed
FROM {_LINKED_JOBS}
JOIN series d ON d.digest = j.series
WHERE j.kind = 'deploy'""",
    "variable_results": """
SELECT v.job_id, v.variable, v.hidden_cells, v.mae, v.rmse, v.mae_units, v.rmse_units, v.unit,
    v.r2, v.acceptance, v.coverage, v.bias,
    v.fill_total / NULLIF(v.truth_total, 0) AS total_ratio,
    v.fill_spread / NULLIF(v.truth_spread, 0) AS spread_ratio, v.extremes_mae,
    v.fill_total, v.truth_total, v.fill_spread, v.truth_spread, v.extremes_days
FROM variable_scores v
JOIN jobs j ON j.id = v.job_id AND j.result = v.attempt""",
    "attempt_results": f"""
SELECT a.job_id, a.number AS attempt, a.outcome, j.model, j.hardware, w.name AS worker,
    a.started_at, a.ended_at, a.mae, a.rmse, {_COSTS},
    a.error, a.cause, a.disturbed, a.conditions, a.number = COALESCE(j.result, 0) AS stands,
    j.kind
FROM attempts a
JOIN jobs j ON j.id = a.job_id
LEFT JOIN workers w ON w.id = a.worker_id""",
}


def create_views(connection: Connection) -> None:
    for name, query in VIEWS.items():
        connection.exec_driver_sql(f"CREATE VIEW {name} AS {query}")


def drop_views(connection: Connection) -> None:
    for name in VIEWS:
        connection.exec_driver_sql(f"DROP VIEW IF EXISTS {name}")


# The schema's version, and the way from an older one to it.

REVISION = "0003"
"""The newest migration. Stated here so that opening a database need not import Alembic."""

MIGRATIONS = Path(__file__).with_name("migrations")
_UPGRADE_LOCK = 0x6761_7066


def revision(connection: Connection) -> str | None:
    if connection.dialect.name == "postgresql":  # Inspecting is slow on a new connection.
        migrated = connection.scalar(text("SELECT to_regclass('alembic_version') IS NOT NULL"))
    else:
        migrated = inspect(connection).has_table("alembic_version")
    return connection.scalar(text("SELECT version_num FROM alembic_version")) if migrated else None


def check(connection: Connection) -> None:
    """Refuse a farm of another release, and say which side to upgrade."""
    _require("schema", revision(connection) or "none", REVISION)
    _require("protocol", connection.execute(select(farm.c.protocol)).scalar_one(), PROTOCOL)


def _require(what: str, theirs: str | int, ours: str | int) -> None:
    if theirs == ours:
        return
    farm_is_newer = str(theirs).zfill(4) > str(ours).zfill(4)
    migrate = f"back it up and run {command('migrate', on='farm')}"
    advice = "upgrade gapfarm here" if farm_is_newer else migrate
    raise FarmError(f"the farm has {what} version {theirs} and this gapfarm has {ours}: {advice}")


def upgrade(connection: Connection) -> None:
    """Bring the database to this release, within the caller's transaction."""
    from alembic.command import upgrade as run_migrations
    from alembic.config import Config

    if connection.dialect.name == "postgresql":
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _UPGRADE_LOCK})
    found = revision(connection)
    if found is None or found < REVISION:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        drop_views(connection)
        run_migrations(config, REVISION)
        create_views(connection)
    elif found > REVISION:
        check(connection)
    connection.execute(farm.update().where(farm.c.protocol < PROTOCOL).values(protocol=PROTOCOL))
