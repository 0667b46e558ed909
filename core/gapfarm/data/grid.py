"""Puts records on a regular grid of time: one station, or several side by side.

A reading counts towards each step of the grid by how long it overlaps that step. A stamp ends the
interval that its reading covers, in a record and on the grid alike.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import combinations

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data import features, limits, timing
from gapfarm.data.limits import MAX_STEPS
from gapfarm.data.read_options import how_to_state
from gapfarm.data.record import Record
from gapfarm.data.series import Series
from gapfarm.data.timing import Schedule
from gapfarm.data.variables import STANDARD, WIND, Combine
from gapfarm.durations import DAY_S, format_duration
from gapfarm.errors import InputError

_EPOCH = datetime(1970, 1, 1)

_COVER_NEEDED = {"mean": 0.5, "max": 0.5, "min": 0.5, "sum": 1.0}
"""The share of a step that readings must cover. Part of a step's rain is not its rain."""


@dataclass(frozen=True)
class Grid:
    """Equal steps of time, onto which uneven readings are spread."""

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


def steps_in(series: Series, record: Record) -> Ints:
    """`series_rows` for a series that was made of this record, each kept within that series."""
    return series_rows(record, series.step_s).clip(0, len(series) - 1)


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
        vector = features.wind_components(speed.values, columns["wind_dir"].values)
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


# --- Several stations on one clock and one grid.


def on_one_clock(records: Mapping[str, Record]) -> dict[str, Record]:
    """Each on the first one's clock. Where no zone is known, they are taken to share one.

    An office stamps a day with its start, and a logger with its end. Each gets the first one's way.
    """
    lags_s = {name: _lag_s(record) for name, record in records.items()}
    own_lag_s = next(iter(lags_s.values()))
    records = {name: _later(each, lags_s[name] - own_lag_s) for name, each in records.items()}
    known = {name: r.utc_offset_s for name, r in records.items() if r.utc_offset_s is not None}
    if not known:
        return dict(records)
    if unstated := [name for name in records if name not in known]:
        raise InputError(
            f'the time zone of "{next(iter(known))}" is known and that of "{unstated[0]}" is not, '
            "so they cannot be aligned; state its own, like "
            f"{how_to_state('time_zone', 'UTC-03:00')}"
        )
    offset_s = next(iter(known.values()))
    return {
        name: replace(record, times=record.times + offset_s - known[name], utc_offset_s=offset_s)
        for name, record in records.items()
    }


def _lag_s(record: Record) -> int:
    """How long after its stamp a daily row ends."""
    is_daily = record.step_s == DAY_S
    return int(np.median(record.intervals[1] - record.times)) if is_daily else 0


def _later(record: Record, by_s: int) -> Record:
    reference = record.reference
    if reference:
        start = reference.series.start + timedelta(seconds=by_s)
        reference = replace(reference, series=replace(reference.series, start=start))
    return replace(record, times=record.times + by_s, reference=reference)


def over(series: Series, like: Series) -> Series:
    """The series on the rows of `like`, which has the same step. NaN where it has none."""
    rows = np.arange(len(like)) + round((like.start - series.start).total_seconds() / like.step_s)
    inside = (rows >= 0) & (rows < len(series))
    values = np.where(inside[:, None], series.values[rows.clip(0, len(series) - 1)], np.nan)
    return replace(series, start=like.start, values=values)


def side_by_side(stations: Sequence[Series]) -> Series:
    """The columns of stations that have the same rows."""
    return replace(
        stations[0],
        variables=tuple(name for series in stations for name in series.variables),
        units=tuple(unit for series in stations for unit in series.units),
        values=np.hstack([series.values for series in stations]),
    )


def common_period(stations: Mapping[str, Series]) -> dict[str, Series]:
    """Each station over the rows that all of them cover."""
    periods = {name: _period(series) for name, series in stations.items()}
    for pair in combinations(periods, 2):
        (first, last), (other_first, other_last) = (periods[name] for name in pair)
        if first > other_last or other_first > last:
            spans = (f'"{name}" ({periods[name][0]} to {periods[name][1]})' for name in pair)
            raise InputError(f"{' and '.join(spans)} do not overlap in time")
    latest = max(stations, key=lambda name: periods[name][0])
    end = min(last for _, last in periods.values())
    like = stations[latest]
    like = like.rows(0, round((end - like.start).total_seconds() / like.step_s) + 1)
    return {name: over(series, like) for name, series in stations.items()}


def _period(series: Series) -> tuple[datetime, datetime]:
    return series.start, series.start + timedelta(seconds=series.duration_s - series.step_s)


def best_correlated(target: Series, others: Mapping[str, Series]) -> dict[str, str]:
    """For each variable, the other station that follows the target most closely."""
    chosen = {}
    for column, variable in enumerate(target.variables):
        correlations = {}
        for name, series in others.items():
            pairs = np.column_stack([target.values[:, column], series.values[:, column]])
            pairs = pairs[np.isfinite(pairs).all(axis=1)]
            if len(pairs) > 2 and np.ptp(pairs, axis=0).all():
                correlations[name] = float(np.corrcoef(pairs.T).min())
        if not correlations:
            raise InputError(f"{variable} cannot be correlated with any other station's")
        chosen[variable] = max(correlations, key=correlations.__getitem__)
    return chosen
