"""The job queue: which worker owns a job, how the job ended, and when it runs again.

The job's row in the database is the truth. A broker's message only tells a worker to look.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    Select,
    bindparam,
    exists,
    func,
    literal,
    or_,
    select,
)

from gapfarm.states import ENDED, AttemptOutcome, Cause, JobState
from gapfarm.store import scheduling
from gapfarm.store.database import lock_name, now
from gapfarm.store.scheduling import (
    HAS_UNTRIED_WORKER,
    NEEDS_SOURCE,
    READY,
    SOURCE,
    TAKER,
    has_taker,
)
from gapfarm.store.tables import (
    ANY_HARDWARE,
    CLEAN,
    LATEST,
    JobRow,
    WorkerRow,
    artifacts,
    attempts,
    jobs,
    links,
    needs,
    variable_scores,
    workers,
)

MAX_LOSSES = 3
"""A job fails once this many workers have vanished under it: it is probably what kills them."""
MAX_REMEASURES = 2
_LAST_PLACE = 2**63 - 1
_OF_COMPANY = (Cause.OUT_OF_MEMORY, Cause.TIMEOUT)
"""The failures that the other jobs on a machine can bring about."""


@dataclass(frozen=True)
class AttemptResult:
    """How an attempt ended, with everything that it leaves in the database."""

    cause: Cause | None = None
    error: str | None = None
    metrics: Mapping[str, Any] = field(default_factory=dict)
    """Further columns of its row in `attempts`."""
    disturbances: Sequence[str] = ()
    passing: bool = False
    """Whether measuring again might be free of the disturbances."""
    quiet: bool = True
    """Whether they seem to have passed already. If not, measuring again is put off."""
    variables: Sequence[Mapping[str, Any]] = ()
    artifacts: Mapping[str, bytes] = field(default_factory=dict)


def _unlocked(which: ColumnElement[bool]) -> ColumnElement[bool]:
    """Locks the matching jobs, passing over any that another transaction is changing."""
    free = select(jobs.c.id).where(which).with_for_update(skip_locked=True, key_share=True)
    return jobs.c.id.in_(free.correlate(None))


# Built once, since that takes longer than running them.
_FIRST_UNCLAIMED = (
    select(jobs.c.id)
    .where(jobs.c.id.in_(bindparam("ids", expanding=True)), jobs.c.state == JobState.QUEUED)
    .order_by(jobs.c.remeasures, jobs.c.id)
    .limit(1)
    .with_for_update(skip_locked=True, key_share=True)
)
_CLAIM = (
    jobs.update()
    .where(jobs.c.id == bindparam("job"), _unlocked(jobs.c.id == bindparam("job")))
    .where(READY, has_taker(TAKER.c.id == bindparam("taker")))
    .values(
        state=JobState.RUNNING,
        attempts=jobs.c.attempts + 1,
        lease_until=now() + bindparam("lease_s"),
        published_at=None,
    )
    .returning(jobs)
)
_BEGIN = attempts.insert().values(started_at=now())
_OWNED = (
    (jobs.c.id == bindparam("job"))
    & (jobs.c.attempts == bindparam("attempt"))
    & (jobs.c.state == JobState.RUNNING)
)
"""The fence: the job is still running, and under this very attempt."""
_THIS_ATTEMPT = (attempts.c.job_id == bindparam("job")) & (
    attempts.c.number == bindparam("attempt")
)
_LOCK_OWNED = jobs.select().where(_OWNED).with_for_update(key_share=True)
_UPDATE_OWNED = jobs.update().where(_OWNED)
_RENEW = _UPDATE_OWNED.values(lease_until=now() + bindparam("lease_s"))
_CLOSE = (
    attempts.update().where(_THIS_ATTEMPT, attempts.c.ended_at.is_(None)).values(ended_at=now())
)
_ADD_SCORES, _ADD_ARTIFACTS = variable_scores.insert(), artifacts.insert()


def due(connection: Connection, hardware: str, republish_s: float) -> list[int]:
    """The ids to publish now, so that each idle worker of a class has a message to take."""
    ids = [job.id for job in scheduling.next_for_idle(connection, hardware)]
    if not ids:
        return []
    stale = or_(jobs.c.published_at.is_(None), jobs.c.published_at < now() - republish_s)
    mark = jobs.update().where(_unlocked(jobs.c.id.in_(ids) & stale)).values(published_at=now())
    marked = set(connection.scalars(mark.returning(jobs.c.id)))
    return [job_id for job_id in ids if job_id in marked]


def claim_next(
    connection: Connection, worker: WorkerRow, lease_s: float, *, beside_others: bool
) -> JobRow | None:
    """Take the job whose turn it is. `beside_others` says that the worker is running some."""
    lock_name(connection, f"host {worker.host}")
    # Its rows may not show all that it runs, as when their sweep has just been deleted.
    ids = [
        job.id
        for job in scheduling.next_for(connection, worker)
        if not (beside_others and job.alone)
    ]
    job_id = connection.scalar(_FIRST_UNCLAIMED, {"ids": ids}) if ids else None
    return None if job_id is None else claim(connection, job_id, worker, lease_s)


def claim_put_off(connection: Connection, worker: WorkerRow, lease_s: float) -> JobRow | None:
    """Take a job that waited for a quiet machine, unless this one has anything else to do."""
    lock_name(connection, f"host {worker.host}")
    job_id = scheduling.put_off_for(connection, worker)
    if job_id is None or not scheduling.is_free(connection, worker):
        return None
    waiting = _unlocked((jobs.c.id == job_id) & (jobs.c.state == JobState.DONE) & jobs.c.put_off)
    again = jobs.update().where(waiting).values(state=JobState.QUEUED, place=_LAST_PLACE)
    if not connection.execute(again).rowcount:
        return None
    # Its sweeps have their result, and so stay finished.
    connection.execute(links.update().where(links.c.job_id == job_id).values(satisfied=True))
    return claim(connection, job_id, worker, lease_s)


def claim(connection: Connection, job_id: int, worker: WorkerRow, lease_s: float) -> JobRow | None:
    """Take a queued job, unless another worker was quicker. `attempts` is then the fence."""
    given = {"job": job_id, "taker": worker.id, "lease_s": lease_s}
    row = connection.execute(_CLAIM, given).mappings().first()
    if row is None:
        return None
    job = JobRow(**row)
    attempt = {"job_id": job.id, "number": job.attempts}
    connection.execute(_BEGIN, attempt | {"worker_id": worker.id, "host": worker.host})
    return job


def decline(connection: Connection, job_id: int) -> bool:
    """Let a job that a worker could not claim be published again. False if it is taken or gone."""
    waiting = _unlocked((jobs.c.id == job_id) & (jobs.c.state == JobState.QUEUED))
    return bool(connection.execute(jobs.update().where(waiting).values(published_at=None)).rowcount)


def renew(connection: Connection, job: JobRow, lease_s: float) -> bool:
    """Extend the lease. False once the job is cancelled, deleted or someone else's."""
    return bool(connection.execute(_RENEW, _of(job) | {"lease_s": lease_s}).rowcount)


