"""Wind as speed and direction, and as the two components that can be averaged and filled."""

from functools import cache

import numpy as np

from gapfarm.arrays import Floats


def components(speed: Floats, direction_deg: Floats) -> tuple[Floats, Floats]:
    """`wind_sin` and `wind_cos`. A calm has no direction, yet is an observed zero vector."""
    angle = np.radians(np.where(speed == 0, 0.0, direction_deg))
    return speed * np.sin(angle), speed * np.cos(angle)


def speed_and_direction(sin: Floats, cos: Floats) -> tuple[Floats, Floats]:
    """The inverse of `components`, with directions from 0 up to but not including 360."""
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
