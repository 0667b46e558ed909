"""Mean, Median, Lerp and LOCF in NumPy alone. The presets run PyPOTS's own."""

from collections.abc import Callable

import numpy as np

from gapfarm.arrays import Floats
from gapfarm.models.interface import Imputation, Inputs, Model, Params, Setup


def _lerp(column: Floats) -> Floats:
    seen = np.flatnonzero(np.isfinite(column))
    return np.interp(np.arange(len(column)), seen, column[seen])


def _locf(column: Floats, first_step_imputation: str) -> Floats:
    seen = np.isfinite(column)
    carried = column[np.maximum.accumulate(np.where(seen, np.arange(len(column)), 0))]
    leading = {"backward": column[seen][0], "median": np.nanmedian(carried), "zero": 0.0}
    return np.nan_to_num(carried, nan=leading[first_step_imputation])


_METHODS: dict[str, Callable[..., Floats | float]] = {
    "Mean": np.nanmean,
    "Median": np.nanmedian,
    "Lerp": _lerp,
    "LOCF": _locf,
}


class Naive(Model):
    def __init__(self, name: str, params: Params, setup: Setup) -> None:
        super().__init__(params, setup)
        self._estimate = _METHODS[name]

    def fit(self, train: Inputs) -> None:
        """There is nothing to learn."""

    def impute(self, target: Inputs) -> Imputation:
        values = target.values.copy()
        for column in values.T:
            missing = np.isnan(column)
            # A column with no value at all gets 0: in z-units, the mean of the fitted series.
            estimates = 0.0 if missing.all() else self._estimate(column, **self.params)
            np.copyto(column, estimates, where=missing)
        return Imputation(values)

    @property
    def n_parameters(self) -> int:
        return 0
