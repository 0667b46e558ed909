"""Puts a model's values on the record's own rows, in the file's units.

A model works on a regular grid and in standard units, but the output must look like the input.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np
from numpy.typing import NDArray

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data import features, timing
from gapfarm.data.grid import steps_in
from gapfarm.data.record import Column, Record
from gapfarm.data.series import Series
from gapfarm.data.variables import ORDERED, SHORTWAVE, STANDARD, WIND
from gapfarm.filling.inputs import FillInput
from gapfarm.models.interface import NORMAL_90, Imputation

PROVISIONAL = "provisional"

_FEWEST_EQUAL = 30
"""Fewer readings do not show that a variable is constant, where a model has learnt otherwise."""
_DIGITS = 4
"""Fills are rounded to this many significant digits of their column's spread, or to whole units."""


@dataclass(frozen=True, eq=False)
class FilledColumn:
    """One output column."""

    column: Column
    kept: Bools
    """Cells left as the file has them: observed, suspect, shared, or with nothing to report."""
    band: Floats
    """Rows × (value, lower, upper). Bounds that are not known are NaN. A draw lacks them."""
    provisional: Bools | bool = False
    """In a growing file, the cells that a later run may change."""

    @property
    def values(self) -> Floats:
        return self.band[:, 0]

    @property
    def filled(self) -> Bools:
        return ~self.kept & np.isfinite(self.values)

    @property
    def flags(self) -> NDArray[np.object_]:
        words, which = self._flags()
        return np.array(words, dtype=object)[which]

    @property
    def counts(self) -> Counter[str]:
        words, which = self._flags()
        return +Counter(dict(zip(words, np.bincount(which).tolist(), strict=False)))

    def _flags(self) -> tuple[list[str], Ints]:
        """Every flag, and for each cell the first that applies to it."""
        states: dict[str, Bools | bool] = {
            PROVISIONAL: self.provisional,
            "suspect": self.kept & self.column.suspect,
            "shared": self.column.shared,
            "observed": self.kept,
            "rejected": self.column.faulty,
            "filled": self.filled,
            "empty": True,
        }
        applies = [np.broadcast_to(each, len(self.kept)) for each in states.values()]
        return list(states), np.select(applies, range(len(states)))

    def hold(self, low: Floats | float, high: Floats | float) -> None:
        """Keep the fills within bounds, of which NaN is none."""
        rows = np.flatnonzero(self.filled)
        low, high = (np.broadcast_to(limit, len(self.band))[rows, None] for limit in (low, high))
        self.band[rows] = self.band[rows].clip(np.fmax(low, -inf), np.fmin(high, inf))

    def hold_values(self, low: Floats | float, high: Floats | float) -> None:
        """As `hold`, for limits that are uncertain: a bound moves only to keep its value inside."""
        before = self.band.copy()
        self.hold(low, high)
        self.band[:, 1:2] = np.minimum(before[:, 1:2], self.band[:, :1])
        self.band[:, 2:] = np.maximum(before[:, 2:], self.band[:, :1])


@dataclass(frozen=True, eq=False)
class _Output:
    """What holds for a column's fills, whichever imputation gives them."""

    kept: Bools
    weights: Floats
    """How much of its step's value each cell takes. NaN where it takes no fill."""
    decimals: int = 0
    limits: tuple[float, float] = (-inf, inf)


@dataclass(frozen=True, eq=False)
class Placement:
    """Puts imputations on a record's rows. It is prepared once, and serves many draws."""

    given: FillInput
    readings: Mapping[str, Column]
    steps: Ints
    """For each row, the row of the series in which it ends."""
    outputs: Mapping[str, _Output]
    constants: Mapping[str, float]
    """Variables that never vary. They have no scale, so a model's noise would be in units."""

    @classmethod
    def of(
        cls, given: FillInput, max_gap_s: int | None = None, *, replace_suspect: bool = False
    ) -> "Placement":
        record, series, outputs = given.record, given.series, {}
        steps = steps_in(series, record)
        for name in (*given.outputs, *given.unfillable):
            column = record.columns[name]
            sound = column.observed | column.shared | record.nothing_to_report(name)
            kept = sound if replace_suspect else sound | column.suspect
            if name not in given.outputs:
                outputs[name] = _Output(kept, np.full(len(record), np.nan))
                continue
            accumulates = name in STANDARD and STANDARD[name].accumulates
            share = _share_of_step(record) if accumulates else 1.0
            share = _share_of_light(record, series, steps) if name == SHORTWAVE else share
            weights = np.where(kept | _in_long_gap(record, sound, max_gap_s), np.nan, share)
            outputs[name] = _Output(kept, weights, _decimals(column), _limits(name, column))
        lows, highs = np.fmin.reduce(series.values), np.fmax.reduce(series.values)
        enough = np.isfinite(series.values).sum(axis=0) >= _FEWEST_EQUAL * bool(given.fitted)
        ranges = zip(series.variables, lows, highs, enough, strict=True)
        constants = {name: low for name, low, high, sure in ranges if sure and low == high}
        if given.for_rain:
            constants.pop("rain", None)
        return cls(given, record.columns, steps, outputs, constants)

    @property
    def takes_a_fill(self) -> Bools:
        """The rows that do, in any column."""
        weights = [output.weights for output in self.outputs.values()]
        return np.asarray(np.isfinite(weights).any(axis=0))

    def at(self, rows: Ints) -> "Placement":
        """For these rows alone. No row's fills depend on another's."""
        outputs = {
            name: replace(output, kept=output.kept[rows], weights=output.weights[rows])
            for name, output in self.outputs.items()
        }
        readings = {name: column.at(rows) for name, column in self.readings.items()}
        return replace(self, readings=readings, steps=self.steps[rows], outputs=outputs)

    def columns(self, imputation: Imputation, *, bounds: bool = True) -> dict[str, FilledColumn]:
        columns, parts = (
            {},
            [imputation.values, imputation.lower, imputation.upper][: 3 if bounds else 1],
        )
        for name, output in self.outputs.items():
            column, band = self.readings[name], np.full((len(self.steps), len(parts)), np.nan)
            rows = np.flatnonzero(np.isfinite(output.weights))
            if len(rows):
                fills = column.to_source_unit(self._band(name, parts, self.steps[rows]))
                fills = (fills * output.weights[rows, None]).round(output.decimals) + 0.0
                band[rows] = fills.clip(*output.limits)
            band[:, 0] = np.where(output.kept, column.amounts, band[:, 0])
            columns[name] = FilledColumn(column, output.kept, band)
        _keep_in_order({name: columns[name] for name in self.given.outputs}, self.readings)
        return columns

    def _band(self, name: str, parts: Sequence[Floats | None], steps: Ints) -> Floats:
        if name == "wind_dir":
            return _directions(*(self._band(part, parts, steps) for part in WIND))
        index, band = (
            self.given.series.variables.index(name),
            np.full((len(steps), len(parts)), np.nan),
        )
        for place, part in enumerate(parts):
            if part is not None:
                band[:, place] = part[steps, index]
        # A plausible course may leave the model's bounds, which then widen to hold it.
        band[:, 1:2] = np.minimum(band[:, 1:2], band[:, :1])
        band[:, 2:] = np.maximum(band[:, 2:], band[:, :1])
        if name in self.constants and name != SHORTWAVE:
            band[:, 0] = self.constants[name]
        return band


