"""How good the fills are, on the cells that were observed and then hidden."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gapfarm.arrays import Bools, Floats
from gapfarm.data.features import Scaling
from gapfarm.data.series import Series
from gapfarm.models.interface import Imputation
from gapfarm.scoring.acceptance import AcceptanceRule, accepted


@dataclass(frozen=True)
class Errors:
    """In z-units."""

    hidden_cells: int
    mae: float
    rmse: float
    r2: float | None
    """None where the truth does not vary."""
    acceptance: float | None
    """Of the cells whose variable has a tolerance."""
    coverage: float | None
    """The share of the truths that lie in the model's 90% intervals, if it gives any."""


@dataclass(frozen=True)
class VariableErrors(Errors):
    """One variable's errors, in its own unit as well."""

    variable: str
    unit: str | None
    mae_units: float
    rmse_units: float


def score(
    truth: Series,
    answer: Imputation,
    scored: Bools,
    scaling: Scaling,
    rules: Mapping[str, AcceptanceRule] | None = None,
) -> tuple[Errors, list[VariableErrors]]:
    """The errors pooled over all scored cells, and for each variable that has any."""
    truth_z = scaling.to_z(truth.values)
    passed = accepted(truth, scaling.to_units(answer.values), rules or {})
    covered = _covered(truth_z, answer)

    def over(cells: Bools) -> Errors:
        wanted = truth_z[cells]
        error = answer.values[cells] - wanted
        spread = np.sum((wanted - wanted.mean()) ** 2)
        return Errors(
            hidden_cells=len(wanted),
            mae=float(np.abs(error).mean()),
            rmse=float(np.sqrt(np.mean(error**2))),
            r2=float(1 - np.sum(error**2) / spread) if np.ptp(wanted) > 1e-9 else None,
            acceptance=_share(passed[cells]),
            coverage=_share(covered[cells]),
        )

    by_variable = []
    for column in np.flatnonzero(scored.any(axis=0)):
        errors = over(scored & (np.arange(scored.shape[1]) == column))
        std = float(scaling.std[column])
        by_variable.append(
            VariableErrors(
                **vars(errors),
                variable=truth.variables[column],
                unit=truth.units[column],
                mae_units=errors.mae * std,
                rmse_units=errors.rmse * std,
            )
        )
    return over(scored), by_variable


def mae_by_epochs(
    truth: Series, answer: Imputation, scored: Bools, scaling: Scaling
) -> dict[int, float]:
    """The error at each of a trial's checkpoints whose fills are finite."""
    return {
        epochs: score(truth, Imputation(values), scored, scaling)[0].mae
        for epochs, values in answer.earlier.items()
        if np.isfinite(values).all()
    }


def _covered(truth_z: Floats, answer: Imputation) -> Floats:
    if answer.lower is None or answer.upper is None:
        return np.full(truth_z.shape, np.nan)
    # A bound may sit on a common value, such as no rain, but for rounding.
    return ((answer.lower - 1e-6 <= truth_z) & (truth_z <= answer.upper + 1e-6)).astype(float)


def _share(verdicts: Floats) -> float | None:
    known = verdicts[~np.isnan(verdicts)]
    return float(known.mean()) if len(known) else None
