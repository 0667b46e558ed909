"""The gaps that PyGrinder has no pattern for: outages, field faults, and a station's own.

`free` counts the cells that can be hidden, by row and sensor. An event is rows × sensors.
"""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from gapfarm.arrays import Bools, Ints
from gapfarm.durations import DAY_S, HOUR_S
from gapfarm.errors import InputError

_PLACES_TRIED = 20
_MOST_MISSES = 200


def outages(
    free: Ints, width: int, rate: float, shortest: int, longest: int, rng: np.random.Generator
) -> Bools:
    """Stretches of `shortest` to `longest` rows that never touch. A full row has `width` cells."""
    in_row, hidden = free.sum(axis=1), np.zeros(len(free), dtype=bool)
    total, starts = np.r_[0, in_row.cumsum()], np.flatnonzero(in_row)
    # Lengths count full rows. The record's own holes stretch them, so leave room for that.
    most = max(int(longest * in_row[starts].mean() / width), 2 * shortest)
    for rows in _lengths(round(rate * total[-1] / width), shortest, most, rng):
        stops = np.searchsorted(total, total[starts] + rows * width)
        taken = np.r_[0, 0, hidden.cumsum(), np.full(2, hidden.sum())]
        fits = (stops <= len(free)) & (taken[stops + 2] == taken[starts])
        if not fits.any():
            raise InputError("the record is too broken to hold its outages; lower their rate")
        fits &= stops - starts <= max(longest, (stops - starts)[fits].min())
        choice = rng.choice(np.flatnonzero(fits))
        hidden[starts[choice] : stops[choice]] = True
    return np.repeat(hidden[:, None], free.shape[1], axis=1)


def _lengths(total: int, shortest: int, longest: int, rng: np.random.Generator) -> list[int]:
    """Lengths within the bounds that add up to `total`, with the hardest to place first."""
    lengths = []
    while total > longest:
        lengths.append(int(rng.integers(shortest, min(longest, total - shortest), endpoint=True)))
        total -= lengths[-1]
    return sorted([*lengths, max(total, shortest)], reverse=True)


def faults(free: Ints, rate: float, step_s: int, rng: np.random.Generator) -> Bools:
    """A third each of flat batteries, spans under a day, and scattered hours."""
    sensors = free.shape[1]

    def rows(low_h: int, high_h: int) -> int:
        return max(1, round(int(rng.integers(low_h, high_h, endpoint=True)) * HOUR_S / step_s))

    def some_or_all() -> Bools:
        failing = sensors if rng.random() < 0.5 else rng.integers(1, max(sensors, 2))
        return rng.permutation(sensors) < failing

    def flat_battery() -> Bools:
        """A solar logger dies for the same hours, on up to three nights running."""
        day, night = max(1, DAY_S // step_s), rows(4, 12)
        down = np.arange(day * rng.integers(3) + night) % day < night
        return np.outer(down, np.ones(sensors, dtype=bool))

    def lasting(low_h: int, high_h: int) -> Callable[[], Bools]:
        return lambda: np.outer(np.ones(rows(low_h, high_h), dtype=bool), some_or_all())

    hidden = np.zeros(free.shape, dtype=bool)
    for third, event in enumerate((flat_battery, lasting(2, 23), lasting(1, 1)), start=1):
        events = (event() for _ in count())
        _place(events, hidden, free, round(rate * free.sum() * third / 3), rng)
    return hidden


def past_gaps(missing: Bools) -> list[Bools]:
    """Each stretch in which a sensor was down, but for those that the record starts or ends in."""
    began = np.logical_or.accumulate(~missing)
    ended = np.logical_or.accumulate(~missing[::-1])[::-1]
    inner = missing & began & ended
    edges = np.flatnonzero(np.diff(inner.any(axis=1), prepend=False, append=False))
    return [inner[start:stop] for start, stop in edges.reshape(-1, 2)]


def replayed(free: Ints, rate: float, past: list[Bools], rng: np.random.Generator) -> Bools:
    """Past gaps, drawn with replacement, each at a new time."""
    hidden = np.zeros(free.shape, dtype=bool)
    events = (past[rng.integers(len(past))] for _ in count())
    _place(events, hidden, free, round(rate * free.sum()), rng)
    return hidden


def _place(
    events: Iterator[Bools], hidden: Bools, free: Ints, quota: int, rng: np.random.Generator
) -> None:
    """Add events to `hidden` until it holds `quota` cells. The last is cut short to land on it."""
    left, misses = quota - int(free[hidden].sum()), 0
    while left > 0:
        event = next(events)[: len(free) // 2]
        event = event[: np.searchsorted(event.sum(axis=1).cumsum(), left) + 1]
        start = _clearest(event, hidden, free, rng)
        rows = slice(start, start + len(event))
        gained = (free[rows] * (event & ~hidden[rows])).sum(axis=1).cumsum()
        kept = min(int(np.searchsorted(gained, left)) + 1, len(event))
        hidden[start : start + kept] |= event[:kept]
        left -= int(gained[kept - 1])
        misses = 0 if gained[-1] else misses + 1
        if misses > _MOST_MISSES:
            raise InputError("these gaps cannot reach their rate in this record; lower it")


def _clearest(event: Bools, hidden: Bools, free: Ints, rng: np.random.Generator) -> int:
    """A start at which the event meets no other gap, real or drawn, or else the fewest."""

    def clashes(start: int) -> int:
        rows = slice(max(start - 1, 0), start + len(event) + 1)
        return int((hidden[rows] | (free[rows] == 0))[:, event.any(axis=0)].sum())

    best = (np.inf, 0)
    for start in rng.integers(len(free) - len(event), size=_PLACES_TRIED, endpoint=True).tolist():
        best = min(best, (clashes(start), start))
        if not best[0]:
            break
    return best[1]
