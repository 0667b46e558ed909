"""Makes the database match a sweep's plan: the list of the jobs that it wants.

A link ties a sweep to one job. Where another sweep has run the same job soundly, or is running it,
the sweep is linked to that one. Otherwise a new job is queued.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, case, exists, func, select

from gapfarm.jobs import UNCOUNTED, JobSpec, ModelSpec
from gapfarm.states import UNFINISHED, Cause, JobState
from gapfarm.store.database import chunks
from gapfarm.store.queue import fail_dependents, lock_jobs, requeue, revive_dependents
from gapfarm.store.scheduling import SOURCE
from gapfarm.store.sweeps import (
    helpers_of,
    in_sweep,
    place_of,
    refresh_demand,
)
from gapfarm.store.tables import (
    ANY_HARDWARE,
    CLEAN,
    LATEST,
    SweepRow,
    attempts,
    dropped_links,
    jobs,
    links,
    needs,
    workers,
)
from gapfarm.wording import count

_BULK = 5000
_PLANNED = [column for column in links.c if column.name not in ("satisfied", "retried")]
"""The columns of a link that the plan decides."""


class Identity(NamedTuple):
    """What is wanted of a job, or what a job gives."""

    hardware: str
    key: str
    measured: bool

    def as_measured(self) -> "Identity":
        return Identity(self.hardware, self.key, measured=True)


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
    measured: bool = True
    fit: "PlannedJob | None" = None
    """The job whose model this one imputes with. Planning this one plans that one."""

    @property
    def identity(self) -> Identity:
        return Identity(self.hardware, self.job.key, self.measured)

    def source(self, role: str, key: str) -> Identity:
        """That of a job which this one needs."""
        if self.fit and role == "fit":
            return self.fit.identity
        if role == "benchmark":
            return self.identity._replace(key=key)
        return Identity(ANY_HARDWARE, key, measured=False)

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


def reconcile(
    connection: Connection,
    sweep: SweepRow,
    plan: Sequence[PlannedJob],
    part: ColumnElement[bool] | None = None,
) -> Changes:
    """Link the sweep to just the planned jobs, created in order. Needs the planning lock.

    With `part`, the plan replaces only the links that meet this condition.
    """
    plan = [item for wanted in plan for item in (wanted.fit, wanted) if item]
    identity = (jobs.c.hardware, jobs.c.key, jobs.c.measured.label("has_costs"))
    query = select(*_PLANNED, *identity, jobs.c.kind).join_from(links, jobs)
    query = query.where(links.c.sweep_id == sweep.id)
    before = connection.execute(query if part is None else query.where(part)).all()
    nearby = [
        row
        for keys in chunks([] if part is None else list({item.job.key for item in plan}))
        for row in connection.execute(query.where(jobs.c.key.in_(keys)))
    ]

    # A sweep keeps its own jobs, failed or not: running it again is a resume, not a retry.
    own = {Identity(row.hardware, row.key, row.has_costs): row.job_id for row in (*before, *nearby)}
    wanted = {item.identity: item for item in plan}
    ids = _serving(own, wanted)
    missing = wanted.keys() - ids.keys()
    missing -= {each for each in missing if not each.measured and each.as_measured() in missing}
    reusable = reusable_jobs(connection, missing, helpers_of(connection, sweep.id))
    shared = self_contained(connection, reusable, own=ids.values())
    fresh = [item for each, item in wanted.items() if each in missing and each not in shared]
    inserted = _insert_jobs(connection, sweep, fresh)
    ids = _serving(shared | inserted, wanted) | ids
    _insert_needs(connection, fresh, ids)

    old = {tuple(row[: len(_PLANNED)]) for row in before}
    new = {_link(sweep, item, ids[item.identity]) for item in plan}
    added = new.difference(old, (row[: len(_PLANNED)] for row in nearby))
    _replace_links(connection, gone=old - new, added=added)
    if len(added) > _BULK and connection.dialect.name == "postgresql":
        # Until autovacuum comes round, queries would be planned as if these rows were few.
        connection.exec_driver_sql("ANALYZE (SKIP_LOCKED) jobs, links, needs")

    dropped = {row.job_id for row in before}.difference(ids.values())
    _remember_dropped(connection, sweep, dropped)
    relinked = {job_id for _, _, job_id, *_ in added}.difference(inserted.values())
    for chunk in chunks(sorted(dropped | relinked)):
        lock_jobs(connection, jobs.c.id.in_(chunk))
    requeued = sum(apply_limits(connection, chunk) for chunk in chunks(list(relinked)))
    requeued += revive_dependents(connection, in_sweep(sweep.id))
    for chunk in chunks([*dropped, *relinked]):
        refresh_demand(connection, jobs.c.id.in_(chunk))
    if requeued:
        refresh_demand(connection, in_sweep(sweep.id))
    fail_dependents(connection)

    modelled = {ids[each] for each, item in wanted.items() if item.job.kind not in UNCOUNTED}
    return Changes(
        new=len(modelled.intersection(inserted.values())),
        reused=len(modelled.intersection(shared.values()).difference(own.values())),
        kept=len(modelled.intersection(own.values())),
        dropped=len(dropped & {row.job_id for row in before if row.kind not in UNCOUNTED}),
        requeued=requeued,
    )


def _serving(given: dict[Identity, int], wanted: Collection[Identity]) -> dict[Identity, int]:
    """The job for each want. A measured one serves where only accuracy is wanted."""
    found = ((each, given.get(each) or given.get(each.as_measured())) for each in wanted)
    return {each: job_id for each, job_id in found if job_id}


def apply_limits(connection: Connection, job_ids: Sequence[int]) -> int:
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
    # Nor is a job that has yet to run measured, once no sweep needs its costs.
    unneeded = jobs.c.measured & (jobs.c.attempts == 0) & ~exists().where(of_job, links.c.measured)
    freed = jobs.update().where(jobs.c.id.in_(job_ids), unneeded)
    connection.execute(freed.values(measured=False, alone=False))
    return requeued


def reusable_jobs(
    connection: Connection, wanted: Collection[Identity], helping: Collection[str]
) -> dict[Identity, int]:
    """Jobs that are under way, or that succeeded undisturbed, and not on another sweep's helper."""
    foreign = (workers.c.hardware != jobs.c.hardware) & workers.c.hardware.not_in(helping)
    helped = exists().where(
        attempts.c.job_id == jobs.c.id, attempts.c.worker_id == workers.c.id, foreign
    )
    query = (
        select(jobs.c.hardware, jobs.c.key, jobs.c.measured, jobs.c.id)
        .where(jobs.c.state.in_(UNFINISHED) | CLEAN, (jobs.c.hardware == ANY_HARDWARE) | ~helped)
        .where(~jobs.c.imported)
        .order_by(jobs.c.id)
        .with_for_update(read=True, key_share=True)  # No other sweep may delete them now.
    )
    found = {
        Identity(hardware, key, measured): job_id
        for keys in chunks(list({each.key for each in wanted}))
        for hardware, key, measured, job_id in connection.execute(query.where(jobs.c.key.in_(keys)))
    }
    return _serving(found, wanted)


