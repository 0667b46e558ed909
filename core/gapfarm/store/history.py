"""What a planner learns from the jobs that have run so far: their results, and their speed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, Connection, case, exists, func, select

from gapfarm.criteria import race_budgets
from gapfarm.states import ENDED, AttemptOutcome, JobState
from gapfarm.store.database import now
from gapfarm.store.tables import LATEST, RESULT, SweepRow, attempts, jobs, links, needs, workers

# What has become of the jobs that a sweep has planned.

_TIME_S = attempts.c.fit_s + attempts.c.impute_s
_ENERGY_J = attempts.c.fit_energy_j + attempts.c.impute_energy_j
_TOTALS = {"time_s": _TIME_S, "energy_j": _ENERGY_J, "power_w": _ENERGY_J / func.nullif(_TIME_S, 0)}
"""The costs that are not columns of an attempt, which stores its fit and its impute apart."""


@dataclass(frozen=True)
class JobSummary:
    state: JobState
    params: dict[str, Any]
    mae: float | None
    time_s: float | None
    """Like `costs`, known only for a measured job."""
    spent_s: float
    """The worker's time that it took, whether it succeeded or not."""
    costs: dict[str, float] = field(default_factory=dict)
    """By criterion: those that a race can limit, where they were measured."""
    ran: bool = True
    """False if no worker took it, as when a job that it needs has failed."""
    measured: bool = True
    mae_by_epochs: dict[int, float] = field(default_factory=dict)
    """A trial's error at each of its checkpoints."""

    @property
    def ended(self) -> bool:
        return self.state in ENDED


def job_summaries(
    connection: Connection, sweep_id: int, *only: ColumnElement[bool]
) -> defaultdict[str, dict[str, JobSummary]]:
    """The sweep's model jobs that meet the conditions, by hardware class and then by slot."""
    limited = [row.name for row in race_budgets().values()]
    query = (
        select(
            jobs.c.hardware,
            links.c.slot,
            case((jobs.c.result.is_not(None), JobState.DONE.value), else_=jobs.c.state),
            jobs.c.params,
            attempts.c.mae,
            _TIME_S,
            func.coalesce(attempts.c.ended_at - attempts.c.started_at, 0.0),
            attempts.c.worker_id.is_not(None),
            jobs.c.measured,
            attempts.c.mae_by_epochs,
            *(_TOTALS[name] if name in _TOTALS else attempts.c[name] for name in limited),
        )
        .select_from(links.join(jobs))
        .outerjoin(attempts, RESULT)
        .where(links.c.sweep_id == sweep_id, links.c.role != "mask", *only)
    )
    found: defaultdict[str, dict[str, JobSummary]] = defaultdict(dict)
    rows: Iterable[Sequence[Any]] = connection.execute(query)
    for hardware, slot, state, params, mae, time_s, spent_s, ran, measured, curve, *values in rows:
        costs = {name: cost for name, cost in zip(limited, values, strict=True) if cost is not None}
        by_epochs = {int(epochs): error for epochs, error in curve.items()} if curve else {}
        found[hardware][slot] = JobSummary(
            JobState(state), params, mae, time_s, spent_s, costs, ran, measured, by_epochs
        )
    return found


def running_times(
    connection: Connection, sweep: SweepRow, hardware: str
) -> dict[str, tuple[float, float]]:
    """By slot: when each job of a race began, and when it ended or else the present time.

    A result that is older than the sweep has cost it no time, and is left out.
    """
    under_way = case((attempts.c.outcome == AttemptOutcome.RUNNING, now()))
    ended_at = func.coalesce(attempts.c.ended_at, under_way, attempts.c.started_at)
    query = (
        select(links.c.slot, attempts.c.started_at, ended_at)
        .select_from(links.join(jobs).join(attempts, LATEST))
        .where(links.c.sweep_id == sweep.id, links.c.role == "screen", jobs.c.hardware == hardware)
        .where(attempts.c.started_at >= sweep.created_at)
    )
    return {slot: (began, ended) for slot, began, ended in connection.execute(query)}


# How fast each hardware class has run each model. The order of the queue and the estimates of time
# left rest on this.

_RECENT_JOBS = 5000

# A job that imputes with a stored model shows that model's fit, which it did not repeat.
_fitted = ~exists().where(needs.c.job_id == jobs.c.id, needs.c.role == "fit")
_PADDING_S = case(
    ((attempts.c.fit_calls > 1) & _fitted, attempts.c.fit_calls * attempts.c.fit_s), else_=0
) + case((attempts.c.impute_calls > 1, attempts.c.impute_calls * attempts.c.impute_s), else_=0)


@dataclass(frozen=True)
class Pace:
    """Seconds of a worker's time for each unit of a job's `work`, without the meter's padding."""

    by_model: dict[str, float]
    overall: float | None
    """For the other models. None until the class has finished a job."""

    def seconds(self, model: str | None, work: float) -> float:
        """With nothing learnt yet, `work` is the catalogue's guess at one CPU core's seconds."""
        return work * self.by_model.get(model or "", self.overall or 1.0)


def pace(connection: Connection, hardware: str) -> Pace:
    """From the jobs that the class's workers ran here, for itself or as helpers."""
    seconds = attempts.c.ended_at - attempts.c.started_at - _PADDING_S
    recent = (
        select(jobs.c.model, jobs.c.work, seconds.label("s"))
        .where(RESULT, jobs.c.result.is_not(None), jobs.c.model.is_not(None), ~jobs.c.imported)
        .where(attempts.c.worker_id.in_(select(workers.c.id).where(workers.c.hardware == hardware)))
        .order_by(jobs.c.id.desc())
        .limit(_RECENT_JOBS)
        .subquery()
    )
    query = select(recent.c.model, func.sum(recent.c.s), func.sum(recent.c.work))
    totals = connection.execute(query.group_by(recent.c.model)).all()
    overall = sum(row[1] for row in totals) / sum(row[2] for row in totals) if totals else None
    return Pace({model: seconds / work for model, seconds, work in totals}, overall)
