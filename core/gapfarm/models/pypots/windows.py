"""A network takes a series in windows of a fixed length.

This file cuts rows × columns into windows × steps × columns, and joins the answers again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gapfarm.arrays import Floats
from gapfarm.errors import InputError
from gapfarm.models.interface import Imputation, Inputs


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


# What a fitted network is given, whether torch or ONNX Runtime runs it.

Samples: TypeAlias = NDArray[np.float32]
"""Windows × steps × columns, with NaN in the gaps."""
Predictor: TypeAlias = Callable[[Samples], NDArray[Any]]


@dataclass(frozen=True)
class Blueprint:
    """All that rebuilds a network, but for its weights."""

    name: str
    arguments: dict[str, Any]
    seed: int
    """Constructors draw more than weights from it: FEDformer's frequencies, for one."""
    window_steps: int
    layout: str

    def as_fed(self, samples: Floats) -> Samples:
        return lengthened(samples, self.arguments["n_steps"]).astype(np.float32, order="C")

    def impute(self, target: Inputs, predict: Predictor) -> Imputation:
        if (layout := layout_of(target)) != self.layout:
            raise InputError(f"{self.name} was fitted on {self.layout}, not on {layout}")
        estimates = predict(self.as_fed(tiled(target.features, self.window_steps)))
        return gaps_filled(target, joined(estimates, self.window_steps, len(target.values)))


def layout_of(inputs: Inputs) -> str:
    columns = [*inputs.variables, *(f"a neighbour's {name}" for name in inputs.neighbour_variables)]
    return f"{', '.join(columns)} every {inputs.step_s} s"


def gaps_filled(target: Inputs, estimates: Floats) -> Imputation:
    """Take estimates for the gaps only: networks round observed cells, and four rewrite them."""
    values = target.values
    return Imputation(np.where(np.isnan(values), estimates[:, : values.shape[1]], values))
