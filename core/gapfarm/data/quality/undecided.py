"""The last readings of a growing record that the next ones may prove wrong."""

import numpy as np

from gapfarm.arrays import Bools, Ints
from gapfarm.data import timing
from gapfarm.data.quality import jumps
from gapfarm.data.quality.readings import Readings
from gapfarm.data.reading.counters import daily_reset
from gapfarm.data.record import Column, Record
from gapfarm.data.variables import STANDARD, kind_of
from gapfarm.durations import DAY_S, HOUR_S

_SHARE_OF_STUCK = 0.25
"""A sensor is doubted once it has rested for this share of the time that proves it stuck."""
_REST_S = 3 * HOUR_S


def undecided(record: Record) -> dict[str, Bools]:
    """For each standard variable, those among its rows. The record has been checked."""
    found = {}
    for name, column in record.columns.items():
        if column.increments is not None:
            found[name] = _latest_counts(column, record.times)
        elif name in STANDARD and column.observed.sum() > 1:
            readings = Readings(name, column, record.times, record.step_s)
            first = _jumped_or_resting(readings)
            found[name] = np.isin(np.arange(len(record)), readings.rows[first:])
    return found


def _jumped_or_resting(readings: Readings) -> int:
    """The first reading that may turn out to be part of a spike, or of a stuck sensor's run."""
    values, times, variable = readings.values, readings.times, STANDARD[readings.name]
    if kind_of(readings.name) not in jumps.RULES:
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


def _latest_counts(column: Column, times: Ints) -> Bools:
    """A running total's moves of the last day may yet prove a glitch, and its zeros an outage."""
    rows = np.flatnonzero(np.isfinite(column.raw))
    levels, times_s = column.raw[rows], times[rows]
    moves = rows[1:][np.diff(levels) != 0]
    first = moves[times[moves] > times[-1] - DAY_S].min(initial=len(times))
    if len(moves) and levels[-1] == 0 and daily_reset(levels, times_s) is None:
        first = min(first, moves[-1])
    return np.arange(len(times)) >= first


def has_showers(record: Record) -> bool:
    """Whether rain has fallen back twice as no running total does.

    A total falls only when it is reset: after it has rested, or at one time of day.
    """
    raw = record.columns["rain"].raw
    values, times = raw[np.isfinite(raw)], record.file_stamps[np.isfinite(raw)].astype(np.int64)
    rested_s = (timing.run_lengths(values)[:-1] - 1) * record.step_s if len(values) else 0
    falls = times[1:][(values[1:] < values[:-1] / 2) & (rested_s < _REST_S)]
    if record.step_s >= DAY_S:
        return len(falls) > 1
    # Summer time may move a daily reset by an hour.
    apart_s = np.abs((np.diff(falls) + DAY_S // 2) % DAY_S - DAY_S // 2)
    return bool(((apart_s > HOUR_S) | (np.diff(falls) < DAY_S // 2)).any())


def if_counted(record: Record) -> Bools:
    """The cells of rain that would hold other amounts, were the column a running total.

    Those are the values that do not follow a zero, and the gaps after them, whose fills they shape.
    """
    raw = record.columns["rain"].raw
    differs = (raw > 0) & (np.r_[np.nan, raw[:-1]] != 0)
    return differs | (np.maximum.accumulate(differs) & np.isnan(raw))
