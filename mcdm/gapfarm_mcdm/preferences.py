"""What the user asks of a ranking. The defaults give the price rule and the paper's ranking."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeAlias

from gapfarm.criteria import DEFAULT_PRICE, MAX_PRICE
from gapfarm.errors import InputError

Deploy: TypeAlias = Literal["train", "impute"]
Currency: TypeAlias = Literal["time", "energy"]

_CRITERIA: dict[Deploy, dict[str, str]] = {
    "train": {"time": "time_s", "power": "power_w", "energy": "energy_j"},
    "impute": {"time": "impute_s", "power": "impute_power_w", "energy": "impute_energy_j"},
}

# An energy floor is what a Jetson, idling at about 5 W, spends over the time floor.
_FLOORS = {"time_s": 1.0, "energy_j": 5.0, "impute_s": 0.01, "impute_energy_j": 0.05}


@dataclass(frozen=True)
class Preferences:
    hardware: str | None = None
    tuned: bool | None = None
    """None takes the tuned results where the sweep has them."""
    deploy: Deploy = "train"
    """What the board does: fit and impute, or impute only."""

    budgets: Mapping[str, float] = field(default_factory=dict)
    """Limits on "ram" (MB), "power" (W), "time" (s), "energy" (J) and "mae" (z-units)."""
    error_budgets: Mapping[str, float] = field(default_factory=dict)
    """Limits on a variable's MAE, in its own unit."""
    price: float | None = None
    """None takes the price that the sweep raced by, or else the default."""
    price_on: Currency = "time"
    floor: float | None = None

    criteria: tuple[str, ...] = ()
    benefit: tuple[str, ...] = ()
    """The criteria of which more is better."""
    weights: Mapping[str, float] = field(default_factory=dict)
    alpha: float = 0.5
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    log_scale: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.price_share <= MAX_PRICE:
            raise InputError(f"the price must be from 0% to {MAX_PRICE:.0%}")
        if not 0 <= self.alpha <= 1:
            raise InputError("alpha must be from 0 to 1")
        if not 0 < self.cost_floor < math.inf:
            raise InputError("the floor must be above zero")
        for name, limit in {**self.budgets, **self.error_budgets}.items():
            if not 0 < limit < math.inf:
                raise InputError(f"the budget for {name} must be above zero")
        weights = self.weights.values()
        if weights and not (min(weights) >= 0 and 0 < sum(weights) < math.inf):
            raise InputError("weights must be zero or more, and not all zero")
        for name, (low, high) in self.bounds.items():
            if not -math.inf < low < high < math.inf:
                raise InputError(f"the lower bound of {name} must be below its upper bound")

    def criterion(self, resource: str) -> str:
        """The criterion that measures "time", "power", "energy" or "ram" in this deployment."""
        return {**_CRITERIA[self.deploy], "ram": "ram_mb", "mae": "mae"}[resource]

    @property
    def paper_criteria(self) -> list[str]:
        return ["mae", "rmse", *map(self.criterion, ("power", "ram", "time"))]

    @property
    def cost(self) -> str:
        """The criterion that is priced."""
        return self.criterion(self.price_on)

    @property
    def cost_floor(self) -> float:
        return _FLOORS[self.cost] if self.floor is None else self.floor

    @property
    def price_share(self) -> float:
        return DEFAULT_PRICE if self.price is None else self.price

    def stated(self) -> dict[str, Any]:
        """Every field, with the defaults of the price rule filled in."""
        return asdict(self) | {"price": self.price_share, "floor": self.cost_floor}
