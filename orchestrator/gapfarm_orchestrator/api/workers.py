"""The live workers: what each is doing, and how it differs from the others of its class."""

from dataclasses import dataclass

from sqlalchemy import Connection

from gapfarm.measurement import HardwareFacts
from gapfarm.store import workers
from gapfarm_mcdm.offsets import board_offsets


@dataclass(frozen=True)
class WorkerStatus:
    name: str
    hardware: str
    facts: HardwareFacts
    versions: dict[str, str]
    draining: bool
    fault: str | None
    """Why it is unhealthy, if it is. It then declines some jobs, or all."""
    slots: int
    running: int
    """How many jobs it is running. The next three fields are of the oldest."""
    job_id: int | None
    model: str | None
    elapsed_s: float | None
    idle_power_w: float | None
    time_ratio: float | None
    """Its time for the reference job, over that of the median board of its class."""
    power_offset_w: float | None
    power_w: float | None
    temperature_c: float | None
    """With `power_w`, as read a few seconds ago. The temperature is that of the hottest zone."""


def worker_statuses(connection: Connection) -> list[WorkerStatus]:
    live = workers.live_workers(connection)
    doing = workers.activities(connection)
    facts = workers.hardware_facts(connection)
    offsets = {
        hardware: board_offsets(workers.class_workers(connection, hardware))
        for hardware in {worker.hardware for worker in live}
    }
    statuses = []
    for worker in live:
        running, offset = doing.get(worker.id, []), offsets[worker.hardware].get(worker.name)
        job = running[0] if running else None
        statuses.append(
            WorkerStatus(
                name=worker.name,
                hardware=worker.hardware,
                facts=facts[worker.hardware],
                versions=worker.versions,
                draining=worker.draining,
                fault=worker.fault,
                slots=worker.slots,
                running=len(running),
                job_id=job.job_id if job else None,
                model=job.model if job else None,
                elapsed_s=job.elapsed_s if job else None,
                idle_power_w=worker.idle_power_w,
                time_ratio=offset.time_ratio if offset else None,
                power_offset_w=offset.power_w if offset else None,
                power_w=worker.power_w,
                temperature_c=worker.temperature_c,
            )
        )
    return statuses
