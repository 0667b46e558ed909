"""Turns a plan into rows: makes a sweep's links match it, sharing jobs wherever that is sound."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from sqlalchemy import Connection, bindparam, case, exists, func, select

from gapfarm.jobs import JobSpec, ModelSpec
from gapfarm.states import UNFINISHED, Cause, JobState
from gapfarm.store.eligibility import SOURCE
from gapfarm.store.requeueing import fail_dependents, requeue, revive_dependents
from gapfarm.store.sweeps import all_sweeps, in_sweep, place_of, refresh_demand, save_sweep
from gapfarm.store.tables import (
    ANY_HARDWARE,
    CLEAN,
    LATEST,
    UNASSIGNED,
    SweepRow,
    attempts,
    dropped_links,
    jobs,
    links,
    needs,
)
from gapfarm.wording import count

_BULK = 5000
_PLANNED = [column for column in links.c if column.name != "satisfied"]
"""The columns of a link that the plan decides."""

T = TypeVar("T")
Identity: TypeAlias = tuple[str, str]
"""A job's hardware class and key."""


@dataclass(frozen=True)
class PlannedJob:
    """A job that a sweep wants, and its place there. See `tables.Link` for the fields."""

    slot: str
    role: str
    station: str
    scenario: str
    repeat: int
    job: JobSpec
    hardware: str
    work: float
    timeout_s: float
    memory_limit_mb: float | None = None
    trial: int | None = None
    note: str | None = None
    fitted_on: str | None = None
    fit: "PlannedJob | None" = None
    """The job whose model this one imputes with. Planning this one plans that one."""

    @property
    def identity(self) -> Identity:
        return self.hardware, self.job.key

    @property
    def model(self) -> str | None:
        return self.job.model if isinstance(self.job, ModelSpec) else None


@dataclass(frozen=True)
class Changes:
    """Counts of model jobs."""

    new: int
    reused: int
    """Finished or under way for another sweep, or for an earlier version of this one."""
    kept: int
    dropped: int
    requeued: int
    """Had failed, and run again since a limit has been raised."""

    def __str__(self) -> str:
        others = {"reused": self.reused, "already there": self.kept, "dropped": self.dropped}
        parts = [f"{number:,} {what}" for what, number in others.items() if number]
        return ", ".join([count(self.new, "new job"), *parts])


def reconcile(connection: Connection, sweep: SweepRow, plan: Sequence[PlannedJob]) -> Changes:
    """Link the sweep to just the planned jobs, created in order. Needs the planning lock."""
    plan = [item for wanted in plan for item in (wanted.fit, wanted) if item]
    query = select(*_PLANNED, jobs.c.hardware, jobs.c.key).join_from(links, jobs)
    before = connection.execute(query.where(links.c.sweep_id == sweep.id)).all()

    # A sweep keeps its own jobs, failed or not: running it again is a resume, not a retry.
    ids = {(row.hardware, row.key): row.job_id for row in before}
    missing = {item.identity: item for item in plan if item.identity not in ids}
    shared = _self_contained(connection, _reusable(connection, missing), own=ids.values())
    fresh = [item for identity, item in missing.items() if identity not in shared]
    ids |= shared
    ids |= _insert_jobs(connection, sweep, fresh)
    _insert_needs(connection, fresh, ids)

    old = {tuple(row[: len(_PLANNED)]) for row in before}
    new = {_link(sweep, item, ids[item.identity]) for item in plan}
    _replace_links(connection, gone=old - new, added=new - old)
    if len(new - old) > _BULK and connection.dialect.name == "postgresql":
        # Until autovacuum comes round, queries would be planned as if these rows were few.
        connection.exec_driver_sql("ANALYZE (SKIP_LOCKED) jobs, links, needs")

    dropped = {row.job_id for row in before} - {ids[item.identity] for item in plan}
    _remember_dropped(connection, sweep, dropped)
    relinked = {job_id for _, _, job_id, *_ in new - old} - {ids[item.identity] for item in fresh}
    requeued = sum(_apply_limits(connection, chunk) for chunk in _chunks(list(relinked)))
    requeued += revive_dependents(connection, in_sweep(sweep.id))
    for chunk in _chunks([*dropped, *relinked]):
        refresh_demand(connection, jobs.c.id.in_(chunk))
    if requeued:
        refresh_demand(connection, in_sweep(sweep.id))
    fail_dependents(connection)

    modelled = {item.identity for item in plan if item.hardware != ANY_HARDWARE}
    return Changes(
        new=len(modelled & (missing.keys() - shared.keys())),
        reused=len(modelled & shared.keys()),
        kept=len(modelled - missing.keys()),
        dropped=len(dropped & {row.job_id for row in before if row.hardware != ANY_HARDWARE}),
        requeued=requeued,
    )


