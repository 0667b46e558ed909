"""The errors of what `fill` writes, where that is not a model's closest value of a variable.

Rain, wind speed and gusts are written as a plausible course, and the wind's two components as a
direction. Errors of these are in the units that people read: mm, m/s and degrees.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data import wind
from gapfarm.data.series import Series
from gapfarm.data.variables import SKEWED, STANDARD, WIND


@dataclass(frozen=True, eq=False)
class Delivered:
    """Those of a case's variables that are written in another form than they are modelled in."""

    truth: Series
    scored: Bools
    """It has the shape of `truth`."""
    modelled: tuple[str, ...]
    """The variables of the case's series."""
    cells: Bools
    """The scored cells of the case's series."""

    @classmethod
    def of(cls, series: Series, scored: Bools) -> "Delivered":
        masks = dict(zip(series.variables, scored.T, strict=True))
        units = dict(zip(series.variables, series.units, strict=True))
        truths = _as_written(series.variables, series.values)
        # With one component in view, the errors would be of a fill that no station ever needs.
        if "wind_dir" in truths and np.array_equal(*(masks[name] for name in WIND)):
            masks.setdefault("wind_speed", masks[WIND[0]])
            units.setdefault("wind_speed", units[WIND[0]])
            # A calm has no direction.
            truths["wind_dir"][np.hypot(*series.select(WIND).values.T) == 0] = np.nan
            masks["wind_dir"] = masks[WIND[0]] & np.isfinite(truths["wind_dir"])
            units["wind_dir"] = STANDARD["wind_dir"].unit
        names = tuple(name for name in truths if name in masks and masks[name].any())

        def table(columns: dict[str, Any], kind: type) -> Any:
            return np.array([columns[name] for name in names], kind).reshape(-1, len(series)).T

        truth = replace(
            series, variables=names, units=tuple(map(units.get, names)), values=table(truths, float)
        )
        return cls(truth, table(masks, bool), series.variables, scored)

    @cached_property
    def _rows(self) -> Ints:
        return np.flatnonzero(self.cells.any(axis=1))

    def errors(self, fills: Floats) -> Floats:
        """The absolute error at each of `truth.values[scored]`.

        `fills` has a value in the variable's unit for each scored cell of the case's series.
        Several models' fills may be given at once, with a row each.
        """
        rows, models = self._rows, fills.shape[:-1]
        filled = np.full((*models, len(rows), len(self.modelled)), np.nan)
        filled[..., self.cells[rows]] = fills
        written, truth = _as_written(self.modelled, filled), self.truth.values[rows]
        errors = np.empty((*models, *truth.shape))
        for column, name in enumerate(self.truth.variables):
            off = written[name] - truth[:, column]
            errors[..., column] = np.abs((off + 180) % 360 - 180 if name == "wind_dir" else off)
        return errors[..., self.scored[rows]]

    def wind_rows(self, fills: Floats) -> dict[str, dict[str, Any]]:
        """Where there is a direction: its errors and the speed's, as the database keeps them."""
        if "wind_dir" not in self.truth.variables:
            return {}
        errors, columns = self.errors(fills), np.nonzero(self.scored)[1]
        found: dict[str, dict[str, Any]] = {}
        for name in ("wind_speed", "wind_dir"):
            if name not in self.truth.variables:  # only the vane was down
                continue
            column = self.truth.variables.index(name)
            own = errors[columns == column]
            found[name] = {
                "variable": name,
                "unit": self.truth.units[column],
                "hidden_cells": len(own),
                "mae_units": float(own.mean()),
                "rmse_units": float(np.sqrt(np.mean(own**2))),
            }
        return found


def _as_written(variables: tuple[str, ...], values: Floats) -> dict[str, Floats]:
    """Where the series has no speed of its own, that is the length of its wind vector."""
    columns = dict(zip(variables, np.moveaxis(values, -1, 0), strict=True))
    written = {name: column for name, column in columns.items() if name in SKEWED}
    if set(WIND) <= set(variables):
        speed, direction = wind.speed_and_direction(*(columns[name] for name in WIND))
        written.setdefault("wind_speed", speed)
        written["wind_dir"] = direction
    return written
