"""Chooses the stretch of a series that a sweep works on."""

from datetime import datetime, timedelta, timezone
from math import ceil

import numpy as np

from gapfarm.data.series import Series
from gapfarm.durations import format_duration
from gapfarm.errors import InputError


def most_complete(series: Series, duration_s: float) -> Series:
    """The stretch of this length with the fewest missing cells; the earliest, in a tie."""
    length = series.steps(duration_s)
    if length > len(series):
        raise InputError(
            f"a span of {format_duration(duration_s)} is longer than the record, "
            f"which covers {format_duration(series.duration_s)}"
        )
    missing = np.r_[0, np.isnan(series.values).sum(axis=1).cumsum()]
    first = int((missing[length:] - missing[:-length]).argmin())
    return series.rows(first, first + length)


def between(series: Series, start: datetime | None, end: datetime | None) -> Series:
    """The rows stamped from `start` up to, but not including, `end`."""
    first = 0 if start is None else _first_row_from(series, start)
    stop = len(series) if end is None else _first_row_from(series, end)
    if first >= stop:
        last = series.start + timedelta(seconds=series.duration_s - series.step_s)
        raise InputError(
            f"no readings from {start or 'the start'} to {end or 'the end'}: "
            f"the record runs from {series.start} to {last}"
        )
    return series.rows(first, stop)


def _first_row_from(series: Series, moment: datetime) -> int:
    if moment.tzinfo is not None:
        if series.utc_offset_s is None:
            raise InputError(
                f"{moment} has a UTC offset, but the record's time zone is unknown; "
                "leave the offset out, or give the station a time_zone"
            )
        clock = timezone(timedelta(seconds=series.utc_offset_s))
        moment = moment.astimezone(clock).replace(tzinfo=None)
    row = ceil((moment - series.start).total_seconds() / series.step_s)
    return min(max(row, 0), len(series))
