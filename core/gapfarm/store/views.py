"""The views that users query, in SQL that SQLite and PostgreSQL read alike.

They are dropped before an upgrade and created after it, so a change here needs a new revision.
"""

from sqlalchemy import Connection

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


def create(connection: Connection) -> None:
    for name, query in VIEWS.items():
        connection.exec_driver_sql(f"CREATE VIEW {name} AS {query}")


def drop(connection: Connection) -> None:
    for name in VIEWS:
        connection.exec_driver_sql(f"DROP VIEW IF EXISTS {name}")
