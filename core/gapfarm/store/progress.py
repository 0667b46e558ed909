"""How far sweeps have come."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, case, exists, func, select

from gapfarm.states import ENDED, UNFINISHED, AttemptOutcome, JobState, SweepState
from gapfarm.store.database import now
from gapfarm.store.eligibility import READY, TAKER, has_taker
from gapfarm.store.sweeps import in_sweep
from gapfarm.store.tables import RESULT, SweepRow, attempts, jobs, links


@dataclass(frozen=True)
class Tally:
    """A sweep's jobs that are alike in model, class, kind and state."""

    hardware: str
    model: str | None
    """None for masks."""
    requirement: str
    kind: str
    measured: bool
    state: str
    count: int
    spent_s: float
    """The time that those which are running for the first time have taken so far."""
    disturbed: int
    work: float


@dataclass(frozen=True)
class FailedJob:
    job_id: int
    model: str | None
    station: str
    repeat: int
    role: str
    error: str


def tallies(connection: Connection, sweep_id: int) -> list[Tally]:
    """A job that runs again at another sweep's wish counts as done for this one."""
    satisfied = select(links.c.job_id).where(links.c.sweep_id == sweep_id, links.c.satisfied)
    state = case((jobs.c.id.in_(satisfied), JobState.DONE.value), else_=jobs.c.state)
    alike = ("hardware", "model", "requirement", "kind", "measured")
    group: list[Any] = [*(jobs.c[name] for name in alike), state.label("seen_as")]
    spent_s = case((attempts.c.ended_at.is_(None), now() - attempts.c.started_at))
    query = (
        select(
            *group,
            func.count(),
            func.coalesce(func.sum(spent_s), 0.0),
            func.count(attempts.c.disturbed),
            func.sum(jobs.c.work),
        )
        .select_from(jobs.outerjoin(attempts, RESULT))
        .where(in_sweep(sweep_id))
        .group_by(*group)
    )
    rows: Iterable[Any] = connection.execute(query)
    return [Tally(*row) for row in rows]


def sweep_state(sweep: SweepRow, *, busy: bool, served: bool = True) -> SweepState:
    """`busy` if it has unfinished jobs, and `served` if a live worker could run any of them."""
    if sweep.cancelled:
        return SweepState.CANCELLED
    if sweep.planned and not busy:
        return SweepState.FINISHED
    if sweep.paused:
        return SweepState.PAUSED
    if not busy:
        return SweepState.PLANNING
    return SweepState.RUNNING if served else SweepState.WAITING


def can_advance(connection: Connection, sweep_id: int) -> bool:
    """Whether any of the sweep's jobs is running, or ready for a live worker that may take it."""
    served = has_taker(TAKER.c.alive_until > now())
    moving = (jobs.c.state == JobState.RUNNING) | (READY & served)
    return bool(connection.scalar(select(jobs.c.id).where(in_sweep(sweep_id), moving).limit(1)))


def awaits_a_rerun(connection: Connection, sweep_id: int) -> bool:
    """Whether a job of the sweep has ended once, and is to end again."""
    has_ended = exists().where(
        attempts.c.job_id == jobs.c.id,
        attempts.c.outcome.in_([AttemptOutcome.DONE, AttemptOutcome.FAILED]),
    )
    query = (
        select(jobs.c.id)
        .join(links)
        .where(links.c.sweep_id == sweep_id, ~links.c.satisfied)
        .where(jobs.c.state.in_(UNFINISHED), jobs.c.attempts > 0, has_ended)
    )
    return bool(connection.scalar(query.limit(1)))


def work_done(connection: Connection, sweep_id: int) -> int:
    """A number that changes whenever a job finishes, or a finished one gets another link."""
    finished = case((jobs.c.state.in_(ENDED), jobs.c.attempts), else_=0)
    query = select(func.sum(finished)).select_from(links.join(jobs))
    return connection.scalar(query.where(links.c.sweep_id == sweep_id)) or 0


def failures(connection: Connection, sweep_id: int) -> list[FailedJob]:
    query = (
        select(
            jobs.c.id, jobs.c.model, links.c.station, links.c.repeat, links.c.role, attempts.c.error
        )
        .select_from(links.join(jobs).join(attempts, RESULT))
        .where(links.c.sweep_id == sweep_id, jobs.c.state == JobState.FAILED)
        # Such a job would only repeat the failure of the benchmark job that it waited for.
        .where((jobs.c.kind != "deploy") | attempts.c.worker_id.is_not(None))
        .order_by(jobs.c.id)
    )
    return list({row.id: FailedJob(*row) for row in connection.execute(query)}.values())
