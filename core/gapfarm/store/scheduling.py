"""Decides which job a worker may start next.

A job whose costs are measured needs its machine to itself: it runs `alone`. Jobs that are run only
for their accuracy may share one.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    and_,
    bindparam,
    exists,
    literal,
    or_,
    select,
)

from gapfarm.jobs import DECLINED, SUBMITTED_CODE
from gapfarm.states import Cause, JobState
from gapfarm.store.database import now
from gapfarm.store.tables import (
    ANY_HARDWARE,
    LATEST,
    WorkerRow,
    abilities,
    attempts,
    helpers,
    jobs,
    links,
    needs,
    sweeps,
    workers,
)

# Which jobs are ready to run, and which workers may take each, as conditions on `jobs`.

SOURCE = jobs.alias("source")
NEEDS_SOURCE = (needs.c.job_id == jobs.c.id) & (needs.c.source_id == SOURCE.c.id)
"""Joins a job to each job that it needs."""

# A job that is being measured again is waited for, unless only paused sweeps want that.
_source_pending = SOURCE.c.result.is_(None) | (
    (SOURCE.c.state != JobState.DONE) & SOURCE.c.place.is_not(None)
)
READY = (
    (jobs.c.state == JobState.QUEUED)
    & jobs.c.place.is_not(None)
    & ~exists().where(NEEDS_SOURCE, _source_pending)
)


def _meets(worker: FromClause, requirement: ColumnElement[str]) -> ColumnElement[bool]:
    """It has declared just this, or else it accepts code and has not declined this file."""

    def declares(condition: ColumnElement[bool]) -> ColumnElement[bool]:
        return _exists_in(abilities, abilities.c.worker_id == worker.c.id, condition)

    ability = abilities.c.requirement
    return declares(ability == requirement) | and_(
        requirement.startswith(SUBMITTED_CODE),
        declares(requirement.startswith(ability + ": ")),
        ~declares(ability == DECLINED + requirement),
    )


def classes_that_meet(connection: Connection, requirement: str) -> set[str]:
    """The hardware classes that have a live worker for jobs with this requirement."""
    able = _meets(workers, literal(requirement))
    query = select(workers.c.hardware).where(workers.c.alive_until > now(), ~workers.c.draining)
    return set(connection.scalars(query.where(able)))


def _can_run(worker: FromClause) -> ColumnElement[bool]:
    declared = _meets(worker, jobs.c.requirement)
    its_class = or_(jobs.c.hardware == worker.c.hardware, jobs.c.hardware == ANY_HARDWARE)
    return and_(its_class | _helps(worker), ~worker.c.draining, declared)


def _helps(worker: FromClause) -> ColumnElement[bool]:
    """The job is accuracy-only, and every sweep that has it names this class as a helper."""
    link = links.alias()
    named = _exists_in(
        helpers, helpers.c.sweep_id == link.c.sweep_id, helpers.c.hardware == worker.c.hardware
    )
    return and_(
        ~jobs.c.measured,
        worker.c.hardware.in_(select(helpers.c.hardware).correlate(None)),
        ~_exists_in(link, link.c.job_id == jobs.c.id, ~named),
    )


def _has_lost(worker: FromClause) -> ColumnElement[bool]:
    """By name, since a board that restarts is a new row."""
    loser = workers.alias()
    return _exists_in(
        attempts.join(loser, loser.c.id == attempts.c.worker_id),
        attempts.c.job_id == jobs.c.id,
        attempts.c.cause == Cause.LOST,
        loser.c.name == worker.c.name,
    )


def _exists_in(table: FromClause, *conditions: Any) -> ColumnElement[bool]:
    """Every other table in the conditions is that of an enclosing query, however far out."""
    return select(1).select_from(table).where(*conditions).correlate_except(table).exists()


_other = workers.alias("other")
_untried = (_other.c.alive_until > now(), _can_run(_other), ~_has_lost(_other))
HAS_UNTRIED_WORKER = _exists_in(_other, *_untried)
"""A live worker could run the job, and has never lost it."""
_has_helper = _exists_in(_other, _helps(_other), *_untried)

TAKER = workers.alias("taker")
_may_take = and_(
    _can_run(TAKER),
    or_(jobs.c.losses == 0, ~_has_lost(TAKER), ~HAS_UNTRIED_WORKER),
    or_(jobs.c.measured, jobs.c.hardware == ANY_HARDWARE, _helps(TAKER), ~_has_helper),
)


def has_taker(which: ColumnElement[bool]) -> ColumnElement[bool]:
    """One of these `TAKER`s can run the job, and need not leave it to another.

    It leaves a job that it has lost while another has yet to try, and one that a helper can run.
    """
    return _exists_in(TAKER, which, _may_take)


# Which job is next, given what each machine is running.
#
# Accuracy-only jobs share a machine, and the others wait until it is empty. A machine starts
# nothing while the job whose turn it is waits, so no kind of job starves. Once it is empty, it runs
# all of a sweep's jobs that need it so, and therefore seldom has to be emptied again.
#
# Last of all come the jobs whose second measurement was put off, for a machine with nothing to do.

_CHOICES = 32
"""Workers on other machines may be claiming the first few jobs at this very moment."""

_DECIDING = ("trial", "check")
"""The roles of jobs that serve only a search's choice."""


