"""Each model's interval, and who cannot be told from the pick."""

import math
from dataclasses import replace

import numpy as np

from gapfarm.arrays import Floats
from gapfarm_mcdm import order
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.price.ranking import TIE_SHARE, PriceRanking, RankedModel
from gapfarm_mcdm.results.arrays import ResultArrays
from gapfarm_mcdm.uncertainty.bootstrap import TINY, Noise, noise_of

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
