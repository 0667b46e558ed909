"""The chance that each model would beat the leader, were the whole grid run.

The logarithm of an error is taken to be the case's effect, plus the model's, plus normal noise of a
size that is the model's own. So every comparison is paired by case, and a difference is a share.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from gapfarm.arrays import Bools, Floats

TOLERANCE = 0.02
"""A pick that scores within this of the grid's is as good as the grid's."""

_USUAL_NOISE = 0.06
"""What is assumed of the field's noise before it shows, with one degree of freedom."""
_BORROWED_FREEDOM = 4
"""The weight of the field's variance in each model's own."""
_PASSES = 10
_SHARE_A_ROUND = 0.7
"""Of the risk that is left. A smaller share saves little time, and makes for many more rounds."""


@dataclass(frozen=True)
class Projection:
    """What a model is expected to do once fully trained and tuned."""

    errors: Floats
    """For every case of the grid. NaN where it has yet to run."""
    markup: float = 0.0
    """The logarithm of what the price rule multiplies its error by."""
    doubt: float = 0.0
    """The standard deviation of what the projection gets wrong in all cases alike."""
    naive: bool = False
    """Such models are erratic, so they say nothing of how noisy the others are."""


@dataclass(frozen=True)
class Forecast:
    """For each model, the logarithms of its figures over the whole grid."""

    error: Floats
    score: Floats
    variance: Floats

    def chances(self, leader: int, caution: float = 1.0) -> Floats:
        """That each will score better than the leader, by more than the tolerance."""
        needed = self.score - self.score[leader] + math.log1p(TOLERANCE)
        spread = caution * np.sqrt(self.variance + self.variance[leader])
        chances = np.array([NormalDist().cdf(z) for z in -needed / np.maximum(spread, 1e-12)])
        chances[leader] = 0
        return chances


def forecast(field: Sequence[Projection]) -> Forecast:
    """The cases so far are a sample of a finite grid, so their noise vanishes with the last."""
    logs = np.log([each.errors for each in field])
    seen = ~np.isnan(logs)
    typical = np.array([not each.naive for each in field])
    of_model, of_case, noise, case_variance = _two_way_fit(np.nan_to_num(logs), seen, typical)
    error = np.log(np.exp(np.where(seen, logs, of_model[:, None] + of_case)).mean(axis=1))

    run, total = seen.sum(axis=1), seen.shape[1]
    # An error in a case's effect misleads where the model has run it, and also where it has not.
    misleading = np.where(seen, 1 / run[:, None] - 1 / total, 1 / total)
    variance = noise * (1 / run - 1 / total) + misleading**2 @ case_variance
    return Forecast(
        error=error,
        score=error + [each.markup for each in field],
        variance=variance + np.square([each.doubt for each in field]),
    )


def _two_way_fit(
    logs: Floats, seen: Bools, typical: Bools
) -> tuple[Floats, Floats, Floats, Floats]:
    """Weighted least squares, by turns, with each model weighted by the inverse of its noise.

    Returns the effects of models and of cases, each model's variance, and each case effect's.
    """
    run = seen.sum(axis=1)
    of_case, noise = np.zeros(seen.shape[1]), np.ones(len(seen))
    for _ in range(_PASSES):
        weight = seen / noise[:, None]
        case_variance = seen.any(axis=0) / np.maximum(weight.sum(axis=0), 1e-12)
        leverage = weight * case_variance
        of_model = ((logs - of_case) * seen).sum(axis=1) / run
        of_case = ((logs - of_model[:, None]) * leverage).sum(axis=0)
        squares = ((logs - of_model[:, None] - of_case) ** 2 * seen).sum(axis=1)
        freedom = (seen - leverage).sum(axis=1) * (run - 1) / run
        usual = (squares[typical].sum() + _USUAL_NOISE**2) / (freedom[typical].sum() + 1)
        noise = (squares + _BORROWED_FREEDOM * usual) / (freedom + _BORROWED_FREEDOM)
    return of_model, of_case, noise, case_variance


def confidence_set(chances: Floats, next_s: Floats, error_rate: float) -> list[int]:
    """The rivals that cannot be left out, with those first that clear most doubt for their time.

    The chances of the others add up to no more than `error_rate`.
    """
    order = np.argsort(-chances / next_s, kind="stable")
    risk_from_here = np.cumsum(chances[order][::-1])[::-1]
    return order[risk_from_here > error_rate].tolist()


def most_pressing(rivals: Sequence[int], chances: Floats) -> list[int]:
    """The first few of a confidence set. Their results often settle the rest, who can wait."""
    cleared = np.cumsum(chances[list(rivals)])
    return list(rivals[: np.searchsorted(cleared, _SHARE_A_ROUND * chances.sum()) + 1])
