"""The standard variables: their units, what is physically possible, and how they are regridded."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Literal

from gapfarm.durations import DAY_S, HOUR_S

Combine = Literal["mean", "sum", "max", "min"]


@dataclass(frozen=True)
class Variable:
    """A standard variable, such as `air_temp`. Its limits are in its standard unit."""

    name: str
    unit: str
    low: float
    high: float
    """With `low`, the physical limits, a little beyond the world records."""
    combine: Combine = "mean"
    """How the readings of one grid step become one value."""
    slack: float = 0.0
    """How far above `high` a sound sensor may read."""
    slack_below: float = 0.0
    """How far below `low`: a pyranometer that cools under a clear night sky reads negative."""
    stuck_after_s: int | None = None
    """One value for this long means that the sensor is stuck..."""
    may_rest: Sequence[tuple[float, float]] = ()
    """...unless it lies in one of these ranges: calm, fog, or ice on the sensor."""
    yearly_swing: float = 0.0
    """How far summer and winter lie from the year's mean in a middle latitude, where that is large
    beside the weather's own changes. A round figure, for a record that cannot show its own."""

    @property
    def accumulates(self) -> bool:
        return self.combine == "sum"


_temperature = partial(Variable, unit="°C", yearly_swing=10)
_HALF_DAY_S = 12 * HOUR_S
_FREEZING = [(-0.3, -1e-6), (1e-6, 0.3)]
"""Melting ice holds a sensor near zero. Exactly zero is what a dead one reads."""

SHORTWAVE = "shortwave"
SOIL = ("soil_temp", "soil_moisture")
"""A station may have any number of each, such as soil_temp_5cm and soil_temp_50cm."""
SUN_AND_SOIL = (SHORTWAVE, *SOIL)

_NO_SENSOR = "flag|lower|upper|reason|original|unit|variable|input|qc|quality|std|sd|min|max"
_SOIL_SENSOR = re.compile(rf"({'|'.join(SOIL)})(\d[a-z\d]*)?(_(?!({_NO_SENSOR})(_|$))[a-z\d]+)*")


def kind_of(name: str) -> str:
    """soil_temp for soil_temp_5cm, and likewise for moisture. Any other name is its own kind."""
    return match[1] if (match := _SOIL_SENSOR.fullmatch(name)) else name


class _Standard(Mapping[str, Variable]):
    """It lists each kind once, and finds a sensor in the soil under the name of any depth."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self._kinds = {variable.name: variable for variable in variables}

    def __getitem__(self, name: str) -> Variable:
        return self._kinds[kind_of(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._kinds)

    def __len__(self) -> int:
        return len(self._kinds)


STANDARD = _Standard(
    (
        _temperature("air_temp", low=-90, high=60, stuck_after_s=_HALF_DAY_S, may_rest=_FREEZING),
        _temperature("air_temp_max", low=-90, high=60, combine="max", stuck_after_s=2 * DAY_S),
        _temperature("air_temp_min", low=-90, high=60, combine="min", stuck_after_s=2 * DAY_S),
        _temperature("dew_point", low=-100, high=40, stuck_after_s=2 * DAY_S),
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
        Variable(
            SHORTWAVE,
            "W/m²",
            0,
            2000,
            slack_below=50,
            stuck_after_s=_HALF_DAY_S // 2,
            may_rest=[(-inf, 20)],
        ),
        _temperature("soil_temp", low=-70, high=80, stuck_after_s=7 * DAY_S, may_rest=[(-1, 1)]),
        # Dry or frozen soil keeps one value for months, and peat is nearly all water.
        Variable("soil_moisture", "m³/m³", 0, 1, slack_below=0.05, yearly_swing=0.06),
    )
)


def in_order(names: Iterable[str]) -> list[str]:
    """Those that are standard, in the order of `STANDARD`, and the soil's from the top down."""
    kinds = list(STANDARD)

    def place(name: str) -> tuple[int, list[int], str]:
        return kinds.index(kind_of(name)), list(map(int, re.findall(r"\d+", name))), name

    return sorted((name for name in names if name in STANDARD), key=place)


WIND = ("wind_sin", "wind_cos")
ANEMOMETER = ("wind_speed", "wind_dir")
SKEWED = ("rain", "wind_speed", "wind_gust", SHORTWAVE)
"""The variables whose closest values add up to too little, or in a desert to too much sun."""

ORDERED = (
    ("air_temp", "air_temp_max"),
    ("air_temp_min", "air_temp"),
    ("dew_point", "air_temp"),
    ("wind_speed", "wind_gust"),
)
"""Pairs of variables of which the first cannot exceed the second."""


def output_names(variables: Iterable[str]) -> tuple[str, ...]:
    """The wind's components are written as its speed and direction."""
    parts = (ANEMOMETER if name in WIND else [name] for name in variables)
    return tuple(dict.fromkeys(name for part in parts for name in part))
