"""Everything that has happened to one job."""

from dataclasses import dataclass

from sqlalchemy import Connection, select

from gapfarm.errors import InputError
from gapfarm.store.artifacts import LOG
from gapfarm.store.tables import artifacts, attempts, jobs, workers
from gapfarm.wording import command


@dataclass(frozen=True)
class PastAttempt:
    number: int
    worker: str | None
    outcome: str
    cause: str | None
    error: str | None
    disturbed: str | None
    log: str


@dataclass(frozen=True)
class JobHistory:
    what: str
    state: str
    attempts: list[PastAttempt]


def job_history(connection: Connection, job_id: int) -> JobHistory:
    job = connection.execute(jobs.select().where(jobs.c.id == job_id)).first()
    if job is None:
        raise InputError(f"no job {job_id}; {command('results')} lists a sweep's jobs")
    its_log = (artifacts.c.job_id == job_id) & (artifacts.c.attempt == attempts.c.number)
    query = (
        select(attempts, workers.c.name, artifacts.c.data)
        .select_from(
            attempts.outerjoin(workers).outerjoin(artifacts, its_log & (artifacts.c.name == LOG))
        )
        .where(attempts.c.job_id == job_id)
        .order_by(attempts.c.number)
    )
    past = [
        PastAttempt(
            row.number,
            row.name,
            row.outcome,
            row.cause,
            row.error,
            row.disturbed,
            log=(row.data or b"").decode(),
        )
        for row in connection.execute(query)
    ]
    return JobHistory(f"{job.model} {job.kind}" if job.model else job.kind, job.state, past)
