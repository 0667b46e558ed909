"""Statistics that StationFill and the plausible fills share, in NumPy alone."""

import math
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapfarm.arrays import Floats
from gapfarm.data.variables import kind_of

# Three of SciPy's functions, whose import would take longer than a network's whole fill.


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


# A warp: a rising map that makes a skewed, bounded or spiky column nearer to Gaussian.
#
# Quantiles pass through a monotone map unchanged, so a Gaussian mean on the far side comes back as
# a median, which is what absolute error rewards.

KNOTS = 2000
UNBOUNDED = ("air_temp", "air_temp_max", "air_temp_min", "dew_point", "pressure", "soil_temp")
"""A gap may well hold a new extreme of these kinds. Others stay within their observed range."""


@dataclass(frozen=True, eq=False)
class Warp:
    """Half-way between a column's values and their normal scores, at unit variance."""

    values: Floats
    """Sorted, with repeats: a value that is common, such as no rain, owns a range of scores."""
    scores: Floats
    beyond: float = 0.0
    """Units per score past the observed range."""

    @classmethod
    def of(cls, observed: Floats, variable: str = "") -> "Warp":
        """`observed` has at least two different values."""
        count = min(len(observed), KNOTS)
        values = np.sort(observed)[np.linspace(0, len(observed) - 1, count).astype(int)]
        scores = _normal_scores(count) + soften((values - values.mean()) / values.std())
        warped = cls(values, scores).forward(values)
        beyond = values.std() if kind_of(variable) in UNBOUNDED else 0.0
        return cls(values, (scores - warped.mean()) / warped.std(), beyond)

    def forward(self, values: Floats) -> Floats:
        distinct, tie, counts = np.unique(self.values, return_inverse=True, return_counts=True)
        inside = np.interp(values, distinct, np.bincount(tie, self.scores) / counts)
        return inside + _past(values, self.values) / self.beyond if self.beyond else inside

    def back(self, scores: Floats) -> Floats:
        """The inverse of `forward`."""
        inside = np.interp(scores, self.scores, self.values)
        return inside + self.beyond * _past(scores, self.scores) if self.beyond else inside


@lru_cache(maxsize=4)
def _normal_scores(count: int) -> Floats:
    return normal_quantile((np.arange(count) + 0.5) / count)


def _past(points: Floats, knots: Floats) -> Floats:
    return points - points.clip(knots[0], knots[-1])


def soften(z: NDArray[Any]) -> NDArray[Any]:
    """Leave ordinary z-scores almost alone, and pull outliers in logarithmically."""
    return 3 * np.arcsinh(z / 3)
