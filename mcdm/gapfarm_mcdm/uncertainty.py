"""How much of a ranking is luck: intervals, ties, and the repeats that would settle them.

The method is a paired wild bootstrap over repeats and whole gaps. Each repeat and each gap has a
residual per model. A draw gives it one random multiplier, the same for all models, so what makes a
gap hard for everyone cancels from their differences. Stations and scenarios are fixed.
`benchmarks/coverage.py` measures how often the intervals hold the truth.
"""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from gapfarm.arrays import Floats, Ints
from gapfarm_mcdm import order
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.price import TIE_SHARE, PriceRanking, RankedModel
from gapfarm_mcdm.results.by_case import ResultArrays

DRAWS = 4000
CONFIDENCE = 0.95
TINY = 1e-12
"""Stands in for an error of zero, which has no logarithm."""

_SHARED_LUCK = 0.10
"""How far a repeat's seed and weather may favour one model at all of the stations at once."""
_UNANIMOUS_CASES = 6
"""The fewest cases whose agreement the sign test takes as proof, at `CONFIDENCE`."""
_SAME_GAP = 0.2
"""Gaps whose ends differ by no more than this share of their length are one event."""
_MOST_UNREPLICATED = 0.1
"""With one repeat, the share of the hidden cells that may lie in gaps with none to compare with."""


@dataclass(frozen=True, eq=False)
class Noise:
    """Residuals as shares of each model's mean: a row per repeat or gap, a column per model."""

    by_repeat: Floats
    cost_by_repeat: Floats
    by_gap: Floats
    """Condensed to no more rows than there are models."""
    log_mae: Floats
    """Not a residual: each model's own error, with a row per case."""
    repeats: int
    gap_freedom: float
    """The degrees of freedom of the variance between gaps."""

    def draws(self, contrasts: Floats, elasticity: Floats | float = 0.0) -> Floats:
        """Draws of the sampling error in `log(MAE * cost**elasticity) @ contrasts`."""
        by_gap, by_repeat = self._residuals(contrasts, elasticity)
        draws = _multiply(by_gap, self.gap_freedom, seed=0)
        return draws + _multiply(_condensed(by_repeat), self.repeats - 1, seed=1)

    def standard_errors(self, contrasts: Floats, elasticity: Floats | float) -> Floats:
        return np.linalg.norm(np.vstack(self._residuals(contrasts, elasticity)), axis=0)

    def _residuals(self, contrasts: Floats, elasticity: Floats | float) -> tuple[Floats, Floats]:
        by_gap = self.by_gap @ contrasts
        by_repeat = (self.by_repeat + elasticity * self.cost_by_repeat) @ contrasts
        # Repeats differ in their gaps too: count only their variance beyond that of the gaps.
        within, between = (by_gap**2).sum(axis=0), (by_repeat**2).sum(axis=0)
        excess = np.sqrt(np.maximum(between - within, 0) / np.maximum(between, TINY**2))
        return by_gap, by_repeat * excess

    def factors(self, contrasts: Floats, confidence: float = CONFIDENCE) -> Floats:
        """For each contrast, the two factors that take its estimate to the ends of its interval."""
        reach = np.quantile(np.abs(self.draws(contrasts)), confidence, axis=0)
        return np.exp(np.minimum(reach, 50)[:, None] * [-1, 1])

    def ratio_intervals(self, contrasts: Floats, ratios: Floats) -> Floats:
        """A (low, high) row for each ratio of two models' MAEs."""
        low, high = (ratios[:, None] * self.factors(contrasts)).T
        by_case = self.log_mae @ contrasts
        in_doubt = (low <= 1) & (high >= 1)
        low[in_doubt] = np.maximum(low, np.exp(self.least_lead(by_case)))[in_doubt]
        high[in_doubt] = np.minimum(high, np.exp(-self.least_lead(-by_case)))[in_doubt]
        return np.column_stack([low, high])

    def least_lead(self, by_case: Floats) -> Floats:
        """The least that each true difference can be, given a row of differences for each case.

        Two repeats say next to nothing of their own spread, so Student's multipliers would leave
        even a large lead in doubt. The stations say more: a lead that holds in every case is at
        least its smallest, less the luck that the cases may share. Otherwise this is -inf.
        """
        lead = by_case.min(axis=0) - _SHARED_LUCK
        # With one outage a repeat (one degree of freedom), all the stations are a single witness.
        varied = 1 < self.repeats < len(by_case) and self.gap_freedom > 1.2
        proven = (lead > 0) & (varied and len(by_case) >= _UNANIMOUS_CASES)
        return np.where(proven, lead, -np.inf)


