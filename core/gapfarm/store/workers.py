"""Workers' rows: joining, staying alive, draining, and leaving or vanishing."""

from collections.abc import Collection
from dataclasses import asdict, dataclass

from sqlalchemy import ColumnElement, Connection, func, select

from gapfarm.errors import FarmError, InputError, unknown
from gapfarm.measurement import PADDING_S, HardwareFacts
from gapfarm.states import Departure, JobState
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

BEAT_S = 5.0
"""The longest time between two heartbeats of a worker."""
SILENT_S = 3 * BEAT_S
"""After so long without one it is probably dead, though it keeps its jobs for a whole lease."""

_live = workers.c.alive_until > now()
_own = ~workers.c.imported
_unheard_s = now() - func.coalesce(workers.c.heard_at, workers.c.started_at)
_at_work = LATEST & (jobs.c.state == JobState.RUNNING)


@dataclass(frozen=True)
class Activity:
    """A job that a worker is running."""

    job_id: int
    model: str | None
    elapsed_s: float


@dataclass(frozen=True)
class AbsentWorker:
    """A worker that has gone, and that no live one of its name has replaced."""

    name: str
    hardware: str
    departure: Departure
    heard_s: float
    """The seconds since it was last heard."""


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
    times = {"started_at": now(), "heard_at": now(), "alive_until": now() + lease_s}
    row = worker.model_dump(exclude={"id"}) | times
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
    beat = workers.update().where(workers.c.id == worker.id).returning(workers.c.draining)
    beat = beat.values(heard_at=now(), alive_until=now() + for_s, **readings)
    return bool(connection.scalar(beat))


def report_broker(connection: Connection, worker: WorkerRow, fault: str | None) -> None:
    connection.execute(workers.update().where(workers.c.id == worker.id).values(broker_fault=fault))


def leave(connection: Connection, worker: WorkerRow) -> None:
    goodbye = workers.update().where(workers.c.id == worker.id)
    connection.execute(goodbye.values(heard_at=now(), alive_until=now(), has_left=True))


def has_doubtful_namesake(connection: Connection, name: str, since: float) -> bool:
    """Whether a worker of this name has neither been heard `since` then, nor yet fallen silent."""
    doubtful = _live & (workers.c.heard_at < since) & (_unheard_s <= SILENT_S)
    query = select(workers.c.id).where(workers.c.name == name, doubtful)
    return connection.scalar(query) is not None


def dead_namesakes(name: str) -> ColumnElement[bool]:
    """A condition on `workers`: a board that now joins under this name was once that worker."""
    return (workers.c.name == name) & (~_live | (_unheard_s > SILENT_S))


def mark_dead(connection: Connection, which: ColumnElement[bool]) -> None:
    """Mark workers as gone before their time is up, for a caller who knows that they are."""
    connection.execute(workers.update().where(_live, which).values(alive_until=now()))


def drain(connection: Connection, name: str) -> None:
    """Ask a worker to finish its job and leave."""
    ask = workers.update().where(_live, workers.c.name == name).values(draining=True)
    if not connection.execute(ask).rowcount:
        names = [worker.name for worker in live_workers(connection)]
        raise InputError(unknown("live worker", name, names))


def live_workers(connection: Connection) -> list[WorkerRow]:
    query = workers.select().where(_live).order_by(workers.c.name, workers.c.id)
    return [WorkerRow(**row) for row in connection.execute(query).mappings()]


def seconds_unheard(connection: Connection) -> dict[int, float]:
    """The time since each live worker's last heartbeat, by its id."""
    rows = connection.execute(select(workers.c.id, _unheard_s).where(_live))
    return {worker_id: max(seconds, 0.0) for worker_id, seconds in rows}


def absent_workers(connection: Connection, within_s: float) -> list[AbsentWorker]:
    """By name, those that were last heard within so many seconds."""
    latest = select(func.max(workers.c.id)).where(_own).group_by(workers.c.name)
    present = select(workers.c.name).where(_live)
    query = select(workers, _unheard_s.label("heard_s")).where(
        workers.c.id.in_(latest),
        workers.c.name.not_in(present),
        workers.c.heard_at > now() - within_s,
    )
    absent = []
    for row in connection.execute(query.order_by(workers.c.name)):
        on_purpose = Departure.DRAINED if row.draining else Departure.LEFT
        departure = on_purpose if row.has_left else Departure.VANISHED
        absent.append(AbsentWorker(row.name, row.hardware, departure, row.heard_s))
    return absent


def classes_on(connection: Connection, host: str) -> set[str]:
    """Those of a machine's live workers."""
    return set(connection.scalars(select(workers.c.hardware).where(_live, workers.c.host == host)))


def class_workers(connection: Connection, hardware: str) -> list[WorkerRow]:
    """Every worker that ever joined a class here, oldest first. Each restart is one."""
    query = workers.select().where(_own, workers.c.hardware == hardware).order_by(workers.c.id)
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
    """Of every class, those of imported sweeps too."""
    rows = connection.execute(hardware_classes.select())
    return {row.name: HardwareFacts(**row.facts) for row in rows}


def own_classes(connection: Connection) -> dict[str, HardwareFacts]:
    """Those that a worker has joined here. No other has a bearing on this farm's sweeps."""
    joined = set(connection.scalars(select(workers.c.hardware).where(_own).distinct()))
    return {name: facts for name, facts in hardware_facts(connection).items() if name in joined}


def classes_with_sensor(connection: Connection) -> set[str]:
    return {name for name, facts in own_classes(connection).items() if facts.meter}


def padding_s(connection: Connection, hardware: str) -> float:
    """For how long a class repeats a short call for its meter, as its newest worker had it."""
    of_class = select(workers.c.board).where(_own, workers.c.hardware == hardware)
    board = connection.scalar(of_class.order_by(workers.c.id.desc()).limit(1)) or {}
    return board.get("padding_s") or PADDING_S
