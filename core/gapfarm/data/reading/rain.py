"""Recognises running totals of rain, and turns them into the amount that fell before each row."""

from dataclasses import replace

import numpy as np

from gapfarm.arrays import Floats, Ints
from gapfarm.data import timing
from gapfarm.data.reading.names import Meaning
from gapfarm.data.reading.vendors import RainTotal, Vendor
from gapfarm.data.record import Column, Flag
from gapfarm.durations import DAY_S, HOUR_S


def kind_of_total(column: Column, times: Ints, meaning: Meaning, vendor: Vendor) -> RainTotal:
    """Whether a column holds each step's rain or a running total, which its name may not tell."""
    times, firsts = np.unique(times[column.observed], return_index=True)
    amounts, step_s = column.raw[column.observed][firsts], timing.median_step(times)
    if vendor.rain != "step" or vendor.decode(column.source):
        return vendor.rain if step_s < DAY_S else "step"
    after_rain = np.diff(amounts)[amounts[:-1] > 0]
    if not len(after_rain) or 0 < meaning.period_s < 1.1 * step_s:
        return "step"
    falls, holds, rises = (after_rain < 0).mean(), (after_rain == 0).mean(), (after_rain > 0).sum()
    if "running" in meaning.tags and (step_s < DAY_S or meaning.period_s) and falls < 0.2:
        return "running"
    if step_s <= 3 * HOUR_S and holds >= 0.3 and _resets_daily(amounts, times):
        return "running"
    if column.source == "rain":  # Our own output may hold one amount all through a filled gap.
        return "step"
    hardly_falls = len(after_rain) >= 100 and falls < 0.01 and rises > 2
    # A total of a storm, or of a gauge's whole life, rests for hours and never falls but to zero.
    rests = len(after_rain) >= 12 and holds >= 0.5 and falls * 6 * HOUR_S <= step_s < DAY_S
    only_resets = not amounts[1:][np.diff(amounts) < 0].any()
    grows = rises > 1 or ("total" in meaning.tags and amounts.all())
    return (
        "running" if hardly_falls or (rests and falls < 0.2 and only_resets and grows) else "step"
    )


def _resets_daily(amounts: Floats, times: Ints) -> bool:
    """Whether the column falls at one time of day, and stays up for hours until then.

    Real showers end at any hour. Summer time may move the reset by an hour.
    """
    spacing = np.diff(times)
    seen = spacing <= 3 * HOUR_S
    falls = (np.diff(amounts) < 0) & seen
    if not falls.any():
        return False
    fall_times = times[1:][falls]
    usual_s = timing.most_common(fall_times % DAY_S // 600 * 600)[0]
    on_time = np.abs((fall_times - usual_s + DAY_S // 2) % DAY_S - DAY_S // 2) <= 1.25 * HOUR_S
    up_s = spacing[(amounts[:-1] > 0) & seen].sum() / falls.sum()
    at_midnight = min(usual_s, DAY_S - usual_s) <= HOUR_S
    enough = up_s >= 3 * HOUR_S if at_midnight else up_s >= 6 * HOUR_S and falls.sum() > 1
    return bool(enough and on_time.mean() >= 0.8)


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
