"""Readings that cannot be true: alone, or beside another variable at the same time.

A humidity of 150% is of the first kind. A dew point well above the air temperature is of the
second.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data.quality.readings import TEMPERATURES, FaultyRows, Readings, StationReadings
from gapfarm.data.record import Column, Flag
from gapfarm.data.timing import runs
from gapfarm.data.variables import ORDERED, SHORTWAVE, STANDARD
from gapfarm.durations import DAY_S, HOUR_S

# --- Values beyond what the weather can do.


def impossible(
    station: StationReadings, neighbours: Sequence[StationReadings]
) -> Iterator[FaultyRows]:
    for name, readings in station.items():
        beyond = _beyond(name, readings.column, readings.values, readings.record_step_s)
        yield name, readings.rows[beyond]


def within_limits(name: str, column: Column, step_s: int) -> Column:
    """The column with its impossible values flagged. Many of them tell a reader of a wrong unit."""
    if name not in STANDARD:
        return column
    return column.flagged(_beyond(name, column, column.values, step_s), Flag.IMPOSSIBLE)


def _beyond(name: str, column: Column, values: Floats, step_s: int) -> Bools:
    variable = STANDARD[name]
    if not column.conversion:  # all that holds in every unit is that some cannot be negative
        return values < (0 if variable.low >= 0 and not variable.slack_below else -np.inf)
    high = variable.high + variable.slack
    if variable.accumulates:
        high = most_rain(step_s)
    elif name == SHORTWAVE:
        high = most_light(step_s)
    return (values < variable.low - variable.slack_below) | (values > high)


def most_light(duration_s: float) -> float:
    """W/m². The edges of clouds can add to the sun for minutes, but not for an hour.

    Above the air it gives at most 1,410, and 560 as the mean of a day at the South Pole.
    """
    if duration_s >= DAY_S:
        return 560
    return 1450 if duration_s >= HOUR_S else STANDARD[SHORTWAVE].high


def most_rain(duration_s: float) -> float:
    """mm. Above the world records: 38 in a minute, 305 in 42 minutes, and 1,825 in a day."""
    return 450 * (duration_s / HOUR_S) ** 0.475


# --- Variables that cannot both be right, and which of the two is wrong.


_PAIRS = (*ORDERED, ("air_temp_min", "air_temp_max"))
_SLACK = 1.0
"""°C or m/s. Rounding, or a humidity of 105%, contradicts by less."""
_HABITUAL = 0.5
"""Columns that contradict in more of their rows than this share are not what they seem."""
_SURROUNDINGS_S = 20 * DAY_S


def contradictions(
    station: StationReadings, neighbours: Sequence[StationReadings]
) -> Iterator[FaultyRows]:
    """A dew point above the temperature, a temperature outside its extremes, a gust below the wind.

    Suspect readings take part, since a contradiction proves what was only likely.
    """
    blamed = {name: np.zeros(len(each.all_times), dtype=bool) for name, each in station.items()}
    for lesser, greater, known, wrong in _pairs(station):
        if _is_habitual(known, wrong):
            continue
        rows = np.flatnonzero(known & ~blamed[lesser.name] & ~blamed[greater.name])
        if wrong[rows].any():
            too_high = _lesser_is_at_fault(station, lesser, greater, rows, wrong[rows])
            rows = rows[wrong[rows]]
            blamed[lesser.name][rows[too_high]] = True
            blamed[greater.name][rows[~too_high]] = True
    yield from ((name, np.flatnonzero(cells)) for name, cells in blamed.items())


def mismatched_columns(station: StationReadings) -> Iterator[str]:
    """A note on each pair that contradicts too often for either reading to be blamed."""
    for lesser, greater, known, wrong in _pairs(station):
        if _is_habitual(known, wrong):
            yield (
                f"{lesser.name} exceeds {greater.name} in most rows, so neither is flagged; check "
                f'the meaning and unit of "{lesser.column.source}" and "{greater.column.source}"'
            )


def _pairs(station: StationReadings) -> Iterator[tuple[Readings, Readings, Bools, Bools]]:
    """The lesser and the greater variable, the rows that have both, and those that contradict."""
    for names in _PAIRS:
        if not set(names) <= station.keys():
            continue
        lesser, greater = (station[name] for name in names)
        if lesser.column.unit == greater.column.unit:
            excess = lesser.unrejected - greater.unrejected
            yield lesser, greater, np.isfinite(excess), excess > lesser.sized(_SLACK) + 1e-6


def _is_habitual(known: Bools, wrong: Bools) -> bool:
    return bool(wrong.sum() > _HABITUAL * known.sum())


def _lesser_is_at_fault(
    station: StationReadings, lesser: Readings, greater: Readings, rows: Ints, wrong: Bools
) -> Bools:
    """For each wrong row: by an earlier check, else by a third column, else by which one moved."""
    low, high = lesser.unrejected[rows], greater.unrejected[rows]
    if STANDARD[lesser.name].unit == "m/s":  # wind errs by factors
        low, high = np.log(low + lesser.sized(0.3)), np.log(high + lesser.sized(0.3))
    firsts, stops = runs(wrong)
    at_fault = np.repeat(rose(low, high, lesser.all_times[rows], firsts, stops), stops - firsts)

    thirds = [name for name in TEMPERATURES if name in station.keys() - {lesser.name, greater.name}]
    if thirds and greater.name in TEMPERATURES:
        third = station[thirds[0]].column.values[rows]
        sunk = -_departure(high - third, wrong)
        if lesser.name in TEMPERATURES:
            risen = _departure(low - third, wrong)
        else:
            risen = (low - high)[wrong] - sunk
        at_fault = np.where(np.isfinite(risen - sunk), risen > sunk, at_fault)

    low_suspect, high_suspect = (each.column.suspect[rows[wrong]] for each in (lesser, greater))
    return np.where(low_suspect != high_suspect, low_suspect, at_fault)


def _departure(differences: Floats, wrong: Bools) -> Floats:
    sound = differences[~wrong & np.isfinite(differences)]
    return differences[wrong] - (np.median(sound) if len(sound) else np.nan)


def rose(one: Floats, other: Floats, times: Ints, firsts: Ints, stops: Ints) -> Bools:
    """For each stretch in which `one` is too far above `other`: did it rise, or the other fall?

    The one that jumped into and out of the stretch moved. Where neither did, it is the one that
    lies further from its level in the weeks around.
    """
    before, after = (firsts - 1).clip(0), stops.clip(max=len(one) - 1)
    both = one + other  # above its surroundings if `one` rose, and below them if `other` fell
    jump = both[firsts] - both[before] + both[stops - 1] - both[after]
    gap = one - other
    gap_jump = gap[firsts] - gap[before] + gap[stops - 1] - gap[after]
    abrupt = gap_jump > 3 * np.quantile(np.abs(np.diff(gap)), 0.9)

    sums = np.r_[0, both.cumsum()]
    opens = np.searchsorted(times, times[firsts] - _SURROUNDINGS_S)
    closes = np.searchsorted(times, times[stops - 1] + _SURROUNDINGS_S, side="right")
    level = (sums[stops] - sums[firsts]) / (stops - firsts)
    level -= (sums[closes] - sums[opens]) / (closes - opens)
    return np.where(abrupt, jump, level) > 0