def self_contained(
    connection: Connection, shared: dict[Identity, int], own: Collection[int]
) -> dict[Identity, int]:
    """Leave out a job that waits for one which this sweep will not link, and so could lose."""
    waits = select(needs.c.job_id, needs.c.source_id).where(
        needs.c.source_id == SOURCE.c.id, SOURCE.c.result.is_(None)
    )
    pairs = [
        row
        for chunk in chunks(list(shared.values()))
        for row in connection.execute(waits.where(needs.c.job_id.in_(chunk)))
    ]
    linked = {*own, *shared.values()}
    while stranded := {job for job, source in pairs if job in linked and source not in linked}:
        linked -= stranded
    return {identity: job_id for identity, job_id in shared.items() if job_id in linked}


def _remember_dropped(connection: Connection, sweep: SweepRow, job_ids: set[int]) -> None:
    if job_ids:
        known = select(dropped_links.c.job_id).where(dropped_links.c.sweep_id == sweep.id)
        for chunk in chunks(list(job_ids.difference(connection.scalars(known)))):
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
            "measured": item.measured,
            "alone": item.measured,
            "place": None if sweep.paused else place_of(sweep.priority, sweep.id),
        }
        for item in fresh
    ]
    # RETURNING would merge the rows into long statements, which psycopg is slow to parse.
    newest = connection.scalar(select(func.max(jobs.c.id))) or 0
    connection.execute(jobs.insert(), rows)
    # What another sweep has added meanwhile has its links already.
    added = select(jobs.c.hardware, jobs.c.key, jobs.c.measured, jobs.c.id).where(
        jobs.c.id > newest,
        jobs.c.state == JobState.QUEUED,
        ~exists().where(links.c.job_id == jobs.c.id),
    )
    return {Identity(*row[:3]): row.id for row in connection.execute(added)}


def _insert_needs(
    connection: Connection, fresh: Sequence[PlannedJob], ids: dict[Identity, int]
) -> None:
    rows = [
        {"job_id": ids[item.identity], "role": role, "source_id": ids[item.source(role, key)]}
        for item in fresh
        for role, key in item.job.needs.items()
    ]
    if rows:
        connection.execute(needs.insert(), rows)


def _link(sweep: SweepRow, item: PlannedJob, job_id: int) -> tuple[Any, ...]:
    """A row of `links`, in the order of `_PLANNED`."""
    place = (item.role, item.station, item.scenario, item.repeat, item.trial)
    limits = (item.timeout_s, item.memory_limit_mb, item.measured)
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