class Waiting(NamedTuple):
    """A ready job. These sort in the order of the queue."""

    place: int
    remeasures: int
    id: int
    alone: bool
    measured: bool
    hardware: str


_TAKERS = select(workers.c.id, workers.c.host, workers.c.hardware).where(
    workers.c.alive_until > now(), ~workers.c.draining
)
# A cancelled job still counts, until its worker has stopped it.
_RUNNING = select(attempts.c.worker_id, attempts.c.host, jobs.c.alone, jobs.c.measured).where(
    attempts.c.host.in_(bindparam("hosts", expanding=True)),
    attempts.c.ended_at.is_(None),
    LATEST,
    jobs.c.lease_until > now(),
)
_HELPED = select(helpers.c.hardware, sweeps.c.hardware).join_from(helpers, sweeps)
_QUEUED = (jobs.c.state == JobState.QUEUED) & jobs.c.place.is_not(None)
_OF_KIND = (jobs.c.hardware == bindparam("class")) & (jobs.c.alone == bindparam("alone"))
_ANY = select(jobs.c.id).where(_QUEUED, _OF_KIND).order_by(jobs.c.place).limit(1)
_HEAD = (
    select(*(jobs.c[name] for name in Waiting._fields))
    .where(READY, _OF_KIND)
    .where(has_taker(TAKER.c.id.in_(bindparam("takers", expanding=True))))
    .order_by(jobs.c.place, jobs.c.remeasures, jobs.c.id)
    .limit(bindparam("limit"))
)
_ON_HOST = _TAKERS.where(workers.c.host == bindparam("host"))
_BUSY = select(attempts.c.worker_id).where(LATEST, jobs.c.state == JobState.RUNNING)
_WORK_AWAITS = select(exists().where(_QUEUED) & _TAKERS.where(workers.c.id.not_in(_BUSY)).exists())
_OF_ITS_SWEEP = (links.c.job_id == jobs.c.id) & (links.c.sweep_id == sweeps.c.id)
_FIRST_PUT_OFF = (
    select(jobs.c.id)
    .where(jobs.c.put_off, jobs.c.state == JobState.DONE, ~jobs.c.imported)
    .where(has_taker(TAKER.c.id == bindparam("taker")))
    .where(exists().where(_OF_ITS_SWEEP, ~sweeps.c.paused, ~sweeps.c.cancelled))
    # A search or a race has gone on from the first result, which must not change under it.
    .where(~exists().where(_OF_ITS_SWEEP, ~sweeps.c.planned | links.c.role.in_(_DECIDING)))
    .where(~exists().where(NEEDS_SOURCE, needs.c.role == "fit", SOURCE.c.put_off))
    .order_by(jobs.c.id)
    .limit(1)
)


def work_awaits_a_worker(connection: Connection) -> bool:
    """Whether a job is queued while a worker is idle: a quick look, before `next_for_idle`."""
    return bool(connection.scalar(_WORK_AWAITS))


