"""What a user needs to defend the pick: its errors, its gain, and the prices at which it holds."""

from dataclasses import dataclass

import numpy as np

from gapfarm.models import catalogue
from gapfarm_mcdm.bootstrap import Noise, noise_of
from gapfarm_mcdm.contest import Contest, Standing
from gapfarm_mcdm.evidence import Evidence
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.price import PriceRange, holding_range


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
    figures: dict[str, float]
    mae_interval: tuple[float, float] | None
    errors: tuple[VariableError, ...]
    gain: Gain | None
    """None where the field has no naive method with any error."""
    holds: PriceRange
    tied: tuple[str, ...] | None
    """None where ties cannot be known."""


def recommend(
    contest: Contest,
    preferences: Preferences,
    evidence: Evidence | None = None,
    noise: Noise | None = None,
) -> Recommendation | None:
    """`evidence` holds the contest's models only. A matrix file has none."""
    pick = contest.pick
    if pick is None:
        return None
    offers = {
        standing.model: (standing.figures["mae"], standing.figures[preferences.cost])
        for standing in contest.standings
        if not standing.breaches
    }
    return Recommendation(
        model=pick.model,
        figures=pick.figures,
        mae_interval=pick.mae_interval,
        errors=_errors(pick.model, evidence, preferences) if evidence else (),
        gain=_gain(pick, contest, evidence.models if evidence else (), noise),
        holds=holding_range(pick.model, offers, preferences.cost_floor),
        tied=contest.tied,
    )


def _errors(model: str, evidence: Evidence, preferences: Preferences) -> tuple[VariableError, ...]:
    own = np.array(evidence.models)[:, None] == model
    errors = []
    for variable, unit in evidence.units.items():
        part = evidence.of_variable(variable, in_units=True)
        if part.cases:
            mae = part.means().row(model)["mae"]
            noise = noise_of(part, preferences.cost)
            interval = _times(mae, noise.factors(own.astype(float))[0].tolist()) if noise else None
            errors.append(VariableError(variable, unit, mae, interval))
    return tuple(errors)


def _gain(
    pick: Standing, contest: Contest, models: tuple[str, ...], noise: Noise | None
) -> Gain | None:
    names = {name.casefold() for name in catalogue.groups()["naive"]}
    # Papers write LOCF as "LOCF/NOCB".
    naive = [each for each in contest.standings if each.model.casefold().split("/")[0] in names]
    best = min(naive, key=lambda each: each.figures["mae"], default=None)
    if best is None or best.figures["mae"] == 0:
        return None
    ratio = pick.figures["mae"] / best.figures["mae"]
    if noise is None:
        return Gain(best.model, 1 - ratio, None)
    contrast = np.array([[(name == pick.model) - (name == best.model)] for name in models], float)
    low, high = _times(ratio, noise.factors(contrast)[0].tolist())
    return Gain(best.model, 1 - ratio, (1 - high, 1 - low))


def _times(estimate: float, factors: list[float]) -> tuple[float, float]:
    return estimate * factors[0], estimate * factors[1]
