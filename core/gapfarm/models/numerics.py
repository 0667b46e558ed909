"""Three of SciPy's functions, whose import would take longer than a network's whole fill."""

import math
from statistics import NormalDist

import numpy as np

from gapfarm.arrays import Floats


def moving_mean(values: Floats, rows: int) -> Floats:
    """Over `rows` around each value, with the ends mirrored."""
    level = values.mean()  # Without it, the running sum of a long record would lose digits.
    padded = np.pad(values - level, (rows // 2 + 1, (rows - 1) // 2), mode="symmetric")
    running = np.cumsum(padded)
    return level + (running[rows:] - running[:-rows]) / rows


def normal_cdf(scores: Floats) -> Floats:
    return np.array([math.erfc(-score / math.sqrt(2)) / 2 for score in scores.tolist()])


def normal_quantile(chances: Floats) -> Floats:
    """Finite even for a chance of 0 or 1."""
    inside = chances.clip(np.finfo(float).tiny, np.nextafter(1, 0))
    return np.array(list(map(NormalDist().inv_cdf, inside.tolist())))
