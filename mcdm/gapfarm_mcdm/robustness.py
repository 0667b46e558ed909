"""How far the paper's ranking depends on its weights, method, station and set of models."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from gapfarm_mcdm import classic, order
from gapfarm_mcdm.classic import ClassicRanking, Problem, keyed

ALPHAS = (0.0, 0.25, 0.5, 0.75, 1.0)
RANDOM_WEIGHTINGS = 10_000


@dataclass(frozen=True)
class AlphaResult:
    alpha: float
    method: str
    winners: tuple[str, ...]
    spearman: float | None
    """With the ranking as given."""
    ranks: dict[str, int]


@dataclass(frozen=True)
class Reversal:
    """Removing a model that did not win hands the win to others."""

    method: str
    removed: str
    winners: tuple[str, ...]


@dataclass(frozen=True)
class Agreement:
    stations: tuple[str, str]
    spearman: dict[str, float | None]
    """By method, over the models that both stations rank."""


@dataclass(frozen=True)
class Robustness:
    alpha_sensitivity: tuple[AlphaResult, ...]
    first_place_shares: dict[str, dict[str, float]]
    """By method and model, over weights drawn evenly from all that sum to one."""
    reversals: tuple[Reversal, ...]
    station_agreement: tuple[Agreement, ...]
    worst_ranks: dict[str, int]
    """Over every method, on the whole matrix and at each station."""


def examine(
    problem: Problem, ranking: ClassicRanking, by_station: Mapping[str, ClassicRanking]
) -> Robustness:
    every = [ranks for found in (ranking, *by_station.values()) for ranks in found.ranks.values()]
    return Robustness(
        alpha_sensitivity=_vary_alpha(problem),
        first_place_shares=_first_place_shares(problem),
        reversals=_reversals(problem, ranking),
        station_agreement=tuple(
            Agreement((a, b), _agreement(by_station[a], by_station[b]))
            for a, b in combinations(by_station, 2)
        ),
        worst_ranks={
            model: max(ranks[model] for ranks in every if model in ranks)
            for model in problem.matrix.models
        },
    )


def _vary_alpha(problem: Problem) -> tuple[AlphaResult, ...]:
    weighting = problem.weighting()
    base = problem.losses(weighting["used"])
    results = []
    for alpha in ALPHAS:
        blended = classic.blend(weighting["entropy"], weighting["critic"], alpha)
        for method, losses in problem.losses(blended).items():
            ranks = keyed(problem.matrix.models, order.ranks(losses))
            agreement = order.spearman(losses, base[method])
            results.append(AlphaResult(alpha, method, problem.leaders(losses), agreement, ranks))
    return tuple(results)


def _first_place_shares(problem: Problem) -> dict[str, dict[str, float]]:
    evenly = np.ones(len(problem.matrix.criteria))
    weightings = np.random.default_rng(0).dirichlet(evenly, RANDOM_WEIGHTINGS)
    shares = {}
    for method, losses in problem.losses(weightings).items():
        first = order.leaders(losses)
        split = first / first.sum(axis=1, keepdims=True)
        shares[method] = keyed(problem.matrix.models, split.mean(axis=0))
    return shares


def _reversals(problem: Problem, ranking: ClassicRanking) -> tuple[Reversal, ...]:
    found = []
    for row, model in enumerate(problem.matrix.models):
        lost = {method: won for method, won in ranking.winners.items() if model not in won}
        if not lost:
            continue
        rest = problem.without(row)
        losses = rest.losses(rest.weighting()["used"])
        for method, before in lost.items():
            after = rest.leaders(losses[method])
            if set(before).isdisjoint(after):
                found.append(Reversal(method, model, after))
    return tuple(found)


def _agreement(first: ClassicRanking, second: ClassicRanking) -> dict[str, float | None]:
    both = [model for model in first.scores["topsis"] if model in second.scores["topsis"]]
    return {
        method: order.spearman(first.losses(method, both), second.losses(method, both))
        for method in first.scores
        if method in second.scores
    }
