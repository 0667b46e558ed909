"""What a user needs to defend the pick: its errors, its gain, and the prices at which it holds."""

from dataclasses import dataclass

import numpy as np

from gapfarm.models import catalogue
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.price.ranking import PriceRanking, RankedModel
from gapfarm_mcdm.price.rule import PriceRange, holding_range
from gapfarm_mcdm.results.arrays import ResultArrays
from gapfarm_mcdm.uncertainty.bootstrap import Noise, noise_of


@dataclass(frozen=True)
class VariableError:
    """An MAE in the variable's own unit."""

    variable: str
    unit: str | None
    mae: float
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Gain:
    """The share of the best naive method's MAE that the pick removes."""

    over: str
    share: float
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Recommendation:
    model: str
    metrics: dict[str, float]
    mae_interval: tuple[float, float] | None
    errors: tuple[VariableError, ...]
    gain: Gain | None
    """None where the field has no naive method with any error."""
    holds: PriceRange
    tied: tuple[str, ...] | None
    """None where ties cannot be known."""


def recommend(
    by_price: PriceRanking,
    preferences: Preferences,
    arrays: ResultArrays | None = None,
    noise: Noise | None = None,
) -> Recommendation | None:
    """`arrays` holds the ranked models only. A matrix file has none."""
    pick = by_price.pick
    if pick is None:
        return None
    offers = {
        ranked.model: (ranked.metrics["mae"], ranked.metrics[preferences.cost])
        for ranked in by_price.fitting
    }
    return Recommendation(
        model=pick.model,
        metrics=pick.metrics,
        mae_interval=pick.mae_interval,
        errors=_errors(pick.model, arrays, preferences) if arrays else (),
        gain=_gain(pick, by_price, arrays.models if arrays else (), noise),
        holds=holding_range(pick.model, offers, preferences.cost_floor),
        tied=by_price.tied,
    )


def _errors(
    model: str, arrays: ResultArrays, preferences: Preferences
) -> tuple[VariableError, ...]:
    own = np.array(arrays.models)[:, None] == model
    errors = []
    for variable, unit in arrays.units.items():
        part = arrays.of_variable(variable, in_units=True)
        if part.cases:
            mae = part.means().row(model)["mae"]
            noise = noise_of(part, preferences.cost)
            interval = None
            if noise:
                low, high = (mae * noise.factors(own.astype(float))[0]).tolist()
                interval = low, high
            errors.append(VariableError(variable, unit, mae, interval))
    return tuple(errors)


def _gain(
    pick: RankedModel, by_price: PriceRanking, models: tuple[str, ...], noise: Noise | None
) -> Gain | None:
    names = {name.casefold() for name in catalogue.groups()["naive"]}
    # Papers write LOCF as "LOCF/NOCB".
    naive = [each for each in by_price.models if each.model.casefold().split("/")[0] in names]
    best = min(naive, key=lambda each: each.metrics["mae"], default=None)
    if best is None or best.metrics["mae"] == 0:
        return None
    ratio = pick.metrics["mae"] / best.metrics["mae"]
    if noise is None:
        return Gain(best.model, 1 - ratio, None)
    contrast = np.array([[(name == pick.model) - (name == best.model)] for name in models], float)
    low, high = noise.ratio_intervals(contrast, np.array([ratio]))[0].tolist()
    return Gain(best.model, 1 - ratio, (1 - high, 1 - low))
