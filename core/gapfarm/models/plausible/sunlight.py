"""Keeps fills of shortwave radiation true to the sun.

They are zero at night, stay below the clearest sky, and add up to sound totals.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gapfarm.arrays import Floats
from gapfarm.data.quality.impossible import most_light
from gapfarm.data.series import Series
from gapfarm.data.sun import DAWN
from gapfarm.data.variables import SHORTWAVE, STANDARD
from gapfarm.models.clearness import Clearness
from gapfarm.models.interface import Imputation
from gapfarm.models.plausible.smooth import draw_column

_FEWEST_UNDER_HIGH_SUN = 200
"""Fewer readings may not include a clear sky."""
_TAIL = 0.185
"""Pearson and Tukey's weight of the 5% and the 95% point in a mean. The median has the rest."""


def ceiling(visible: Series) -> Floats:
    """For each row, the most that a fill of shortwave may be.

    That is the light above the air, times the share of it that the record's clearest sky let
    through. Where the unit is unknown, only the nights are.
    """
    index, top = visible.variables.index(SHORTWAVE), visible.above_air
    in_watts = visible.units[index] == STANDARD[SHORTWAVE].unit
    if top is None:
        return np.full(len(visible), most_light(visible.step_s) if in_watts else np.inf)
    if not in_watts:
        return np.where(top > 0, np.inf, 0.0)
    light = visible.values[:, index]
    high = np.isfinite(light) & (top > 0.6 * top.max())
    if high.sum() < _FEWEST_UNDER_HIGH_SUN:
        return top
    return np.minimum(top, np.max(light[high] / top[high]) * top + DAWN / 2)


def held(imputation: Imputation, visible: Series) -> Imputation:
    """Any model's fills of shortwave, and their bounds, between zero and the `ceiling`."""
    if SHORTWAVE not in visible.variables:
        return imputation
    index = visible.variables.index(SHORTWAVE)
    missing = np.isnan(visible.values[:, index])
    most = ceiling(visible)[missing]

    def hold(values: Floats) -> Floats:
        values = values.copy()
        values[missing, index] = values[missing, index].clip(0, most)
        return values

    return imputation.mapped(hold)


def means(index: int, closest: Imputation) -> Floats:
    """The column's expected values, where the model's bounds tell how far its errors lean.

    The likeliest day in a desert is a clear one, so a month of likeliest days is too bright.
    """
    values = closest.values[:, index]
    if closest.lower is None or closest.upper is None:
        return values
    return values + _TAIL * (closest.lower[:, index] + closest.upper[:, index] - 2 * values)


def draws(
    index: int, closest: Imputation, visible: Series, neighbours: Series | None, count: int
) -> Iterator[Floats]:
    """As `draw_column`. The errors are borrowed as shares of the usual light, to suit any hour."""
    light, top = visible.values[:, index], visible.above_air
    missing = np.isnan(light)
    most = ceiling(visible)[missing]
    if top is None or (clearness := Clearness.of(light, top)) is None:
        drawn = draw_column(index, closest, visible, neighbours, count)
        return (cells.clip(0, most) for cells in drawn)

    def as_shares(values: Floats) -> Floats:
        values = values.copy()
        values[:, index] = clearness.share_throughout(values[:, index])
        return values

    shares = replace(visible, values=as_shares(visible.values))
    drawn = draw_column(index, closest.mapped(as_shares), shares, neighbours, count)
    return ((cells * clearness.usual[missing]).clip(0, most) for cells in drawn)
