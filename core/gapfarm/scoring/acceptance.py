"""The acceptance rate: the share of fills that a meteorologist would let stand."""

from collections.abc import Mapping
from math import inf
from typing import Annotated

import numpy as np
from pydantic import Field, model_validator

from gapfarm.arrays import Floats
from gapfarm.data.series import Series
from gapfarm.data.variables import ORDERED, STANDARD
from gapfarm.forms import Form

TOLERANCES = {"°C": 2.0, "%": 3.0, "mm": 1.0, "m/s": 1.0, "hPa": 1.0, "W/m²": 50.0, "m³/m³": 0.02}
"""By standard unit. The first three are the cross-station paper's."""

_ROUNDING = 1e-5
"""A fill of no rain comes back from z-units a hair below zero."""


class AcceptanceRule(Form):
    """What a variable's fills must meet, in its own unit. What is left out keeps its default."""

    tolerance: Annotated[float, Field(gt=0)] | None = None
    low: float | None = None
    high: float | None = None

    @model_validator(mode="after")
    def _ordered(self) -> "AcceptanceRule":
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise ValueError("low must be below high")
        return self


def accepted(truth: Series, filled: Floats, rules: Mapping[str, AcceptanceRule]) -> Floats:
    """For each cell of `filled`, 1 if it passes and 0 if not; NaN where there is no tolerance."""
    verdicts = np.full(filled.shape, np.nan)
    for column, (name, unit) in enumerate(zip(truth.variables, truth.units, strict=True)):
        limits = _defaults(name, unit) | rules.get(name, AcceptanceRule()).model_dump(
            exclude_none=True
        )
        if "tolerance" in limits:
            fills = filled[:, column]
            excess = np.abs(fills - truth.values[:, column]) - limits["tolerance"]
            outside = np.maximum(limits["low"] - fills, fills - limits["high"])
            verdicts[:, column] = np.maximum(excess, outside) <= _ROUNDING
    for pair in ORDERED:
        if set(pair) <= set(truth.variables):
            lesser, greater = columns = [truth.variables.index(name) for name in pair]
            if truth.units[lesser] == truth.units[greater]:
                in_order = filled[:, lesser] <= filled[:, greater] + _ROUNDING
                verdicts[:, columns] *= in_order[:, None]
    return verdicts


def _defaults(name: str, unit: str | None) -> dict[str, float]:
    variable = STANDARD.get(name)
    if variable is None or variable.unit != unit:
        return {"low": -inf, "high": inf}
    return {"tolerance": TOLERANCES[variable.unit], "low": variable.low, "high": variable.high}
