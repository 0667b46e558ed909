"""A sweep at a glance. The database does the counting, so a large sweep's rows stay there."""

from dataclasses import dataclass

from sqlalchemy import Connection, case, func, select, text

from gapfarm.errors import InputError, unknown
from gapfarm.jobs import fingerprint
from gapfarm.states import ENDED, JobState
from gapfarm.store.progress import NOT_A_REPEATED_FAILURE
from gapfarm.store.queries import Rows
from gapfarm.store.sweeps import find_sweep, in_sweep
from gapfarm.store.tables import RESULT, attempts, jobs, links

JOB_COLUMNS = (
    *("job_id", "model", "station", "scenario", "repeat", "role", "trial", "state", "hardware"),
    *("worker", "mae", "time_s", "power_w", "ram_mb", "cause", "disturbed"),
)

_COUNTS = """count(*) AS jobs,
    count(*) FILTER (WHERE state = 'done') AS done,
    count(*) FILTER (WHERE state = 'failed') AS failed,
    count(*) FILTER (WHERE state = 'running') AS running"""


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


def grid(connection: Connection, sweep: str) -> Rows:
    """A mean of only some cases could not be compared with the others, so it is NULL."""
    query = f"""SELECT hardware, model, station, {_COUNTS},
        CASE WHEN count(*) FILTER (WHERE role = 'compact' AND mae IS NULL) = 0
            THEN avg(mae) FILTER (WHERE role = 'compact') END AS mae,
        max(note) FILTER (WHERE role = 'screen') AS dropped
    FROM results WHERE sweep = :sweep
    GROUP BY hardware, model, station ORDER BY hardware, model, station"""
    return _rows(connection, query, sweep=sweep)


def rounds(connection: Connection, sweep: str) -> Rows:
    query = f"""SELECT hardware, trial AS round, model, {_COUNTS},
        CASE WHEN count(mae) = count(*) THEN avg(mae) END AS mae, max(note) AS dropped
    FROM results WHERE sweep = :sweep AND role = 'screen'
    GROUP BY hardware, trial, model ORDER BY hardware, trial, model"""
    return _rows(connection, query, sweep=sweep)


def job_rows(
    connection: Connection, sweep: str, where: dict[str, str], order: str, limit: int, offset: int
) -> Rows:
    """`order` is a column, with a minus before it for the highest first."""
    for column in (*where, by := order.removeprefix("-")):
        if column not in JOB_COLUMNS:
            raise InputError(unknown("column", column, JOB_COLUMNS))
    if not (0 <= limit < 2**31 and 0 <= offset < 2**31):
        raise InputError(f"the limit and the offset run from 0 to {2**31 - 1:,}")
    query = f"""SELECT {", ".join(JOB_COLUMNS)} FROM results
    WHERE sweep = :sweep {" ".join(f"AND {column} = :{column}" for column in where)}
    ORDER BY {by} {"ASC" if by == order else "DESC"} NULLS LAST, job_id, role, trial
    LIMIT {limit:d} OFFSET {offset:d}"""
    return _rows(connection, query, sweep=sweep, **where)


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
        .where(NOT_A_REPEATED_FAILURE)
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


def _rows(connection: Connection, query: str, **values: str) -> Rows:
    find_sweep(connection, values["sweep"])
    found = connection.execute(text(query), values)
    return Rows(list(found.keys()), [tuple(row) for row in found])
