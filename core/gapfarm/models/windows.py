"""Cuts rows × columns into windows × steps × columns, and joins them again."""

import numpy as np

from gapfarm.arrays import Floats


def steps_in(duration_s: int, step_s: int) -> int:
    """The number of steps nearest to a duration, and at least one."""
    return max(1, round(duration_s / step_s))


def sliding(rows: Floats, steps: int, stride: int) -> Floats:
    """Every whole window that starts at a multiple of `stride`. Too few rows make one, padded."""
    rows = _padded(rows, max(len(rows), steps), axis=0)
    starts = np.arange(0, len(rows) - steps + 1, stride)
    return rows[starts[:, None] + np.arange(steps)]


def tiled(rows: Floats, steps: int) -> Floats:
    """Windows that hold each row once. The last is padded with NaN."""
    count = -(-len(rows) // steps)
    return _padded(rows, count * steps, axis=0).reshape(count, steps, rows.shape[1])


def lengthened(windows: Floats, steps: int) -> Floats:
    """Each window, padded with NaN to `steps`."""
    return _padded(windows, steps, axis=1)


def joined(windows: Floats, steps: int, n_rows: int) -> Floats:
    """Undo `tiled`, and `lengthened` after it."""
    return windows[:, :steps].reshape(-1, windows.shape[2])[:n_rows]


def _padded(array: Floats, length: int, axis: int) -> Floats:
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, length - array.shape[axis])
    return np.pad(array, widths, constant_values=np.nan)
