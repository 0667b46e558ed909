"""How far each sweep has come: its jobs counted by state, and from those its own state."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from sqlalchemy import ColumnElement, Connection, and_, case, exists, func, select, tuple_

from gapfarm.states import ENDED, UNFINISHED, AttemptOutcome, JobState, SweepState
from gapfarm.store.database import chunks, now
from gapfarm.store.scheduling import READY, TAKER, has_taker
from gapfarm.store.sweeps import in_sweep, place_of
from gapfarm.store.tables import RESULT, SweepRow, attempts, jobs, links, sweeps

Place: TypeAlias = tuple[str, str, str, str, int]
"""A hardware class, a model, and a case's station, scenario and repeat."""
_PLACE = (jobs.c.hardware, jobs.c.model, links.c.station, links.c.scenario, links.c.repeat)
_IS_TRIAL = links.c.role.in_(("trial", "check"))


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
    retried: bool
    """Whether they run although the sweep is paused or cancelled."""
    count: int
    spent_s: float
    """The time that those which are running for the first time have taken so far."""
    disturbed: int
    work: float


def tallies(connection: Connection, sweep_id: int) -> list[Tally]:
    """A job that runs again at another sweep's wish counts as done for this one."""
    linked = select(links.c.job_id).where(links.c.sweep_id == sweep_id)
    satisfied = jobs.c.id.in_(linked.where(links.c.satisfied))
    state = case((satisfied, JobState.DONE.value), else_=jobs.c.state)
    alike = ("hardware", "model", "requirement", "kind", "measured")
    group: list[Any] = [*(jobs.c[name] for name in alike), state.label("seen_as")]
    group.append(jobs.c.id.in_(linked.where(links.c.retried)).label("retried"))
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


def sweeps_ahead(connection: Connection, sweep: SweepRow) -> list[str]:
    """Those that come before it in the queue, and whose jobs are running on its classes."""
    own_place = place_of(sweep.priority, sweep.id)
    running = select(jobs.c.place).where(
        jobs.c.state == JobState.RUNNING,
        jobs.c.hardware.in_(sweep.hardware),
        jobs.c.place < own_place,
    )
    places = set(connection.scalars(running))
    rows = connection.execute(select(sweeps.c.priority, sweeps.c.id, sweeps.c.name))
    names = {place_of(row.priority, row.id): row.name for row in rows}
    return [names[place] for place in sorted(places & names.keys())]


def has_unfinished_jobs(connection: Connection, sweep_id: int) -> bool:
    left = select(jobs.c.id).join(links).where(links.c.sweep_id == sweep_id)
    newest = left.where(jobs.c.state.in_(UNFINISHED)).order_by(links.c.job_id.desc()).limit(1)
    return connection.scalar(newest) is not None


def ended_with_none_queued(connection: Connection, sweep_id: int) -> int | None:
    """How many of the sweep's jobs have ended, or None while any waits for a worker."""
    own = select(jobs.c.id).join(links).where(links.c.sweep_id == sweep_id)
    newest = own.where(jobs.c.state == JobState.QUEUED).order_by(links.c.job_id.desc()).limit(1)
    if connection.scalar(newest) is not None:
        return None
    return connection.scalar(own.with_only_columns(func.count()).where(jobs.c.state.in_(ENDED)))


def awaits_a_rerun(connection: Connection, sweep_id: int, *, trials_only: bool = False) -> bool:
    """Whether a job of the sweep has ended once, and is to end again."""
    has_ended = exists().where(
        attempts.c.job_id == jobs.c.id,
        attempts.c.outcome.in_([AttemptOutcome.DONE, AttemptOutcome.FAILED]),
    )
    # There are few, so they are found first, and not by a search through the links.
    again = select(jobs.c.id).where(jobs.c.state.in_(UNFINISHED), jobs.c.attempts > 0)
    awaited = select(jobs.c.id).join(links).where(has_ended)
    awaited = awaited.where(links.c.sweep_id == sweep_id, ~links.c.satisfied)
    awaited = awaited.where(_IS_TRIAL) if trials_only else awaited
    return any(
        connection.scalar(awaited.where(jobs.c.id.in_(ids)))
        for ids in chunks(connection.scalars(again).all())
    )


def work_done(connection: Connection, sweep_id: int) -> dict[Place | None, int]:
    """Numbers that change whenever a job finishes, or a finished one gets another link.

    There is one for the trials of each place, and one under None for all other jobs.
    """
    place = [case((_IS_TRIAL, column)).label(f"its_{column.name}") for column in _PLACE]
    query = (
        select(*place, func.sum(jobs.c.attempts))
        .select_from(links.join(jobs))
        .where(links.c.sweep_id == sweep_id, jobs.c.state.in_(ENDED))
        .group_by(*(column.name for column in place))
    )
    rows: Iterable[Any] = connection.execute(query)
    return {row[:-1] if row.its_model else None: row[-1] for row in rows}


def has_trials_left(connection: Connection, sweep_id: int, *, at_least: int) -> bool:
    left = select(jobs.c.id).join(links).where(links.c.sweep_id == sweep_id, _IS_TRIAL)
    newest_first = left.where(jobs.c.state.in_(UNFINISHED)).order_by(jobs.c.id.desc())
    return connection.scalar(newest_first.offset(at_least - 1).limit(1)) is not None


def tuning_at(places: Collection[Place]) -> ColumnElement[bool]:
    """A condition on links and their jobs: a search planned them, in one of these places."""
    # The first three spare the database the join for most links.
    return and_(
        links.c.role.in_(("trial", "check", "tuned")),
        links.c.station.in_({place[2] for place in places}),
        links.c.repeat.in_({place[4] for place in places}),
        tuple_(*_PLACE).in_(list(places)),
    )
