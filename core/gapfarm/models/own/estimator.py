"""Makes a model of a scikit-learn regressor or imputer."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier

from gapfarm.arrays import Floats
from gapfarm.errors import InputError
from gapfarm.models.interface import Imputation, Inputs, Model, Params, Setup
from gapfarm.models.naive import Naive

_MOST_FITS = 4
"""Of one variable, each for another set of the columns that have readings during its gaps."""


def adapter(defined: Any, written: Params, params: Params, setup: Setup) -> Model:
    """`defined` is an estimator, or a class or a function that makes one from its keywords.

    `written` are the keywords that were read in the file, and `params` those that differ from them.
    """
    if isinstance(defined, type) or not hasattr(defined, "get_params"):
        estimator = defined(**params) if callable(defined) else defined
    else:
        _check_as_written(defined, written)
        estimator = clone(defined).set_params(**params)
    if not hasattr(estimator, "get_params") or is_classifier(estimator):
        found = type(estimator).__name__
        raise InputError(f"estimator must be a scikit-learn regressor or imputer, not {found}")
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if name.endswith("random_state") and value is None
    ]
    estimator.set_params(**dict.fromkeys(unseeded, setup.seed))
    kind = _Regressor if hasattr(estimator, "predict") else _Imputer
    return kind(estimator, params, setup)


def _check_as_written(estimator: Any, written: Params) -> None:
    """Results are recorded under the keywords, so no later line may change one."""
    for name, value in estimator.get_params().items():
        if name in written and isinstance(value, int | float | str) and value != written[name]:
            raise InputError(f"estimator's {name} is changed later; set it in its constructor")


class _Imputer(Model):
    """It gets one table of the variables, the neighbours and the calendar, in z-units."""

    def __init__(self, imputer: Any, params: Params, setup: Setup) -> None:
        super().__init__(params, setup)
        self._imputer = imputer

    def fit(self, train: Inputs) -> None:
        # Imputers drop a column that has no reading, which would shift all the later ones.
        self._live = np.isfinite(train.features).any(axis=0)
        self._imputer.fit(train.features[:, self._live])

    def impute(self, target: Inputs) -> Imputation:
        table = np.nan_to_num(target.features)  # In z-units, zero is the mean.
        filled = np.asarray(self._imputer.transform(target.features[:, self._live]), dtype=float)
        if filled.shape[1] < self._live.sum():
            raise InputError("estimator neither predicts, nor gives back the table with its fills")
        table[:, self._live] = filled[:, : self._live.sum()]  # Any indicators come last.
        return Imputation(table[:, : len(target.variables)])


class _Regressor(Model):
    """Predicts each variable from the calendar, the other variables and the neighbours.

    Sensors often fail together, and a regressor that had learnt to lean on one would then be
    misled by any stand-in for it. So each is fitted on just the columns that its gaps really have.
    """

    def __init__(self, regressor: Any, params: Params, setup: Setup) -> None:
        super().__init__(params, setup)
        self._regressor = regressor
        self._fits: dict[tuple[int, bytes], Any] = {}

    def fit(self, train: Inputs) -> None:
        self._table, self._fits = train.features, {}
        self._bridged = _bridged(train, self.setup)
        for variable in range(len(train.variables)):
            for columns, _ in self._groups(train.features, variable):
                self._fitted(variable, columns)

    def impute(self, target: Inputs) -> Imputation:
        table = target.features
        values = np.nan_to_num(target.values)  # A variable with no reading keeps this: the mean.
        for variable in range(len(target.variables)):
            for columns, rows in self._groups(table, variable):
                predicted = self._fitted(variable, columns).predict(table[rows][:, columns])
                values[rows, variable] = np.ravel(predicted)
        return Imputation(values)

    def _groups(
        self, table: Floats, variable: int
    ) -> list[tuple[NDArray[np.bool_], NDArray[np.intp]]]:
        """A variable's empty rows in a few groups, each with the columns that all its rows have."""
        rows = np.flatnonzero(np.isnan(table[:, variable]))
        is_known = np.isfinite(self._table[:, variable])
        if not (len(rows) and is_known.any()):
            return []
        has = np.isfinite(table[rows]) & np.isfinite(self._table[is_known]).any(axis=0)
        groups: list[tuple[Any, Any]] = []
        while len(rows):
            patterns, counts = np.unique(has, axis=0, return_counts=True)
            is_last = len(groups) == _MOST_FITS - 1
            columns = has.all(axis=0) if is_last else patterns[counts.argmax()]
            is_member = has[:, columns].all(axis=1) if is_last else (has == columns).all(axis=1)
            groups.append((columns, rows[is_member]))
            rows, has = rows[~is_member], has[~is_member]
        return groups

    def _fitted(self, variable: int, columns: NDArray[np.bool_]) -> Any:
        key = variable, columns.tobytes()
        if key not in self._fits:
            is_known = np.isfinite(self._table[:, variable])
            is_whole = is_known & np.isfinite(self._table[:, columns]).all(axis=1)
            # With many neighbours few rows are whole, and lines across their gaps serve better.
            rows = is_whole if 2 * is_whole.sum() >= is_known.sum() else is_known
            known = self._bridged[rows]
            self._fits[key] = clone(self._regressor).fit(known[:, columns], known[:, variable])
        return self._fits[key]


def _bridged(inputs: Inputs, setup: Setup) -> Floats:
    """All the columns, with a straight line across each gap."""
    return Naive("Lerp", {}, setup).impute(replace(inputs, values=inputs.features)).values
