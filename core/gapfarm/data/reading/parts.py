"""Reads one table into a `FileReadings` for each station in it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from gapfarm.arrays import Ints
from gapfarm.data.options import DateOrder, ReadOptions
from gapfarm.data.reading import earlier_fills, long, multiday, reports
from gapfarm.data.reading.clock import WallTimes, read_clock
from gapfarm.data.reading.columns import read_columns
from gapfarm.data.reading.intervals import ending_at_stamp
from gapfarm.data.reading.originals import original_cells
from gapfarm.data.reading.preamble import with_stated_units
from gapfarm.data.reading.sites import site_of
from gapfarm.data.reading.stamps import Stamps, read_stamps
from gapfarm.data.reading.table import TextTable
from gapfarm.data.reading.vendors import RainTotal, Vendor, recognise
from gapfarm.data.record import Column
from gapfarm.data.site import Site
from gapfarm.errors import InputError, unknown
from gapfarm.wording import count


@dataclass(frozen=True, eq=False)
class FileReadings:
    """What one file holds of one station, in the file's order."""

    clock: WallTimes
    columns: dict[str, Column]
    rain: RainTotal
    kind_of_rain: Callable[[Column, Ints], RainTotal]
    """As for `Columns`. Several short files may show together what none shows alone."""
    date_order: DateOrder | None
    notes: tuple[str, ...]
    if_absent: dict[str, str]
    """A note for each variable that was not found here, unless another file has it."""
    cells: pa.Table
    """As for `Original.cells`."""
    unheeded: tuple[str, ...] = ()
    """What the file states that stood against the options, such as "air_temp in degC"."""
    was_filled: bool = False
    """Whether it is an output of `fill`."""
    site: Site | None = None


def read_parts(
    table: TextTable, options: ReadOptions, vendor: Vendor | None = None
) -> dict[str | None, FileReadings]:
    vendor = vendor or recognise(table)
    table = reports.unpacked(table, vendor)
    given = options
    options, stamps = _read_stamps(table, vendor, given)
    lacking = [f'no column "{n}"' for v, n in given.columns.items() if v not in options.columns]
    notes = (*table.notes, *stamps.notes, *_unstamped_notes(table, stamps))
    stamps = earlier_fills.with_own_clock(table, stamps, options)
    ending = ending_at_stamp(table, stamps, vendor)
    table = table.without(stamps.fields)
    if np.isnan(stamps.wall_s).any():
        rows = np.flatnonzero(np.isfinite(stamps.wall_s))
        table, stamps = table.take(rows), stamps.take(rows)
    stations = long.by_station(table, stamps, options.station)
    if options.station is not None and None not in stations:
        names = {str(name).casefold(): str(name) for name in stations}
        if (name := names.get(options.station.casefold())) is None:
            raise InputError(unknown("station", options.station, names.values()))
        stations = {name: stations[name]}
    parts = {
        name: _part(table, stamps, vendor, options, notes, ending)
        for name, (table, stamps) in stations.items()
    }
    return {name: replace(p, unheeded=(*lacking, *p.unheeded)) for name, p in parts.items()}


def _read_stamps(
    table: TextTable, vendor: Vendor, options: ReadOptions
) -> tuple[ReadOptions, Stamps]:
    """With the options, less any that were only defaults and cannot be meant for this file."""
    columns = {
        variable: name
        for variable, name in options.columns.items()
        if options.overrules("columns", variable)
        or not name
        or table.find(name)
        or all(map(table.find, name.split("+")))
    }
    options = options.model_copy(update={"columns": columns})
    try:
        return options, read_stamps(table, vendor, options)
    except InputError:  # such as 03/25/2024 where the day is said to come first
        if options.overrules("date_order"):
            raise
        options = options.model_copy(update={"date_order": None})
        return options, read_stamps(table, vendor, options)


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
    ending: set[str],
) -> FileReadings:
    table, stamps = multiday.with_covered_days(*reports.observations(table, stamps))
    clock = read_clock(stamps, table, vendor, options)
    readings, options = earlier_fills.with_meanings(earlier_fills.readings_only(table), options)
    columns = read_columns(with_stated_units(readings), vendor, options, clock.wall_s)
    by_name = {
        name: replace(column, ends_at_stamp=column.source in ending)
        for name, column in earlier_fills.with_earlier_flags(columns.by_name, table).items()
    }
    filled = {field.name for field in earlier_fills.written_by_fill(table)}
    may_count = "rain" in by_name and "rain" not in filled
    if may_count:
        by_name["rain"], about_totals = multiday.shared_out(by_name["rain"], table, clock.wall_s)
        notes = (*notes, *about_totals)
    site, about_site = site_of(table, options)
    return FileReadings(
        clock=clock,
        columns=by_name,
        rain=columns.kind_of_rain(by_name["rain"], clock.wall_s) if may_count else "step",
        kind_of_rain=columns.kind_of_rain,
        date_order=stamps.order,
        notes=(*notes, *clock.notes, *about_site, *columns.notes, *earlier_fills.notes(table)),
        if_absent=columns.if_absent,
        cells=original_cells(readings.without(earlier_fills.own_columns(table)), by_name),
        unheeded=(*clock.unheeded, *columns.unheeded),
        was_filled=bool(filled),
        site=site,
    )
