"""The one reader of what users are shown: results, a sweep at a glance, a job, and what ran where.

Nothing here changes the store, and the queue and the planners rely on none of it. The database
does the counting, so that a large sweep's rows stay there.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlalchemy import JSON, Boolean, Connection, case, func, select, text

from gapfarm.arrays import Floats, unpack
from gapfarm.errors import InputError, unknown
from gapfarm.gaps.mask import Mask
from gapfarm.jobs import fingerprint
from gapfarm.models.interface import Imputation
from gapfarm.states import ENDED, AttemptOutcome, JobState
from gapfarm.store import artifacts, tables
from gapfarm.store.database import now
from gapfarm.store.sweeps import find_sweep, in_sweep, races_of
from gapfarm.store.tables import RESULT, attempts, jobs, links, needs, sweeps, workers
from gapfarm.store.workers import absent_workers
from gapfarm.wording import command

if TYPE_CHECKING:
    import pandas as pd

_COLUMN_TYPES: dict[str, Any] = {
    **dict.fromkeys(("tuned", "measured"), Boolean),
    **dict.fromkeys(("params", "versions", "conditions"), JSON),
}
"""SQLite gives these columns of the views as numbers and as text."""
_TEXT_OR_JSON = frozenset(
    {
        "worker",
        "ran_on",
        "fault",
        "error",
        "cause",
        "disturbed",
        "note",
        "model_notes",
        "versions",
        "unit",
        "params",
    }
)
_TRIAL_COLUMNS = [
    *("model", "station", "scenario", "repeat", "hardware", "role", "trial", "job_id", "state"),
    *("mae", "rmse", "time_s", "energy_j", "params", "changes", "note", "error", "pool"),
]
JOB_COLUMNS = (
    *("job_id", "model", "station", "scenario", "repeat", "role", "trial", "state", "hardware"),
    *("worker", "mae", "time_s", "power_w", "ram_mb", "cause", "disturbed"),
)

_COUNTS = """count({each}) AS jobs,
    count({each}) FILTER (WHERE state = 'done') AS done,
    count({each}) FILTER (WHERE state = 'failed') AS failed,
    count({each}) FILTER (WHERE state = 'running') AS running"""

_NOT_A_REPEATED_FAILURE = (jobs.c.kind != "deploy") | attempts.c.worker_id.is_not(None)
"""A measurement as deployed that never ran only repeats the failure of the job that it awaited."""


@dataclass(frozen=True)
class Rows:
    columns: list[str]
    rows: list[tuple[Any, ...]]

    def dicts(self) -> list[dict[str, Any]]:
        if repeated := {name for name in self.columns if self.columns.count(name) > 1}:
            raise InputError(f'two columns are called "{min(repeated)}"; rename one with AS')
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def flat(self) -> list[list[Any]]:
        """The rows with JSON values as text."""
        return [
            [json.dumps(cell, sort_keys=True) if isinstance(cell, dict) else cell for cell in row]
            for row in self.rows
        ]

    def select(self, names: Sequence[str]) -> "Rows":
        picks = [self.columns.index(name) for name in names]
        return Rows(list(names), [tuple(row[pick] for pick in picks) for row in self.rows])

    def varying(self, *names: str) -> list[str]:
        """Those of the named columns that tell rows apart."""
        return [name for name in names if len(set(self.select([name]).rows)) > 1]

    def known(self, *names: str) -> list[str]:
        """Those of the named columns that are not empty throughout."""
        return [name for name in names if set(self.select([name]).rows) - {(None,)}]

    def frame(self) -> "pd.DataFrame":
        """As a DataFrame, where a measure that is unknown throughout is still a float column."""
        import pandas as pd

        frame = pd.DataFrame(self.rows, columns=self.columns)
        for position, (name, column) in enumerate(frame.items()):  # Two may have one name.
            if self.rows and name not in _TEXT_OR_JSON and column.isna().all():
                frame.isetitem(position, column.astype(float))
        return frame


# The views


def results(connection: Connection, sweep: str) -> Rows:
    """A sweep's rows of the `results` view."""
    query = """SELECT * FROM results WHERE sweep = :sweep
    ORDER BY hardware, station, scenario, repeat, model, kind, role, trial, job_id"""
    return _rows(connection, query, sweep=sweep)


