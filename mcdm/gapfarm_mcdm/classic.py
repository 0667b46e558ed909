"""The edge paper's ranking of a decision matrix, which is shown beside the recommendation.

A matrix has a row per model and a column per criterion. Entropy and CRITIC weigh the criteria from
the data alone (equations 9 to 15 of the paper). TOPSIS, MARCOS and SPOTIS then score the models
(equations 16 to 22). Their `weights` is one vector, which gives a score per model, or a row per
weighting, which gives a row of scores for each.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, compress
from typing import Any

import numpy as np

from gapfarm.arrays import Bools, Floats
from gapfarm.criteria import CRITERIA, by_variable
from gapfarm.errors import InputError
from gapfarm_mcdm import order
from gapfarm_mcdm.matrix import Matrix
from gapfarm_mcdm.preferences import Preferences


def normalise(values: Floats, benefit: Bools) -> Floats:
    """Min-max scaling, with 1 for the best of a column and 0 for the worst. Constants become 1."""
    low, high = values.min(axis=0), values.max(axis=0)
    lead = np.where(benefit, values - low, high - values)
    return np.divide(lead, high - low, out=np.ones_like(lead), where=high > low)


def entropy(merit: Floats) -> Floats:
    """Weight each criterion by how unevenly it spreads over the models."""
    shares = merit / merit.sum(axis=0)
    logs = np.log(shares, out=np.zeros_like(shares), where=shares > 0)
    evenness = -(shares * logs).sum(axis=0) / np.log(max(len(merit), 2))
    return _to_weights(1 - evenness, _varies(merit))


def critic(merit: Floats) -> Floats:
    """Weight each criterion by its spread, and by how much it disagrees with the others."""
    varies = _varies(merit)
    information = np.zeros(len(varies))
    if varies.sum() > 1:
        live = merit[:, varies]
        conflict = (1 - np.corrcoef(live, rowvar=False)).sum(axis=0)
        information[varies] = live.std(axis=0) * conflict
    return _to_weights(information, varies)


def blend(by_entropy: Floats, by_critic: Floats, alpha: float) -> Floats:
    return alpha * by_entropy + (1 - alpha) * by_critic


def _varies(merit: Floats) -> Bools:
    return np.ptp(merit, axis=0) > 0


def _to_weights(information: Floats, varies: Bools) -> Floats:
    """A constant column weighs nothing. Where the rest all agree, the equations give 0/0."""
    information = np.where(varies, information, 0.0)
    if information.sum() < 1e-12:
        information = varies.astype(float) if varies.any() else np.ones(len(varies))
    return information / information.sum()


def topsis(merit: Floats, weights: Floats) -> Floats:
    """Closeness to the ideal, from a normalised matrix in which more is better. Highest wins."""
    to_best = np.sqrt(weights**2 @ ((merit - merit.max(axis=0)) ** 2).T)
    to_worst = np.sqrt(weights**2 @ ((merit - merit.min(axis=0)) ** 2).T)
    total = to_best + to_worst
    return np.divide(to_worst, total, out=np.ones_like(total), where=total > 0)


def marcos(values: Floats, benefit: Bools, weights: Floats) -> Floats:
    """Utility against the ideal and the anti-ideal, from positive values. Highest wins."""
    ratios = np.where(benefit, values / values.max(axis=0), values.min(axis=0) / values)
    utility = weights @ ratios.T
    k_minus = utility / (weights @ ratios.min(axis=0))[..., None]
    k_plus = utility / weights.sum(axis=-1, keepdims=True)
    f_plus, f_minus = k_minus / (k_plus + k_minus), k_plus / (k_plus + k_minus)
    return (k_plus + k_minus) / (1 + (1 - f_plus) / f_plus + (1 - f_minus) / f_minus)


def spotis(values: Floats, benefit: Bools, bounds: Floats, weights: Floats) -> Floats:
    """Distance to the best corner of `bounds`, a (low, high) row per criterion. Lowest wins."""
    low, high = bounds.T
    away = np.abs(values - np.where(benefit, high, low))
    return weights @ np.divide(away, high - low, out=np.zeros_like(away), where=high > low).T


_SIGN = {"topsis": -1, "marcos": -1, "spotis": 1}
"""Turns each method's score into a loss, of which less is better."""


