"""Which rows make up a sweep. That follows from the foreign keys, so a new table goes along."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from sqlalchemy import Column, ColumnElement, Connection, Table, false, or_, select

from gapfarm.store import tables
from gapfarm.store.tables import WorkerRow, jobs, links, needs, sweeps, workers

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
