"""A confidence set for the model that the full grid would pick, from paired differences.

Everything is in logarithms, so that a difference is a share of the error.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, stdtr

from gapfarm.arrays import Floats

TOLERANCE = 0.02
"""A pick that scores within this of the grid's is as good as the grid's."""

_POOLED_WEIGHT = 3
"""The degrees of freedom that the field's usual variance adds to a pair's own."""


@dataclass(frozen=True)
class Projection:
    """What a model is expected to do once fully trained and tuned, in the race's first cases."""

    errors: Floats
    markup: float
    """The logarithm of what the price rule multiplies its error by."""
    doubt: float = 0.0
    """The standard deviation of what the projection gets wrong in all cases alike."""


@dataclass(frozen=True)
class Comparison:
    """Each model, a row, against each other, a column, on the cases that both have run."""

    behind: Floats
    """By how much the row's score is the higher."""
    chance: Floats
    """That over all cases the row's score will be the lower, by more than the tolerance."""


def compare(field: Sequence[Projection], total_cases: int, caution: float = 1.0) -> Comparison:
    """The cases so far are a sample of a finite grid, so their noise vanishes with the last."""
    size = len(field)
    behind, variance, shared = np.zeros((3, size, size))
    for row, column in np.ndindex(size, size):
        one, other = field[row], field[column]
        shared[row, column] = count = min(len(one.errors), len(other.errors))
        own, rivals = one.errors[:count], other.errors[:count]
        behind[row, column] = math.log(own.sum() / rivals.sum()) + one.markup - other.markup
        # The ratio estimator's variance, since the ranking divides sums and not single cases.
        variance[row, column] = np.square(own / own.mean() - rivals / rivals.mean()).sum()
    freedom = shared - 1
    informed = (freedom > 0) & ~np.eye(size, dtype=bool)
    # The median, since a few erratic models say nothing of the rest. Chi-squared's makes it fair.
    estimates = variance[informed] / chdtri(freedom[informed], 0.5)
    usual = np.median(estimates) if informed.any() else 1.0
    variance = (variance + _POOLED_WEIGHT * usual) / (freedom + _POOLED_WEIGHT)
    doubts = np.square([each.doubt for each in field])
    spread = np.sqrt(variance * (1 / shared - 1 / total_cases) + doubts[:, None] + doubts)
    statistic = (-math.log1p(TOLERANCE) - behind) / np.maximum(caution * spread, 1e-12)
    chance = stdtr(freedom + _POOLED_WEIGHT, statistic)
    np.fill_diagonal(chance, 1)
    return Comparison(behind, chance)


def confidence_set(chance: Floats, saving: Floats, error_rate: float) -> list[int]:
    """Whom to keep, so that the chance that another beats them all is at most `error_rate`.

    A model beats them all no more often than it beats any one, and those chances are summed over
    the models left out. These leave in order of the chance that each adds for the time it saves.
    """
    kept = list(range(len(chance)))

    def risk(staying: list[int]) -> float:
        return float(np.delete(chance[:, staying].min(axis=1), staying).sum())

    while len(kept) > 1:
        now = risk(kept)
        without = {
            model: risk([other for other in kept if other != model])
            for model in kept
            if saving[model] > 0
        }
        affordable = [model for model in without if without[model] <= error_rate]
        if not affordable:
            break
        kept.remove(min(affordable, key=lambda model: (without[model] - now) / saving[model]))
    return kept
