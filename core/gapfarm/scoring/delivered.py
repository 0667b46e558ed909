"""How good the output of `fill` is, where that differs from the model's closest values.

Rain, wind speed and gusts are written as a plausible course, with showers and lulls, and the wind's
two components as a direction. Errors of these are in the units that people read: mm, m/s and
degrees.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data import features
from gapfarm.data.series import Series
from gapfarm.data.variables import ORDERED, SKEWED, STANDARD, WIND
from gapfarm.durations import DAY_S
from gapfarm.gaps.mask import Mask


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
        speed, direction = features.speed_and_direction(*(columns[name] for name in WIND))
        written.setdefault("wind_speed", speed)
        written["wind_dir"] = direction
    return written


# --- How well the default fill keeps what users compute from a record: its mean, total and so on.
#
# Each ratio is kept as its two parts, so that cases can be pooled. All is in the series' units.


_WHOLE_DAY = 0.9
"""The share of a day's steps that must have a truth for its extremes to be known."""
_EXTREMES = {"mean": (np.fmax, np.fmin), "max": (np.fmax,), "sum": (np.fmax,), "min": (np.fmin,)}
"""By how a variable's readings combine. A day's least rain or gust says nothing."""


@dataclass(frozen=True, kw_only=True)
class Aggregates:
    """Of one variable's scored cells."""

    bias: float
    fill_total: float | None
    truth_total: float | None
    """None but for rain, wind speed and gusts, which count up from a true zero."""
    fill_spread: float
    truth_spread: float
    """Standard deviations."""
    extremes_mae: float | None
    extremes_days: float
    """The days that `extremes_mae` covers. Each counts by the share of it that was hidden."""


def aggregates(truth: Series, filled: Floats, mask: Mask) -> dict[str, Aggregates]:
    """For each variable that has scored cells."""
    found = {}
    for column in np.flatnonzero(mask.scored.any(axis=0)):
        name, scored = truth.variables[column], mask.scored[:, column]
        known = np.where(mask.withheld[:, column], np.nan, truth.values[:, column])
        fills, wanted = filled[scored, column], known[scored]
        error, days = _extremes(truth, name, known, filled[:, column], scored)
        found[name] = Aggregates(
            bias=float(np.mean(fills - wanted)),
            fill_total=float(fills.sum()) if name in SKEWED else None,
            truth_total=float(wanted.sum()) if name in SKEWED else None,
            fill_spread=_spread(fills),
            truth_spread=_spread(wanted),
            extremes_mae=error,
            extremes_days=days,
        )
    return found


def as_delivered(values: Floats, visible: Series) -> Floats:
    """Within the limits and in the order that `filling.columns` holds a record's fills to."""
    columns = dict(zip(visible.variables, visible.values.T, strict=True))
    units = dict(zip(visible.variables, visible.units, strict=True))
    held = {
        name: _within_limits(name, units[name], fills, columns[name])
        for name, fills in zip(visible.variables, values.T, strict=True)
    }
    pairs = [(a, b) for a, b in ORDERED if a in held and b in held and units[a] == units[b]]
    # Temperature and speed give way to observations only, and the others to their fills too.
    for leading, others in ((True, columns), (False, held)):
        for lesser, greater in pairs:
            for name, other, hold in ((lesser, greater, np.fmin), (greater, lesser, np.fmax)):
                if leading == (name in ("air_temp", "wind_speed")):
                    kept = hold(held[name], others[other])
                    held[name] = np.where(np.isnan(columns[name]), kept, columns[name])
    return np.column_stack(list(held.values()))


def _within_limits(name: str, unit: str | None, fills: Floats, column: Floats) -> Floats:
    seen, variable = column[np.isfinite(column)], STANDARD.get(name)
    if not len(seen):
        low, high = -np.inf, np.inf
    elif not np.ptp(seen):
        low = high = seen[0]
    elif variable and variable.unit == unit:
        low, high = variable.low, variable.high
    else:
        never_negative = (variable.low if variable else seen.min()) >= 0
        low, high = 0.0 if never_negative else -np.inf, np.inf
    return np.where(np.isnan(column), fills.clip(low, high), column)


def _spread(values: Floats) -> float:
    """Exactly zero where nothing varies, which rounding would otherwise spoil."""
    return float(values.std()) if np.ptp(values) > 1e-9 else 0.0


def _extremes(
    series: Series, name: str, known: Floats, filled: Floats, scored: Bools
) -> tuple[float | None, float]:
    """The mean error of the days' highest and lowest values, and how many days it covers."""
    combine = STANDARD[name].combine if name in STANDARD else "mean"
    # A reading at midnight opens a day, but an amount or a peak since the last row closes one.
    days = (series.stamps.astype(np.int64) - (combine != "mean")) // DAY_S
    firsts = np.flatnonzero(np.diff(days, prepend=days[0] - 1))
    counts = np.add.reduceat(np.isfinite(known).astype(int), firsts)
    whole = (counts * series.step_s >= _WHOLE_DAY * DAY_S) & (series.step_s < DAY_S)
    weights = (np.add.reduceat(scored.astype(int), firsts) / np.maximum(counts, 1))[whole]
    if not weights.any():
        return None, 0.0
    record = np.where(scored, filled, known)
    errors = [
        np.abs(extreme.reduceat(record, firsts) - extreme.reduceat(known, firsts))[whole]
        for extreme in _EXTREMES[combine]
    ]
    return float(np.average(np.mean(errors, axis=0), weights=weights)), float(weights.sum())
