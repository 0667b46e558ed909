"""The chance that each model would beat the leader, were the whole grid run.

The logarithm of an error is taken to be the case's effect, plus the model's, plus what the length
of the case's gaps does to that model, plus normal noise of a size that is the model's own. So every
comparison is paired by case, and a difference is a share.
What the jobs so far say of the models' effects is then weighed against what was expected of them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from gapfarm.arrays import Bools, Floats
from gapfarm_orchestrator.planning.racing.priors import Prior

TOLERANCE = 0.02
"""A pick that scores within this of the grid's is as good as the grid's."""

_USUAL_NOISE, _USUAL_FREEDOM = 0.1, 4
"""What is assumed of the field's noise before it shows, and the weight of that. It is how much a
model's lead varied from one case to the next, in recorded grids."""
_BORROWED_FREEDOM = 4
"""The weight of the field's variance in each model's own."""
_HELPED, _HELPED_DOUBT = 0.5, 0.15
"""The table's models gain 0 to 1.3 in short gaps. So an unknown one gains the first figure, give or
take as much. A known one gains its own, give or take the second."""
_PASSES = 10
_SHARE_A_ROUND = 0.7
"""Of the risk that is left. A smaller share saves little time, and makes for many more rounds."""
_TRUST = 4
"""How many models' worth of agreement the table is credited with, before any has run."""
_DOUBT_IN_COMMON = 0.5
"""Where one network gains more from further training than was expected, so do the others."""
_ANY = 30.0
"""The standard deviation of a logarithm of which nothing is known."""
_NO_PRIOR = Prior(error=0, spread=_ANY, shared=(0, 0, 0), gains={})
_NO_DOUBT = 1e-12


@dataclass(frozen=True)
class Projection:
    """What a model is expected to do once fully trained and tuned."""

    errors: Floats
    """For every case of the grid. NaN where it has yet to run."""
    markup: float = 0.0
    """The logarithm of what the price rule multiplies its error by."""
    doubt: float = 0.0
    """The standard deviation of what `errors` get wrong in all cases alike, being of short fits."""
    naive: bool = False
    """Such models are erratic, so they say nothing of how noisy the others are."""
    prior: Prior | None = None
    markup_doubt: float = 0.0
    """The standard deviation of `markup`."""

    @property
    def has_run(self) -> bool:
        return not np.isnan(self.errors).all()


@dataclass(frozen=True)
class Forecast:
    """For each model, the logarithms of its figures over the whole grid."""

    error: Floats
    score: Floats
    covariance: Floats
    """Of the scores."""

    def chances(self, leader: int, caution: float = 1.0) -> Floats:
        """That each will score better than the leader, by more than the tolerance."""
        needed = self.score - self.score[leader] + math.log1p(TOLERANCE)
        own = self.covariance.diagonal()
        variance = np.maximum(own + own[leader] - 2 * self.covariance[leader], _NO_DOUBT)
        chances = np.array([NormalDist().cdf(z) for z in -needed / caution / np.sqrt(variance)])
        chances[leader] = 0
        return chances


def forecast(field: Sequence[Projection]) -> Forecast:
    """Each model's prior, corrected by what it has shown and by what the others have.

    This is the usual update of a normal distribution by observations with normal errors. So a
    network that beats its prior raises the hopes of those that have not run.
    """
    error, covariance = _expected(field)
    if ran := [row for row, each in enumerate(field) if each.has_run]:
        found, noise = _observed([field[row] for row in ran])
        surprise, among = found - error[ran], np.ix_(ran, ran)
        # A station at which the table is far out about some models may be so about any.
        misfit = surprise @ np.linalg.solve(covariance[among] + noise, surprise)
        compared = max(sum(field[row].prior is not None for row in ran) - 1, 0)
        covariance *= max((misfit + _TRUST) / (compared + _TRUST), 1)
        weights = np.linalg.solve(covariance[among] + noise, covariance[ran])
        error = error + surprise @ weights
        covariance = covariance - covariance[:, ran] @ weights
    return Forecast(
        error=error,
        score=error + [each.markup for each in field],
        covariance=covariance + np.diag([each.markup_doubt**2 for each in field]),
    )


