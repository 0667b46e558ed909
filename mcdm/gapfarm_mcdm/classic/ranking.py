"""The edge paper's ranking of one matrix."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, compress
from typing import Any

import numpy as np

from gapfarm.arrays import Bools, Floats
from gapfarm.criteria import CRITERIA, by_variable
from gapfarm.errors import InputError
from gapfarm_mcdm import order
from gapfarm_mcdm.classic import methods, weights
from gapfarm_mcdm.matrix import Matrix
from gapfarm_mcdm.preferences import Preferences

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
        merit = weights.normalise(self._scale(self.matrix.values), self.benefit)
        found = {"entropy": weights.entropy(merit), "critic": weights.critic(merit)}
        hybrid = weights.blend(found["entropy"], found["critic"], self.alpha)
        used = hybrid if self.own_weights is None else self.own_weights
        return {**found, "hybrid": hybrid, "used": used}

    def losses(self, weighting: Floats) -> dict[str, Floats]:
        """Each method's scores under one weighting or many, signed so that lowest wins."""
        values = self._scale(self.matrix.values)
        observed = np.array([values.min(axis=0), values.max(axis=0)])
        bounds = np.where(np.isnan(self.bounds.T), observed, self._scale(self.bounds.T)).T
        scores = {"topsis": methods.topsis(weights.normalise(values, self.benefit), weighting)}
        if not self.not_positive():
            # MARCOS takes ratios, which need no log scale. A column of zeros has the ratio 1.
            raw = np.where(self.matrix.values > 0, self.matrix.values, 1.0)
            scores["marcos"] = methods.marcos(raw, self.benefit, weighting)
        scores["spotis"] = methods.spotis(values, self.benefit, bounds, weighting)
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
