"""Adds the rows of another farm's sweep to this farm, as `gapfarm import` does."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from sqlalchemy import Column, Connection, Table, select

from gapfarm.measurement import HardwareFacts
from gapfarm.states import AttemptOutcome, JobState
from gapfarm.store.artifacts import is_stored
from gapfarm.store.classes import numbered
from gapfarm.store.database import lock_name, now
from gapfarm.store.progress import has_unfinished_jobs
from gapfarm.store.sweeps import TABLES, Row, in_sweep, refresh_demand, save_sweep
from gapfarm.store.tables import attempts, hardware_classes, jobs, links, series, sweeps, workers
from gapfarm.store.workers import hardware_facts

_BATCH_ROWS, _BATCH_BYTES = 1000, 32 * 2**20


@dataclass
class Loading:
    """Adds a sweep as new rows, so that no other sweep's change. Needs the planning lock."""

    connection: Connection
    own: Row
    """The columns of the sweep's row that take this farm's values, such as its name."""
    classes: dict[str, str] = field(default_factory=dict)
    """What each of the sweep's hardware classes is called here."""
    _ids: dict[Column[Any], dict[int, int]] = field(default_factory=dict)

    def load(self, rows_of: Callable[[Table], Iterable[Row]]) -> None:
        clock = self.connection.execute(select(now())).scalar_one()
        lock_name(self.connection, "import")  # or two might add the same class
        for row in rows_of(hardware_classes):
            self._add_class(row)
        for table in (each for each in TABLES if each is not hardware_classes):
            rows = (self._placed(table, _at_rest(table, row, clock)) for row in rows_of(table))
            if table is series:  # they are stored by their content, and may be here already
                rows = (row for row in rows if not is_stored(self.connection, row["digest"]))
            for batch in _batches(rows):
                self._insert(table, batch)
        [sweep_id] = self._ids[sweeps.c.id].values()
        planned = self.connection.scalar(select(sweeps.c.planned).where(sweeps.c.id == sweep_id))
        unfinished = not planned or has_unfinished_jobs(self.connection, sweep_id)
        # Whatever its rows say, no job of a sweep that brings code may come to be queued.
        has_code = bool(self.own["spec"].get("awaits_consent"))
        save_sweep(self.connection, self.own["name"], paused=unfinished or has_code)
        refresh_demand(self.connection, in_sweep(sweep_id))

    def _placed(self, table: Table, row: Row) -> Row:
        """With this farm's ids and names."""
        for key in table.foreign_keys:
            old = row[key.parent.name]
            if old is not None and key.column is key.column.table.autoincrement_column:
                row[key.parent.name] = self._ids[key.column][old]
        if table is sweeps:
            row["hardware"] = [self.classes.get(name, name) for name in row["hardware"]]
            return row | self.own
        if "hardware" in row:
            row["hardware"] = self.classes.get(row["hardware"], row["hardware"])
        return row

    def _add_class(self, row: Row) -> None:
        """Under its own name, unless that stands for other hardware here."""
        known, facts = hardware_facts(self.connection), HardwareFacts(**row["facts"])
        names = chain([row["name"]], numbered(row["name"]))
        fitting = (name for name in names if known.get(name, facts) == facts)
        name = next(name for name in fitting if name not in self.classes.values())
        if name not in known:
            self.connection.execute(hardware_classes.insert(), row | {"name": name})
        self.classes[row["name"]] = name

    def _insert(self, table: Table, rows: list[Row]) -> None:
        key = table.autoincrement_column
        if key is None:
            self.connection.execute(table.insert(), rows)
            return
        old = [row.pop(key.name) for row in rows]
        added = table.insert().returning(key, sort_by_parameter_order=True)
        new = self.connection.scalars(added, rows)
        self._ids.setdefault(key, {}).update(zip(old, new, strict=True))


def _at_rest(table: Table, row: Row, clock: float) -> Row:
    """Whatever was under way on the other farm is not under way here."""
    if table is workers:
        return row | {"alive_until": min(row["alive_until"], clock), "imported": True}
    if table is attempts and row["outcome"] == AttemptOutcome.RUNNING:
        return row | {"outcome": AttemptOutcome.STOPPED.value, "ended_at": row["started_at"]}
    if table is links:
        return row | {"retried": False}
    if table is jobs:
        state = JobState.QUEUED.value if row["state"] == JobState.RUNNING else row["state"]
        idle = dict.fromkeys(["place", "lease_until", "published_at"])
        return row | idle | {"state": state, "imported": True}
    return row


def _batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    batch: list[Row] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += sum(len(cell) for cell in row.values() if isinstance(cell, bytes))
        if len(batch) >= _BATCH_ROWS or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
