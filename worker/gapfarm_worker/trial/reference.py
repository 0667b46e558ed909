"""A fixed piece of work, whose cost shows how far the boards of one class differ."""

from datetime import datetime
from typing import Any

import numpy as np

from gapfarm.models.entry import Entry
from gapfarm.models.interface import Imputation, Inputs, Model
from gapfarm_worker.outcomes import Assignment

_SIZES = {"cpu": 256, "cuda": 768}
_IMPUTE_SHARE = 10


class Reference(Model):
    """Dense layers in single precision, one call at a time, as in a small network."""

    def fit(self, train: Inputs) -> None:
        self._multiply(self.params["rounds"])

    def impute(self, target: Inputs) -> Imputation:
        self._multiply(self.params["rounds"] // _IMPUTE_SHARE)
        return Imputation(target.values)

    def _multiply(self, rounds: int) -> None:
        size = _SIZES[self.setup.device]
        library: Any = np
        weights: Any = np.random.default_rng(0).standard_normal((size, size), np.float32)
        if self.setup.device == "cuda":
            import torch

            library, weights = torch, torch.from_numpy(weights).cuda()
        layer = weights
        for _ in range(rounds):
            layer = library.tanh(layer @ weights)


ENTRY = Entry(
    name="reference",
    family="reference",
    runtime="numpy",
    factory=Reference,
    params={"rounds": 1000},
    warm_up={"rounds": 10},
    uses_gpu=True,
)
_INPUTS = Inputs(np.zeros((1, 1)), np.zeros((1, 4)), np.zeros((1, 0)), ("x",), (), datetime.min, 1)
ASSIGNMENT = Assignment(ENTRY.name, {}, 0, 1, 1, _INPUTS, _INPUTS, timeout_s=120)