def results_frame(connection: Connection, sweep: str) -> "pd.DataFrame":
    """`results(...).frame()` in no order, and quicker. Rows with equal JSON share one value."""
    names = connection.execute(text("SELECT * FROM results LIMIT 0")).keys()
    as_text = [name for name in names if _COLUMN_TYPES.get(name) is JSON]
    columns = ", ".join(f"CAST({name} AS TEXT)" if name in as_text else name for name in names)
    query = f"SELECT {columns} FROM results WHERE sweep = :sweep"
    frame = Rows(list(names), _plain_rows(connection, query, sweep=sweep)).frame()
    for name in as_text:
        codes, texts = frame[name].factorize()
        frame[name] = np.array([*map(json.loads, texts), None], dtype=object)[codes]
    return frame.astype({name: bool for name in names if _COLUMN_TYPES.get(name) is Boolean})


def modelled_variables(connection: Connection, sweep_id: int, *columns: str) -> "pd.DataFrame":
    """`job_id`, `variable` and these columns of `variable_results`, where it has a z-score."""
    query = f"""SELECT job_id, variable, {", ".join(columns)} FROM variable_results
    WHERE mae IS NOT NULL AND job_id IN (SELECT job_id FROM links WHERE sweep_id = :sweep)"""
    import pyarrow as pa  # It turns rows into columns several times as fast as pandas.

    types = {"job_id": pa.int64(), "variable": pa.string()} | dict.fromkeys(columns, pa.float64())
    rows = pa.array(_plain_rows(connection, query, sweep=sweep_id), pa.struct(types))
    return pa.RecordBatch.from_struct_array(rows).to_pandas()


def _plain_rows(connection: Connection, query: str, **values: str | int) -> list[tuple[Any, ...]]:
    """The driver's own tuples, since making a `Row` of each takes longer than fetching it."""
    with connection.execute(text(query), values) as found:
        return list(found.cursor.fetchall())


def variable_results(connection: Connection, sweep: str) -> Rows:
    """The rows of the `variable_results` view for a sweep's jobs."""
    query = """SELECT * FROM variable_results
    WHERE job_id IN (SELECT job_id FROM results WHERE sweep = :sweep) ORDER BY job_id, variable"""
    return _rows(connection, query, sweep=sweep)


def deployed_results(connection: Connection, sweep: str) -> Rows:
    """A sweep's rows of the `deployed_results` view."""
    query = "SELECT * FROM deployed_results WHERE sweep = :sweep ORDER BY hardware, model, tuned"
    return _rows(connection, query, sweep=sweep)


def _rows(connection: Connection, query: str, **values: str | int) -> Rows:
    """A `sweep` among the values must exist."""
    if "sweep" in values:
        find_sweep(connection, str(values["sweep"]))
    found = connection.execute(text(query).columns(**_COLUMN_TYPES), values)
    return Rows(list(found.keys()), list(map(tuple, found.all())))


def trials(connection: Connection, name: str, *, best: bool) -> Rows:
    """Errors are on the test mask for the best, and on a validation mask for trials.

    A run that served several counts of epochs has a row for each, and its costs in the last.
    """
    sweep = find_sweep(connection, name)
    if not (tune := sweep.spec["tune"]):
        raise InputError(f'"{name}" was submitted without `tune`, so it has no trials')
    rows = results(connection, name).dicts()
    compact = {row["model"]: row["params"] for row in rows if row["role"] == "compact"}
    query = select(jobs.c.id, attempts.c.mae_by_epochs).where(RESULT, in_sweep(sweep.id))
    curves = {job_id: curve for job_id, curve in connection.execute(query) if curve}
    wanted = [
        each
        for row in rows
        if row["role"] in (("tuned",) if best else ("trial", "check"))
        for each in (*_checkpoints(row, curves.get(row["job_id"], {})), row)
    ]
    for row in wanted:
        row["pool"] = tune["pool"]
        params, before = sorted(row["params"].items()), compact[row["model"]]
        row["changes"] = " ".join(f"{k}={v}" for k, v in params if v != before.get(k))
    return Rows(_TRIAL_COLUMNS, [tuple(row[column] for column in _TRIAL_COLUMNS) for row in wanted])


