"""Asks whether a column's values can be the variable, and in the unit, that its name suggests.

Quality control judges single readings. This judges a whole column, by most of its values, so a
few faults change nothing.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data import timing
from gapfarm.data.quality.impossible import most_rain
from gapfarm.data.reading.names import Meaning
from gapfarm.data.reading.rain_totals import is_running
from gapfarm.data.reading.vocabulary import PERHAPS_SENTINELS, SENTINELS
from gapfarm.data.units import UNITS, Unit, units_of
from gapfarm.data.variables import STANDARD
from gapfarm.durations import DAY_S, HOUR_S, format_duration

_SAMPLE = 5000
_FEWEST = 4
"""Fewer values than this prove nothing."""
_USUAL = {
    "air_temp": (-80, 44),
    "air_temp_max": (-80, 53),
    "air_temp_min": (-85, 40),
    "dew_point": (-90, 33),
    "rel_humidity": (1.5, 105),
    "wind_speed": (0, 30),
    "wind_gust": (0, 45),
    "pressure": (400, 1085),
    "soil_temp": (-60, 50),
}
"""What the median of a day or more lies within, anywhere on Earth, in the standard unit."""
_SELDOM_MEANT = ("ft/s", "cm", "metre", "0.01in", "compass16", "psi")
"""Nobody uses these units without saying so."""


@dataclass(frozen=True, eq=False)
class Values:
    """A column's numbers, with their times."""

    numbers: Floats
    times: Ints

    @cached_property
    def spaced(self) -> Floats:
        """Some thousands of rows from all over the table, with NaN for what may mean "missing"."""
        # An even stride could keep to the same hours of the day, or miss a slower column's rows.
        rows = np.arange(min(len(self.numbers), _SAMPLE))
        if len(self.numbers) > _SAMPLE:
            rows = (rows * 0.6180339887 % 1 * len(self.numbers)).astype(np.int64)
        numbers = self.numbers[rows]
        return np.where(np.isin(numbers, SENTINELS + PERHAPS_SENTINELS), np.nan, numbers)

    @cached_property
    def sample(self) -> Floats:
        return self.spaced[np.isfinite(self.spaced)]

    @cached_property
    def span_s(self) -> int:
        return int(np.ptp(self.times))

    @cached_property
    def step_s(self) -> int:
        """The column's own. A single row is taken for a day's if it is stamped at midnight."""
        times = np.unique(self.times[np.isfinite(self.numbers)])
        times = times if len(times) > timing.SUSTAINED else np.unique(self.times)
        if len(times) > 1:
            return timing.usual_step(times)
        return HOUR_S if (times % DAY_S).any() else DAY_S

    @property
    def seen(self) -> str:
        """For a message."""
        low, high = np.quantile(self.sample, [0.05, 0.95], method="nearest")
        return f"values of {low:g} to {high:g}" if low < high else f"the value {low:g}"


def possible_units(meaning: Meaning, values: Values) -> list[Unit]:
    """The units in which the values could be this variable. With none, they are something else."""
    is_whole = not (values.sample % 1).any()  # Tenths are there to do without decimals.
    return [
        unit
        for unit in units_of(meaning.variable)
        if unit.name not in _SELDOM_MEANT
        and (is_whole or not unit.name[0].isdigit())
        and fits(meaning, unit, values)
    ]


def fits(meaning: Meaning, unit: Unit, values: Values) -> bool:
    """Whether most of the values are possible in this unit, and their like is found on Earth."""
    variable, sample = STANDARD[meaning.variable], unit.to_standard(values.sample)
    if len(sample) < _FEWEST:
        return True
    if variable.accumulates:
        return _can_fall(meaning, unit, values)
    possible = _within_limits(variable.name, sample)
    low, high = _USUAL.get(variable.name, (variable.low, variable.high))
    if possible.mean() < 0.5:
        return False
    if variable.name == "pressure" and np.ptp(np.quantile(sample[possible], [0.25, 0.75])) > 60:
        return False  # No weather moves it so far, but that of water vapour may pass for inHg.
    return values.span_s < DAY_S or bool(low <= np.median(sample[possible]) <= high)


def is_only_unusual(meaning: Meaning, unit: Unit, values: Values) -> bool:
    """Whether most values that do not fit a unit are at least possible in it, one by one."""
    possible = _within_limits(meaning.variable, unit.to_standard(values.sample))
    return meaning.variable != "rain" and bool(possible.mean() >= 0.5)


