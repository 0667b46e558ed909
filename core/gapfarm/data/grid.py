"""Puts a record on a regular grid by time-weighted overlap.

A stamp ends the interval that its reading covers, in a record and on the grid alike.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data import limits, timing, wind
from gapfarm.data.limits import MAX_STEPS
from gapfarm.data.record import Record
from gapfarm.data.series import Series
from gapfarm.data.timing import Schedule
from gapfarm.data.variables import STANDARD, WIND, Combine
from gapfarm.durations import format_duration
from gapfarm.errors import InputError

_EPOCH = datetime(1970, 1, 1)

_COVER_NEEDED = {"mean": 0.5, "max": 0.5, "min": 0.5, "sum": 1.0}
"""The share of a step that readings must cover. Part of a step's rain is not its rain."""


@dataclass(frozen=True)
class Grid:
    step_s: int
    first: int
    """Row `i` covers the step that ends `(first + i) * step_s` seconds after 1970."""
    length: int

    def regrid(self, begins: Floats, ends: Floats, values: Floats, combine: Combine) -> Floats:
        reading, row, overlap_s = self._pieces(begins, ends)
        covered_s = np.bincount(row, overlap_s, self.length)
        if combine in ("mean", "sum"):
            whole_s = covered_s[row] if combine == "mean" else (ends - begins)[reading]
            result = np.bincount(row, values[reading] * (overlap_s / whole_s), self.length)
        else:
            result = np.full(self.length, np.nan)
            (np.fmax if combine == "max" else np.fmin).at(result, row, values[reading])
        return np.where(covered_s >= _COVER_NEEDED[combine] * self.step_s - 1e-3, result, np.nan)

    def _pieces(self, begins: Floats, ends: Floats) -> tuple[Ints, Ints, Floats]:
        """Each overlap of a reading with a grid row: the reading, the row and the seconds."""
        first = np.maximum(begins // self.step_s + 1, self.first).astype(np.int64)
        last = np.minimum(np.ceil(ends / self.step_s), self.first + self.length - 1)
        counts = np.maximum(last.astype(np.int64) - first + 1, 0)
        reading = np.repeat(np.arange(len(ends)), counts)
        line = first[reading] + timing.ranks(counts)
        opens = np.maximum(begins[reading], (line - 1) * self.step_s)
        return reading, line - self.first, np.minimum(ends[reading], line * self.step_s) - opens


def to_series(record: Record, step_s: int) -> Series:
    """Every variable that has readings, with wind direction as `wind_sin` and `wind_cos`."""
    schedule = Schedule.of(record.times)
    grid = _grid_for(schedule, step_s)
    rows_covered = len(record) * max(record.step_s // step_s, 1)
    limits.check_gaps(grid.length, rows_covered, len(record.columns))
    units, columns = {}, []
    for name, unit, values in _usable(record):
        has_value = np.isfinite(values)
        if step_s > record.step_s and _is_slower(record, has_value):
            own = record.times[has_value]
            begins, ends = Schedule.of(own).intervals(np.ones(len(own), dtype=bool))
        else:
            begins, ends = schedule.intervals(has_value)
        combine = STANDARD[name].combine if name in STANDARD else "mean"
        columns.append(grid.regrid(begins, ends, values[has_value], combine))
        units[name] = unit
    return Series(
        start=_EPOCH + timedelta(seconds=grid.first * step_s),
        step_s=step_s,
        variables=tuple(units),
        units=tuple(units.values()),
        values=np.column_stack(columns) if columns else np.empty((grid.length, 0)),
        utc_offset_s=record.utc_offset_s,
        site=record.site,
    )


def series_rows(record: Record, step_s: int) -> Ints:
    """For each row of the record, the row of `to_series(record, step_s)` in which it ends."""
    schedule = Schedule.of(record.times)
    return np.ceil(schedule.ends / step_s).astype(np.int64) - _grid_for(schedule, step_s).first


def _grid_for(schedule: Schedule, step_s: int) -> Grid:
    first, last = np.ceil(schedule.ends[[0, -1]] / step_s).astype(np.int64).tolist()
    if schedule.routine[0]:  # on a finer grid, the first reading covers several rows
        first = int(schedule.ends[0] - schedule.pace[0]) // step_s + 1
    if (length := last - first + 1) > MAX_STEPS:
        raise InputError(
            f"a grid of {format_duration(step_s)} would have {length:,} steps, "
            f"and the limit is {MAX_STEPS:,}; choose a longer step"
        )
    return Grid(step_s, first, length)


def _usable(record: Record) -> Iterator[tuple[str, str | None, Floats]]:
    columns = record.columns
    for name, column in columns.items():
        if name != "wind_dir" and column.observed.any():
            yield name, column.unit, column.values
    if {"wind_speed", "wind_dir"} <= columns.keys() and columns.keys().isdisjoint(WIND):
        speed = columns["wind_speed"]
        vector = wind.components(speed.values, columns["wind_dir"].values)
        for name, values in zip(WIND, vector, strict=True):
            if np.isfinite(values).any():
                yield name, speed.unit, values


def _is_slower(record: Record, has_value: Bools) -> bool:
    """Whether a column is logged less often than the rows, as hourly waves in a 10-minute file."""
    spacing = np.diff(record.times[has_value])
    if len(spacing) < timing.SUSTAINED:
        return False
    usual_s, share = timing.most_common(spacing)
    return usual_s >= 2 * record.step_s and share > 0.8
