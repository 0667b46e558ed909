"""From a model's imputation on the grid to the record's own rows, in the file's units."""

from dataclasses import dataclass
from math import inf

import numpy as np
from numpy.typing import NDArray

from gapfarm.arrays import Bools, Floats
from gapfarm.data import timing, wind
from gapfarm.data.grid import series_rows
from gapfarm.data.record import Column, Record
from gapfarm.data.variables import ORDERED, STANDARD, WIND
from gapfarm.filling.inputs import FillInput
from gapfarm.models.interface import NORMAL_90, Imputation

_DIGITS = 4
"""Fills are rounded to this many significant digits of their column's spread, or to whole units."""


@dataclass(frozen=True, eq=False)
class FilledColumn:
    """One output column."""

    column: Column
    kept: Bools
    """Cells left as the file has them: observed, suspect, or with nothing to report."""
    band: Floats
    """Rows × (value, lower, upper). The bounds are NaN where there are none."""

    @property
    def values(self) -> Floats:
        return self.band[:, 0]

    @property
    def filled(self) -> Bools:
        return ~self.kept & np.isfinite(self.values)

    @property
    def flags(self) -> NDArray[np.str_]:
        states = [self.kept & self.column.suspect, self.kept, self.column.faulty, self.filled]
        return np.select(states, ["suspect", "observed", "rejected", "filled"], "empty")

    def hold(self, low: Floats | float, high: Floats | float) -> None:
        """Keep the fills within bounds, of which NaN is none."""
        low, high = np.nan_to_num(low, nan=-inf), np.nan_to_num(high, nan=inf)
        self.band[self.filled] = self.band.T.clip(low, high).T[self.filled]

    def hold_values(self, low: Floats | float, high: Floats | float) -> None:
        """As `hold`, for limits that are uncertain: a bound moves only to keep its value inside."""
        before = self.band.copy()
        self.hold(low, high)
        self.band[:, 1] = np.minimum(before[:, 1], self.values)
        self.band[:, 2] = np.maximum(before[:, 2], self.values)


def filled_columns(
    given: FillInput,
    imputation: Imputation,
    max_gap_s: int | None,
    *,
    replace_suspect: bool = False,
) -> dict[str, FilledColumn]:
    record, columns = given.record, {}
    rows = series_rows(record, given.series.step_s).clip(0, len(given.series) - 1)
    for name in given.outputs:
        column = record.columns[name]
        band = column.to_source_unit(_band(name, given, imputation)[rows])
        if name in STANDARD and STANDARD[name].accumulates:
            band *= _share_of_step(record)[:, None]
        band = _rounded(band, column.amounts[column.observed])
        kept = column.observed | record.nothing_to_report(name)
        band[kept | _in_long_gap(record, kept, max_gap_s)] = np.nan
        columns[name] = _with_readings(column, kept, band, replace_suspect)
        columns[name].hold(*_limits(name, column))
    _keep_in_order(columns, record)
    for name in given.unfillable:
        blank = np.full((len(record), 3), np.nan)
        kept = record.nothing_to_report(name)
        columns[name] = _with_readings(record.columns[name], kept, blank, replace_suspect)
    return columns


def _with_readings(
    column: Column, sound: Bools, band: Floats, replace_suspect: bool
) -> FilledColumn:
    kept = sound if replace_suspect else sound | column.suspect
    band[kept] = np.nan
    band[kept, 0] = column.amounts[kept]
    return FilledColumn(column, kept, band)


def _band(name: str, given: FillInput, imputation: Imputation) -> Floats:
    if name == "wind_dir":
        return _directions(*(_band(part, given, imputation) for part in WIND))
    index, unbounded = given.series.variables.index(name), np.full(len(given.series), np.nan)
    parts = imputation.values, imputation.lower, imputation.upper
    band = np.column_stack([unbounded if part is None else part[:, index] for part in parts])
    seen = given.series.values[:, index]
    if np.nanmin(seen) == np.nanmax(seen):  # it has no scale, so a model's noise would be in units
        band[:, 0] = np.nanmin(seen)
    return band


def _directions(sin: Floats, cos: Floats) -> Floats:
    """From the components' bands. The interval runs clockwise, so across north lower > upper."""
    length, direction = wind.speed_and_direction(sin[:, 0], cos[:, 0])
    width = np.maximum(sin[:, 2] - sin[:, 1], cos[:, 2] - cos[:, 1])
    reach = wind.half_arc(length, width / (2 * NORMAL_90))
    return np.column_stack([direction, (direction - reach) % 360, (direction + reach) % 360])


def _share_of_step(record: Record) -> Floats:
    """Less than 1 where the logger ran faster for a while. A short month is still a whole one."""
    pace_s = timing.paces(record.times)
    covered_s = np.where(pace_s % timing.MONTH_S == 0, pace_s, record.covered_s)
    return np.minimum(covered_s / record.step_s, 1)


def _rounded(band: Floats, observed: Floats) -> Floats:
    spread = np.ptp(observed) or min(np.abs(observed).max(), 1.0) or 1.0
    return band.round(max(0, _DIGITS - int(np.ceil(np.log10(spread))))) + 0.0


def _in_long_gap(record: Record, kept: Bools, max_gap_s: int | None) -> Bools:
    gap = np.cumsum(kept)
    drift_s = record.step_s / 4
    longest_s = inf if max_gap_s is None else max_gap_s + drift_s
    return np.bincount(gap, record.covered_s * ~kept)[gap] > longest_s


def _limits(name: str, column: Column) -> tuple[float, float]:
    if (variable := STANDARD.get(name)) is None:
        # What has never been below zero, such as radiation, probably cannot be.
        return (0.0 if column.raw[column.observed].min() >= 0 else -inf), inf
    if column.conversion is None:
        return (0.0 if variable.low >= 0 else -inf), inf
    low, high = column.to_source_unit(np.array([variable.low, variable.high])).tolist()
    return low, high


def _keep_in_order(columns: dict[str, FilledColumn], record: Record) -> None:
    """Fills give way to sound observations, those of columns that are not written too.

    Of two fills, the temperature or the speed stands, as it is the better known. The other's
    interval is not cut at it: that fill is as uncertain as its own.
    """

    def bound(name: str, other: str, fills_too: bool) -> Floats:
        own, theirs = record.columns[name], record.columns[other]
        values = theirs.values
        if fills_too and other in columns:
            values = np.where(columns[other].kept & theirs.suspect, np.nan, columns[other].values)
            values = theirs.conversion.to_standard(values) if theirs.conversion else values
        return own.to_source_unit(values).round(9)

    pairs = [
        (lesser, greater)
        for lesser, greater in ORDERED
        if {lesser, greater} <= record.columns.keys()
        and record.columns[lesser].unit == record.columns[greater].unit
    ]
    for follows in (False, True):
        for lesser, greater in pairs:
            for name, other in ((lesser, greater), (greater, lesser)):
                if name in columns and follows == (name not in ("air_temp", "wind_speed")):
                    is_lesser = name == lesser
                    columns[name].hold(*_up_to(bound(name, other, fills_too=False), is_lesser))
                    if follows:
                        limit = bound(name, other, fills_too=True)
                        columns[name].hold_values(*_up_to(limit, is_lesser))


def _up_to(limit: Floats, is_lesser: bool) -> tuple[Floats | float, Floats | float]:
    return (-inf, limit) if is_lesser else (limit, inf)
