"""Flags values that no working sensor gives."""

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data.record import Column, Flag
from gapfarm.data.variables import STANDARD, Variable
from gapfarm.durations import HOUR_S

_STUCK_READINGS = 8
"""Fewer equal readings than this are chance, however slow the logger."""
_COARSE = 0.45
"""A sensor that moves in such steps (whole °F, say) really does rest, and gets twice as long."""


def checked(name: str, column: Column, times: Ints, step_s: int) -> Column:
    """The column with its impossible and stuck values flagged."""
    if (variable := STANDARD.get(name)) is None:
        return column
    values = column.values
    if column.conversion:
        column = column.flagged(_impossible(variable, values, step_s), Flag.IMPOSSIBLE)
    elif variable.low >= 0:  # negative in every unit
        column = column.flagged(values < 0, Flag.IMPOSSIBLE)
    stuck = _stuck(variable, column.values, times, step_s)
    return column.flagged(stuck, Flag.STUCK)


def _impossible(variable: Variable, values: Floats, step_s: int) -> Bools:
    high = variable.high + variable.slack
    if variable.accumulates:
        # Above the world records: 38 mm in a minute, 305 mm in 42 minutes, 1,825 mm in a day.
        high = 450 * (step_s / HOUR_S) ** 0.475
    return (values < variable.low) | (values > high)


def _stuck(variable: Variable, values: Floats, times: Ints, step_s: int) -> Bools:
    stuck = np.zeros(len(values), dtype=bool)
    rows = np.flatnonzero(np.isfinite(values))
    if variable.stuck_after_s is None or not len(rows):
        return stuck
    values, spacing = values[rows], np.diff(times[rows], prepend=times[rows[0]] - step_s)
    run = np.r_[0, (values[1:] != values[:-1]).cumsum()]
    # A gap counts as one step: nobody saw what the sensor did meanwhile.
    held_s = np.bincount(run, np.minimum(spacing, step_s))
    changes = np.abs(np.diff(values))
    coarse = changes.any() and np.quantile(changes[changes > 0], 0.1) >= _COARSE
    too_long = (held_s >= variable.stuck_after_s * (2 if coarse else 1)) & (
        np.bincount(run) >= _STUCK_READINGS
    )
    stuck[rows] = too_long[run]
    for low, high in variable.may_rest:
        stuck[rows] &= (values < low) | (values > high)
    return stuck
