"""The networks that the plain adapter would get wrong."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapfarm.arrays import Floats
from gapfarm.models.interface import Inputs
from gapfarm.models.pypots.library import torch
from gapfarm.models.pypots.network import Network


class SamplingNetwork(Network):
    """Answers with windows × samples × steps × columns, and by default one sample."""

    def _predict(self, imputer: Any, samples: NDArray[np.float32]) -> Floats:
        return super()._predict(imputer, samples).mean(axis=1)


class Adversarial(Network):
    optimisers = ("G_optimizer", "D_optimizer")


class CSAI(Network):
    def _predict(self, imputer: Any, samples: NDArray[np.float32]) -> Floats:
        # It would go on hiding observed cells as in training, and it insists on an `X_ori`.
        imputer.replacement_probabilities = np.zeros(samples.shape[2])
        return imputer.impute({"X": samples, "X_ori": samples})

    def _state(self, imputer: Any) -> dict[str, NDArray[Any]]:
        # Each column's usual time between observations is learnt, but is not among the weights.
        return {**super()._state(imputer), "intervals": np.array([*imputer.intervals.values()])}

    def _restore(self, imputer: Any, state: dict[str, NDArray[Any]]) -> None:
        imputer.intervals = dict(enumerate(state.pop("intervals")))
        super()._restore(imputer, state)


class Koopa(Network):
    """It refuses to run without the frequency mask of its fit, which is not among the weights."""

    def fit(self, train: Inputs) -> None:
        with self._repeatable_solver():
            super().fit(train)

    def _predict(self, imputer: Any, samples: NDArray[np.float32]) -> Floats:
        with self._repeatable_solver():
            return super()._predict(imputer, samples)

    @contextmanager
    def _repeatable_solver(self) -> Iterator[None]:
        """On the CPU, torch's default least squares rounds differently from call to call.

        Training makes more of the difference. The solver by SVD has the same solution, and repeats.
        """
        default = torch.linalg.lstsq
        if self.setup.device == "cpu":
            torch.linalg.lstsq = partial(default, driver="gelsd")
        try:
            yield
        finally:
            torch.linalg.lstsq = default

    def _state(self, imputer: Any) -> dict[str, NDArray[Any]]:
        mask = imputer.model.backbone.mask_spectrum
        return {**super()._state(imputer), "mask_spectrum": mask.cpu().numpy()}

    def _restore(self, imputer: Any, state: dict[str, NDArray[Any]]) -> None:
        imputer.model.backbone.mask_spectrum = torch.tensor(state.pop("mask_spectrum"))
        super()._restore(imputer, state)
