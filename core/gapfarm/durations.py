"""Durations as people type them ("15min", "7d") and as we print them."""

import re
from datetime import time, timedelta

from gapfarm.errors import InputError

MINUTE_S, HOUR_S, DAY_S = 60, 3600, 86_400
_MOST_YEARS = 200

_UNIT_S = {
    name: seconds
    for seconds, names in {
        1: "s sec secs second seconds",
        MINUTE_S: "min mins minute minutes",  # a bare "m" could as well be months
        HOUR_S: "h hr hrs hour hours",
        DAY_S: "d day days",
        7 * DAY_S: "w week weeks",
    }.items()
    for name in names.split()
}


def parse_duration(text: str | timedelta) -> int:
    """Whole seconds in a duration such as "90s", "15min", "1.5h", "7d" or "3 weeks"."""
    if isinstance(text, timedelta) and text >= timedelta(0):
        return round(text.total_seconds())
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)\s*([a-z]+)", str(text).strip().lower())
    if not match or match[2] not in _UNIT_S:
        raise InputError(f'"{text}" is not a duration; write it like "90s", "15min", "6h" or "7d"')
    seconds = round(float(match[1]) * _UNIT_S[match[2]])
    if seconds > _MOST_YEARS * 366 * DAY_S:
        raise InputError(f'"{text}" is too long: a duration may be {_MOST_YEARS} years at most')
    return seconds


def parse_time_of_day(text: str | time) -> int:
    """Seconds after midnight of a time such as "09:00"."""
    match = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(:00)?", str(text).strip())
    if not match:
        raise InputError(f'"{text}" is not a time of day; write it like "09:00"')
    return int(match[1]) * HOUR_S + int(match[2]) * MINUTE_S


def format_duration(seconds: float) -> str:
    """A duration to about three digits, in the largest unit that suits it."""
    for unit, size in (("d", DAY_S), ("h", HOUR_S), ("min", MINUTE_S)):
        if seconds >= size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"