@dataclass(frozen=True)
class ClassicRanking:
    """Scores, ranks and winners are keyed by method, and weights by their source."""

    criteria: tuple[str, ...]
    benefit: tuple[str, ...]
    weights: dict[str, dict[str, float]]
    """From "entropy", "critic" and their "hybrid"; "used" is the hybrid, or the user's own."""
    scores: dict[str, dict[str, float]]
    ranks: dict[str, dict[str, int]]
    winners: dict[str, tuple[str, ...]]
    spearman: dict[str, float | None]
    """Between each two methods, such as "topsis-marcos". None where one ties all models."""
    pareto: dict[str, tuple[str, ...]]
    """The front over "all" criteria, and of each error against each other, as "rmse-time_s"."""
    not_positive: tuple[str, str] | None
    """The model and criterion of a value that rules out MARCOS, which then has no entries."""

    def losses(self, method: str, models: Iterable[str]) -> Floats:
        return _SIGN[method] * np.array([self.scores[method][model] for model in models])


@dataclass(frozen=True, eq=False)
class Problem:
    """A matrix with the user's choices laid out by column, ready to be scored many times."""

    matrix: Matrix
    benefit: Bools
    logged: Bools
    bounds: Floats
    """A (low, high) row per criterion, NaN where SPOTIS takes the observed range."""
    own_weights: Floats | None
    alpha: float

    def without(self, row: int) -> "Problem":
        models = self.matrix.models[:row] + self.matrix.models[row + 1 :]
        values = np.delete(self.matrix.values, row, axis=0)
        return replace(self, matrix=replace(self.matrix, models=models, values=values))

    def weighting(self) -> dict[str, Floats]:
        merit = normalise(self._scale(self.matrix.values), self.benefit)
        found = {"entropy": entropy(merit), "critic": critic(merit)}
        hybrid = blend(found["entropy"], found["critic"], self.alpha)
        used = hybrid if self.own_weights is None else self.own_weights
        return {**found, "hybrid": hybrid, "used": used}

    def losses(self, weighting: Floats) -> dict[str, Floats]:
        """Each method's scores under one weighting or many, signed so that lowest wins."""
        values = self._scale(self.matrix.values)
        observed = np.array([values.min(axis=0), values.max(axis=0)])
        bounds = np.where(np.isnan(self.bounds.T), observed, self._scale(self.bounds.T)).T
        scores = {"topsis": topsis(normalise(values, self.benefit), weighting)}
        if not self.not_positive():
            # MARCOS takes ratios, which need no log scale. A column of zeros has the ratio 1.
            raw = np.where(self.matrix.values > 0, self.matrix.values, 1.0)
            scores["marcos"] = marcos(raw, self.benefit, weighting)
        scores["spotis"] = spotis(values, self.benefit, bounds, weighting)
        return {method: _SIGN[method] * found for method, found in scores.items()}

    def not_positive(self) -> tuple[str, str] | None:
        values = self.matrix.values
        return _first_cell(self.matrix, (values <= 0) & (np.ptp(values, axis=0) > 0))

    def leaders(self, losses: Floats) -> tuple[str, ...]:
        return _named(self.matrix.models, order.leaders(losses))

    def _scale(self, values: Floats) -> Floats:
        return np.log10(values, out=values.copy(), where=self.logged)


