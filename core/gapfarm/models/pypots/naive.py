"""Mean, Median, Lerp and LOCF, which learn nothing and work on the series being filled."""

import numpy as np

from gapfarm.models.interface import Imputation, Inputs, Model, Params, Setup
from gapfarm.models.pypots.blueprint import gaps_filled
from gapfarm.models.pypots.library import on_cpu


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
