"""Who owns a job, and how it ended. The row is the truth; a broker's message is only a nudge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, Connection, exists, func, literal, or_, select, true

from gapfarm.measurement import Cause
from gapfarm.store.database import now
from gapfarm.store.tables import (
    ANY_HARDWARE,
    Job,
    Worker,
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
    (jobs.c.state == "queued")
    & jobs.c.place.is_not(None)
    & ~exists().where(_needed, _source.c.state != "done")
)


@dataclass(frozen=True)
class Ending:
    """How an attempt ended, with everything that it leaves in the database."""

    cause: Cause | None = None
    error: str | None = None
    figures: Mapping[str, Any] = field(default_factory=dict)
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


def claim(connection: Connection, job_id: int, worker: Worker, lease_s: float) -> Job | None:
    """Take a queued job, unless another worker was quicker. `attempts` is then the fence."""
    take = (
        jobs.update()
        .where(jobs.c.id == job_id, _claimable)
        .where(jobs.c.hardware.in_([worker.hardware, ANY_HARDWARE]))
        .where(exists().where(workers.c.id == worker.id, ~workers.c.draining))
        .values(
            state="running",
            attempts=jobs.c.attempts + 1,
            lease_until=now() + lease_s,
            published_at=None,
        )
    )
    row = connection.execute(take.returning(jobs)).mappings().first()
    if row is None:
        return None
    job = Job(**row)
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


def renew(connection: Connection, job: Job, lease_s: float) -> bool:
    """Extend the lease. False once the job is cancelled, deleted or someone else's."""
    return _if_owned(connection, job, lease_until=now() + lease_s)


def release(connection: Connection, job: Job) -> None:
    """End an attempt that was told to stop. It does not count against the job."""
    _if_owned(connection, job, state="queued")
    _close(connection, job, outcome="stopped")


def finish(connection: Connection, job: Job, ending: Ending) -> bool:
    """Write state and result together, unless the job has passed to another attempt."""
    given_up = ending.cause != "lost" or job.losses + 1 >= MAX_LOSSES
    outcome = "done" if ending.cause is None else "failed" if given_up else "lost"
    if not _if_owned(
        connection,
        job,
        state="queued" if outcome == "lost" else outcome,
        losses=jobs.c.losses + int(ending.cause == "lost"),
    ):
        _close(connection, job, outcome="stopped")
        return False

    disturbances = list(ending.disturbances)
    if outcome == "done" and job.hardware != ANY_HARDWARE and _overlapped(connection, job):
        disturbances.append("another job ran on the same host")
    _close(
        connection,
        job,
        outcome=outcome,
        cause=ending.cause,
        error=ending.error and ending.error.replace("\0", ""),
        disturbed="; ".join(disturbances) or None,
        **ending.figures,
    )
    owner = {"job_id": job.id, "attempt": job.attempts}
    if ending.variables:
        connection.execute(variable_scores.insert(), [{**owner, **row} for row in ending.variables])
    for name, data in ending.artifacts.items():
        connection.execute(artifacts.insert(), {**owner, "name": name, "data": data})
    if outcome == "failed":
        fail_dependents(connection)
    return True


def reap(connection: Connection, *, alone: bool = False) -> list[int]:
    """Take back the jobs whose lease ran out, or all running ones for a worker that is `alone`.

    After an outage every lease has run out, so the caller must have seen the database
    answer for a whole lease: that gives healthy workers the time to renew.
    """
    abandoned = true() if alone else jobs.c.lease_until < now()
    query = jobs.select().where(_unlocked((jobs.c.state == "running") & abandoned))
    lost = [Job(**row) for row in connection.execute(query).mappings()]
    for job in lost:
        error = f"its worker vanished (loss {job.losses + 1} of at most {MAX_LOSSES})"
        finish(connection, job, Ending("lost", error))
    return [job.id for job in lost]


def requeue(connection: Connection, which: ColumnElement[bool]) -> int:
    """Queue finished jobs for another attempt. The caller then refreshes their demand."""
    again = jobs.update().where(which, jobs.c.state.in_(["done", "failed"]))
    return connection.execute(again.values(state="queued", losses=0)).rowcount


def fail_dependents(connection: Connection) -> None:
    """Fail the jobs that wait for a failed one, which would otherwise wait for ever."""
    failed = select(_source.c.id).where(_source.c.state == "failed")
    stuck = (jobs.c.state == "queued") & jobs.c.id.in_(
        select(needs.c.job_id).where(needs.c.source_id.in_(failed))
    )
    reason = (
        select(func.min(attempts.c.error))
        .where(_needed, _source.c.state == "failed")
        .where(attempts.c.job_id == _source.c.id, attempts.c.number == _source.c.attempts)
        .scalar_subquery()
    )
    rows = select(
        jobs.c.id,
        jobs.c.attempts + 1,
        literal("failed"),
        literal("error"),
        literal("a job that it needs failed: ") + reason,
        now(),
        now(),
    ).where(stuck)
    columns = ["job_id", "number", "outcome", "cause", "error", "started_at", "ended_at"]
    while connection.scalar(select(exists().where(stuck))):
        connection.execute(attempts.insert().from_select(columns, rows))
        connection.execute(
            jobs.update().where(stuck).values(state="failed", attempts=jobs.c.attempts + 1)
        )


def _unlocked(which: ColumnElement[bool]) -> ColumnElement[bool]:
    """Locks the matching jobs, passing over any that another transaction is changing."""
    free = select(jobs.c.id).where(which).with_for_update(skip_locked=True)
    return jobs.c.id.in_(free.correlate(None))


def _if_owned(connection: Connection, job: Job, **values: Any) -> bool:
    owned = (jobs.c.id == job.id) & (jobs.c.attempts == job.attempts) & (jobs.c.state == "running")
    return bool(connection.execute(jobs.update().where(owned).values(values)).rowcount)


def _this_attempt(job: Job) -> ColumnElement[bool]:
    return (attempts.c.job_id == job.id) & (attempts.c.number == job.attempts)


def _close(connection: Connection, job: Job, **values: Any) -> None:
    close = attempts.update().where(_this_attempt(job), attempts.c.outcome == "running")
    connection.execute(close.values(ended_at=now(), **values))


def _overlapped(connection: Connection, job: Job) -> bool:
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