def _checkpoints(run: dict[str, Any], curve: dict[str, float]) -> Iterator[dict[str, Any]]:
    unknown = dict.fromkeys(("rmse", "time_s", "energy_j"))
    for epochs in sorted(curve, key=int):
        params = run["params"] | {"epochs": int(epochs)}
        yield run | unknown | {"params": params, "mae": curve[epochs]}


# A sweep at a glance


@dataclass(frozen=True)
class FailedJob:
    job_id: int
    model: str | None
    station: str
    repeat: int
    role: str
    error: str


@dataclass(frozen=True)
class FailureGroup:
    """The jobs of one model and kind that failed for one cause."""

    cause: str
    model: str | None
    """None for the jobs that draw masks."""
    kind: str
    count: int
    job_id: int
    error: str
    """With `job_id`, that of the first of them."""


def _repeats_jobs(connection: Connection, sweep: str) -> bool:
    """Whether one job may have several rows at a station. Looking for those takes time.

    A job may serve many rounds of a race, and the benchmark too. Where tuning keeps the defaults,
    one job is both the tuned result and the untuned one.
    """
    spec = find_sweep(connection, sweep).spec
    return bool(spec.get("race") or spec.get("tune"))


def grid(connection: Connection, sweep: str) -> Rows:
    """A mean of only some cases could not be compared with the others, so it is NULL."""
    each = "DISTINCT job_id" if _repeats_jobs(connection, sweep) else "*"
    query = f"""SELECT hardware, model, station, {_COUNTS.format(each=each)},
        CASE WHEN count(*) FILTER (WHERE role = 'compact' AND mae IS NULL) = 0
            THEN avg(mae) FILTER (WHERE role = 'compact') END AS mae,
        max(note) FILTER (WHERE role = 'screen') AS dropped
    FROM results WHERE sweep = :sweep
    GROUP BY hardware, model, station ORDER BY hardware, model, station"""
    return _rows(connection, query, sweep=sweep)


def rounds(connection: Connection, sweep: str) -> Rows:
    """A model that is out without having run has one row, of round 0."""
    query = f"""SELECT hardware, trial AS round, model, {_COUNTS.format(each="*")},
        CASE WHEN count(mae) = count(*) THEN avg(mae) END AS mae, max(note) AS dropped
    FROM results WHERE sweep = :sweep AND role = 'screen'
    GROUP BY hardware, trial, model ORDER BY hardware, trial, model"""
    found = _rows(connection, query, sweep=sweep)
    no_jobs = dict.fromkeys(found.columns, 0) | {"mae": None}
    unrun = [
        tuple((no_jobs | {"hardware": hardware, "model": model, "dropped": why}).values())
        for hardware, race in races_of(find_sweep(connection, sweep)).items()
        for model, why in race.unrun.items()
    ]
    return Rows(found.columns, [*found.rows, *unrun])


def job_rows(
    connection: Connection, sweep: str, where: dict[str, str], order: str, limit: int, offset: int
) -> Rows:
    """`order` is a column, with a minus before it for the highest first.

    A job is listed once: as part of the benchmark if it is, or else in its first round of a race.
    """
    for column in (*where, by := order.removeprefix("-")):
        if column not in JOB_COLUMNS:
            raise InputError(unknown("column", column, JOB_COLUMNS))
    if not (0 <= limit < 2**31 and 0 <= offset < 2**31):
        raise InputError(f"the limit and the offset run from 0 to {2**31 - 1:,}")
    columns = ", ".join(JOB_COLUMNS)
    conditions = " AND ".join(f"{name} = :{name}" for name in ("sweep", *where))
    found = f"results WHERE {conditions}"
    if _repeats_jobs(connection, sweep):
        preferred = "role = 'screen', role, trial"
        nth = f"row_number() OVER (PARTITION BY job_id, station ORDER BY {preferred})"
        found = f"(SELECT {columns}, {nth} AS nth FROM {found}) AS numbered WHERE nth = 1"
    query = f"""SELECT {columns} FROM {found}
    ORDER BY {by} {"ASC" if by == order else "DESC"} NULLS LAST, job_id, station
    LIMIT {limit:d} OFFSET {offset:d}"""
    return _rows(connection, query, sweep=sweep, **where)


