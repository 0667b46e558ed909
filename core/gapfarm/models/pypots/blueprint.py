"""What a fitted network is given, whether torch or ONNX Runtime runs it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gapfarm.arrays import Floats
from gapfarm.errors import InputError
from gapfarm.models import windows
from gapfarm.models.interface import Imputation, Inputs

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
        return windows.lengthened(samples, self.arguments["n_steps"]).astype(np.float32, order="C")

    def impute(self, target: Inputs, predict: Predictor) -> Imputation:
        if (layout := layout_of(target)) != self.layout:
            raise InputError(f"{self.name} was fitted on {self.layout}, not on {layout}")
        estimates = predict(self.as_fed(windows.tiled(target.features, self.window_steps)))
        return gaps_filled(target, windows.joined(estimates, self.window_steps, len(target.values)))


def layout_of(inputs: Inputs) -> str:
    columns = [*inputs.variables, *(f"a neighbour's {name}" for name in inputs.neighbour_variables)]
    return f"{', '.join(columns)} every {inputs.step_s} s"


def gaps_filled(target: Inputs, estimates: Floats) -> Imputation:
    """Take estimates for the gaps only: networks round observed cells, and four rewrite them."""
    values = target.values
    return Imputation(np.where(np.isnan(values), estimates[:, : values.shape[1]], values))
