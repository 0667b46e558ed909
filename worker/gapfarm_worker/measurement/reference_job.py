"""A fixed piece of work, whose cost shows how far the boards of one class differ."""

from datetime import datetime
from typing import Any

import numpy as np

from gapfarm.models.interface import Imputation, Inputs, Model, Setup
from gapfarm_worker.hardware.machine import Machine
from gapfarm_worker.measurement.run import ModelRun

ROUNDS = 1000
_SIZES = {"cpu": 256, "cuda": 768}
_IMPUTE_SHARE = 10


class ReferenceModel(Model):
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


def reference_run(machine: Machine, padding_s: float) -> ModelRun:
    unused = Inputs(
        np.zeros((1, 1)), np.zeros((1, 4)), np.zeros((1, 0)), ("x",), (), datetime.min, 1
    )
    return ModelRun(
        runtime="torch" if machine.gpu else "numpy",
        factory=ReferenceModel,
        params={"rounds": ROUNDS},
        warm_up_params={"rounds": 10},
        setup=Setup(seed=0, window_s=1, stride_s=1, device="cuda" if machine.gpu else "cpu"),
        train=unused,
        target=unused,
        timeout_s=120,
        limit_mb=machine.memory_limit_mb,
        padding_s=padding_s,
    )
