"""How fast each hardware class has run each model: what queue order and time left rest on."""

from dataclasses import dataclass

from sqlalchemy import Connection, case, exists, func, select

from gapfarm.store.tables import RESULT, attempts, jobs, needs, workers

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