def _condensed(residuals: Floats) -> Floats:
    """Normal multipliers on the triangular factor give the same law, from far fewer rows."""
    return np.asarray(np.linalg.qr(residuals, mode="r"))


def _multiply(residuals: Floats, freedom: float, seed: int) -> Floats:
    """Student's multipliers, not normal ones: a spread seen in a few samples may be too small."""
    freedom = max(freedom, 1)
    widening = np.sqrt(freedom / np.random.default_rng(seed).chisquare(freedom, (DRAWS, 1)))
    return widening * (_normal(len(residuals), seed) @ residuals)


@lru_cache(maxsize=8)
def _normal(width: int, seed: int) -> Floats:
    """Every station and variable of a ranking asks for these again."""
    return np.random.default_rng([seed, 1]).standard_normal((DRAWS, width))


def count_repeats(arrays: ResultArrays) -> int:
    """The fewest repeats of any station and scenario."""
    cells = _number((case.station, case.scenario) for case in arrays.cases)
    return int(np.bincount(cells).min()) if len(cells) else 0


def noise_of(arrays: ResultArrays, cost: str) -> Noise | None:
    """None when there is one repeat, and too few gaps in it to show their spread."""
    repeats = count_repeats(arrays)
    by_gap, freedom, unreplicated = _gap_residuals(arrays, by_variable=repeats > 1)
    if repeats == 1 and unreplicated > _MOST_UNREPLICATED:
        return None
    mae, costs = arrays.metrics["mae"], arrays.metrics[cost]
    mean_mae, mean_cost = (np.maximum(found.mean(axis=1), TINY) for found in (mae, costs))
    return Noise(
        by_repeat=_repeat_residuals(arrays, mae) / mean_mae,
        cost_by_repeat=_repeat_residuals(arrays, costs) / mean_cost,
        by_gap=_condensed(by_gap / mean_mae),
        log_mae=np.log(np.maximum(mae.T, TINY)),
        repeats=repeats,
        gap_freedom=freedom,
    )


def _repeat_residuals(arrays: ResultArrays, values: Floats) -> Floats:
    """A repeat counts once for all stations, since it gives them all the same training seed."""
    cell = _number((case.station, case.scenario) for case in arrays.cases)
    size = np.bincount(cell)[cell, None]
    residuals = values.T - _sum_by(cell, values.T)[cell] / size
    unbiased = residuals * np.sqrt(size / np.maximum(size - 1, 1))
    return _sum_by(_number(case.repeat for case in arrays.cases), unbiased) / len(cell)


def _gap_residuals(arrays: ResultArrays, *, by_variable: bool) -> tuple[Floats, float, float]:
    """Each event's residuals; their degrees of freedom; the share of cells that have no peer.

    A gap is compared with its peers: those of its station, scenario, size and, given repeats,
    variable. One repeat may hold a single long gap a variable, so variables are then pooled,
    which errs on the wide side.
    """
    cases, gaps = arrays.cases, arrays.gaps
    case = np.repeat(np.arange(len(cases)), [len(part.cells) for part in gaps])
    variable, bundled, start, stop, cells, errors = (
        np.concatenate([getattr(part, name) for part in gaps])
        for name in ("variable", "bundled", "start_s", "stop_s", "cells", "errors")
    )
    cell = _number((each.station, each.scenario) for each in cases)[case]
    kind = (2 * cell + bundled) * (variable.max(initial=0) + 1) + variable * by_variable
    _, first, peers = np.unique(kind, return_index=True, return_inverse=True)
    peers = first.argsort().argsort()[peers]  # as `_number` would, in the order of appearance
    repeat = _number(each.repeat for each in cases)[case]
    event = _events(2 * repeat + bundled, start, stop)

    weight = 1 / (np.bincount(case, cells)[case] * len(cases))
    _, first, part = np.unique(event * len(peers) + peers, return_index=True, return_inverse=True)
    share, total = np.bincount(part, weight * cells), _sum_by(part, errors, weight)
    peers, event = peers[first], event[first]

    leverage = share / np.bincount(peers, share)[peers]
    alone = leverage > 1 - 1e-9
    residuals = total - leverage[:, None] * _sum_by(peers, total)[peers]
    residuals /= np.sqrt(np.where(alone, np.inf, 1 - leverage))[:, None]
    # Satterthwaite's approximation, taking an event's variance to grow as its share squared.
    variance = np.bincount(event, share) ** 2
    free = np.bincount(event, share * (1 - leverage)) / np.bincount(event, share)
    freedom = (variance @ free) ** 2 / max(float(variance**2 @ free), TINY**2)
    return _sum_by(event, residuals), float(freedom), float(share[alone].sum())


