"""The live workers: what each is doing, and how it differs from the others of its class."""

from dataclasses import dataclass

from sqlalchemy import Connection

from gapfarm.errors import FarmError
from gapfarm.measurement import HardwareFacts
from gapfarm.settings import Settings
from gapfarm.store import workers
from gapfarm_mcdm.offsets import board_offsets
from gapfarm_orchestrator.sweeps.processes import worker_command


@dataclass(frozen=True)
class WorkerStatus:
    name: str
    hardware: str
    facts: HardwareFacts
    versions: dict[str, str]
    draining: bool
    fault: str | None
    """Why it is unhealthy, if it is. It then declines some jobs, or cannot be sent any."""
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
    heard_s: float
    """The seconds since its last heartbeat."""
    silent: bool
    """It has missed three heartbeats, and is probably dead. The other fields are out of date."""


def why_nothing_can_run(settings: Settings) -> str | None:
    """An embedded farm's only worker is this machine, which may be unfit to be one."""
    try:
        if settings.embedded:
            worker_command()
    except FarmError as error:
        return str(error)
    return None


def worker_statuses(connection: Connection) -> list[WorkerStatus]:
    live = workers.live_workers(connection)
    unheard_s = workers.seconds_unheard(connection)
    doing = workers.activities(connection)
    facts = workers.hardware_facts(connection)
    offsets = {
        hardware: board_offsets(workers.class_workers(connection, hardware))
        for hardware in {worker.hardware for worker in live}
    }
    statuses = []
    for worker in live:
        running, offset = doing.get(worker.id, []), offsets[worker.hardware].get(worker.name)
        job, heard_s = running[0] if running else None, unheard_s.get(worker.id, workers.SILENT_S)
        statuses.append(
            WorkerStatus(
                name=worker.name,
                hardware=worker.hardware,
                facts=facts[worker.hardware],
                versions=worker.versions,
                draining=worker.draining,
                fault="; ".join(filter(None, (worker.fault, worker.broker_fault))) or None,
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
                heard_s=heard_s,
                silent=heard_s > workers.SILENT_S,
            )
        )
    return statuses