def failures(connection: Connection, sweep_id: int) -> list[FailedJob]:
    query = (
        select(
            jobs.c.id, jobs.c.model, links.c.station, links.c.repeat, links.c.role, attempts.c.error
        )
        .select_from(links.join(jobs).join(attempts, RESULT))
        .where(links.c.sweep_id == sweep_id, jobs.c.state == JobState.FAILED)
        .where(_NOT_A_REPEATED_FAILURE)
        .order_by(jobs.c.id)
    )
    return list({row.id: FailedJob(*row) for row in connection.execute(query)}.values())


def failure_groups(connection: Connection, sweep: str) -> list[FailureGroup]:
    """The largest first."""
    failed = (
        select(
            attempts.c.cause,
            jobs.c.model,
            jobs.c.kind,
            func.count().label("number"),
            func.min(jobs.c.id).label("first"),
        )
        .where(RESULT, jobs.c.state == JobState.FAILED, in_sweep(find_sweep(connection, sweep).id))
        .where(_NOT_A_REPEATED_FAILURE)
        .group_by(attempts.c.cause, jobs.c.model, jobs.c.kind)
        .subquery()
    )
    query = select(failed, attempts.c.error).where(RESULT, jobs.c.id == failed.c.first)
    rows = connection.execute(query.order_by(failed.c.number.desc(), failed.c.first))
    return [FailureGroup(*row) for row in rows]


def results_fingerprint(connection: Connection, sweep: str) -> str:
    """It changes when a job ends or is queued again, and when the sweep or its plan does."""
    row = find_sweep(connection, sweep)
    ended = case((jobs.c.state.in_(ENDED), jobs.c.attempts), else_=0)
    query = select(func.count(), func.sum(jobs.c.id), func.sum(ended)).select_from(links.join(jobs))
    sums = connection.execute(query.where(links.c.sweep_id == row.id)).one()
    return fingerprint(row.model_dump(), *map(str, sums))


# One job


@dataclass(frozen=True)
class PastAttempt:
    number: int
    worker: str | None
    outcome: str
    cause: str | None
    error: str | None
    disturbed: str | None
    log: str


@dataclass(frozen=True)
class JobHistory:
    what: str
    state: str
    attempts: list[PastAttempt]


def job_history(connection: Connection, job_id: int) -> JobHistory:
    job = connection.execute(jobs.select().where(jobs.c.id == job_id)).first()
    if job is None:
        raise InputError(f"no job {job_id}; {command('results')} lists a sweep's jobs")
    kept = tables.artifacts
    its_log = (kept.c.job_id == job_id) & (kept.c.attempt == attempts.c.number)
    query = (
        select(attempts, workers.c.name, kept.c.data)
        .select_from(
            attempts.outerjoin(workers).outerjoin(kept, its_log & (kept.c.name == artifacts.LOG))
        )
        .where(attempts.c.job_id == job_id)
        .order_by(attempts.c.number)
    )
    past = [
        PastAttempt(
            row.number,
            row.name,
            row.outcome,
            row.cause,
            row.error,
            row.disturbed,
            log=(row.data or b"").decode(),
        )
        for row in connection.execute(query)
    ]
    return JobHistory(f"{job.model} {job.kind}" if job.model else job.kind, job.state, past)


@dataclass(frozen=True, eq=False)
class JobDetails:
    job_id: int
    kind: str
    model: str | None
    params: dict[str, Any]
    seed: int
    hardware: str
    state: str
    places: list[dict[str, Any]]
    """Each sweep that it is part of, with its station, scenario, repeat, role, trial and note."""
    needs: dict[str, int]
    """The jobs whose output it reads, such as its "mask" and its "fit"."""
    attempts: list[dict[str, Any]]
    """Its rows of the `attempt_results` view, each with its `log`."""
    variables: list[dict[str, Any]]
    """Its rows of the `variable_results` view."""
    power: dict[str, Floats] | None
    case: artifacts.MaskedCase | None
    fills: Imputation | None
    """The z-scores that it gave to `case.series.values[case.mask.scored]`."""


