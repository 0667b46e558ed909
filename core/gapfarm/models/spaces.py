"""Search spaces, inferred from a compact configuration as in the edge paper's Appendix C."""

from collections.abc import Container, Iterator
from itertools import product

from gapfarm.models.entry import Space
from gapfarm.models.interface import Params

TRAINING: Space = {"epochs": (20, 35, 50, 80), "batch_size": (16, 32, 64)}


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
