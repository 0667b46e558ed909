"""Ranks, their agreement, and dominance. Lower is better throughout."""

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints

TIE = 1e-12
"""Scores this close differ by rounding only."""


def ranks(losses: Floats) -> Ints:
    """Tied rows share the lowest rank: 1, 1, 3."""
    return 1 + np.searchsorted(np.sort(losses), losses - TIE, side="left")


def average_ranks(losses: Floats) -> Floats:
    """Tied rows share their mean rank: 1.5, 1.5, 3."""
    return (ranks(losses) + np.searchsorted(np.sort(losses), losses + TIE, side="right")) / 2


def spearman(first: Floats, second: Floats) -> float | None:
    """Pearson's correlation of average ranks, which is equation 23 when nothing ties."""
    ranked = np.array([average_ranks(first), average_ranks(second)])
    if len(first) < 2 or not np.ptp(ranked, axis=1).all():
        return None
    return float(np.corrcoef(ranked)[0, 1])


def leaders(losses: Floats) -> Bools:
    """Which entries along the last axis are first, alone or tied."""
    return losses <= losses.min(axis=-1, keepdims=True) + TIE


def pareto(losses: Floats) -> Bools:
    """The rows that no other row matches in every column and beats in one."""
    return np.array(
        [not ((losses <= row).all(axis=1) & (losses < row).any(axis=1)).any() for row in losses]
    )