def release(connection: Connection, job: JobRow, why: str | None = None) -> None:
    """Hand a job back, when told to stop or for a fault of the worker's."""
    _if_owned(connection, job, state=JobState.QUEUED)
    _close(connection, job, outcome=AttemptOutcome.STOPPED, error=why)


def put_off(connection: Connection, job: JobRow) -> None:
    """Leave a job with its disturbed result for now, since the machine is still not quiet."""
    _if_owned(connection, job, state=JobState.DONE, put_off=True)
    _close(connection, job, outcome=AttemptOutcome.STOPPED, error="the machine was not quiet")


def finish(connection: Connection, job: JobRow, result: AttemptResult) -> bool:
    """Write state and result together, unless the job has passed to another attempt."""
    current = connection.execute(_LOCK_OWNED, _of(job)).first()
    if current is None:
        _close(connection, job, outcome=AttemptOutcome.STOPPED)
        return False
    if _limit_has_changed(job, current, result.cause):
        release(connection, job, f"{result.error}, and that limit has since changed")
        return True

    if not job.alone and result.cause in _OF_COMPANY and _had_company(connection, job, result):
        _if_owned(connection, job, alone=True)
        release(connection, job, f"{result.error}, so it is tried again alone")
        return True

    disturbances = list(result.disturbances)
    measured = not result.cause and job.measured and job.hardware != ANY_HARDWARE
    overlapped = measured and _overlapped(connection, job)
    if overlapped:
        disturbances.append("another job ran on the same host")
    _close(
        connection,
        job,
        outcome=AttemptOutcome.FAILED if result.cause else AttemptOutcome.DONE,
        cause=result.cause,
        error=result.error and result.error.replace("\0", ""),
        disturbed="; ".join(disturbances) or None,
        **result.metrics,
    )
    owner = {"job_id": job.id, "attempt": job.attempts}
    if result.variables:
        connection.execute(_ADD_SCORES, [{**owner, **row} for row in result.variables])
    if result.artifacts:
        rows = [{**owner, "name": name, "data": data} for name, data in result.artifacts.items()]
        connection.execute(_ADD_ARTIFACTS, rows)

    if result.cause:
        _after_failure(connection, job, result.cause)
    else:
        # A second worker on the host would be there next time too.
        follows_its_fit = bool(disturbances) and _fit_is_put_off(connection, job)
        passing = (result.passing or follows_its_fit) and not overlapped
        again = passing and job.kind != "smoke" and job.remeasures < MAX_REMEASURES
        later = follows_its_fit or not result.quiet
        _after_success(connection, job, clean=not disturbances, again=again, later=later)
    return True


