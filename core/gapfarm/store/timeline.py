"""What ran on which worker, and when."""

from dataclasses import dataclass

from sqlalchemy import Connection, case, func, select

from gapfarm.store.database import now
from gapfarm.store.tables import attempts, jobs, workers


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
    """The workers that left or fell silent in this time, with the seconds since they did."""


def timeline(connection: Connection, last_s: float, resolution_s: float) -> Timeline:
    """Attempts shorter than `resolution_s` are merged with those that began close to them."""
    end: float = connection.execute(select(now())).scalar_one()
    ended_at = func.coalesce(attempts.c.ended_at, end)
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
        .where(ended_at > end - last_s)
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

    until = func.max(workers.c.alive_until)
    left = select(workers.c.name, until).group_by(workers.c.name).order_by(workers.c.name)
    rows = connection.execute(left.having(until.between(end - last_s, end)))
    return Timeline(end - last_s, end, spells, {name: end - at for name, at in rows})
