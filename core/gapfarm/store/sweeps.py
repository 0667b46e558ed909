"""Sweeps in the database: finding and saving one, its place in the queue, and all its rows."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, TypeAlias

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    Table,
    case,
    cast,
    exists,
    false,
    func,
    or_,
    select,
)

from gapfarm.errors import InputError, unknown
from gapfarm.forms import Form
from gapfarm.states import ENDED, UNFINISHED, AttemptOutcome, JobState
from gapfarm.store import tables
from gapfarm.store.database import now
from gapfarm.store.queue import fail_dependents, lock_jobs
from gapfarm.store.tables import (
    SweepRow,
    WorkerRow,
    attempts,
    helpers,
    jobs,
    links,
    needs,
    sweep_stations,
    sweeps,
    workers,
)

Parts: TypeAlias = Mapping[str, str]
"""The digests of what a sweep keeps of one station.

| Part                      | Is                                                          |
|---------------------------|-------------------------------------------------------------|
| `record`                  | The readings as they were read, for filling                 |
| `test`                    | The series that is masked and scored                        |
| `train`                   | Under `[fit]`, the series that models are fitted on         |
| `validation`, `check`     | Under `[fit]`, the series on which tuning draws its masks   |
| `neighbours of PART`      | The other stations, over the same rows                      |
| `history`                 | The whole record on the grid, where its gaps are copied     |
| `whole`                   | The same, with every variable that `fill` would fill        |
"""
RECORD, TEST, WHOLE = "record", "test", "whole"


def neighbours_of(part: str) -> str:
    return f"neighbours of {part}"


class RaceStatus(Form):
    """What a race has concluded on one hardware class, beyond what its jobs' rows say."""

    leader: str | None = None
    """The model with the best forecast score, of those that have run."""
    risk: float = 1.0
    """At most the chance that, in the full grid, another would score over 2% better."""
    unrun: dict[str, str] = {}
    """The models that are out without having run a job, and why."""
    unexamined: tuple[str, ...] = ()
    """The models that still had a chance when the time was up."""
    time_is_up: bool = False
    """Whether the race's `budget` has been spent."""


def races_of(sweep: SweepRow) -> dict[str, RaceStatus]:
    """By hardware class. It is empty for a sweep that is no race."""
    statuses = map(RaceStatus.model_validate, sweep.races or ())
    return dict(zip(sweep.hardware, statuses, strict=False))


def all_sweeps(connection: Connection) -> list[SweepRow]:
    rows = connection.execute(sweeps.select().order_by(sweeps.c.id))
    return [SweepRow(**row) for row in rows.mappings()]


def get_sweep(connection: Connection, name: str) -> SweepRow | None:
    row = connection.execute(sweeps.select().where(sweeps.c.name == name)).mappings().first()
    return SweepRow(**row) if row else None


def find_sweep(connection: Connection, name: str) -> SweepRow:
    if sweep := get_sweep(connection, name):
        return sweep
    raise InputError(unknown("sweep", name, connection.scalars(select(sweeps.c.name))))


def save_sweep(connection: Connection, name: str, **values: Any) -> SweepRow:
    """Change the named sweep's columns, creating it if need be."""
    if not connection.execute(sweeps.update().where(sweeps.c.name == name).values(values)).rowcount:
        connection.execute(sweeps.insert().values(name=name, created_at=now(), **values))
    return find_sweep(connection, name)


def station_parts(connection: Connection, sweep_id: int) -> dict[str, Parts]:
    """By the station's name, in order."""
    query = sweep_stations.select().where(sweep_stations.c.sweep_id == sweep_id)
    stations: dict[str, dict[str, str]] = {}
    for row in sorted(connection.execute(query), key=lambda row: row.name):
        stations.setdefault(row.name, {})[row.part] = row.series
    return dict(stations)


def set_stations(connection: Connection, sweep_id: int, stations: Mapping[str, Parts]) -> None:
    connection.execute(sweep_stations.delete().where(sweep_stations.c.sweep_id == sweep_id))
    rows = [
        {"sweep_id": sweep_id, "name": name, "part": part, "series": digest}
        for name, parts in stations.items()
        for part, digest in parts.items()
    ]
    connection.execute(sweep_stations.insert(), rows)


def set_helpers(connection: Connection, sweep_id: int, classes: Collection[str]) -> None:
    connection.execute(helpers.delete().where(helpers.c.sweep_id == sweep_id))
    for hardware in classes:
        connection.execute(helpers.insert().values(sweep_id=sweep_id, hardware=hardware))


