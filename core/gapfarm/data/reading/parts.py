"""Reads one table into a `FileReadings` for each station in it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from gapfarm.arrays import Ints
from gapfarm.data import timing
from gapfarm.data.options import DateOrder, ReadOptions
from gapfarm.data.reading import long, reports
from gapfarm.data.reading.clock import WallTimes, read_clock, refuse_repeated_hour
from gapfarm.data.reading.columns import read_columns
from gapfarm.data.reading.originals import original_cells
from gapfarm.data.reading.preamble import with_stated_units
from gapfarm.data.reading.stamps import Stamps, read_stamps
from gapfarm.data.reading.table import TextTable
from gapfarm.data.reading.vendors import RainTotal, Vendor, recognise
from gapfarm.data.record import Column
from gapfarm.errors import InputError, unknown
from gapfarm.wording import count


@dataclass(frozen=True, eq=False)
class FileReadings:
    """What one file holds of one station, in the file's order."""

    clock: WallTimes
    columns: dict[str, Column]
    rain: RainTotal
    date_order: DateOrder | None
    notes: tuple[str, ...]
    if_absent: dict[str, str]
    """A note for each variable that was not found here, unless another file has it."""
    cells: pa.Table
    """As for `Original.cells`."""


def read_parts(
    table: TextTable,
    options: ReadOptions,
    vendor: Vendor | None = None,
    *,
    refuses_repeated_hour: bool = True,
) -> dict[str | None, FileReadings]:
    vendor = vendor or recognise(table)
    table = reports.unpacked(table, vendor)
    stamps = read_stamps(table, vendor, options)
    notes = (*table.notes, *stamps.notes, *_unstamped_notes(table, stamps))
    table = table.without(stamps.fields)
    if np.isnan(stamps.wall_s).any():
        rows = np.flatnonzero(np.isfinite(stamps.wall_s))
        table, stamps = table.take(rows), stamps.take(rows)
    stations = long.by_station(table, stamps)
    if options.station is not None and None not in stations:
        names = {str(name).casefold(): str(name) for name in stations}
        if (name := names.get(options.station.casefold())) is None:
            raise InputError(unknown("station", options.station, names.values()))
        stations = {name: stations[name]}
    return {
        name: _part(table, stamps, vendor, options, notes, refuses_repeated_hour)
        for name, (table, stamps) in stations.items()
    }


def _unstamped_notes(table: TextTable, stamps: Stamps) -> list[str]:
    """A few rows without a stamp are totals, remarks or damage. Many mean that we misread."""
    rows = np.flatnonzero(np.isnan(stamps.wall_s))
    filled = np.zeros(len(rows), dtype=bool)
    for field in table.fields:
        filled |= field.cells.codes[rows] != field.cells.texts.index("").as_py()
    rows, stamped = rows[filled], len(table.lines) - len(rows)
    if not len(rows):
        return []
    example = " ".join(field.cells[rows[0]] for field in stamps.fields)[:60]
    problem = (
        f"{count(len(rows), 'row')} with no readable time, "
        f'such as "{example}" on line {table.lines[rows[0]]}'
    )
    if len(rows) > max(20, stamped / 10) or len(rows) >= stamped:
        raise InputError(f"{problem}; write times like 2024-01-31 13:00")
    return [f"skipped {problem}"]


def _part(
    table: TextTable,
    stamps: Stamps,
    vendor: Vendor,
    options: ReadOptions,
    notes: tuple[str, ...],
    refuses_repeated_hour: bool,
) -> FileReadings:
    table, stamps = reports.observations(table, stamps)
    clock = read_clock(stamps, table, vendor, options)
    columns = read_columns(with_stated_units(table), vendor, options, clock.wall_s)
    if clock.offset_s is None and refuses_repeated_hour and (np.diff(clock.wall_s) <= 0).any():
        conflicts_s = _conflicts(clock.wall_s, columns.by_name)
        refuse_repeated_hour(conflicts_s, timing.median_step(clock.wall_s))
    return FileReadings(
        clock=clock,
        columns=columns.by_name,
        rain=columns.rain,
        date_order=stamps.order,
        notes=(*notes, *clock.notes, *columns.notes),
        if_absent=columns.if_absent,
        cells=original_cells(table, columns.by_name),
    )


def _conflicts(wall_s: Ints, columns: dict[str, Column]) -> Ints:
    """The stamps that come again with other values."""
    order = np.argsort(wall_s, kind="stable")
    differs = np.zeros(len(order) - 1, dtype=bool)
    for column in columns.values():
        differs |= np.abs(np.diff(column.raw[order])) > 0
    return np.unique(wall_s[order][1:][differs & (np.diff(wall_s[order]) == 0)])