def _expected(field: Sequence[Projection]) -> tuple[Floats, Floats]:
    """The errors that the priors give, and their covariance. How hard the station is, is open."""
    priors = [each.prior or _NO_PRIOR for each in field]
    shared = np.array([each.shared for each in priors])
    own = np.diag([each.spread**2 for each in priors])
    return np.array([each.error for each in priors]), shared @ shared.T + own + _ANY**2


def _observed(field: Sequence[Projection]) -> tuple[Floats, Floats]:
    """The errors over the whole grid that these models' own jobs give, and their covariance.

    The cases so far are a sample of a finite grid, so their noise vanishes with the last.
    """
    logs = np.log([each.errors for each in field])
    seen = ~np.isnan(logs)
    typical = np.array([not each.naive for each in field])
    of_gaps, least_noise = _gap_effects(field, logs)
    of_model, of_case, noise, case_variance = _two_way_fit(
        np.nan_to_num(logs - of_gaps), seen, typical, least_noise
    )
    expected = of_model[:, None] + of_case + of_gaps
    error = np.log(np.exp(np.where(seen, logs, expected)).mean(axis=1))

    run, total = seen.sum(axis=1), seen.shape[1]
    # An error in a case's effect misleads where the model has run it, and also where it has not.
    misleading = np.where(seen, 1 / run[:, None] - 1 / total, 1 / total)
    variance = noise * (1 / run - 1 / total) + misleading**2 @ case_variance
    doubts = np.array([each.doubt for each in field])
    together = _DOUBT_IN_COMMON * np.outer(doubts, doubts)
    return error, together + np.diag(variance + (1 - _DOUBT_IN_COMMON) * doubts**2)


def _gap_effects(field: Sequence[Projection], logs: Floats) -> tuple[Floats, Floats]:
    """What the length of each case's gaps does to each model, and the least noise to expect of it.

    Short gaps help a line far more than they help the mean. So the naive models, which run every
    case, show how short its gaps are, and the priors say how much that helps the others.
    """
    helped = np.array([each.prior.in_short_gaps if each.prior else _HELPED for each in field])
    known = np.array([each.prior is not None for each in field])
    rulers = known & np.array([each.naive for each in field]) & ~np.isnan(logs).any(axis=1)
    shortness = np.zeros(logs.shape[1])
    if rulers.any() and np.ptp(helped[rulers]) > _HELPED:
        shortness = -np.polyfit(helped[rulers], logs[rulers], 1)[0]
    own = np.array([each.prior.spread if each.prior else 0 for each in field])
    doubt = np.where(known, _HELPED_DOUBT, _HELPED)
    return -np.outer(helped, shortness), own**2 + doubt**2 * shortness.var()


def _two_way_fit(
    logs: Floats, seen: Bools, typical: Bools, least_noise: Floats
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
        pooled = squares[typical].sum() + _USUAL_FREEDOM * _USUAL_NOISE**2
        usual = np.maximum(pooled / (freedom[typical].sum() + _USUAL_FREEDOM), least_noise)
        noise = (squares + _BORROWED_FREEDOM * usual) / (freedom + _BORROWED_FREEDOM)
    return of_model, of_case, noise, case_variance


def confidence_set(
    chances: Floats, next_s: Floats, error_rate: float, spent_s: float = 0.0
) -> list[int]:
    """The rivals that cannot be left out, with those first that clear most doubt for their time.

    The chances of the others add up to no more than `error_rate`. Nor is a risk taken that saves
    next to nothing: the whole of `error_rate` must save a tenth of the time spent so far.
    """
    order = np.argsort(-chances / next_s, kind="stable")
    risk_from_here = np.cumsum(chances[order][::-1])[::-1]
    is_cheap = chances[order] * spent_s / 10 > error_rate * next_s[order]
    return order[(risk_from_here > error_rate) | is_cheap].tolist()


def most_pressing(
    rivals: Sequence[int], chances: Floats, next_s: Floats, allowed_s: float
) -> list[int]:
    """The first few of a confidence set. Their results often settle the rest, who can wait."""
    cleared = np.cumsum(chances[list(rivals)])
    enough = np.searchsorted(cleared, _SHARE_A_ROUND * chances.sum()) + 1
    affordable = np.searchsorted(np.cumsum(next_s[list(rivals)]), allowed_s)
    return list(rivals[: max(min(int(enough), int(affordable)), 1)])