def _events(kind: Ints, start: Ints, stop: Ints) -> Ints:
    """Number the gaps, alike where several variables or stations go missing together."""
    order = np.lexsort((stop, start, kind))
    start, stop = start[order], stop[order]
    moved = np.diff(start) + np.abs(np.diff(stop))
    fresh = (np.diff(kind[order]) != 0) | (moved > _SAME_GAP * (stop - start)[1:])
    return np.concatenate([[0], np.cumsum(fresh)])[np.argsort(order)]


def _number(keys: Iterable[Hashable]) -> Ints:
    seen: dict[Hashable, int] = {}
    return np.array([seen.setdefault(key, len(seen)) for key in keys], dtype=np.int64)


def _sum_by(group: Ints, rows: Floats, weight: Floats | None = None) -> Floats:
    from scipy.sparse import csc_array  # slow to import, and a matrix file needs none of this

    weight = np.ones(len(group)) if weight is None else weight
    shape = group.max(initial=-1) + 1, len(group)
    return np.asarray(csc_array((weight, group, np.arange(len(group) + 1)), shape) @ rows)


MOST_REPEATS = 100


def with_intervals(
    by_price: PriceRanking, arrays: ResultArrays, preferences: Preferences
) -> tuple[PriceRanking, Noise | None]:
    """Add intervals and shares of draws, where the results show their own spread."""
    arrays = arrays.complete()
    noise = noise_of(arrays, preferences.cost) if arrays.models else None
    if noise is None:
        return by_price, None
    factors = dict(zip(arrays.models, noise.factors(np.eye(len(arrays.models))), strict=True))
    compared = _against_pick(by_price, arrays, noise, preferences)
    models = []
    for each in by_price.models:
        low, high = (each.metrics["mae"] * factors[each.model]).tolist()
        models.append(replace(compared.get(each.model, each), mae_interval=(low, high)))
    return PriceRanking(tuple(models)), noise


def _against_pick(
    by_price: PriceRanking, arrays: ResultArrays, noise: Noise, preferences: Preferences
) -> dict[str, RankedModel]:
    """Each model within budget, with how often it wins and how often it matches the pick."""
    field, models = by_price.fitting, arrays.models
    if not field:
        return {}
    columns = np.eye(len(models))[:, [models.index(each.model) for each in field]]
    contrasts = columns - columns[:, :1]
    costs = np.array([by_price.of(model).metrics[preferences.cost] for model in models])
    elasticity = np.where(
        costs > preferences.cost_floor, math.log10(1 + preferences.price_share), 0.0
    )
    scores = np.log([max(each.score or 0, TINY) for each in field])
    behind = scores - scores[0]
    draws = behind + noise.draws(contrasts, elasticity)
    in_doubt = (draws <= order.TIE).mean(axis=0) >= TIE_SHARE
    least = noise.least_lead(_log_scores(arrays, preferences).T @ contrasts)
    draws[:, in_doubt] = np.maximum(draws, least)[:, in_doubt]
    first = order.leaders(draws)
    wins = (first / first.sum(axis=1, keepdims=True)).mean(axis=0)
    matches = (draws <= order.TIE).mean(axis=0)
    errors = noise.standard_errors(contrasts, elasticity)
    return {
        each.model: replace(
            each,
            win_share=float(wins[index]),
            beats_pick_share=float(matches[index]),
            more_repeats=more_repeats(behind[index], errors[index], noise.repeats)
            if matches[index] >= TIE_SHARE
            else None,
        )
        for index, each in enumerate(field)
    }


def _log_scores(arrays: ResultArrays, preferences: Preferences) -> Floats:
    """By the price rule, for each model and case."""
    mae, cost = arrays.metrics["mae"], arrays.metrics[preferences.cost]
    decades = np.log10(np.maximum(cost / preferences.cost_floor, 1))
    scores = mae * (1 + preferences.price_share) ** decades
    return np.log(np.maximum(scores, TINY))


def more_repeats(behind: float, standard_error: float, repeats: int) -> int | None:
    """How many it would take for a difference of this size to end a tie, up to `MOST_REPEATS`."""
    from scipy.special import stdtrit  # slow to import, and only ties need it

    totals = repeats + np.arange(1, MOST_REPEATS + 1)
    reach = stdtrit(totals - 1, 1 - TIE_SHARE) * standard_error * np.sqrt(repeats / totals)
    enough = np.flatnonzero(reach < behind)
    return int(enough[0]) + 1 if len(enough) else None
