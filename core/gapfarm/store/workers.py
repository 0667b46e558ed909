"""Workers' rows: joining, staying alive, draining and leaving."""

from collections.abc import Collection
from dataclasses import asdict, dataclass

from sqlalchemy import Connection, select

from gapfarm.errors import FarmError, InputError, unknown
from gapfarm.measurement import HardwareFacts
from gapfarm.states import JobState
from gapfarm.store.database import now
from gapfarm.store.tables import (
    LATEST,
    WorkerRow,
    abilities,
    attempts,
    hardware_classes,
    jobs,
    workers,
)

_live = workers.c.alive_until > now()
_at_work = LATEST & (jobs.c.state == JobState.RUNNING)


@dataclass(frozen=True)
class Activity:
    """A job that a worker is running."""

    job_id: int
    model: str | None
    elapsed_s: float


def join(
    connection: Connection, worker: WorkerRow, facts: HardwareFacts, lease_s: float
) -> WorkerRow:
    """Add a worker, unless its class name stands for other hardware. Needs the planning lock."""
    ours = asdict(facts)
    theirs = hardware_facts(connection).get(worker.hardware)
    if theirs is None:
        connection.execute(hardware_classes.insert().values(name=worker.hardware, facts=ours))
    elif theirs != facts:
        differences = ", ".join(
            f"{name} is {ours[name]} here and {value} there"
            for name, value in asdict(theirs).items()
            if ours[name] != value
        )
        raise FarmError(
            f'hardware class "{worker.hardware}" stands for other hardware ({differences}); '
            "make them match, or choose another name"
        )
    row = worker.model_dump(exclude={"id"}) | {"started_at": now(), "alive_until": now() + lease_s}
    added = connection.execute(workers.insert().values(row).returning(workers))
    return WorkerRow(**added.mappings().one())


def declare(
    connection: Connection, worker: WorkerRow, requirements: Collection[str], fault: str | None
) -> None:
    """Say which jobs the worker can run from now on, and why not others if it is unhealthy."""
    connection.execute(workers.update().where(workers.c.id == worker.id).values(fault=fault))
    connection.execute(abilities.delete().where(abilities.c.worker_id == worker.id))
    if requirements:
        rows = [{"worker_id": worker.id, "requirement": each} for each in requirements]
        connection.execute(abilities.insert(), rows)


def live_abilities(connection: Connection) -> set[tuple[str, str]]:
    """Each hardware class with each requirement that a live worker of it meets."""
    query = select(workers.c.hardware, abilities.c.requirement).join_from(workers, abilities)
    rows = connection.execute(query.where(_live, ~workers.c.draining).distinct())
    return {(row.hardware, row.requirement) for row in rows}


def stay_alive(
    connection: Connection, worker: WorkerRow, for_s: float, **readings: float | None
) -> bool:
    """Vouch for the worker a while longer. Returns whether it has been asked to drain."""
    beat = workers.update().where(workers.c.id == worker.id).values(alive_until=now() + for_s)
    return bool(connection.scalar(beat.values(**readings).returning(workers.c.draining)))


def mark_all_dead(connection: Connection) -> None:
    """Mark every worker as gone, for a caller who knows that they are."""
    connection.execute(workers.update().where(_live).values(alive_until=now()))


def drain(connection: Connection, name: str) -> None:
    """Ask a worker to finish its job and leave."""
    ask = workers.update().where(_live, workers.c.name == name).values(draining=True)
    if not connection.execute(ask).rowcount:
        names = [worker.name for worker in live_workers(connection)]
        raise InputError(unknown("live worker", name, names))


def live_workers(connection: Connection) -> list[WorkerRow]:
    query = workers.select().where(_live).order_by(workers.c.name, workers.c.id)
    return [WorkerRow(**row) for row in connection.execute(query).mappings()]


def classes_on(connection: Connection, host: str) -> set[str]:
    """Those of a machine's live workers."""
    return set(connection.scalars(select(workers.c.hardware).where(_live, workers.c.host == host)))


def class_workers(connection: Connection, hardware: str) -> list[WorkerRow]:
    """Every worker that ever joined a class, oldest first. Each restart is one."""
    query = workers.select().where(workers.c.hardware == hardware).order_by(workers.c.id)
    return [WorkerRow(**row) for row in connection.execute(query).mappings()]


def activities(connection: Connection) -> dict[int, list[Activity]]:
    """What each busy worker is doing, by worker id. Its oldest job comes first."""
    elapsed_s = now() - attempts.c.started_at
    query = select(attempts.c.worker_id, jobs.c.id, jobs.c.model, elapsed_s).where(_at_work)
    doing: dict[int, list[Activity]] = {}
    for row in connection.execute(query.order_by(attempts.c.started_at)):
        doing.setdefault(row[0], []).append(Activity(*row[1:]))
    return doing


def hardware_facts(connection: Connection) -> dict[str, HardwareFacts]:
    rows = connection.execute(hardware_classes.select())
    return {row.name: HardwareFacts(**row.facts) for row in rows}


def classes_with_sensor(connection: Connection) -> set[str]:
    return {name for name, facts in hardware_facts(connection).items() if facts.meter}
