"""Turns running totals of rain into the amount that fell before each row."""

from dataclasses import replace

import numpy as np

from gapfarm.arrays import Floats, Ints
from gapfarm.data import timing
from gapfarm.data.reading.vendors import RainTotal
from gapfarm.data.record import Column, Flag
from gapfarm.durations import HOUR_S


def with_increments(column: Column, times: Ints, kind: RainTotal) -> Column:
    rows = np.flatnonzero(column.observed)
    increments = np.full(len(times), np.nan)
    if len(rows) and kind == "running":
        increments[rows] = _since_last_row(column.raw[rows], times[rows], timing.paces(times)[rows])
    elif len(rows):
        increments[rows] = _within_each_hour(column.raw[rows], times[rows])
    column = replace(column, increments=increments.round(9))
    return column.flagged(np.isnan(increments), Flag.MISSING)


def _since_last_row(totals: Floats, times: Ints, pace: Ints) -> Floats:
    """A total that falls has been reset. Rain during a gap belongs to no step in particular."""
    rise = np.diff(totals, prepend=np.nan)
    # A small fall is a gauge's jitter, not a reset followed by a cloudburst.
    amounts = np.where(rise < 0, np.where(totals < -rise, totals, 0.0), rise)
    known = np.diff(times, prepend=np.nan) <= timing.LATE * pace
    return np.where(known, amounts, np.where(totals == 0, 0.0, np.where(rise == 0, 0.0, np.nan)))


def _within_each_hour(totals: Floats, times: Ints) -> Floats:
    """Airports restart their total after each routine report; special reports come in between."""
    # Where several minutes are equally common, the routine report is the last of the hour.
    routine_s = -timing.most_common(-(times % HOUR_S))[0]
    hour = (times - routine_s - 1) // HOUR_S
    same_hour = np.r_[False, np.diff(hour) == 0]
    return np.where(same_hour, np.maximum(np.diff(totals, prepend=0), 0), totals)