def job_details(connection: Connection, job_id: int) -> JobDetails:
    logs = {attempt.number: attempt.log for attempt in job_history(connection, job_id).attempts}
    job = connection.execute(jobs.select().where(jobs.c.id == job_id)).one()

    def of_job(view: str, order: str) -> list[dict[str, Any]]:
        query = f"SELECT * FROM {view} WHERE job_id = :job ORDER BY {order}"
        return _rows(connection, query, job=job_id).dicts()

    def output(name: str, of: int | None) -> bytes | None:
        return next(iter(artifacts.outputs(connection, name, jobs.c.id == of).values()), None)

    its_links = (
        select(
            sweeps.c.name.label("sweep"),
            *links.c["station", "scenario", "repeat", "role", "trial", "note"],
        )
        .join_from(links, sweeps)
        .where(links.c.job_id == job_id)
        .order_by(sweeps.c.id, links.c.slot)
    )
    places = [dict(row) for row in connection.execute(its_links).mappings()]
    its_needs = connection.execute(needs.select().where(needs.c.job_id == job_id))
    sources = {row.role: row.source_id for row in its_needs}
    power = output(artifacts.POWER, job_id)
    mask, fills = output(artifacts.MASK, sources.get("mask")), output(artifacts.FILLS, job_id)
    case = None
    if mask and places:
        case = artifacts.MaskedCase(
            station=places[0]["station"],
            scenario=places[0]["scenario"],
            repeat=places[0]["repeat"],
            series=artifacts.load_series(connection, job.series),
            mask=Mask.from_bytes(mask),
        )
    return JobDetails(
        job_id=job_id,
        kind=job.kind,
        model=job.model,
        params=job.params or {},
        seed=job.seed,
        hardware=job.hardware,
        state=job.state,
        places=places,
        needs=sources,
        attempts=[
            row | {"log": logs[row["attempt"]]} for row in of_job("attempt_results", "attempt")
        ],
        variables=of_job("variable_results", "variable"),
        power=unpack(power) if power else None,
        case=case,
        fills=Imputation.from_bytes(fills) if fills and case else None,
    )


# What ran where


@dataclass(frozen=True)
class Spell:
    """One attempt, or several short ones with the same outcome. Times are seconds since 1970."""

    worker: str
    outcome: str
    what: str | None
    """The model, or "mask". None for attempts at several."""
    attempts: int
    job_id: int
    """Of several, the lowest."""
    started_at: float
    ended_at: float
    """For an attempt that is running, the present."""


@dataclass(frozen=True)
class Timeline:
    start: float
    end: float
    spells: list[Spell]
    gone: dict[str, float]
    """The workers that left or fell silent in this time, with the seconds since each was heard."""


def timeline(connection: Connection, last_s: float, resolution_s: float) -> Timeline:
    """Attempts shorter than `resolution_s` are merged with those that began close to them."""
    end: float = connection.execute(select(now())).scalar_one()
    is_running = attempts.c.outcome == AttemptOutcome.RUNNING
    ended_at = case(
        (is_running & (workers.c.alive_until > end), end),
        (attempts.c.ended_at.is_not(None), attempts.c.ended_at),
        (workers.c.heard_at > attempts.c.started_at, workers.c.heard_at),  # It has vanished.
        else_=attempts.c.started_at,
    )
    is_long = attempts.c.ended_at.is_(None) | (ended_at - attempts.c.started_at >= resolution_s)
    each = (
        select(
            workers.c.name,
            attempts.c.outcome,
            func.coalesce(jobs.c.model, jobs.c.kind).label("what"),
            attempts.c.job_id,
            attempts.c.started_at,
            ended_at.label("ended_at"),
            case((is_long, attempts.c.job_id)).label("alone"),
            func.round(attempts.c.started_at / max(resolution_s, 1e-3)).label("moment"),
        )
        .select_from(attempts.join(workers).join(jobs, jobs.c.id == attempts.c.job_id))
        .where(ended_at > end - last_s, ~workers.c.imported)
        .subquery()
    )
    query = select(
        each.c.name,
        each.c.outcome,
        case((func.min(each.c.what) == func.max(each.c.what), func.min(each.c.what))),
        func.count(),
        func.min(each.c.job_id),
        func.min(each.c.started_at),
        func.max(each.c.ended_at),
    ).group_by(each.c.name, each.c.outcome, each.c.alone, each.c.moment)
    spells = [Spell(*row) for row in connection.execute(query)]
    spells.sort(key=lambda spell: (spell.worker, spell.started_at))
    gone = {each.name: each.heard_s for each in absent_workers(connection, last_s)}
    return Timeline(end - last_s, end, spells, gone)
