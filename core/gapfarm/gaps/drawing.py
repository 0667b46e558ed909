"""Places a scenario's gaps at random in a series, which gives a mask.

Blocks and single cells come from PyGrinder. It imports torch and uses NumPy's global generator, so
a worker draws masks in a subprocess.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import count

import numpy as np

from gapfarm.arrays import Bools, Ints
from gapfarm.data.series import Series
from gapfarm.durations import DAY_S, HOUR_S
from gapfarm.errors import InputError
from gapfarm.gaps import own_gaps
from gapfarm.gaps.mask import Mask
from gapfarm.gaps.scenario import (
    TAIL_SHARE,
    Blocks,
    Faults,
    Outages,
    Own,
    RandomCells,
    Scenario,
    Tail,
    window_counts,
)

FROM_PYGRINDER = (Blocks, RandomCells)

# A block is drawn again if it hides less than this share of what the best-placed one would.
_CLEAR_OF_NATURAL_GAPS = 0.8
_CLEAR_OF_OTHER_MASKS = 0.97


def draw_mask(
    scenario: Scenario,
    series: Series,
    seed: int,
    avoid: Sequence[Mask] = (),
    history: Series | None = None,
    tests: int = 1,
) -> Mask:
    """Hide observed cells. The first `tests` of `avoid` are test masks, which stay hidden.

    No cell is scored that one of `avoid` scores. Only where values are missing matters here,
    never what they are. `history` is the whole record that `series` was cut from.
    """
    free = np.isfinite(series.values)
    for other in avoid:
        free &= ~other.hidden
    sensors = scenario.sensors(series)
    counts = _by_sensor(free, sensors)

    np.random.seed(seed)
    rng = np.random.default_rng(seed)
    withheld = np.any([np.zeros_like(free), *(test.hidden for test in avoid[:tests])], axis=0)
    end = min((test.end for test in avoid[:tests] if test.end is not None), default=None)
    match scenario:
        case Blocks():
            clearance = _CLEAR_OF_OTHER_MASKS if avoid else _CLEAR_OF_NATURAL_GAPS
            hidden = _scatter_and_blocks(scenario, series, counts > 0, clearance)
        case RandomCells(rate=rate):
            hidden = _cells(counts > 0, rate)
        case Outages(rate=rate):
            bounds = series.steps(scenario.shortest), series.steps(scenario.longest)
            hidden = _outages(counts, free.shape[1], rate, *bounds, rng)
        case Faults(rate=rate):
            hidden = _faults(counts, rate, series.step_s, rng)
        case Own(rate=rate):
            real = (history or series).select(series.variables)
            copied, down = own_gaps.draw(series, real, free, sensors, rate, rng)
            return Mask(copied, withheld | (down & ~copied), end)
        case Tail():
            known = min(other.end or len(series) for other in avoid) if avoid else len(series)
            hidden, end = _tail(scenario, series.rows(0, known), counts, seed, rng)
            withheld[end:] = True
        case _:
            past = past_gaps(scenario, history or series)
            hidden = _replayed(counts, scenario.rate, past, rng)

    scored = np.zeros_like(free)
    for sensor, columns in enumerate(sensors):
        scored[:, columns] = hidden[:, [sensor]] & free[:, columns]
    return Mask(scored, withheld, end)


def past_gaps(scenario: Scenario, history: Series) -> list[Bools]:
    return _inner_gaps(_by_sensor(np.isnan(history.values), scenario.sensors(history)) > 0)


def _by_sensor(cells: Bools, sensors: list[list[int]]) -> Ints:
    return np.column_stack([cells[:, columns].sum(axis=1) for columns in sensors])


def _tail(
    scenario: Tail, series: Series, free: Ints, seed: int, rng: np.random.Generator
) -> tuple[Bools, int]:
    """The rows × sensors that are down, and the row before which the record then ends."""
    sensors, length = free.shape[1], series.steps(scenario.length)
    down = ((np.arange(sensors) + seed) % 2 == 0) | scenario.every_sensor | (sensors == 1)
    counts = window_counts(free[: len(series), down].sum(axis=1), length)
    ends = np.arange(len(counts)) + length
    counts *= ends >= (1 - TAIL_SHARE) * len(series)
    end = int(rng.choice(ends[counts >= _CLEAR_OF_NATURAL_GAPS * counts.max()]))
    hidden = np.zeros(free.shape, dtype=bool)
    hidden[end - length : end, down] = True
    return hidden, end


def _cells(free: Bools, rate: float) -> Bools:
    """The same share of each column, so that the rate holds however many a sensor has."""
    import pygrinder

    columns = [np.where(cells, 0.0, np.nan)[None, :, None] for cells in free.T]
    return np.hstack([np.isnan(pygrinder.rdo(column, rate))[0] for column in columns])


def _scatter_and_blocks(scenario: Blocks, series: Series, free: Bools, clearance: float) -> Bools:
    import pygrinder

    hidden = np.zeros_like(free)
    if scenario.scatter:
        hidden |= np.isnan(pygrinder.mcar(np.zeros((1, *free.shape)), scenario.scatter))[0]
    if scenario.block:
        hidden |= _blocks(free, series.steps(scenario.block), clearance)
    return hidden


def _blocks(free: Bools, length: int, clearance: float) -> Bools:
    """One block in each column, where there is something to hide."""
    blocks = _grind(free.shape[0], free.shape[1], length)
    for column, cells in enumerate(free.T):
        counts = window_counts(cells, length)
        usable = counts >= clearance * counts.max()
        if not usable[blocks[:, column].argmax()]:
            starts = np.flatnonzero(usable).tolist()
            blocks[:, [column]] = _grind(len(cells), 1, length, starts)
    return blocks


def _grind(rows: int, columns: int, length: int, starts: list[int] | None = None) -> Bools:
    import pygrinder

    # PyGrinder places ceil(columns × p × rows / length) blocks, each in another column. This p
    # makes that the number of columns, where length / rows can round up to one more.
    p = (length - 0.5 / columns) / rows
    ground = pygrinder.seq_missing(np.zeros((1, rows, columns)), p, length, step_idx=starts)
    return np.isnan(ground)[0]


# --- The gaps that PyGrinder has no pattern for: outages, field faults and past gaps.
#
# `free` counts the cells that can be hidden, by row and sensor. An event is rows × sensors.


_PLACES_TRIED = 20
_MOST_MISSES = 200


def _outages(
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


def _faults(free: Ints, rate: float, step_s: int, rng: np.random.Generator) -> Bools:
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


def _inner_gaps(missing: Bools) -> list[Bools]:
    """Each stretch in which a sensor was down, but for those that the record starts or ends in."""
    began = np.logical_or.accumulate(~missing)
    ended = np.logical_or.accumulate(~missing[::-1])[::-1]
    inner = missing & began & ended
    edges = np.flatnonzero(np.diff(inner.any(axis=1), prepend=False, append=False))
    return [inner[start:stop] for start, stop in edges.reshape(-1, 2)]


def _replayed(free: Ints, rate: float, past: list[Bools], rng: np.random.Generator) -> Bools:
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
