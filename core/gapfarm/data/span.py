"""Chooses the stretch of a series that a sweep works on."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta, timezone
from math import ceil

import numpy as np

from gapfarm.arrays import Floats
from gapfarm.data.series import Series
from gapfarm.durations import HOUR_S, format_duration
from gapfarm.errors import InputError

_NEARLY = 0.75
"""A station joins a common stretch that has this share of the readings of its own best one."""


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


def most_alike(stations: Mapping[str, Series], duration_s: float) -> dict[str, Series]:
    """A stretch of this length for each station: the same one for as many as have its readings.

    Of the stretches that suit most stations, the most complete is taken. The stations that it does
    not suit then choose among themselves. Each must be at least as long as the stretch.
    """
    if len(stations) < 2:
        return {name: most_complete(series, duration_s) for name, series in stations.items()}
    hourly = [series.stamps[:: series.steps(HOUR_S)] for series in stations.values()]
    starts = np.unique(np.concatenate(hourly))
    rows, shares = {}, []
    for name, series in stations.items():
        seconds = (starts - np.datetime64(series.start, "s")).astype(np.int64)
        rows[name], own = -(-seconds // series.step_s), _completeness(series, duration_s)
        inside = (seconds >= 0) & (rows[name] < len(own))
        shares.append(own.take(rows[name], mode="clip") * inside)
    suits = np.array(shares) >= _NEARLY
    best = np.lexsort((-np.sum(shares * suits, axis=0), -suits.sum(axis=0)))[0]
    if suits[:, best].sum() < 2:
        return {name: most_complete(series, duration_s) for name, series in stations.items()}
    chosen = {
        name: series.rows(first := int(rows[name][best]), first + series.steps(duration_s))
        for (name, series), suited in zip(stations.items(), suits[:, best], strict=True)
        if suited
    }
    chosen |= most_alike({n: s for n, s in stations.items() if n not in chosen}, duration_s)
    return {name: chosen[name] for name in stations}


def _completeness(series: Series, duration_s: float) -> Floats:
    """For the stretch that starts at each row, its readings as a share of the best stretch's."""
    length = series.steps(duration_s)
    total = np.r_[0, np.isfinite(series.values).sum(axis=1).cumsum()]
    counts = total[length:] - total[:-length]
    return counts / max(counts.max(), 1)


def share_a_period(stations: Sequence[Series]) -> bool:
    """Whether all of them cover at least half of the shortest."""
    ends = [series.start + timedelta(seconds=series.duration_s) for series in stations]
    shared = min(ends) - max(series.start for series in stations)
    return shared.total_seconds() >= min(series.duration_s for series in stations) / 2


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
