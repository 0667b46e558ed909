"""Who owns a job, and how it ended. The row is the truth; a broker's message is only a nudge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, Connection, exists, func, literal, or_, select, true

from gapfarm.states import ENDED, AttemptOutcome, Cause, JobState
from gapfarm.store.database import now
from gapfarm.store.tables import (
    ANY_HARDWARE,
    JobRow,
    WorkerRow,
    artifacts,
    attempts,
    jobs,
    needs,
    variable_scores,
    workers,
)

MAX_LOSSES = 3
"""A job fails once this many workers have vanished under it: it is probably what kills them."""

_source = jobs.alias("source")
_needed = (needs.c.job_id == jobs.c.id) & (needs.c.source_id == _source.c.id)
_claimable = (
    (jobs.c.state == JobState.QUEUED)
    & jobs.c.place.is_not(None)
    & ~exists().where(_needed, _source.c.state != JobState.DONE)
)


@dataclass(frozen=True)
class AttemptResult:
    """How an attempt ended, with everything that it leaves in the database."""

    cause: Cause | None = None
    error: str | None = None
    metrics: Mapping[str, Any] = field(default_factory=dict)
    """Further columns of its row in `attempts`."""
    disturbances: Sequence[str] = ()
    variables: Sequence[Mapping[str, Any]] = ()
    artifacts: Mapping[str, bytes] = field(default_factory=dict)


def due(connection: Connection, hardware: str, window: int, republish_s: float) -> list[int]:
    """The ids to publish now, so that the next `window` jobs of a class each have a message."""
    head = sorted(
        tuple(row)
        for name in (hardware, ANY_HARDWARE)
        for row in connection.execute(
            select(jobs.c.place, jobs.c.id)
            .where(_claimable, jobs.c.hardware == name)
            .order_by(jobs.c.place, jobs.c.id)
            .limit(window)
        )
    )
    ids = [job_id for _, job_id in head[:window]]
    if not ids:
        return []
    stale = or_(jobs.c.published_at.is_(None), jobs.c.published_at < now() - republish_s)
    mark = jobs.update().where(_unlocked(jobs.c.id.in_(ids) & stale)).values(published_at=now())
    marked = set(connection.scalars(mark.returning(jobs.c.id)))
    return [job_id for job_id in ids if job_id in marked]


def claim(connection: Connection, job_id: int, worker: WorkerRow, lease_s: float) -> JobRow | None:
    """Take a queued job, unless another worker was quicker. `attempts` is then the fence."""
    take = (
        jobs.update()
        .where(jobs.c.id == job_id, _claimable)
        .where(jobs.c.hardware.in_([worker.hardware, ANY_HARDWARE]))
        .where(exists().where(workers.c.id == worker.id, ~workers.c.draining))
        .values(
            state=JobState.RUNNING,
            attempts=jobs.c.attempts + 1,
            lease_until=now() + lease_s,
            published_at=None,
        )
    )
    row = connection.execute(take.returning(jobs)).mappings().first()
    if row is None:
        return None
    job = JobRow(**row)
    connection.execute(
        attempts.insert().values(
            job_id=job.id,
            number=job.attempts,
            worker_id=worker.id,
            host=worker.host,
            started_at=now(),
        )
    )
    return job


def renew(connection: Connection, job: JobRow, lease_s: float) -> bool:
    """Extend the lease. False once the job is cancelled, deleted or someone else's."""
    return _if_owned(connection, job, lease_until=now() + lease_s)


def release(connection: Connection, job: JobRow) -> None:
    """End an attempt that was told to stop. It does not count against the job."""
    _if_owned(connection, job, state=JobState.QUEUED)
    _close(connection, job, outcome=AttemptOutcome.STOPPED)


def finish(connection: Connection, job: JobRow, result: AttemptResult) -> bool:
    """Write state and result together, unless the job has passed to another attempt."""
    lost = result.cause == Cause.LOST
    if result.cause is None:
        outcome, state = AttemptOutcome.DONE, JobState.DONE
    elif lost and job.losses + 1 < MAX_LOSSES:
        outcome, state = AttemptOutcome.LOST, JobState.QUEUED
    else:
        outcome, state = AttemptOutcome.FAILED, JobState.FAILED
    if not _if_owned(connection, job, state=state, losses=jobs.c.losses + int(lost)):
        _close(connection, job, outcome=AttemptOutcome.STOPPED)
        return False

    disturbances = list(result.disturbances)
    if state == JobState.DONE and job.hardware != ANY_HARDWARE and _overlapped(connection, job):
        disturbances.append("another job ran on the same host")
    _close(
        connection,
        job,
        outcome=outcome,
        cause=result.cause,
        error=result.error and result.error.replace("\0", ""),
        disturbed="; ".join(disturbances) or None,
        **result.metrics,
    )
    owner = {"job_id": job.id, "attempt": job.attempts}
    if result.variables:
        connection.execute(variable_scores.insert(), [{**owner, **row} for row in result.variables])
    for name, data in result.artifacts.items():
        connection.execute(artifacts.insert(), {**owner, "name": name, "data": data})
    if state == JobState.FAILED:
        fail_dependents(connection)
    return True