def _limit_has_changed(claimed: JobRow, current: Row[Any], cause: Cause | None) -> bool:
    """Whether the attempt hit a limit that is no longer the job's, as when another sweep joined."""
    if cause == Cause.TIMEOUT:
        return current.timeout_s > claimed.timeout_s
    return cause == Cause.OUT_OF_MEMORY and current.memory_limit_mb != claimed.memory_limit_mb


def _had_company(connection: Connection, job: JobRow, result: AttemptResult) -> bool:
    """Even with its other slots empty, a worker gives a job only its share of the memory."""
    slots = select(workers.c.slots).join_from(attempts, workers).where(_THIS_ATTEMPT)
    had_a_share = result.cause == Cause.OUT_OF_MEMORY and connection.scalar(slots, _of(job)) != 1
    return had_a_share or _overlapped(connection, job, own_too=True)


def _fit_is_put_off(connection: Connection, job: JobRow) -> bool:
    """A job that imputes with a stored model shows that fit's costs, disturbed or not."""
    fit = exists().where(NEEDS_SOURCE, needs.c.role == "fit", SOURCE.c.put_off)
    return connection.scalar(select(jobs.c.id).where(jobs.c.id == job.id, fit)) is not None


def _after_success(
    connection: Connection, job: JobRow, *, clean: bool, again: bool, later: bool
) -> None:
    """A disturbed attempt never takes the place of a clean one."""
    stands = clean or not connection.scalar(select(jobs.c.id).where(_OWNED, CLEAN), _of(job))
    _if_owned(
        connection,
        job,
        state=JobState.QUEUED if again and not later else JobState.DONE,
        put_off=again and later,
        result=job.attempts if stands else job.result,
        remeasures=job.remeasures + int(again),
    )


def _after_failure(connection: Connection, job: JobRow, cause: Cause) -> None:
    if cause == Cause.LOST and not _lost_for_good(connection, job):
        # If it is what kills workers, it must not take the same companions with it again.
        _if_owned(connection, job, state=JobState.QUEUED, losses=job.losses + 1, alone=True)
        lost = attempts.update().where(_THIS_ATTEMPT).values(outcome=AttemptOutcome.LOST)
        connection.execute(lost, _of(job))
    elif job.result is not None:
        _if_owned(connection, job, state=JobState.DONE, put_off=False)
    else:
        _if_owned(connection, job, state=JobState.FAILED)
        fail_dependents(connection)


def _lost_for_good(connection: Connection, job: JobRow) -> bool:
    """One board that keeps dying says nothing of the job, while another has yet to try it."""
    if job.losses + 1 < MAX_LOSSES:
        return False
    losers = (
        select(workers.c.name)
        .join_from(attempts, workers)
        .where(attempts.c.job_id == job.id, attempts.c.cause == Cause.LOST)
        .order_by(attempts.c.number.desc())
        .limit(job.losses + 1)
    )
    if len(set(connection.scalars(losers))) >= MAX_LOSSES:
        return True
    return connection.scalar(select(jobs.c.id).where(_OWNED, HAS_UNTRIED_WORKER), _of(job)) is None


def reap(connection: Connection, dead: ColumnElement[bool] | None = None) -> list[int]:
    """Take back the jobs of the workers known to be `dead`, or else those whose lease ran out.

    After an outage every lease has run out, so for the latter the caller must have seen the
    database answer for a whole lease: that gives healthy workers the time to renew.
    """
    abandoned = jobs.c.lease_until < now()
    if dead is not None:
        abandoned = exists().where(LATEST, attempts.c.worker_id == workers.c.id, dead)
    query = jobs.select().where(_unlocked((jobs.c.state == JobState.RUNNING) & abandoned))
    lost = [JobRow(**row) for row in connection.execute(query).mappings()]
    for job in lost:
        error = f"its worker vanished (loss {job.losses + 1})"
        finish(connection, job, AttemptResult(Cause.LOST, error))
    return [job.id for job in lost]


def _of(job: JobRow) -> dict[str, Any]:
    """What `_OWNED` and `_THIS_ATTEMPT` need."""
    return {"job": job.id, "attempt": job.attempts}


