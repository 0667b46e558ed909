"""Queueing ended jobs again, and passing a failure on to the jobs that wait for it."""

from sqlalchemy import ColumnElement, Connection, exists, func, literal, select

from gapfarm.states import ENDED, AttemptOutcome, Cause, JobState
from gapfarm.store.database import now
from gapfarm.store.eligibility import NEEDS_SOURCE, SOURCE
from gapfarm.store.tables import LATEST, attempts, jobs, links, needs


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
