"""Turns a series' columns into the numbers that a model works with, and back.

Values are scaled to z-scores. The hour, the season and the wind's direction go round in a circle,
so each becomes a sine and a cosine.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gapfarm.arrays import Floats

CALENDAR = ("hour_sin", "hour_cos", "doy_sin", "doy_cos")


@dataclass(frozen=True, eq=False)
class Scaling:
    """Each column's mean and sample standard deviation."""

    mean: Floats
    std: Floats

    @classmethod
    def of(cls, visible: Floats) -> "Scaling":
        """The scaling of the cells that are not NaN. A constant or empty column is only shifted."""
        count = np.isfinite(visible).sum(axis=0)
        mean = np.nansum(visible, axis=0) / np.maximum(count, 1)
        std = np.sqrt(np.nansum((visible - mean) ** 2, axis=0) / np.maximum(count - 1, 1))
        return cls(mean, np.where(std > 1e-12 * np.maximum(np.abs(mean), 1), std, 1.0))

    def to_z(self, values: Floats) -> Floats:
        z = values - self.mean
        z /= self.std  # In place, since a long record's memory takes longer to get than to fill.
        return z

    def to_units(self, z: Floats) -> Floats:
        values = z * self.std
        values += self.mean
        return values


def calendar_features(stamps: NDArray[np.datetime64]) -> Floats:
    """The hour of day and the day of year as points on a circle, in the order of `CALENDAR`."""
    dates = stamps.astype("datetime64[D]")
    hour = (stamps - dates) / np.timedelta64(1, "h")
    days, which = np.unique(dates, return_inverse=True)  # To find a date's year is slow.
    day_of_year = (days - days.astype("datetime64[Y]")) / np.timedelta64(1, "D") + 1
    daily, yearly = 2 * np.pi * hour / 24, 2 * np.pi * day_of_year / 365.25
    seasons = np.sin(yearly)[which], np.cos(yearly)[which]
    return np.column_stack([np.sin(daily), np.cos(daily), *seasons])


# --- Wind as speed and direction, and as the two components that can be averaged and filled.


def wind_components(speed: Floats, direction_deg: Floats) -> tuple[Floats, Floats]:
    """`wind_sin` and `wind_cos`. A calm has no direction, yet is an observed zero vector."""
    angle = np.radians(np.where(speed == 0, 0.0, direction_deg))
    return speed * np.sin(angle), speed * np.cos(angle)


def speed_and_direction(sin: Floats, cos: Floats) -> tuple[Floats, Floats]:
    """The inverse of `wind_components`, with directions from 0 up to but not including 360."""
    # Rounded first, so that a hair west of north is 0 and not 360.
    return np.hypot(sin, cos), np.degrees(np.arctan2(sin, cos)).round(9) % 360


def half_arc(length: Floats, deviation: Floats) -> Floats:
    """The degrees on each side of a vector that hold 90% of its directions, under normal errors.

    `deviation` is that of each component's error. With no length, it is 162° of the 180°.
    """
    return np.interp(np.arctan2(deviation, length), *_half_arcs())


@cache
def _half_arcs() -> tuple[Floats, Floats]:
    """By arctan(deviation / length), summed over a fine grid of errors."""
    east, north = (axis.ravel() for axis in np.meshgrid(*[np.linspace(-4, 4, 160)] * 2))
    density = np.exp(-(east**2 + north**2) / 2)
    doubts, arcs = np.linspace(0, np.pi / 2, 31), []
    for doubt in doubts:
        turns = np.abs(np.arctan2(np.sin(doubt) * east, np.cos(doubt) + np.sin(doubt) * north))
        order = np.argsort(turns)
        arcs.append(np.interp(0.9, np.cumsum(density[order]) / density.sum(), turns[order]))
    return doubts, np.degrees(arcs)


# --- How far a variable's distribution is from normal.


@dataclass(frozen=True)
class Shape:
    """How far a column's distribution is from normal."""

    skewness: float
    kurtosis: float
    """In excess of a normal distribution's."""

    @classmethod
    def of(cls, column: Floats) -> "Shape | None":
        """None for a column that does not vary."""
        seen = column[np.isfinite(column)]
        if not len(seen) or not np.ptp(seen):
            return None
        z = (seen - seen.mean()) / seen.std()
        squares = z * z  # NumPy's other powers are many times slower.
        return cls(float(np.mean(squares * z)), float(np.mean(squares * squares) - 3))

    @property
    def near_normal(self) -> bool:
        return abs(self.skewness) <= 2 and abs(self.kurtosis) <= 7
