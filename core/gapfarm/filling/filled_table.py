"""A filled record as a table, and the list of its gaps.

The table has `timestamp`, then each variable with the columns about it, then the columns about the
clock and the site, and last the input's other columns. That is all that
`gapfarm.data.reading.earlier_fills` needs to read it back as it was meant.
"""

from collections.abc import Callable, Iterator
from datetime import timedelta, timezone
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data.read_options import find_zone
from gapfarm.data.reading.earlier_fills import ENDS_COLUMN, OFFSET_COLUMN, SITE_COLUMN, SUFFIXES
from gapfarm.data.record import Flag, Record
from gapfarm.data.timing import runs
from gapfarm.data.variables import STANDARD, WIND
from gapfarm.durations import DAY_S, HOUR_S
from gapfarm.filling.filled import CarriedColumn, FilledRecord, stated_unit
from gapfarm.filling.formats import Table

if TYPE_CHECKING:
    import pandas as pd

_REASONS = np.full(max(Flag) + 1, None)
_REASONS[list(Flag)] = [flag.reason if flag > Flag.MISSING else None for flag in Flag]


def as_frame(filled: FilledRecord, *, intervals: bool) -> "pd.DataFrame":
    """For Python and Parquet, whose times have a zone but cannot each have an offset."""
    import pandas as pd

    record = filled.record
    offsets = _clock_changes(record) and not record.time_zone
    cells = _cells(filled, zoned_stamps(record), CarriedColumn.typed, intervals, offsets)
    return pd.DataFrame(cells, copy=False)


def for_text(filled: FilledRecord, *, intervals: bool) -> dict[str, Any]:
    """The columns of a CSV file, whose stamps have their UTC offsets if those are known."""
    record = filled.record
    stamps: NDArray[Any] = record.station_stamps
    if record.utc_offset_s is not None or (record.step_s >= DAY_S and not record.is_dated):
        stamps = stamp_texts(record, np.arange(len(record)))
    return _cells(filled, stamps, CarriedColumn.as_written, intervals, offsets=False)


def for_sheet(filled: FilledRecord, *, intervals: bool) -> dict[str, Any]:
    """A sheet's dates have no zone. Where an hour would repeat, the stamps are text."""
    record = filled.record
    stamps: NDArray[Any] = record.station_stamps
    if _clock_changes(record):
        stamps = stamp_texts(record, np.arange(len(record)))
    offsets = record.utc_offset_s is not None and not _clock_changes(record)
    return _cells(filled, stamps, CarriedColumn.typed, intervals, offsets)


def draws(filled: FilledRecord, table: Table, count: int) -> Iterator[dict[str, Any]]:
    """The record's `table` once for each draw, without the input's other columns.

    Each keeps its flags, so that no drawn value passes for a reading when it is read again.
    A sensor that has no reading is left out, since every draw would give it the same weather.
    """
    undrawn = {name + suffix for name in filled.given.undrawn for suffix in ("", *SUFFIXES)}
    same = {name: table[name] for name in table if name not in {*filled.carried, *undrawn}}
    for number, draw in enumerate(filled.draws(count), 1):
        columns = filled.placement.columns(draw, bounds=False)
        drawn = {name: column.values for name, column in columns.items() if name in same}
        yield {"draw": np.full(len(filled.record), number)} | same | drawn


def _cells(
    filled: FilledRecord,
    stamps: Any,
    carry: Callable[[CarriedColumn], Any],
    intervals: bool,
    offsets: bool,
) -> dict[str, Any]:
    record, table = filled.record, {"timestamp": stamps}

    def throughout(text: str) -> NDArray[np.object_]:
        return np.full(len(record), text, dtype=object)

    for name, cells in filled.columns.items():
        column = cells.column
        table |= {name: cells.values, f"{name}_flag": cells.flags}
        if intervals:
            table |= {f"{name}_lower": cells.band[:, 1], f"{name}_upper": cells.band[:, 2]}
        # No column can be added to a growing file later, so it has these from the start.
        if column.faulty.any() or filled.provisional is not None:
            is_shown = column.faulty | (cells.kept & cells.provisional)
            table[f"{name}_reason"] = _REASONS[column.flags * is_shown]
            table[f"{name}_original"] = np.where(is_shown, column.amounts, np.nan)
        if unit := stated_unit(name, column):
            table[f"{name}_unit"] = throughout(unit)
    if offsets:
        table[OFFSET_COLUMN] = "UTC" + _offset_texts(record, np.arange(len(record)))
    if ending := [name for name in filled.columns if must_say_it_ends(record, name)]:
        table[ENDS_COLUMN] = throughout("; ".join(ending))
    if record.site:
        table[SITE_COLUMN] = throughout(str(record.site))
    return table | {name: carry(column) for name, column in filled.carried.items()}