def _apply_limits(connection: Connection, job_ids: Sequence[int]) -> int:
    """Give jobs their links' most generous limits. Returns how many had hit one, and run again."""
    of_job = links.c.job_id == jobs.c.id
    timeout_s = select(func.max(links.c.timeout_s)).where(of_job)
    every_link_has_one = func.count(links.c.memory_limit_mb) == func.count()
    memory_mb = select(case((every_link_has_one, func.max(links.c.memory_limit_mb)))).where(of_job)
    requeued = 0
    for cause, column, query in (
        (Cause.TIMEOUT, jobs.c.timeout_s, timeout_s),
        (Cause.OUT_OF_MEMORY, jobs.c.memory_limit_mb, memory_mb),
    ):
        limit = query.scalar_subquery()
        changed = jobs.c.id.in_(job_ids) & column.is_distinct_from(limit)
        hit_it = exists().where(LATEST, attempts.c.cause == cause)
        raised = changed & func.coalesce(limit > column, True)  # NULL is what the board can spare.
        requeued += requeue(connection, raised & (jobs.c.state == JobState.FAILED) & hit_it)
        connection.execute(jobs.update().where(changed).values({column: limit}))
    return requeued


def adopt(connection: Connection, hardware: str) -> None:
    """Give the sweeps that waited for a first worker to its class. Needs the planning lock."""
    waiting = [sweep for sweep in all_sweeps(connection) if sweep.hardware == [UNASSIGNED]]
    unassigned = select(jobs.c.key, jobs.c.id).where(jobs.c.hardware == UNASSIGNED)
    orphans = connection.execute(unassigned).all()
    twins = _reusable(connection, {(hardware, key) for key, _ in orphans})
    linked = select(links.c.job_id).where(links.c.sweep_id.in_([sweep.id for sweep in waiting]))
    twins = _self_contained(connection, twins, own=connection.scalars(linked).all())
    for key, job_id in orphans:
        if twin := twins.get((hardware, key)):
            connection.execute(links.update().where(links.c.job_id == job_id).values(job_id=twin))
            needing = needs.update().where(needs.c.source_id == job_id)
            connection.execute(needing.values(source_id=twin))
            connection.execute(jobs.delete().where(jobs.c.id == job_id))
            _apply_limits(connection, [twin])
    connection.execute(jobs.update().where(jobs.c.hardware == UNASSIGNED).values(hardware=hardware))
    for sweep in waiting:
        save_sweep(connection, sweep.name, hardware=[hardware])
        refresh_demand(connection, in_sweep(sweep.id))


def _reusable(connection: Connection, wanted: Collection[Identity]) -> dict[Identity, int]:
    """Jobs that are under way, or that succeeded undisturbed."""
    query = (
        select(jobs.c.hardware, jobs.c.key, jobs.c.id)
        .where(jobs.c.state.in_(UNFINISHED) | CLEAN)
        .order_by(jobs.c.id)
    )
    return {
        (hardware, key): job_id
        for keys in _chunks(list({key for _, key in wanted}))
        for hardware, key, job_id in connection.execute(query.where(jobs.c.key.in_(keys)))
        if (hardware, key) in wanted
    }