def next_for(connection: Connection, worker: WorkerRow) -> list[Waiting]:
    """The jobs that the worker may start now, best first."""
    on_host = connection.execute(_ON_HOST, {"host": worker.host}).all()
    running = connection.execute(_RUNNING, {"hosts": [worker.host]}).all()
    waiting = _admitted(connection, on_host, running)
    if waiting and len(on_host) > 1:
        itself = [each for each in on_host if each.id == worker.id]
        waiting = _head(connection, itself, alone=waiting[0].alone, limit=_CHOICES)
    return [job for job in waiting if job.place == waiting[0].place and _may_join(job, running)]


def put_off_for(connection: Connection, worker: WorkerRow) -> int | None:
    """The id of the first job that waits for a quiet machine, and that this worker could take."""
    if not connection.scalar(select(exists().where(jobs.c.put_off))):  # This is far quicker.
        return None
    return connection.scalar(_FIRST_PUT_OFF, {"taker": worker.id})


def is_free(connection: Connection, worker: WorkerRow) -> bool:
    """Whether the worker's machine runs no job, and none is waiting for the worker."""
    running = connection.execute(_RUNNING, {"hosts": [worker.host]}).first()
    return running is None and not next_for(connection, worker)


def next_for_idle(connection: Connection, hardware: str) -> list[Waiting]:
    """As many jobs as a class has idle workers that could start one."""
    hosts = defaultdict(list)
    for taker in connection.execute(_TAKERS):
        hosts[taker.host].append(taker)
    running = connection.execute(_RUNNING, {"hosts": list(hosts)}).all()
    busy = {job.worker_id for job in running}
    takers: dict[bool, list[Any]] = {True: [], False: []}
    for host, on_host in hosts.items():
        idle = [each for each in on_host if each.hardware == hardware and each.id not in busy]
        if len(on_host) == 1:
            takers[True] += idle
            takers[False] += idle
        elif idle:
            here = [job for job in running if job.host == host]
            for job in _admitted(connection, on_host, here)[:1]:
                takers[job.alone] += idle
    waiting = [
        job
        for alone, idle in takers.items()
        for job in _head(connection, idle, alone=alone, limit=len(idle))
    ]
    return sorted(waiting)[: len({*takers[True], *takers[False]})]


def _admitted(
    connection: Connection, on_host: Sequence[Any], running: Sequence[Any]
) -> list[Waiting]:
    """The first jobs of the kind whose turn it is on a machine, unless they must wait."""
    alone = _head(connection, on_host, alone=True, limit=_CHOICES)
    shared = _head(connection, on_host, alone=False, limit=_CHOICES)
    if not (alone and shared):
        waiting = alone or shared
    elif any(not job.alone for job in running):
        waiting = min(alone, shared)
    else:
        waiting = min(alone, shared, key=_turn_on_an_empty_machine)
    return waiting if waiting and _may_join(waiting[0], running) else []


def _turn_on_an_empty_machine(kind: Sequence[Waiting]) -> tuple[int, int, bool]:
    """Masks go first: until all are drawn, the measured jobs cannot start in their proper order."""
    first = kind[0]
    return first.place, first.remeasures, first.hardware != ANY_HARDWARE


def _may_join(job: Waiting, running: Sequence[Any]) -> bool:
    """Two workers of one machine do not take turns to measure: their jobs count as disturbed."""
    return all(
        (job.measured and other.measured) or not (job.alone or other.alone) for other in running
    )


def _head(
    connection: Connection, takers: Sequence[Any], *, alone: bool, limit: int
) -> list[Waiting]:
    """The first ready jobs of one kind that any of these workers may take."""
    if not takers:
        return []
    own = {taker.hardware for taker in takers}
    helped = [classes for helper, classes in connection.execute(_HELPED) if helper in own]
    given = {"takers": [taker.id for taker in takers], "alone": alone, "limit": limit}
    # The index serves one class at a time, and `_HEAD` is slow to plan even where it finds nothing.
    rows = [
        row
        for name in own.union([ANY_HARDWARE], *helped)
        if connection.scalar(_ANY, {"class": name, "alone": alone})
        for row in connection.execute(_HEAD, given | {"class": name})
    ]
    return sorted(Waiting(*row) for row in rows)[:limit]
