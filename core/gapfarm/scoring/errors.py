"""MAE, RMSE and R² on the cells that were observed and then hidden."""

from dataclasses import dataclass

import numpy as np

from gapfarm.arrays import Bools, Floats
from gapfarm.data.features import Scaling
from gapfarm.data.series import Series


@dataclass(frozen=True)
class Errors:
    """In z-units."""

    hidden_cells: int
    mae: float
    rmse: float
    r2: float | None
    """None where the truth does not vary."""

    @classmethod
    def between(cls, truth: Floats, fills: Floats) -> "Errors":
        error = fills - truth
        spread = np.sum((truth - truth.mean()) ** 2)
        return cls(
            hidden_cells=len(truth),
            mae=float(np.abs(error).mean()),
            rmse=float(np.sqrt(np.mean(error**2))),
            r2=float(1 - np.sum(error**2) / spread) if np.ptp(truth) > 1e-9 else None,
        )


@dataclass(frozen=True)
class VariableErrors(Errors):
    variable: str
    unit: str | None
    mae_units: float
    rmse_units: float


def score(
    truth: Series, fills_z: Floats, scored: Bools, scaling: Scaling
) -> tuple[Errors, list[VariableErrors]]:
    """The errors pooled over all scored cells, and for each variable that has any."""
    truth_z = scaling.to_z(truth.values)
    by_variable = []
    for column in np.flatnonzero(scored.any(axis=0)):
        rows, std = scored[:, column], float(scaling.std[column])
        errors = Errors.between(truth_z[rows, column], fills_z[rows, column])
        by_variable.append(
            VariableErrors(
                **vars(errors),
                variable=truth.variables[column],
                unit=truth.units[column],
                mae_units=errors.mae * std,
                rmse_units=errors.rmse * std,
            )
        )
    return Errors.between(truth_z[scored], fills_z[scored]), by_variable
