"""Wind as speed and direction, and as the two components that can be averaged and filled."""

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
