"""Values beyond what the weather can do."""

from collections.abc import Iterator, Sequence

import numpy as np

from gapfarm.arrays import Bools, Floats
from gapfarm.data.quality.readings import Finding, Station
from gapfarm.data.record import Column, Flag
from gapfarm.data.variables import SHORTWAVE, STANDARD
from gapfarm.durations import DAY_S, HOUR_S


def impossible(station: Station, neighbours: Sequence[Station]) -> Iterator[Finding]:
    for name, readings in station.items():
        beyond = _beyond(name, readings.column, readings.values, readings.record_step_s)
        yield name, readings.rows[beyond]


def within_limits(name: str, column: Column, step_s: int) -> Column:
    """The column with its impossible values flagged. Many of them tell a reader of a wrong unit."""
    if name not in STANDARD:
        return column
    return column.flagged(_beyond(name, column, column.values, step_s), Flag.IMPOSSIBLE)


def _beyond(name: str, column: Column, values: Floats, step_s: int) -> Bools:
    variable = STANDARD[name]
    if not column.conversion:  # all that holds in every unit is that some cannot be negative
        return values < (0 if variable.low >= 0 and not variable.slack_below else -np.inf)
    high = variable.high + variable.slack
    if variable.accumulates:
        high = most_rain(step_s)
    elif name == SHORTWAVE:
        high = most_light(step_s)
    return (values < variable.low - variable.slack_below) | (values > high)


def most_light(duration_s: float) -> float:
    """W/m². The edges of clouds can add to the sun for minutes, but not for an hour.

    Above the air it gives at most 1,410, and 560 as the mean of a day at the South Pole.
    """
    if duration_s >= DAY_S:
        return 560
    return 1450 if duration_s >= HOUR_S else STANDARD[SHORTWAVE].high


def most_rain(duration_s: float) -> float:
    """mm. Above the world records: 38 in a minute, 305 in 42 minutes, and 1,825 in a day."""
    return 450 * (duration_s / HOUR_S) ** 0.475
