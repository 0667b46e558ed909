"""The price rule over one field of models: who wins, and who cannot be told from the winner."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gapfarm_mcdm import order, price
from gapfarm_mcdm.bootstrap import TINY, Noise, noise_of
from gapfarm_mcdm.budgets import Breach, breaches_in_sweep
from gapfarm_mcdm.evidence import Evidence
from gapfarm_mcdm.matrix import Matrix
from gapfarm_mcdm.preferences import Preferences

TIE_SHARE = 0.05
"""A rival is tied with the pick if it scores as well in this share of the draws."""


@dataclass(frozen=True)
class Standing:
    model: str
    figures: dict[str, float]
    """By criterion: the means over the cases."""
    breaches: tuple[Breach, ...] = ()
    score: float | None = None
    """By the price rule. None for a matrix that lacks the error or the cost."""
    mae_interval: tuple[float, float] | None = None
    win_share: float | None = None
    beats_pick_share: float | None = None
    """Of the bootstrap's draws. None without intervals, and for a model over budget."""


@dataclass(frozen=True)
class Contest:
    standings: tuple[Standing, ...]
    """Best first, with those over budget last."""

    @property
    def pick(self) -> Standing | None:
        fits = self.standings and not self.standings[0].breaches
        return self.standings[0] if fits and self.standings[0].score is not None else None

    @property
    def winner(self) -> str | None:
        return self.pick.model if self.pick else None

    @property
    def tied(self) -> tuple[str, ...] | None:
        """None where ties cannot be known."""
        if self.pick is None or self.pick.win_share is None:
            return None
        rivals = self.standings[1:]
        return tuple(each.model for each in rivals if (each.beats_pick_share or 0) >= TIE_SHARE)

    def of(self, model: str) -> Standing:
        return next(standing for standing in self.standings if standing.model == model)


def by_price(figures: Matrix, breaches: Sequence[Breach], preferences: Preferences) -> Contest:
    """Equal scores go to the cheaper model and then by name, so the field never decides."""
    priced = {"mae", preferences.cost} <= set(figures.criteria)
    standings = []
    for model in figures.models:
        row = figures.row(model)
        broken = tuple(breach for breach in breaches if breach.model == model)
        standings.append(Standing(model, row, broken, _score(row, preferences) if priced else None))
    if priced:
        standings.sort(
            key=lambda s: (bool(s.breaches), s.score, s.figures[preferences.cost], s.model)
        )
    return Contest(tuple(standings))


def by_means(evidence: Evidence, preferences: Preferences) -> Contest:
    """The contest between the models that have all of these cases."""
    evidence = evidence.complete()
    if not evidence.models:
        return Contest(())
    return by_price(evidence.means(), breaches_in_sweep(evidence, preferences), preferences)


def with_intervals(
    contest: Contest, evidence: Evidence, preferences: Preferences
) -> tuple[Contest, Noise | None]:
    """Add intervals and shares of draws, where the evidence shows its own spread."""
    evidence = evidence.complete()
    noise = noise_of(evidence, preferences.cost) if evidence.models else None
    if noise is None:
        return contest, None
    factors = dict(zip(evidence.models, noise.factors(np.eye(len(evidence.models))), strict=True))
    shares = _shares(contest, evidence.models, noise, preferences)
    standings = []
    for standing in contest.standings:
        low, high = (standing.figures["mae"] * factors[standing.model]).tolist()
        wins, beats = shares.get(standing.model, (None, None))
        standings.append(
            replace(standing, mae_interval=(low, high), win_share=wins, beats_pick_share=beats)
        )
    return Contest(tuple(standings)), noise


def _score(row: dict[str, float], preferences: Preferences) -> float:
    return price.score(
        row["mae"], row[preferences.cost], preferences.price_share, preferences.cost_floor
    )


def _shares(
    contest: Contest, models: tuple[str, ...], noise: Noise, preferences: Preferences
) -> dict[str, tuple[float, float]]:
    """For each model within budget: how often it wins, and how often it matches the pick."""
    field = [standing for standing in contest.standings if not standing.breaches]
    if not field:
        return {}
    columns = np.eye(len(models))[:, [models.index(standing.model) for standing in field]]
    costs = np.array([contest.of(model).figures[preferences.cost] for model in models])
    elasticity = np.where(
        costs > preferences.cost_floor, math.log10(1 + preferences.price_share), 0.0
    )
    scores = np.log([max(standing.score or 0, TINY) for standing in field])
    behind = scores - scores[0] + noise.draws(columns - columns[:, :1], elasticity)
    first = order.leaders(behind)
    wins = (first / first.sum(axis=1, keepdims=True)).mean(axis=0)
    beats = (behind <= order.TIE).mean(axis=0)
    return {each.model: (float(wins[i]), float(beats[i])) for i, each in enumerate(field)}