def _if_owned(connection: Connection, job: JobRow, **values: Any) -> None:
    connection.execute(_UPDATE_OWNED, _of(job) | values)


def _close(connection: Connection, job: JobRow, **values: Any) -> None:
    connection.execute(_CLOSE, _of(job) | values)


def _overlapped(connection: Connection, job: JobRow, *, own_too: bool = False) -> bool:
    """Whether another live worker of this host, or its own too, ran a job during this attempt."""
    return bool(connection.scalar(_overlap(own_too), _of(job)))


@cache
def _overlap(own_too: bool) -> Select[Any]:
    other = attempts.alias("other")
    of_host = exists().where(
        other.c.host == attempts.c.host,
        other.c.job_id != attempts.c.job_id
        if own_too
        else other.c.worker_id != attempts.c.worker_id,
        workers.c.id == other.c.worker_id,
        workers.c.alive_until > attempts.c.started_at,
        ~workers.c.imported,
    )
    # Asked apart, each is a short range of the index, however many attempts the host has had.
    still_running = of_host.where(other.c.ended_at.is_(None))
    ended_since = of_host.where(other.c.ended_at > attempts.c.started_at)
    return select(still_running | ended_since).select_from(attempts).where(_THIS_ATTEMPT)


# Queueing ended jobs again, and passing a failure on to the jobs that wait for it.


def lock_jobs(connection: Connection, which: ColumnElement[bool]) -> None:
    """Whoever changes several jobs locks them first, oldest first, so that none deadlock.

    A failing job keeps to that order, since those that wait for it are younger.
    """
    if connection.dialect.name == "postgresql":
        locked = select(jobs.c.id).where(which).order_by(jobs.c.id).with_for_update(key_share=True)
        connection.execute(select(func.count()).select_from(locked.subquery()))


def requeue(connection: Connection, which: ColumnElement[bool]) -> int:
    """Queue finished jobs for another attempt. The caller then refreshes their demand."""
    ended = which & jobs.c.state.in_(ENDED)
    # An earlier `retry` of these jobs has had its answer, and is no reason to run them once more.
    answered = links.c.retried & links.c.job_id.in_(select(jobs.c.id).where(ended).correlate(None))
    connection.execute(links.update().where(answered).values(retried=False))
    again = jobs.update().where(ended)
    return connection.execute(again.values(state=JobState.QUEUED, losses=0, remeasures=0)).rowcount


def requeue_sources(connection: Connection, which: ColumnElement[bool]) -> None:
    """Queue the failed jobs that these queued ones need."""
    waiting = which & (jobs.c.state == JobState.QUEUED) & (needs.c.job_id == jobs.c.id)
    needed = jobs.c.id.in_(select(needs.c.source_id).where(waiting).correlate(None))
    while requeue(connection, needed & (jobs.c.state == JobState.FAILED)):
        pass  # each round reaches the next link of a chain


def revive_dependents(connection: Connection, which: ColumnElement[bool]) -> int:
    """Queue the jobs that failed only for want of another, which no longer has."""
    never_ran = exists().where(LATEST, attempts.c.worker_id.is_(None))
    blocked = exists().where(NEEDS_SOURCE, SOURCE.c.state == JobState.FAILED)
    revived = which & (jobs.c.state == JobState.FAILED) & never_ran & ~blocked
    total = 0
    while count := requeue(connection, revived):  # each round frees the next link of a chain
        total += count
    return total


def fail_dependents(connection: Connection) -> None:
    """Fail the jobs that wait for a failed one, which would otherwise wait for ever."""
    failed = select(SOURCE.c.id).where(SOURCE.c.state == JobState.FAILED)
    waiting = select(needs.c.job_id).where(needs.c.source_id.in_(failed))
    stuck = (jobs.c.state == JobState.QUEUED) & jobs.c.id.in_(waiting)
    reason = (
        select(func.min(attempts.c.error))
        .where(NEEDS_SOURCE, SOURCE.c.state == JobState.FAILED)
        .where(attempts.c.job_id == SOURCE.c.id, attempts.c.number == SOURCE.c.attempts)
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
    # Locking first keeps two workers from failing one job twice, as when its mask and fit both do.
    lock = select(jobs.c.id).where(stuck).order_by(jobs.c.id).with_for_update(key_share=True)
    while connection.scalars(lock).all():
        connection.execute(attempts.insert().from_select(columns, rows))
        connection.execute(
            jobs.update().where(stuck).values(state=JobState.FAILED, attempts=jobs.c.attempts + 1)
        )