def reap(connection: Connection, *, alone: bool = False) -> list[int]:
    """Take back the jobs whose lease ran out, or all running ones for a worker that is `alone`.

    After an outage every lease has run out, so the caller must have seen the database
    answer for a whole lease: that gives healthy workers the time to renew.
    """
    abandoned = true() if alone else jobs.c.lease_until < now()
    query = jobs.select().where(_unlocked((jobs.c.state == JobState.RUNNING) & abandoned))
    lost = [JobRow(**row) for row in connection.execute(query).mappings()]
    for job in lost:
        error = f"its worker vanished (loss {job.losses + 1} of at most {MAX_LOSSES})"
        finish(connection, job, AttemptResult(Cause.LOST, error))
    return [job.id for job in lost]


def requeue(connection: Connection, which: ColumnElement[bool]) -> int:
    """Queue finished jobs for another attempt. The caller then refreshes their demand."""
    again = jobs.update().where(which, jobs.c.state.in_(ENDED))
    return connection.execute(again.values(state=JobState.QUEUED, losses=0)).rowcount


def fail_dependents(connection: Connection) -> None:
    """Fail the jobs that wait for a failed one, which would otherwise wait for ever."""
    failed = select(_source.c.id).where(_source.c.state == JobState.FAILED)
    stuck = (jobs.c.state == JobState.QUEUED) & jobs.c.id.in_(
        select(needs.c.job_id).where(needs.c.source_id.in_(failed))
    )
    reason = (
        select(func.min(attempts.c.error))
        .where(_needed, _source.c.state == JobState.FAILED)
        .where(attempts.c.job_id == _source.c.id, attempts.c.number == _source.c.attempts)
        .scalar_subquery()
    )
    rows = select(
        jobs.c.id,
        jobs.c.attempts + 1,
        literal(AttemptOutcome.FAILED.value),
        literal(Cause.ERROR.value),
        literal("a job that it needs failed: ") + reason,
        now(),
        now(),
    ).where(stuck)
    columns = ["job_id", "number", "outcome", "cause", "error", "started_at", "ended_at"]
    while connection.scalar(select(exists().where(stuck))):
        connection.execute(attempts.insert().from_select(columns, rows))
        connection.execute(
            jobs.update().where(stuck).values(state=JobState.FAILED, attempts=jobs.c.attempts + 1)
        )


def _unlocked(which: ColumnElement[bool]) -> ColumnElement[bool]:
    """Locks the matching jobs, passing over any that another transaction is changing."""
    free = select(jobs.c.id).where(which).with_for_update(skip_locked=True)
    return jobs.c.id.in_(free.correlate(None))


def _if_owned(connection: Connection, job: JobRow, **values: Any) -> bool:
    owned = (
        (jobs.c.id == job.id)
        & (jobs.c.attempts == job.attempts)
        & (jobs.c.state == JobState.RUNNING)
    )
    return bool(connection.execute(jobs.update().where(owned).values(values)).rowcount)


def _this_attempt(job: JobRow) -> ColumnElement[bool]:
    return (attempts.c.job_id == job.id) & (attempts.c.number == job.attempts)


def _close(connection: Connection, job: JobRow, **values: Any) -> None:
    close = attempts.update().where(
        _this_attempt(job), attempts.c.outcome == AttemptOutcome.RUNNING
    )
    connection.execute(close.values(ended_at=now(), **values))


def _overlapped(connection: Connection, job: JobRow) -> bool:
    """Whether another worker of this host ran anything while it lived, during this attempt."""
    mine = connection.execute(attempts.select().where(_this_attempt(job))).one()
    other = exists().where(
        attempts.c.host == mine.host,
        attempts.c.worker_id != mine.worker_id,
        or_(attempts.c.ended_at.is_(None), attempts.c.ended_at > mine.started_at),
        workers.c.id == attempts.c.worker_id,
        workers.c.alive_until > mine.started_at,
    )
    return bool(connection.scalar(select(other)))
