"""Hardware classes, the groups of like boards: which class a name stands for, and its sweeps.

A class from schema 0001 does not say its module, L4T release or memory formula. It keeps its name,
and so its sweeps. The first worker to join it that is like one of its earlier workers supplies the
missing facts, and from then on it stands for that hardware alone.

A class that only an archive has brought holds its name until a worker of this farm needs it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import count
from typing import Any

from sqlalchemy import Connection, exists, func, select

from gapfarm.errors import FarmError, InputError
from gapfarm.measurement import HardwareFacts, classes_named, readable
from gapfarm.states import AttemptOutcome
from gapfarm.store.database import lock_name
from gapfarm.store.links import Identity, apply_limits, reusable_jobs, self_contained
from gapfarm.store.sweeps import (
    all_sweeps,
    helpers_of,
    in_sweep,
    refresh_demand,
    save_sweep,
    set_helpers,
)
from gapfarm.store.tables import (
    ANY_HARDWARE,
    UNASSIGNED,
    attempts,
    hardware_classes,
    helpers,
    jobs,
    links,
    needs,
    workers,
)
from gapfarm.store.workers import (
    class_workers,
    classes_with_sensor,
    hardware_facts,
    live_workers,
    own_classes,
)

_OTHER_HARDWARE = "measured on other hardware"
_SAME_MEMORY = 0.25  # The sizes of a module differ by a factor of two.


def resolve(connection: Connection, names: Sequence[str], before: Sequence[str]) -> list[str]:
    """The classes that a sweep means by `names`, given those that it had `before`.

    A readable part stays as it is until a worker is live in such a class: see `adopt`.
    A class that is known but has no worker may be one that an upgrade has left behind.
    """
    known = set(own_classes(connection))
    live = {worker.hardware for worker in live_workers(connection)}
    resolved = []
    for name in names:
        named = classes_named(name, known)
        in_use = [each for each in named if each in before] or [e for e in named if e in live]
        if len(in_use or named) > 1:
            choices = " or ".join(f'"{each}"' for each in in_use or named)
            raise InputError(f'hardware: "{name}" could be {choices}; name the class in full')
        resolved.append(in_use[0] if in_use else name)
    for name in names:
        if name != readable(name) and readable(name) in set(names) - known:
            raise InputError(f'hardware: "{readable(name)}" could be "{name}"; name each in full')
    return resolved


def adopt(connection: Connection, hardware: str) -> None:
    """Give a class the sweeps that waited for a first worker, or named its readable part.

    Needs the planning lock.
    """
    names = sorted({UNASSIGNED, readable(hardware)} - own_classes(connection).keys() - {hardware})
    if hardware in classes_with_sensor(connection):
        _measure_every_job(connection, (hardware, *names))
    for name in names:
        _hand_over(connection, name, hardware)


def _hand_over(connection: Connection, name: str, hardware: str) -> None:
    waiting = [sweep for sweep in all_sweeps(connection) if name in sweep.hardware]
    unassigned = select(jobs.c.id, jobs.c.key, jobs.c.measured).where(jobs.c.hardware == name)
    orphans = {
        row.id: Identity(hardware, row.key, row.measured) for row in connection.execute(unassigned)
    }
    twins = reusable_jobs(connection, orphans.values(), helping=())
    linked = select(links.c.job_id).where(links.c.sweep_id.in_([sweep.id for sweep in waiting]))
    twins = self_contained(connection, twins, own=connection.scalars(linked).all())
    for job_id, identity in orphans.items():
        if twin := twins.get(identity):
            connection.execute(links.update().where(links.c.job_id == job_id).values(job_id=twin))
            needing = needs.update().where(needs.c.source_id == job_id)
            connection.execute(needing.values(source_id=twin))
            connection.execute(jobs.delete().where(jobs.c.id == job_id))
            apply_limits(connection, [twin])
    connection.execute(jobs.update().where(jobs.c.hardware == name).values(hardware=hardware))
    for sweep_id in connection.scalars(select(helpers.c.sweep_id).filter_by(hardware=name)).all():
        set_helpers(connection, sweep_id, {*helpers_of(connection, sweep_id), hardware} - {name})
    for sweep in waiting:
        classes = [hardware if each == name else each for each in sweep.hardware]
        save_sweep(connection, sweep.name, hardware=classes)
        refresh_demand(connection, in_sweep(sweep.id))


def _measure_every_job(connection: Connection, classes: Sequence[str]) -> None:
    """For the sweeps that were planned before anyone knew that their class has a power sensor."""
    following = [
        sweep.id
        for sweep in all_sweeps(connection)
        if not (sweep.spec.get("measure") or helpers_of(connection, sweep.id))
    ]
    untried = jobs.c.hardware.in_(classes) & (jobs.c.attempts == 0) & ~jobs.c.measured
    theirs = links.c.sweep_id.in_(following) & links.c.job_id.in_(select(jobs.c.id).where(untried))
    raised = links.c.role.in_(("screen", "compact", "trial", "check", "tuned", "fit"))
    connection.execute(links.update().where(theirs, raised).values(measured=True))
    needed = exists().where(links.c.job_id == jobs.c.id, links.c.measured)
    connection.execute(jobs.update().where(untried, needed).values(measured=True, alone=True))


def admits(connection: Connection, name: str, facts: HardwareFacts, memory_mb: float) -> bool:
    """Whether the class exists, and stands or could stand for this hardware."""
    stored = _stored(connection, name)
    if stored is None:
        return False
    return HardwareFacts(**stored) == facts or (
        _awaits(stored, facts)
        and any(_is_like(board, facts, memory_mb) for board in _boards(connection, name).values())
    )


def complete(connection: Connection, name: str, facts: HardwareFacts, memory_mb: float) -> None:
    """Supply the facts that the class lacks, if it lacks any. Needs the planning lock."""
    stored = _stored(connection, name)
    if stored is None or not _awaits(stored, facts):
        return
    boards = _boards(connection, name)
    unlike = [worker for worker, board in boards.items() if not _is_like(board, facts, memory_mb)]
    if len(unlike) == len(boards) > 0:
        ours = _described(facts.l4t, facts.gpu_in_rss, memory_mb)
        theirs = _described(*_recorded(boards[max(boards)]))
        raise FarmError(
            f'hardware class "{name}" stands for other hardware ({ours} here, and {theirs} '
            "there); make them match, or choose another name"
        )
    connection.execute(
        hardware_classes.update().where(hardware_classes.c.name == name).values(facts=asdict(facts))
    )
    # Their errors still count, but their costs give way to clean ones, and are never reused.
    connection.execute(
        attempts.update()
        .where(attempts.c.worker_id.in_(unlike))
        .where(attempts.c.job_id.in_(select(jobs.c.id).where(jobs.c.hardware != ANY_HARDWARE)))
        .where(attempts.c.outcome == AttemptOutcome.DONE)
        .values(disturbed=func.coalesce(attempts.c.disturbed + "; ", "") + _OTHER_HARDWARE)
    )


def numbered(name: str) -> Iterator[str]:
    """Names for a class whose own stands for other hardware: "orin-2", "orin-3" and so on."""
    return (f"{name}-{number}" for number in count(2))


def make_room(connection: Connection, name: str, facts: HardwareFacts) -> None:
    """Rename any class of imported sweeps whose name a worker with these facts would take over.

    Joining takes its own name, and the readable part of that. Needs the planning lock.
    """
    known, own = hardware_facts(connection), own_classes(connection)
    for taken in {name, readable(name)} & (known.keys() - own.keys()):
        if (taken, known[taken]) != (name, facts):
            free = next(each for each in numbered(taken) if each not in known)
            _rename_imported(connection, taken, free)


def _rename_imported(connection: Connection, old: str, new: str) -> None:
    """Sweeps of this farm that are waiting for a class of the old name go on waiting."""
    row = hardware_classes.c.name == old
    facts = connection.scalar(select(hardware_classes.c.facts).where(row))
    connection.execute(hardware_classes.insert().values(name=new, facts=facts))
    connection.execute(workers.update().where(workers.c.hardware == old).values(hardware=new))
    connection.execute(hardware_classes.delete().where(row))

    imported = set(connection.scalars(select(links.c.sweep_id).join(jobs).where(jobs.c.imported)))
    has_it = links.c.job_id == jobs.c.id
    of_others = exists().where(has_it, links.c.sweep_id.not_in(imported))
    planned_since = exists().where(has_it, links.c.sweep_id.in_(imported)) & ~of_others
    theirs = (jobs.c.hardware == old) & (jobs.c.imported | planned_since)
    connection.execute(jobs.update().where(theirs).values(hardware=new))
    helping = helpers.update().where(helpers.c.hardware == old, helpers.c.sweep_id.in_(imported))
    connection.execute(helping.values(hardware=new))
    for sweep in all_sweeps(connection):
        if sweep.id in imported:
            classes = [new if each == old else each for each in sweep.hardware]
            save_sweep(connection, sweep.name, hardware=classes)


def forget_imported_workers(connection: Connection) -> None:
    """Remove those whose sweeps have been deleted, and the classes that only they had."""
    unused = workers.c.imported & ~exists().where(attempts.c.worker_id == workers.c.id)
    if theirs := set(connection.scalars(select(workers.c.hardware).where(unused))):
        lock_name(connection, "import")  # or one might be counting on such a class
        connection.execute(workers.delete().where(unused))
        empty = ~exists().where(workers.c.hardware == hardware_classes.c.name)
        connection.execute(
            hardware_classes.delete().where(hardware_classes.c.name.in_(theirs), empty)
        )


def _stored(connection: Connection, name: str) -> dict[str, Any] | None:
    query = select(hardware_classes.c.facts).where(hardware_classes.c.name == name)
    return connection.scalar(query) if name in own_classes(connection) else None


def _boards(connection: Connection, name: str) -> dict[int, dict[str, Any]]:
    """What each of the class's workers recorded of itself, by its id."""
    return {worker.id: worker.board for worker in class_workers(connection, name)}


def _awaits(stored: dict[str, Any], facts: HardwareFacts) -> bool:
    """Whether the class is from schema 0001, and these facts only add to its own."""
    return "module" not in stored and HardwareFacts(**stored) == facts.in_schema_0001() != facts


def _is_like(board: dict[str, Any], facts: HardwareFacts, memory_mb: float) -> bool:
    """Its module went unrecorded, but its memory limit tells a 4 GB from an 8 GB one."""
    l4t, gpu_in_rss, their_mb = _recorded(board)
    same_size = facts.module is None or math.isclose(their_mb, memory_mb, rel_tol=_SAME_MEMORY)
    return same_size and (l4t, gpu_in_rss) == (facts.l4t, facts.gpu_in_rss)


def _recorded(board: dict[str, Any]) -> tuple[str | None, bool | None, float]:
    return board["l4t"], board["gpu"] and board["gpu"]["in_rss"], board["memory_limit_mb"]


def _described(l4t: str | None, gpu_in_rss: bool | None, memory_mb: float) -> str:
    return f"l4t {l4t}, gpu_in_rss {gpu_in_rss} and {memory_mb:.0f} MiB for a job"
