"""The adapters of PyPOTS's five models that are not neural networks."""

from typing import Any

import numpy as np

from gapfarm.arrays import Floats
from gapfarm.models.interface import Imputation, Inputs, Model, Params, Setup
from gapfarm.models.pypots.library import on_cpu, seeded
from gapfarm.models.pypots.windows import gaps_filled, steps_in

# Mean, Median, Lerp and LOCF learn nothing, and work on the series being filled.


class Naive(Model):
    def __init__(self, name: str, params: Params, setup: Setup) -> None:
        super().__init__(params, setup)
        self._imputer = on_cpu(name, **params)

    def fit(self, train: Inputs) -> None:
        """There is nothing to learn."""

    def impute(self, target: Inputs) -> Imputation:
        # A column with no value at all gets 0: in z-units, the mean of the fitted series.
        values = np.where(np.isnan(target.values).all(axis=0), 0.0, target.values)
        # One sample, because Lerp and LOCF never look beyond the sample that they are in.
        return gaps_filled(target, self._imputer.impute({"X": values[np.newaxis]})[0])

    @property
    def n_parameters(self) -> int:
        return 0


# TRMF: temporal regularised matrix factorisation.

_STEP_SIZE, _STABLE_ROWS = 1e-4, 7000


def trmf_arguments(params: Params, window_steps: int, n_rows: int) -> dict[str, Any]:
    # The longest lag is one window: by default, the same time yesterday.
    derived: dict[str, Any] = {"lags": sorted({1, 2, window_steps})}
    if n_rows > _STABLE_ROWS:
        # These two gradients are sums over rows, so PyPOTS's fixed step diverges on long records.
        derived |= dict.fromkeys(("F_step", "W_step"), _STEP_SIZE * _STABLE_ROWS / n_rows)
    return {**derived, **params}


class TRMF(Model):
    """Its factors describe the rows of one series, so any other series is factorised afresh."""

    def __init__(self, params: Params, setup: Setup) -> None:
        super().__init__(params, setup)
        self._fitted: tuple[Floats, Any] | None = None

    def fit(self, train: Inputs) -> None:
        self._fitted = train.features, self._factorised(train)

    def impute(self, target: Inputs) -> Imputation:
        if self._fitted and np.array_equal(self._fitted[0], target.features, equal_nan=True):
            factors = self._fitted[1]
        else:
            factors = self._factorised(target)
        # PyPOTS's own impute() would train further, and give a new answer at each call.
        return gaps_filled(target, (factors.F @ factors.X).T)

    @property
    def n_parameters(self) -> int | None:
        if self._fitted is None:
            return None
        factors = self._fitted[1]
        return factors.F.size + factors.X.size + factors.W.size

    def _factorised(self, inputs: Inputs) -> Any:
        features = inputs.features
        window_steps = steps_in(self.setup.window_s, inputs.step_s)
        imputer = on_cpu("TRMF", **trmf_arguments(self.params, window_steps, len(features)))
        with seeded(self.setup.seed):
            imputer.fit({"X": features[np.newaxis]})
        return imputer.model.backbone