def pose(whole: Matrix, default_criteria: Sequence[str], preferences: Preferences) -> Problem:
    """Check the user's choices against the matrix. A default that it lacks is left out."""
    asked = whole.find(preferences.criteria or preferences.weights)
    chosen = asked or [name for name in default_criteria if name in whole.criteria]
    matrix = whole.select(list(dict.fromkeys(chosen)))
    benefits = matrix.find(preferences.benefit)
    for name in matrix.criteria:
        parts = None if name in benefits else by_variable(name)
        if row := parts[1] if parts else CRITERIA.get(name):
            matrix.column(name)[:] = row.judged(matrix.column(name))
            if row.best == "highest":
                benefits.append(name)
    benefit = np.array([name in benefits for name in matrix.criteria])
    logged = ~benefit & preferences.log_scale
    if cell := _first_cell(matrix, (matrix.values <= 0) & logged):
        raise InputError(f"a log scale needs costs above zero, and {cell[0]}'s {cell[1]} is not")
    bounds = _bounds(matrix, preferences.bounds, logged)
    own_weights = _own_weights(matrix, preferences.weights) if preferences.weights else None
    return Problem(matrix, benefit, logged, bounds, own_weights, preferences.alpha)


def rank(problem: Problem) -> ClassicRanking:
    models, criteria = problem.matrix.models, problem.matrix.criteria
    weighting = problem.weighting()
    losses = problem.losses(weighting["used"])
    return ClassicRanking(
        criteria=criteria,
        benefit=_named(criteria, problem.benefit),
        weights={source: keyed(criteria, found) for source, found in weighting.items()},
        scores={method: keyed(models, _SIGN[method] * loss) for method, loss in losses.items()},
        ranks={method: keyed(models, order.ranks(loss)) for method, loss in losses.items()},
        winners={method: problem.leaders(loss) for method, loss in losses.items()},
        spearman={
            f"{a}-{b}": order.spearman(losses[a], losses[b]) for a, b in combinations(losses, 2)
        },
        pareto=_fronts(problem),
        not_positive=problem.not_positive(),
    )


def keyed(names: Sequence[str], values: Any) -> dict[str, Any]:
    return dict(zip(names, values.tolist(), strict=True))


def _fronts(problem: Problem) -> dict[str, tuple[str, ...]]:
    matrix = problem.matrix
    errors = [name for name in matrix.criteria if name in ("mae", "rmse")]
    others = [name for name in matrix.criteria if name not in errors]
    planes = {f"{a}-{b}": (a, b) for a in errors for b in others}
    losses = replace(matrix, values=np.where(problem.benefit, -matrix.values, matrix.values))
    return {
        name: _named(matrix.models, order.pareto(losses.select(plane).values))
        for name, plane in {"all": matrix.criteria, **planes}.items()
    }


def _own_weights(matrix: Matrix, given: Mapping[str, float]) -> Floats:
    by_name = dict(zip(matrix.find(given), given.values(), strict=True))
    if absent := [name for name in matrix.criteria if name not in by_name]:
        raise InputError(f"no weight is given for {', '.join(absent)}")
    found = np.array([by_name[name] for name in matrix.criteria], dtype=float)
    return found / found.sum()


def _bounds(matrix: Matrix, given: Mapping[str, tuple[float, float]], logged: Bools) -> Floats:
    bounds = np.full((len(matrix.criteria), 2), np.nan)
    for name, pair in zip(matrix.find(given), given.values(), strict=True):
        bounds[matrix.criteria.index(name)] = pair
    if unloggable := _named(matrix.criteria, (bounds[:, 0] <= 0) & logged):
        raise InputError(f"on a log scale, the bounds of {unloggable[0]} must be above zero")
    if cell := _first_cell(matrix, (matrix.values < bounds[:, 0]) | (matrix.values > bounds[:, 1])):
        model, name = cell
        value = matrix.row(model)[name]
        raise InputError(f"{model}'s {name} of {value:g} lies outside its bounds; widen them")
    return bounds


def _first_cell(matrix: Matrix, flagged: Bools) -> tuple[str, str] | None:
    cells = np.argwhere(flagged)
    return (matrix.models[cells[0, 0]], matrix.criteria[cells[0, 1]]) if len(cells) else None


def _named(names: Sequence[str], chosen: Bools) -> tuple[str, ...]:
    return tuple(compress(names, chosen))
