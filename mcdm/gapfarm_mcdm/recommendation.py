"""What a user needs to defend the pick: its errors, its gain, and the prices at which it holds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gapfarm.data.variables import WIND
from gapfarm.models import catalogue
from gapfarm_mcdm.breakdown import SubsetWinner
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.price import PriceRange, PriceRanking, RankedModel, holding_range
from gapfarm_mcdm.results.by_case import ResultArrays
from gapfarm_mcdm.results.records import CellsToFill, GapsFaced, cells_to_fill
from gapfarm_mcdm.uncertainty import CONFIDENCE, Noise, noise_of

FILL_CONFIDENCE = 0.9
"""Of the interval for a fill's error, as of a fill's own bounds."""


@dataclass(frozen=True)
class VariableError:
    """The MAE of what `fill` writes, in the variable's own unit."""

    variable: str
    unit: str | None
    mae: float
    interval: tuple[float, float] | None
    of_the_fill: bool
    """Whether the station's own gaps were copied, so that the interval is for the error of filling
    those. Otherwise it is for the mean error over very many gaps like the scenario's."""
    confidence: float


@dataclass(frozen=True)
class Gain:
    """The share of the best simple method's MAE that the pick removes."""

    over: str
    share: float
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Recommendation:
    model: str
    metrics: dict[str, float]
    mae_interval: tuple[float, float] | None
    errors: tuple[VariableError, ...]
    component_errors: tuple[VariableError, ...]
    """Those of `wind_sin` and `wind_cos`, where `errors` has a speed and a direction instead."""
    errors_by_station: dict[str, tuple[VariableError, ...]]
    """As `errors`, for each of several stations, and with that station's own pick."""
    gain: Gain | None
    """None where the field has no simple method with any error."""
    holds: PriceRange
    tied: tuple[str, ...] | None
    """None where ties cannot be known."""


def recommend(
    by_price: PriceRanking,
    preferences: Preferences,
    arrays: ResultArrays | None = None,
    noise: Noise | None = None,
    stations: Sequence[SubsetWinner] = (),
    faced: Sequence[GapsFaced] = (),
) -> Recommendation | None:
    """A matrix file has no `arrays`, and nothing that follows them."""
    pick = by_price.pick
    if pick is None:
        return None
    offers = {
        ranked.model: (ranked.metrics["mae"], ranked.metrics[preferences.cost])
        for ranked in by_price.fitting
    }
    to_fill = cells_to_fill(faced)
    ranked = arrays.complete() if arrays else None
    errors = _errors(pick.model, ranked, preferences, to_fill) if ranked else ()
    return Recommendation(
        model=pick.model,
        metrics=pick.metrics,
        mae_interval=pick.mae_interval,
        errors=_readable(errors),
        component_errors=tuple(each for each in errors if each not in _readable(errors)),
        errors_by_station={
            each.name: _readable(
                _errors(each.winner, arrays.at_station(each.name).complete(), preferences, to_fill)
            )
            for each in stations
            if arrays and len(stations) > 1 and each.winner
        },
        gain=_gain(pick, by_price, ranked.models if ranked else (), noise),
        holds=holding_range(pick.model, offers, preferences.cost_floor),
        tied=by_price.tied,
    )


def _errors(
    model: str, arrays: ResultArrays, preferences: Preferences, to_fill: CellsToFill
) -> tuple[VariableError, ...]:
    own = np.array(arrays.models)[:, None] == model
    errors = []
    for variable, unit in arrays.error_units.items():
        part = arrays.of_variable(variable, in_units=True)
        if part.cases:
            mae = part.means().row(model)["mae"]
            noise = noise_of(part, preferences.cost)
            of_the_fill = set(part.stations) <= set(to_fill)
            confidence, interval = FILL_CONFIDENCE if of_the_fill else CONFIDENCE, None
            if noise:
                widening = _widening(part, variable, to_fill) if of_the_fill else 1
                low, high = mae * noise.factors(own.astype(float), confidence)[0] ** widening
                interval = float(low), float(high)
            errors.append(VariableError(variable, unit, mae, interval, of_the_fill, confidence))
    return tuple(errors)


def _widening(part: ResultArrays, variable: str, to_fill: CellsToFill) -> float:
    """How much wider an interval must be to hold the error of the real fill.

    That has the luck of its own few gaps. If the sweep scored three copies of each, the fill's
    variance is three times that of the sweep's mean, and their difference has four times it.
    """
    scored = sum(int(gaps.cells.sum()) for gaps in part.gaps)
    real = sum(
        to_fill[station].get(variable, to_fill[station].get(WIND[0], 0))
        for station in part.stations
    )
    return float(np.sqrt(1 + scored / max(real, 1)))


def _readable(errors: tuple[VariableError, ...]) -> tuple[VariableError, ...]:
    has_direction = any(each.variable == "wind_dir" for each in errors)
    return tuple(each for each in errors if not (has_direction and each.variable in WIND))


def _gain(
    pick: RankedModel, by_price: PriceRanking, models: tuple[str, ...], noise: Noise | None
) -> Gain | None:
    names = {name.casefold() for name, entry in catalogue.entries().items() if entry.is_simple}
    # Papers write LOCF as "LOCF/NOCB".
    simple = [each for each in by_price.models if each.model.casefold().split("/")[0] in names]
    best = min(simple, key=lambda each: each.metrics["mae"], default=None)
    if best is None or best.metrics["mae"] == 0:
        return None
    ratio = pick.metrics["mae"] / best.metrics["mae"]
    if noise is None:
        return Gain(best.model, 1 - ratio, None)
    contrast = np.array([[(name == pick.model) - (name == best.model)] for name in models], float)
    low, high = noise.ratio_intervals(contrast, np.array([ratio]))[0].tolist()
    return Gain(best.model, 1 - ratio, (1 - high, 1 - low))
