"""How far sweeps have come."""

from dataclasses import dataclass

from sqlalchemy import Connection, case, func, select

from gapfarm.states import ENDED, JobState, SweepState
from gapfarm.store.database import now
from gapfarm.store.sweeps import in_sweep
from gapfarm.store.tables import RESULT, SweepRow, attempts, jobs, links


@dataclass(frozen=True)
class Tally:
    """A sweep's jobs of one model, class and state."""

    hardware: str
    model: str | None
    """None for masks."""
    state: str
    count: int
    spent_s: float
    """The workers' time that they took, or have taken so far."""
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
    group = (jobs.c.hardware, jobs.c.model, jobs.c.state)
    spent_s = func.coalesce(attempts.c.ended_at, now()) - attempts.c.started_at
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
    return [Tally(*row) for row in connection.execute(query)]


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
        .order_by(jobs.c.id)
    )
    return list({row.id: FailedJob(*row) for row in connection.execute(query)}.values())