def _within_limits(name: str, values: Floats) -> Bools:
    variable = STANDARD[name]
    return (variable.low <= values) & (values <= variable.high + variable.slack)


def without_dead_stretch(values: Values) -> Values:
    """Less the one value, such as -273.2 or 6553.5, that a sensor wrote all the time it was dead.

    Quality control will reject those readings. They say nothing of what the others are.
    """
    distinct, counts = np.unique(values.sample, return_counts=True)
    if len(values.sample) < 12 or counts.max() < 0.4 * len(values.sample):
        return values
    dead = values.numbers == distinct[counts.argmax()]
    return Values(np.where(dead, np.nan, values.numbers), values.times)


def _can_fall(meaning: Meaning, unit: Unit, values: Values) -> bool:
    """Whether the column adds up to rain that can fall, or is a running total of such rain."""
    if (values.sample < 0).mean() > 0.5:
        return False
    if np.median(values.sample) <= 0 or values.span_s < DAY_S:
        return True
    rows = np.flatnonzero(np.isfinite(values.numbers) & ~np.isin(values.numbers, SENTINELS))
    times, firsts = np.unique(values.times[rows], return_index=True)
    usual_total = np.median(values.sample) * unit.scale * len(times)
    most = most_rain(values.span_s)
    # Nowhere does it rain hard in most hours of a week, though that would break no record.
    if timing.median_step(times) <= 3 * HOUR_S and values.span_s >= 7 * DAY_S:
        most = most if meaning.is_ours else 2 * values.span_s / HOUR_S
    return bool(usual_total <= most or is_running(values.numbers[rows][firsts], times, meaning))


def why_blanks_are_no_gaps(meaning: Meaning, values: Values) -> str | None:
    """For a column of rain that is mostly blank, the sign that it was written so on purpose.

    Some services give six hours' rain in every sixth hourly row, and some leave dry hours blank.
    A model would fill those cells like the others, and the total would be several times too high.
    """
    is_there = np.isfinite(values.numbers) & ~np.isin(values.numbers, SENTINELS)
    if is_there.all():
        return None
    all_times = np.unique(values.times)
    times, firsts = np.unique(values.times[is_there], return_index=True)
    amounts, step_s = values.numbers[is_there][firsts], timing.median_step(all_times)
    rows_apart = np.diff(np.searchsorted(all_times, times))
    is_scattered = np.count_nonzero(rows_apart > 1) >= _FEWEST and rows_apart.mean() >= 2
    if not is_scattered or step_s > DAY_S or is_running(amounts, times, meaning):
        return None
    spacing_s = np.diff(times)
    usual_s = int(np.median(spacing_s))
    if usual_s >= 2 * step_s and (spacing_s % usual_s == 0).mean() >= 0.8:
        return f"has a value only every {format_duration(usual_s)}, which may be that time's total"
    # In a rainy season most days are wet, but not most hours.
    if (amounts > 0).mean() > (0.95 if step_s == DAY_S else 0.7):
        return "is mostly blank and seldom 0, so a blank may mean dry"
    return None


def goes_round(meaning: Meaning, values: Values) -> bool:
    """Whether a direction with no stated unit is in degrees, and not in tens or some other thing.

    In a few days the wind comes from beyond the compass's first tenth. Under a name that is only
    partly understood, it must show more than that.
    """
    if values.span_s < 2 * DAY_S or len(np.unique(values.sample)) < 3:
        return True
    least = 180 if meaning.is_fragment and meaning.has_strange_words else 36
    return fits(meaning, UNITS["deg"], values) and bool(np.quantile(values.sample, 0.99) > least)


def is_direction(values: Values) -> bool:
    """Whether the values fill the compass as no speed does."""
    return len(values.sample) > 0 and bool(
        values.sample.max() <= 360 and np.quantile(values.sample, 0.75) > 150
    )


def exceeds(lesser: Floats, greater: Floats) -> bool:
    """Whether what should be the lesser of two variables is the greater in most rows."""
    excess = (lesser - greater)[np.isfinite(lesser - greater)]
    return len(excess) >= _FEWEST and bool((excess > 1).mean() > 0.5)
