"""TOPSIS, MARCOS and SPOTIS: equations 16 to 22 of the edge paper.

`weights` is one vector, which gives a score per model, or a row per weighting, which gives a
row of scores for each.
"""

import numpy as np

from gapfarm.arrays import Bools, Floats


def topsis(merit: Floats, weights: Floats) -> Floats:
    """Closeness to the ideal, from a normalised matrix in which more is better. Highest wins."""
    to_best = np.sqrt(weights**2 @ ((merit - merit.max(axis=0)) ** 2).T)
    to_worst = np.sqrt(weights**2 @ ((merit - merit.min(axis=0)) ** 2).T)
    total = to_best + to_worst
    return np.divide(to_worst, total, out=np.ones_like(total), where=total > 0)


def marcos(values: Floats, benefit: Bools, weights: Floats) -> Floats:
    """Utility against the ideal and the anti-ideal, from positive values. Highest wins."""
    ratios = np.where(benefit, values / values.max(axis=0), values.min(axis=0) / values)
    utility = weights @ ratios.T
    k_minus = utility / (weights @ ratios.min(axis=0))[..., None]
    k_plus = utility / weights.sum(axis=-1, keepdims=True)
    f_plus, f_minus = k_minus / (k_plus + k_minus), k_plus / (k_plus + k_minus)
    return (k_plus + k_minus) / (1 + (1 - f_plus) / f_plus + (1 - f_minus) / f_minus)


def spotis(values: Floats, benefit: Bools, bounds: Floats, weights: Floats) -> Floats:
    """Distance to the best corner of `bounds`, a (low, high) row per criterion. Lowest wins."""
    low, high = bounds.T
    away = np.abs(values - np.where(benefit, high, low))
    return weights @ np.divide(away, high - low, out=np.zeros_like(away), where=high > low).T
