"""The standard variables: their units, what is physically possible, and how they are regridded."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Literal

from gapfarm.durations import DAY_S, HOUR_S

Combine = Literal["mean", "sum", "max", "min"]


@dataclass(frozen=True)
class Variable:
    name: str
    unit: str
    low: float
    high: float
    """With `low`, the physical limits, a little beyond the world records."""
    combine: Combine = "mean"
    """How the readings of one grid step become one value."""
    slack: float = 0.0
    """How far above `high` a sound sensor may read."""
    stuck_after_s: int | None = None
    """One value for this long means that the sensor is stuck..."""
    may_rest: Sequence[tuple[float, float]] = ()
    """...unless it lies in one of these ranges: calm, fog, or ice on the sensor."""

    @property
    def accumulates(self) -> bool:
        return self.combine == "sum"


_HALF_DAY_S = 12 * HOUR_S
_FREEZING = [(-0.3, -1e-6), (1e-6, 0.3)]
"""Melting ice holds a sensor near zero. Exactly zero is what a dead one reads."""

STANDARD = {
    variable.name: variable
    for variable in (
        Variable("air_temp", "°C", -90, 60, stuck_after_s=_HALF_DAY_S, may_rest=_FREEZING),
        Variable("air_temp_max", "°C", -90, 60, "max", stuck_after_s=2 * DAY_S),
        Variable("air_temp_min", "°C", -90, 60, "min", stuck_after_s=2 * DAY_S),
        Variable("dew_point", "°C", -100, 40, stuck_after_s=2 * DAY_S),
        Variable(
            "rel_humidity", "%", 0, 100, slack=5, stuck_after_s=_HALF_DAY_S, may_rest=[(90, inf)]
        ),
        Variable("wind_speed", "m/s", 0, 90, stuck_after_s=DAY_S, may_rest=[(-inf, 0.5)]),
        Variable("wind_gust", "m/s", 0, 115, "max", stuck_after_s=DAY_S, may_rest=[(-inf, 0.5)]),
        Variable("wind_dir", "°", 0, 360),
        Variable("rain", "mm", 0, 2000, "sum"),
        Variable("pressure", "hPa", 300, 1100, stuck_after_s=2 * DAY_S),
        Variable("wind_sin", "m/s", -90, 90),
        Variable("wind_cos", "m/s", -90, 90),
    )
}

WIND = ("wind_sin", "wind_cos")
SKEWED = ("rain", "wind_speed", "wind_gust")
"""The variables whose closest values add up to too little."""

ORDERED = (
    ("air_temp", "air_temp_max"),
    ("air_temp_min", "air_temp"),
    ("dew_point", "air_temp"),
    ("wind_speed", "wind_gust"),
)
"""Pairs of variables of which the first cannot exceed the second."""