def helpers_of(connection: Connection, sweep_id: int) -> list[str]:
    query = select(helpers.c.hardware).where(helpers.c.sweep_id == sweep_id)
    return sorted(connection.scalars(query))


def in_sweep(sweep_id: int) -> ColumnElement[bool]:
    """A condition on `jobs`: the sweep links to this job."""
    return jobs.c.id.in_(select(links.c.job_id).where(links.c.sweep_id == sweep_id))


def place_of(priority: Any, sweep_id: Any) -> Any:
    """Higher priority comes first, and then the older sweep. Takes numbers or columns."""
    return sweep_id - priority * 2**32


def refresh_demand(connection: Connection, which: ColumnElement[bool]) -> None:
    """Give unfinished jobs the best place of the sweeps that want them, and stop the rest.

    An earlier result stands. A worker whose job is stopped finds out as it next renews the lease.
    """
    # This also waits for a sweep that is changing the same jobs, so that its wishes count.
    lock_jobs(connection, which & jobs.c.state.not_in(ENDED))
    wanting = (links.c.job_id == jobs.c.id) & (links.c.sweep_id == sweeps.c.id)
    wanting &= ~links.c.satisfied & (~sweeps.c.cancelled | links.c.retried)
    wanted = exists().where(wanting)
    best = func.min(place_of(cast(sweeps.c.priority, BigInteger), sweeps.c.id))
    place = select(best).where(wanting, ~sweeps.c.paused | links.c.retried).scalar_subquery()

    update = jobs.update().where(which)
    unfinished = jobs.c.state.in_(UNFINISHED)
    at_rest = case((jobs.c.result.is_(None), JobState.CANCELLED.value), else_=JobState.DONE.value)
    # Its worker may be dead, and would then never say that the attempt has stopped.
    called_off = select(jobs.c.id).where(which, jobs.c.state == JobState.RUNNING, ~wanted)
    stop = attempts.update().where(attempts.c.outcome == AttemptOutcome.RUNNING)
    stop = stop.where(attempts.c.job_id.in_(called_off))
    connection.execute(stop.values(outcome=AttemptOutcome.STOPPED))
    connection.execute(update.where(unfinished, ~wanted).values(state=at_rest))
    resumed = update.where(jobs.c.state == JobState.CANCELLED, wanted).values(state=JobState.QUEUED)
    if connection.execute(resumed).rowcount:
        fail_dependents(connection)  # What they need may have failed meanwhile, for another sweep.
    connection.execute(
        update.where(unfinished, jobs.c.place.is_distinct_from(place)).values(place=place)
    )


# Which rows make up a sweep. That follows from the foreign keys, so a new table goes along.

Row: TypeAlias = dict[str, Any]

_OF_THE_FARM = (tables.farm, tables.stations, tables.abilities, tables.dropped_links)
TABLES = [table for table in sweeps.metadata.sorted_tables if table not in _OF_THE_FARM]
"""Each comes after those that it refers to."""


def sweep_workers(connection: Connection, sweep_id: int) -> list[WorkerRow]:
    """Those that ran any of its jobs, oldest first. Each restart is one."""
    return [WorkerRow(**row) for row in sweep_rows(connection, sweep_id, workers)]


def sweep_rows(connection: Connection, sweep_id: int, table: Table) -> Iterator[Row]:
    query = table.select().where(_belonging(table, sweep_id)).order_by(*table.primary_key)
    rows = connection.execute(query, execution_options={"yield_per": 50})
    return map(dict, rows.mappings())


def _belonging(table: Table, sweep_id: int) -> ColumnElement[bool]:
    """The sweep, its jobs with all that they need, the rows they own, and those they refer to."""
    if table is sweeps:
        return sweeps.c.id == sweep_id
    if table is jobs:
        linked = select(links.c.job_id).where(links.c.sweep_id == sweep_id).cte(recursive=True)
        linked = linked.union(select(needs.c.source_id).where(needs.c.job_id == linked.c.job_id))
        return jobs.c.id.in_(select(linked))

    def among(own: Column[Any], other: Column[Any]) -> ColumnElement[bool]:
        return own.in_(select(other).where(_belonging(other.table, sweep_id)).correlate(None))

    keys = [key for column in table.c for key in column.foreign_keys]
    if owner := next((key for key in keys if key.ondelete == "CASCADE"), None):
        return among(owner.parent, owner.column)
    referring = [key for each in TABLES for key in each.foreign_keys if key.column.table is table]
    return or_(false(), *(among(key.column, key.parent) for key in referring))
