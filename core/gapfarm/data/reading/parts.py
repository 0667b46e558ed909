"""Reads one table into a `FileReadings` for each station in it.

A station's record often comes in several files. Each gives one part, and `merge` joins the parts.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gapfarm.arrays import Ints
from gapfarm.data import timing
from gapfarm.data.read_options import DateOrder, ReadOptions
from gapfarm.data.reading import earlier_fills, rain_totals, reshaping
from gapfarm.data.reading.cells import decimal_mark
from gapfarm.data.reading.clock import WallTimes, read_clock
from gapfarm.data.reading.columns import read_columns
from gapfarm.data.reading.earlier_fills import ENDS_COLUMN
from gapfarm.data.reading.metadata import site_of, with_stated_units
from gapfarm.data.reading.names import meaning
from gapfarm.data.reading.stamps import Stamps, read_stamps
from gapfarm.data.reading.table import Field, TextTable
from gapfarm.data.reading.vendors import RainTotal, Vendor, is_named, recognise
from gapfarm.data.record import Column
from gapfarm.data.site import Site
from gapfarm.durations import DAY_S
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
    table = reshaping.unpacked_reports(table, vendor)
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
    stations = reshaping.by_station(table, stamps, options.station)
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
    table, stamps = rain_totals.with_covered_days(*reshaping.without_summaries(table, stamps))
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
        by_name["rain"], about_totals = rain_totals.shared_among_days(
            by_name["rain"], table, clock.wall_s
        )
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


# --- Which columns cover the step that ends at their stamp.
#
# A logger stamps an average when it is complete, so its row of 00:00 tells of the day before. A
# sample at 00:00 belongs to the day that it opens, and an office's daily row to its date.


_PROCESSING = {"avg", "tot", "max", "min", "std", "wvc"}
"""What a Campbell logger writes under such a column's unit. A sample has "Smp"."""


def ending_at_stamp(table: TextTable, stamps: Stamps, vendor: Vendor) -> set[str]:
    """The names of those columns. `table` still has all the file's, the stamps' too."""
    names = [field.name for field in table.fields]
    found = {name for name in names if vendor.averages and is_named(name, vendor.averages)}
    if listed := table.find(ENDS_COLUMN):
        found |= {name for text in listed.cells.texts.to_pylist() for name in text.split("; ")}
    for row in table.preamble[-1:]:
        if len(row) == len(names):
            found |= {n for n, cell in zip(names, row, strict=True) if cell.lower() in _PROCESSING}
    wall_s = stamps.wall_s[np.isfinite(stamps.wall_s)].astype(np.int64)
    if timing.median_step(wall_s) < 0.9 * DAY_S:
        return found | {name for name in names if (what := meaning(name)) and "avg" in what.tags}
    at_24 = any(field.cells.matches(r"(^|[ T])24:?00(:00)?$").all() for field in stamps.fields)
    return set(names) if at_24 else found


# --- The cells as the file had them, kept so that a fill can give them back.


_COMMA_NUMBER = r"^[-+]?(0?|[1-9]\d*|\d{1,3}(\.\d{3})+)(,\d+)?$"


def original_cells(table: TextTable, columns: Mapping[str, Column]) -> pa.Table:
    """`gapfarm.data.record.Original` describes the result."""
    variables = {column.source: name for name, column in columns.items()}
    mark = cache(lambda: None if table.separator == "," else decimal_mark(table))
    described, arrays = [], []
    for field in (*table.aside, *(field for field in table.fields if not field.is_unpacked)):
        cells = _texts(field, mark) if field.typed is None else field.typed
        about = {
            "unit": field.unit,
            "variable": "" if field in table.aside else variables.pop(field.name, ""),
            "kind": "text" if field.typed is None else "typed",
        }
        described.append(pa.field(field.name, cells.type, metadata=about))
        arrays.append(cells)
    return pa.Table.from_arrays(arrays, schema=pa.schema(described))


def _texts(field: Field, mark: Callable[[], str | None]) -> pa.Array:
    """A decimal comma becomes a point, which is the mark of every file that gapfarm writes."""
    texts = field.cells.texts
    if pc.match_substring(texts, ",").true_count and mark() == ",":
        pointed = pc.replace_substring(pc.replace_substring(texts, ".", ""), ",", ".")
        texts = pc.if_else(pc.match_substring_regex(texts, _COMMA_NUMBER), pointed, texts)
    narrowest = np.min_scalar_type(-len(texts))
    return pa.DictionaryArray.from_arrays(field.cells.codes.astype(narrowest), texts)
