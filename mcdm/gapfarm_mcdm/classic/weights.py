"""Criteria weights from the data alone: equations 9 to 15 of the edge paper.

A matrix has a row per model and a column per criterion.
"""

import numpy as np

from gapfarm.arrays import Bools, Floats


def normalise(values: Floats, benefit: Bools) -> Floats:
    """Min-max scaling, with 1 for the best of a column and 0 for the worst. Constants become 1."""
    low, high = values.min(axis=0), values.max(axis=0)
    lead = np.where(benefit, values - low, high - values)
    return np.divide(lead, high - low, out=np.ones_like(lead), where=high > low)


def entropy(merit: Floats) -> Floats:
    """Weight each criterion by how unevenly it spreads over the models."""
    shares = merit / merit.sum(axis=0)
    logs = np.log(shares, out=np.zeros_like(shares), where=shares > 0)
    evenness = -(shares * logs).sum(axis=0) / np.log(max(len(merit), 2))
    return _to_weights(1 - evenness, _varies(merit))


def critic(merit: Floats) -> Floats:
    """Weight each criterion by its spread, and by how much it disagrees with the others."""
    varies = _varies(merit)
    information = np.zeros(len(varies))
    if varies.sum() > 1:
        live = merit[:, varies]
        conflict = (1 - np.corrcoef(live, rowvar=False)).sum(axis=0)
        information[varies] = live.std(axis=0) * conflict
    return _to_weights(information, varies)


def blend(by_entropy: Floats, by_critic: Floats, alpha: float) -> Floats:
    return alpha * by_entropy + (1 - alpha) * by_critic


def _varies(merit: Floats) -> Bools:
    return np.ptp(merit, axis=0) > 0


def _to_weights(information: Floats, varies: Bools) -> Floats:
    """A constant column weighs nothing. Where the rest all agree, the equations give 0/0."""
    information = np.where(varies, information, 0.0)
    if information.sum() < 1e-12:
        information = varies.astype(float) if varies.any() else np.ones(len(varies))
    return information / information.sum()
