"""What a planner needs to know of the jobs that it has planned."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, func, select

from gapfarm.states import ENDED, JobState
from gapfarm.store.tables import RESULT, attempts, jobs, links


@dataclass(frozen=True)
class JobSummary:
    state: JobState
    params: dict[str, Any]
    mae: float | None
    time_s: float | None
    spent_s: float
    """The worker's time that it took, whether it succeeded or not."""
    ram_mb: float | None
    energy_j: float | None
    ran: bool = True
    """False if no worker took it, as when a job that it needs has failed."""

    @property
    def ended(self) -> bool:
        return self.state in ENDED


def job_summaries(connection: Connection, sweep_id: int) -> defaultdict[str, dict[str, JobSummary]]:
    """The sweep's model jobs, by hardware class and then by slot."""
    query = (
        select(
            jobs.c.hardware,
            links.c.slot,
            jobs.c.state,
            jobs.c.params,
            attempts.c.mae,
            attempts.c.fit_s + attempts.c.impute_s,
            func.coalesce(attempts.c.ended_at - attempts.c.started_at, 0.0),
            attempts.c.ram_mb,
            attempts.c.fit_energy_j + attempts.c.impute_energy_j,
            attempts.c.worker_id.is_not(None),
        )
        .select_from(links.join(jobs))
        .outerjoin(attempts, RESULT)
        .where(links.c.sweep_id == sweep_id, links.c.role != "mask")
    )
    found: defaultdict[str, dict[str, JobSummary]] = defaultdict(dict)
    rows: Iterable[Sequence[Any]] = connection.execute(query)
    for hardware, slot, state, *rest in rows:
        found[hardware][slot] = JobSummary(JobState(state), *rest)
    return found
