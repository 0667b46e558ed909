"""Draws masks with PyGrinder. It imports torch and uses NumPy's global generator, so a worker
calls this in a subprocess."""

from collections.abc import Sequence

import numpy as np

from gapfarm.arrays import Bools, Ints
from gapfarm.data.series import Series
from gapfarm.gaps import events, own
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
            hidden = events.outages(counts, free.shape[1], rate, *bounds, rng)
        case Faults(rate=rate):
            hidden = events.faults(counts, rate, series.step_s, rng)
        case Own(rate=rate):
            real = (history or series).select(series.variables)
            copied, down = own.draw(series, real, free, sensors, rate, rng)
            return Mask(copied, withheld | (down & ~copied), end)
        case Tail():
            known = min(other.end or len(series) for other in avoid) if avoid else len(series)
            hidden, end = _tail(scenario, series.rows(0, known), counts, seed, rng)
            withheld[end:] = True
        case _:
            past = past_gaps(scenario, history or series)
            hidden = events.replayed(counts, scenario.rate, past, rng)

    scored = np.zeros_like(free)
    for sensor, columns in enumerate(sensors):
        scored[:, columns] = hidden[:, [sensor]] & free[:, columns]
    return Mask(scored, withheld, end)


def past_gaps(scenario: Scenario, history: Series) -> list[Bools]:
    return events.past_gaps(_by_sensor(np.isnan(history.values), scenario.sensors(history)) > 0)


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