def _self_contained(
    connection: Connection, shared: dict[Identity, int], own: Collection[int]
) -> dict[Identity, int]:
    """Leave out a job that waits for one which this sweep will not link, and so could lose."""
    waits = select(needs.c.job_id, needs.c.source_id).where(
        needs.c.source_id == SOURCE.c.id, SOURCE.c.result.is_(None)
    )
    pairs = [
        row
        for chunk in _chunks(list(shared.values()))
        for row in connection.execute(waits.where(needs.c.job_id.in_(chunk)))
    ]
    linked = {*own, *shared.values()}
    while stranded := {job for job, source in pairs if job in linked and source not in linked}:
        linked -= stranded
    return {identity: job_id for identity, job_id in shared.items() if job_id in linked}


def _remember_dropped(connection: Connection, sweep: SweepRow, job_ids: set[int]) -> None:
    if job_ids:
        known = select(dropped_links.c.job_id).where(dropped_links.c.sweep_id == sweep.id)
        for chunk in _chunks(list(job_ids.difference(connection.scalars(known)))):
            rows = [{"sweep_id": sweep.id, "job_id": job_id} for job_id in chunk]
            connection.execute(dropped_links.insert(), rows)


def _insert_jobs(
    connection: Connection, sweep: SweepRow, fresh: Sequence[PlannedJob]
) -> dict[Identity, int]:
    if not fresh:
        return {}
    rows = [
        {
            "key": item.job.key,
            "hardware": item.hardware,
            "kind": item.job.kind,
            "model": item.model,
            "params": item.job.params if isinstance(item.job, ModelSpec) else None,
            "seed": item.job.seed,
            "series": item.job.series,
            "spec": item.job.document,
            "requirement": item.job.requirement,
            "work": item.work,
            "timeout_s": item.timeout_s,
            "memory_limit_mb": item.memory_limit_mb,
            "place": None if sweep.paused else place_of(sweep.priority, sweep.id),
        }
        for item in fresh
    ]
    # RETURNING would merge the rows into long statements, which psycopg is slow to parse.
    newest = connection.scalar(select(func.max(jobs.c.id))) or 0
    connection.execute(jobs.insert(), rows)
    added = select(jobs.c.hardware, jobs.c.key, jobs.c.id).where(jobs.c.id > newest)
    return {(hardware, key): job_id for hardware, key, job_id in connection.execute(added)}


def _insert_needs(
    connection: Connection, fresh: Sequence[PlannedJob], ids: dict[Identity, int]
) -> None:
    rows = [
        {
            "job_id": ids[item.identity],
            "role": role,
            "source_id": ids[item.hardware if role == "fit" else ANY_HARDWARE, key],
        }
        for item in fresh
        for role, key in item.job.needs.items()
    ]
    if rows:
        connection.execute(needs.insert(), rows)


def _link(sweep: SweepRow, item: PlannedJob, job_id: int) -> tuple[Any, ...]:
    """A row of `links`, in the order of `_PLANNED`."""
    place = (item.role, item.station, item.scenario, item.repeat, item.trial)
    limits = (item.timeout_s, item.memory_limit_mb)
    return (sweep.id, item.slot, job_id, *place, item.note, item.fitted_on, *limits)


def _replace_links(
    connection: Connection, gone: set[tuple[Any, ...]], added: set[tuple[Any, ...]]
) -> None:
    names = [column.name for column in _PLANNED]
    if gone:
        same_key = [column == bindparam(column.name) for column in links.primary_key]
        rows = [dict(zip(names, row, strict=True)) for row in gone]
        connection.execute(links.delete().where(*same_key), rows)
    if added:
        connection.execute(links.insert(), [dict(zip(names, row, strict=True)) for row in added])


def _chunks(items: Sequence[T], size: int = 5000) -> Iterator[Sequence[T]]:
    """Databases limit the number of parameters in a statement."""
    return (items[first : first + size] for first in range(0, len(items), size))
