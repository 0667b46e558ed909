"""Draws masks with PyGrinder. It imports torch and uses NumPy's global generator, so a worker
calls this in a subprocess."""

from collections.abc import Sequence

import numpy as np

from gapfarm.arrays import Bools
from gapfarm.data.series import Series
from gapfarm.gaps.mask import Mask
from gapfarm.gaps.scenario import Scenario, window_counts

# A block is drawn again if it hides less than this share of what the best-placed one would.
_CLEAR_OF_NATURAL_GAPS = 0.8
_CLEAR_OF_OTHER_MASKS = 0.97


def draw_mask(scenario: Scenario, series: Series, seed: int, avoid: Sequence[Mask] = ()) -> Mask:
    """Hide observed cells. The first of `avoid` is the test mask, which stays hidden.

    No cell is scored that one of `avoid` scores. Only where values are missing matters here,
    never what they are.
    """
    import pygrinder

    free = np.isfinite(series.values)
    for other in avoid:
        free &= ~other.scored
    sensors = scenario.sensors(series)
    free_by_sensor = np.column_stack([free[:, columns].any(axis=1) for columns in sensors])

    np.random.seed(seed)
    hidden = np.zeros_like(free_by_sensor)
    if scenario.scatter:
        hidden |= np.isnan(pygrinder.mcar(np.zeros((1, *hidden.shape)), scenario.scatter))[0]
    if scenario.block:
        clearance = _CLEAR_OF_OTHER_MASKS if avoid else _CLEAR_OF_NATURAL_GAPS
        hidden |= _blocks(free_by_sensor, series.steps(scenario.block), clearance)

    scored = np.zeros_like(free)
    for sensor, columns in enumerate(sensors):
        scored[:, columns] = hidden[:, [sensor]] & free[:, columns]
    return Mask(scored, withheld=avoid[0].scored if avoid else np.zeros_like(scored))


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