def must_say_it_ends(record: Record, name: str) -> bool:
    """Whether a variable covers the step before its stamp, and its name does not show that."""
    is_mean = name not in STANDARD or STANDARD[name].combine == "mean"
    return record.covers_step(name) and (is_mean or record.step_s >= DAY_S)


def zoned_stamps(record: Record) -> "pd.DatetimeIndex":
    """The record's times, with its time zone if that is known."""
    import pandas as pd

    if record.utc_offset_s is None:
        return pd.DatetimeIndex(record.station_stamps)
    utc = pd.DatetimeIndex((record.times - record.utc_offset_s).astype("datetime64[s]"), tz="UTC")
    if record.time_zone:
        return utc.tz_convert(find_zone(record.time_zone))
    if _clock_changes(record):  # a column of datetimes cannot hold offsets that follow no zone
        return utc
    return utc.tz_convert(timezone(timedelta(seconds=record.utc_offset_s)))


def stamp_texts(record: Record, rows: Ints) -> NDArray[np.object_]:
    """On the station's clock, each with its UTC offset if that is known."""
    stamps = pa.array(record.station_stamps[rows]).cast(pa.string()).to_numpy(zero_copy_only=False)
    return stamps if record.utc_offset_s is None else stamps + _offset_texts(record, rows)


def _offset_texts(record: Record, rows: Ints) -> NDArray[np.object_]:
    offsets_s = (record.utc_offset_s or 0) + record.station_summer_s[rows]
    minutes, which = np.unique(offsets_s // 60, return_inverse=True)
    texts = [f"{'-' if m < 0 else '+'}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in minutes]
    return np.array(texts, object)[which]


def _clock_changes(record: Record) -> bool:
    return record.utc_offset_s is not None and bool(np.ptp(record.station_summer_s))


# --- The list of gaps, with how each was filled.


_DRAWS = 30


def list_gaps(filled: FilledRecord) -> "pd.DataFrame":
    """A row for each gap of each variable. docs/filling.md describes the columns."""
    import pandas as pd

    record, errors, tables = filled.record, _expected_errors(filled), []
    undrawn = filled.given.undrawn
    for name, column in filled.columns.items():
        firsts, stops = gaps = runs(~column.kept)
        was_filled = column.filled[firsts]
        error = _three_digits(_sums(errors[name], gaps) / (stops - firsts))
        table = {
            "variable": name,
            "start": stamp_texts(record, firsts),
            "end": stamp_texts(record, stops - 1),
            "hours": (_sums(record.covered_s, gaps) / HOUR_S).round(3),
            "rows": stops - firsts,
            "rejected": _sums(column.column.faulty, gaps).astype(int),
            "filled_by": np.where(was_filled, _method(filled, name), "nothing"),
            "sources": np.where(was_filled, _sources(filled, name, gaps), ""),
            "expected_error": np.where(was_filled & (name not in undrawn), error, np.nan),
            "unit": "deg" if name == "wind_dir" else column.column.source_unit or "",
        }
        tables.append(pd.DataFrame(table))
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


def _sums(values: Floats | Ints | Bools, gaps: tuple[Ints, Ints]) -> Floats:
    running = np.r_[0.0, np.cumsum(values)]
    return running[gaps[1]] - running[gaps[0]]


def _three_digits(values: Floats) -> Floats:
    return np.array([float(f"{value:.3g}") for value in values])


def _method(filled: FilledRecord, name: str) -> str:
    model = filled.given.filled_by.get(name, "nothing")
    return f"{model}, plausible course" if name in filled.coursed else model


def _sources(filled: FilledRecord, name: str, gaps: tuple[Ints, Ints]) -> list[str]:
    """The neighbours, and the reference, that have this variable for most of each gap."""
    given, found = filled.given, [""] * len(gaps[0])
    if given.neighbours is None:
        return found
    rows = filled.placement.steps
    for index, source in enumerate(given.lenders):
        if given.neighbours.variables[index] != (WIND[0] if name == "wind_dir" else name):
            continue
        present = _sums(np.isfinite(given.neighbours.values[rows, index]), gaps)
        for gap in np.flatnonzero(2 * present >= gaps[1] - gaps[0]):
            found[gap] += f"; {source}" if found[gap] else source
    return found


def _expected_errors(filled: FilledRecord) -> dict[str, Floats]:
    """How far each fill lies from the draws on average, any of which could be the truth."""
    errors = {name: np.zeros(len(filled.record)) for name in filled.columns}
    rows = np.flatnonzero(filled.placement.takes_a_fill)
    placement = filled.placement.at(rows)
    for draw in map(placement.columns, filled.draws(_DRAWS)):
        for name, column in filled.columns.items():
            apart = np.nan_to_num(np.abs(draw[name].values - column.values[rows]))
            if name == "wind_dir":
                apart = column.column.in_standard_unit(apart)
                apart = np.minimum(apart, 360 - apart)
            errors[name][rows] += apart / _DRAWS
    return errors
