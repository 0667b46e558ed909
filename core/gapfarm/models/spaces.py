"""Search spaces, inferred from a compact configuration as in the edge paper's Appendix C."""

from collections.abc import Container, Iterator
from itertools import product

from gapfarm.models.entry import Space
from gapfarm.models.interface import Params

TRAINING: Space = {"epochs": (20, 35, 50, 80), "batch_size": (16, 32, 64)}

FURTHER: Space = {
    "gap_training": (0.0, 0.3, 0.5),
    "learning_rate": (0.001, 0.003, 0.01),
    "epochs": (10, 20, 35, 50),
}
"""Laid over the paper's space. A higher rate trains in fewer epochs, so the longest count goes."""

PROMISING: tuple[Params, ...] = (
    {"gap_training": 0.3, "learning_rate": 0.003},
    {"gap_training": 0.3},
    {"gap_training": 0.3, "learning_rate": 0.01},
    {"gap_training": 0.5, "learning_rate": 0.003},
)


def scaled(params: Params, capacity: Container[str]) -> Space:
    """Each of `params` that is named in `capacity` at half, once and twice its value."""
    return {
        name: tuple(sorted({max(1, value // 2), value, 2 * value}))
        for name, value in params.items()
        if name in capacity
    }


def points(space: Space) -> Iterator[Params]:
    """Every combination, invalid ones included."""
    return (dict(zip(space, values, strict=True)) for values in product(*space.values()))
