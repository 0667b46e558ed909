"""A time zone's UTC offsets, for many times at once. All are in seconds."""

from collections.abc import Callable
from datetime import datetime, timedelta, timezone, tzinfo

import numpy as np

from gapfarm.arrays import Ints
from gapfarm.durations import DAY_S

_EPOCH = datetime(1970, 1, 1)


def as_datetime(seconds: float) -> datetime:
    return _EPOCH + timedelta(seconds=int(seconds))


def offsets_at(utc_s: Ints, zone: tzinfo) -> Ints:
    return _offsets(utc_s, lambda time: time.replace(tzinfo=timezone.utc).astimezone(zone))


def offsets_of_stamps(wall_s: Ints, zone: tzinfo) -> tuple[Ints, Ints]:
    """The offsets before and after any change of the clocks in which a stamp falls.

    The first is the greater for a stamp that comes twice, and the lesser for one that is skipped.
    """
    return (
        _offsets(wall_s, lambda time: time.replace(tzinfo=zone)),
        _offsets(wall_s, lambda time: time.replace(tzinfo=zone, fold=1)),
    )


def _offsets(times_s: Ints, in_zone: Callable[[datetime], datetime]) -> Ints:
    """The zone is asked about each time only on the days that end with another offset."""

    def ask(seconds: Ints) -> Ints:
        found = (in_zone(as_datetime(each)).utcoffset() or timedelta() for each in seconds.tolist())
        return np.array([offset.total_seconds() for offset in found], np.int64)

    days, day = np.unique(times_s // DAY_S, return_inverse=True)
    first, last = ask(days * DAY_S), ask((days + 1) * DAY_S - 1)
    offsets, changing = first[day], (first != last)[day]
    offsets[changing] = ask(times_s[changing])
    return offsets
