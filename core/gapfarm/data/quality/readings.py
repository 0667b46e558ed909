"""One variable's valid readings, in the forms that the checks work on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np

from gapfarm.arrays import Floats, Ints
from gapfarm.data.record import Column
from gapfarm.data.site import Site
from gapfarm.data.variables import STANDARD

_SAMPLE = 200_000
"""Quantiles of a longer record are taken from this many of its values."""

TEMPERATURES = ("air_temp", "air_temp_max", "air_temp_min")
"""They usually come from one sensor."""

_FINEST_UNIT = {"°C": 1.8, "m/s": 3.6, "mm": 0.0, "m³/m³": 100.0}
"""What a size is multiplied by where the unit is unknown, so that doubt flags less: °F and km/h."""


@dataclass(frozen=True, eq=False)
class Readings:
    """The readings of one column that no check has flagged so far."""

    name: str
    column: Column
    all_times: Ints
    """Of every row of the record, in seconds, on the clock that the stations share."""
    record_step_s: int
    site: Site | None = None
    is_utc: bool = False
    """Whether that clock is known to be UTC."""
    _bins: dict[int, tuple[Floats, Floats]] = field(default_factory=dict, init=False)

    @property
    def rows(self) -> Ints:
        return np.flatnonzero(self.column.observed)

    @cached_property
    def times(self) -> Ints:
        return self.all_times[self.column.observed]

    @cached_property
    def values(self) -> Floats:
        return self.column.values[self.column.observed]

    @property
    def unrejected(self) -> Floats:
        """A value for every row of the record, suspect ones included; NaN where there is none."""
        return self.column.values_at(self.column.observed | self.column.suspect)

    @cached_property
    def step_s(self) -> int:
        """The column's own step, which may be longer than the record's."""
        return int(np.median(self._sampled_changes(self.times)))

    @cached_property
    def resolution(self) -> float:
        """About the smallest change that the sensor reports; 0 if it hardly ever changes."""
        changes = self._sampled_changes(self.values)
        changes = changes[changes > 0]
        return float(np.quantile(changes, 0.1)) if len(changes) >= 10 else 0.0

    @cached_property
    def usual_change(self) -> float:
        """The change in one step that a tenth of all steps exceed, unless faults make up those."""
        most, nearly_all = np.quantile(self._sampled_changes(self.values), [0.65, 0.9])
        return float(min(nearly_all, 2.5 * most))

    @cached_property
    def extent(self) -> float:
        """The range of the values, without the highest and the lowest 2%."""
        return float(np.ptp(np.quantile(self.values[:: self._stride], [0.02, 0.98])))

    @property
    def _stride(self) -> int:
        return len(self.values) // _SAMPLE + 1

    def _sampled_changes(self, values: Floats | Ints) -> Floats:
        at = np.arange(1, len(values), self._stride)
        return np.abs(values[at] - values[at - 1]).astype(float)

    def sized(self, size: float) -> float:
        """A size in the variable's standard unit, as a size of `values`."""
        if self.column.conversion:
            return size
        return size * _FINEST_UNIT.get(STANDARD[self.name].unit, 1.0)

    def at(self, times: Ints) -> Floats:
        """The reading at each time, or else the next within a step; NaN where there is none."""
        index = np.searchsorted(self.times, times).clip(max=len(self.times) - 1)
        return np.where(np.abs(self.times[index] - times) < self.step_s, self.values[index], np.nan)

    def bin_numbers(self, bin_s: int) -> Ints:
        """The bin in which each reading ends, counted from 1970."""
        return (self.times - 1) // bin_s

    def binned(self, bin_s: int, first: int, length: int) -> tuple[Floats, Floats]:
        """The sum and the number of the readings in each of `length` bins, from bin `first` on."""
        own_first = (self.times[0] - 1) // bin_s
        if bin_s not in self._bins:
            bins = self.bin_numbers(bin_s) - own_first
            totals = np.bincount(bins, self.values).astype(float)
            self._bins[bin_s] = totals, np.bincount(bins).astype(float)
        sums, counts = self._bins[bin_s]
        index = np.arange(length) + first - own_first
        inside = (index >= 0) & (index < len(sums))
        index = index.clip(0, len(sums) - 1)
        return sums[index] * inside, counts[index] * inside

    def between(self, after_s: float, until_s: float) -> slice:
        """The readings stamped after one time, up to and including another."""
        first, stop = np.searchsorted(self.times, [int(after_s), int(until_s)], side="right")
        return slice(first, stop)


StationReadings: TypeAlias = Mapping[str, Readings]
"""The standard variables that have enough valid readings to be checked."""

FaultyRows: TypeAlias = tuple[str, Ints]
"""A variable, and the rows of the record at which a check faults it."""
