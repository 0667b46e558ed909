"""The price rule: ten times the cost must earn about `price` less error.

A score uses one model's own figures only, so no other model can change the order of two.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from gapfarm.criteria import DEFAULT_PRICE, MAX_PRICE


def score(mae: float, cost: float, price: float = DEFAULT_PRICE, floor: float = 1.0) -> float:
    """The error, marked up by `price` for each tenfold of cost above `floor`. Lowest wins."""
    return mae * (1 + price) ** decades(cost, floor)


def decades(cost: float, floor: float) -> float:
    return math.log10(max(cost / floor, 1))


@dataclass(frozen=True)
class PriceRange:
    """The prices at which a pick holds, and the models that take over at either end."""

    low: float
    high: float | None
    """None when no price that can be asked for is high enough to unseat the pick."""
    below: str | None
    above: str | None


def holding_range(pick: str, offers: Mapping[str, tuple[float, float]], floor: float) -> PriceRange:
    """Solve for the prices at which `pick` has the lowest score. An offer is (MAE, cost)."""
    own_mae, own_cost = offers[pick]
    dearer, cheaper = [], []
    for rival, (mae, cost) in offers.items():
        extra = decades(cost, floor) - decades(own_cost, floor)
        if extra > 0 and 0 < mae < own_mae:
            dearer.append((math.log(own_mae / mae) / extra, rival))
        elif extra < 0 and own_mae > 0 and mae > 0:
            cheaper.append((math.log(own_mae / mae) / extra, rival))
    # Each entry is log(1 + price) where the two scores cross.
    low, below = max(dearer, default=(0.0, None))
    high, above = min(cheaper, default=(math.inf, None))
    if high > math.log1p(MAX_PRICE):
        return PriceRange(math.expm1(low), None, below, None)
    return PriceRange(math.expm1(low), math.expm1(high), below, above)
