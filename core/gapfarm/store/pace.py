"""How fast each hardware class has run each model: what queue order and time left rest on."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from gapfarm.states import UNFINISHED, JobState
from gapfarm.store.progress import Tally
from gapfarm.store.tables import RESULT, attempts, jobs

_RECENT_JOBS = 5000


@dataclass(frozen=True)
class Pace:
    """Seconds of a worker's time for each unit of a job's `work`."""

    by_model: dict[str, float]
    overall: float | None
    """For the other models. None until the class has finished a job."""

    def seconds(self, model: str | None, work: float) -> float:
        """With nothing learnt yet, `work` is the catalogue's guess at one CPU core's seconds."""
        return work * self.by_model.get(model or "", self.overall or 1.0)

    def seconds_left(self, tallies: Iterable[Tally]) -> float:
        """Of one worker's time."""
        return sum(
            max(self.seconds(tally.model, tally.work) - tally.spent_s, 0)
            for tally in tallies
            if tally.state in UNFINISHED
        )


def pace(connection: Connection, hardware: str) -> Pace:
    recent = (
        select(jobs.c.model, jobs.c.work, (attempts.c.ended_at - attempts.c.started_at).label("s"))
        .where(RESULT, jobs.c.state == JobState.DONE, jobs.c.hardware == hardware)
        .order_by(jobs.c.id.desc())
        .limit(_RECENT_JOBS)
        .subquery()
    )
    query = select(recent.c.model, func.sum(recent.c.s), func.sum(recent.c.work))
    totals = connection.execute(query.group_by(recent.c.model)).all()
    overall = sum(row[1] for row in totals) / sum(row[2] for row in totals) if totals else None
    return Pace({model: seconds / work for model, seconds, work in totals}, overall)