def _directions(sin: Floats, cos: Floats) -> Floats:
    """From the components' bands. The interval runs clockwise, so across north lower > upper."""
    length, direction = features.speed_and_direction(sin[:, 0], cos[:, 0])
    if sin.shape[1] == 1:
        return direction[:, None]
    width = np.maximum(sin[:, 2] - sin[:, 1], cos[:, 2] - cos[:, 1])
    reach = features.half_arc(length, width / (2 * NORMAL_90))
    return np.column_stack([direction, (direction - reach) % 360, (direction + reach) % 360])


def _share_of_step(record: Record) -> Floats:
    """Less than 1 where the logger ran faster for a while. A short month is still a whole one."""
    pace_s = timing.logging_intervals(record.times)
    covered_s = np.where(pace_s % timing.MONTH_S == 0, pace_s, record.covered_s)
    return np.minimum(covered_s / record.step_s, 1)


def _share_of_light(record: Record, series: Series, steps: Ints) -> Floats | float:
    """Where the logger ran faster for a while, a step's light is shared out as the sun gives it."""
    is_brief = record.covered_s < 0.75 * series.step_s
    if series.sun is None or series.above_air is None or not is_brief.any():
        return 1.0
    own, whole = series.sun.above_air(record.times, record.covered_s), series.above_air[steps]
    return np.where(is_brief, own / np.where(whole > 0, whole, inf), 1.0)


def _decimals(column: Column) -> int:
    observed = column.amounts[column.observed]
    if not len(observed):
        return _DIGITS - 1
    spread = np.ptp(observed) or min(np.abs(observed).max(), 1.0) or 1.0
    return max(0, _DIGITS - int(np.ceil(np.log10(spread))))


def _in_long_gap(record: Record, kept: Bools, max_gap_s: int | None) -> Bools:
    gap = np.cumsum(kept)
    drift_s = record.step_s / 4
    longest_s = inf if max_gap_s is None else max_gap_s + drift_s
    return np.bincount(gap, record.covered_s * ~kept)[gap] > longest_s


def _limits(name: str, column: Column) -> tuple[float, float]:
    if (variable := STANDARD.get(name)) is None:
        # What has never been below zero, such as radiation, probably cannot be.
        seen = column.raw[column.observed]
        return (0.0 if len(seen) and seen.min() >= 0 else -inf), inf
    if column.conversion is None:
        return (0.0 if variable.low >= 0 else -inf), inf
    low, high = column.to_source_unit(np.array([variable.low, variable.high])).tolist()
    return low, high


def _keep_in_order(columns: dict[str, FilledColumn], readings: Mapping[str, Column]) -> None:
    """Fills give way to sound observations, those of columns that are not written too.

    Of two fills, the temperature or the speed stands, as it is the better known. The other's
    interval is not cut at it: that fill is as uncertain as its own.
    """

    def bound(name: str, other: str, fills_too: bool) -> Floats:
        own, theirs = readings[name], readings[other]
        values = theirs.values
        if fills_too and other in columns:
            values = np.where(columns[other].kept & theirs.suspect, np.nan, columns[other].values)
            values = theirs.conversion.to_standard(values) if theirs.conversion else values
        return own.to_source_unit(values).round(9)

    pairs = [
        (lesser, greater)
        for lesser, greater in (*ORDERED, ("air_temp_min", "air_temp_max"))
        if {lesser, greater} <= readings.keys() and readings[lesser].unit == readings[greater].unit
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
