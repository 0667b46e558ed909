"""What the user asks of a ranking. The defaults give the price rule and the paper's ranking."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
)

from gapfarm.criteria import BY_VARIABLE, CRITERIA, DEFAULT_PRICE, MAX_PRICE, budgeted
from gapfarm.durations import MINUTE_S
from gapfarm.errors import InputError, at, unknown
from gapfarm.forms import Many, explain, quantity
from gapfarm.wording import argument, either

Deploy = Literal["train", "impute"]

_USUAL_INTERVAL_S = 15 * MINUTE_S


@dataclass(frozen=True)
class Preferences:
    hardware: str | None = None
    tuned: bool | None = None
    """None takes the tuned results where the sweep has them."""
    deploy: Deploy = "train"
    """What the board does: fit and impute, or impute only."""
    as_deployed: bool = False
    """Set by the decision: imputing only, and the costs are those of the whole `fill` command."""
    every: float | None = None
    """The seconds from one fill to the next, for the energy of a day."""

    budgets: Mapping[str, float] = field(default_factory=dict)
    """By the name of a criterion's budget, such as "ram"."""
    error_budgets: Mapping[str, float] = field(default_factory=dict)
    """Limits on a variable's MAE, in its own unit."""
    variable_budgets: Mapping[str, float] = field(default_factory=dict)
    """By a variable's criterion, such as "rain_total_ratio": how far it may be from its ideal."""
    price: float | None = None
    """None takes the price that the sweep raced by, or else the default."""
    price_on: str = "time"
    floor: float | None = None

    criteria: tuple[str, ...] = ()
    benefit: tuple[str, ...] = ()
    """The criteria of which more is better."""
    weights: Mapping[str, float] = field(default_factory=dict)
    alpha: float = 0.5
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    log_scale: bool = False

    @classmethod
    def of(cls, **options: Any) -> "Preferences":
        """From the options of `gapfarm rank`, as Python keywords. None is the same as absent."""
        given = {name: _checked(name, value) for name, value in options.items()}
        given = {name: value for name, value in given.items() if value is not None}
        if "every" in given and given.get("deploy") != "impute":
            raise InputError(
                f'{argument("every")} has a meaning only if {argument("deploy")} is "impute"'
            )
        budgets = {name: given.pop(f"max_{name}") for name in budgeted() if f"max_{name}" in given}
        by_variable = {
            row.of(variable): limit
            for row in BY_VARIABLE.values()
            for variable, limit in given.pop(f"max_{row.budget}", {}).items()
        }
        errors = given.pop("max_error", {})
        return cls(budgets=budgets, error_budgets=errors, variable_budgets=by_variable, **given)

    def criterion(self, budget: str) -> str:
        """The criterion that measures "time", "ram" and the like in this deployment."""
        row = budgeted()[budget]
        only_the_call = self.deploy == "impute" and not self.as_deployed
        return row.impute_only if row.impute_only and only_the_call else row.name

    @property
    def limits(self) -> dict[str, float]:
        """The budgets by criterion."""
        return {self.criterion(name): limit for name, limit in self.budgets.items()}

    @property
    def paper_criteria(self) -> list[str]:
        return ["mae", "rmse", *map(self.criterion, ("power", "ram", "time"))]

    @property
    def cost(self) -> str:
        """The criterion that is priced."""
        return self.criterion(self.price_on)

    @property
    def cost_floor(self) -> float:
        floor = self.floor or CRITERIA[self.cost].floor
        assert floor is not None
        return floor

    @property
    def price_share(self) -> float:
        return DEFAULT_PRICE if self.price is None else self.price

    @property
    def every_s(self) -> float:
        return self.every or _USUAL_INTERVAL_S

    def stated(self) -> dict[str, Any]:
        """Every field, with the defaults of the price rule filled in."""
        filled = {"price": self.price_share, "floor": self.cost_floor, "every": self.every_s}
        return asdict(self) | filled


def _checked(name: str, value: Any) -> Any:
    if name not in OPTIONS:
        raise InputError(unknown("ranking option", name, OPTIONS))
    adapter = TypeAdapter(OPTIONS[name] | None, config=ConfigDict(allow_inf_nan=False))
    with at(argument(name), setting=name):
        try:
            return adapter.validate_python(value)
        except ValidationError as error:
            raise InputError(explain(error)) from None


def _share(given: Any) -> float:
    """A fraction such as 0.1, or a percentage such as "10%"."""
    text = str(given).strip()
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        both = '"10%" or 0.1'
        like = either(python=both, command_line=both, page="10 or 2.5, in per cent")
        raise ValueError(f'cannot read "{text}"; write it like {like}') from None
    if text.endswith("%"):
        value /= 100
    elif value >= 1:
        raise ValueError(f'write "{text}%" if that is what you mean, or a fraction below 1')
    if not 0 <= value <= MAX_PRICE:
        raise ValueError(f"must be from 0% to {MAX_PRICE:.0%}")
    return value


def _priceable(name: str) -> str:
    known = [budget for budget, row in budgeted().items() if row.floor]
    if name not in known:
        raise ValueError(unknown("cost to price", name, known))
    return name


def _any_weight(weights: dict[str, float]) -> dict[str, float]:
    if weights and not any(weights.values()):
        raise ValueError("must not all be zero")
    return weights


def _rising(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] >= bounds[1]:
        raise ValueError("the lower bound must be below the upper")
    return bounds


_Positive: Any = quantity()
_Share = Annotated[float, Field(gt=0), BeforeValidator(_share)]
_Weight = Annotated[float, Field(ge=0, le=1e100)]

OPTIONS: dict[str, Any] = {
    "hardware": str,
    "tuned": bool,
    "deploy": Deploy,
    "every": quantity("s"),
    **{f"max_{name}": quantity(row.unit) for name, row in budgeted().items()},
    "max_error": dict[str, _Positive],
    **{
        f"max_{row.budget}": dict[str, _Share] if row.is_ratio else dict[str, _Positive]
        for row in BY_VARIABLE.values()
    },
    "price": Annotated[float, BeforeValidator(_share)],
    "price_on": Annotated[str, AfterValidator(_priceable)],
    "floor": _Positive,
    "criteria": Many[str],
    "benefit": Many[str],
    "weights": Annotated[dict[str, _Weight], AfterValidator(_any_weight)],
    "alpha": Annotated[float, Field(ge=0, le=1)],
    "bounds": dict[str, Annotated[tuple[float, float], AfterValidator(_rising)]],
    "log_scale": bool,
}
