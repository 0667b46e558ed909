"""The last readings of a growing record that the next ones may prove wrong."""

import numpy as np

from gapfarm.arrays import Bools
from gapfarm.data.quality import jumps
from gapfarm.data.quality.readings import Readings
from gapfarm.data.record import Record
from gapfarm.data.variables import STANDARD

_SHARE_OF_STUCK = 0.25
"""A sensor is doubted once it has rested for this share of the time that proves it stuck."""


def undecided(record: Record) -> dict[str, Bools]:
    """For each standard variable, those among its rows. The record has been checked."""
    found = {}
    for name, column in record.columns.items():
        if name in STANDARD and column.observed.sum() > 1:
            readings = Readings(name, column, record.times, record.step_s)
            first = _unlike_showers(readings) if name == "rain" else _jumped_or_resting(readings)
            found[name] = np.isin(np.arange(len(record)), readings.rows[first:])
    return found


def _jumped_or_resting(readings: Readings) -> int:
    """The first reading that may turn out to be part of a spike, or of a stuck sensor's run."""
    values, times, variable = readings.values, readings.times, STANDARD[readings.name]
    if readings.name not in jumps.RULES:
        return len(values)
    changes = np.abs(np.diff(values))
    after_jump = np.flatnonzero(changes > jumps.limit(readings, np.diff(times))) + 1
    firsts = after_jump[after_jump >= len(values) - 2 * jumps.longest_spike(readings)].tolist()
    rest = int(np.flatnonzero(np.r_[1, changes])[-1])
    may_rest = any(low <= values[-1] <= high for low, high in variable.may_rest)
    if variable.stuck_after_s and not may_rest:
        is_long = times[-1] - times[rest] >= _SHARE_OF_STUCK * variable.stuck_after_s
        if rest in after_jump or (is_long and len(values) - rest > 2):
            firsts.append(rest)
    return min(firsts, default=len(values))


def _unlike_showers(rain: Readings) -> int:
    """The first rain of a column that has never fallen, and so may yet prove a running total."""
    if rain.column.increments is not None or (np.diff(rain.values) < 0).any():
        return len(rain.values)
    return int(np.searchsorted(rain.values, 0, side="right"))
