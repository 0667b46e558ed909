"""The options that say how to rank, for every command that decides."""

import functools
import inspect
from collections.abc import Callable
from enum import Enum
from typing import Annotated, Any

import typer

from gapfarm.durations import parse_duration
from gapfarm.errors import InputError
from gapfarm_mcdm.preferences import Preferences


class Deploy(str, Enum):
    train = "train"
    impute = "impute"


class Currency(str, Enum):
    time = "time"
    energy = "energy"


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


def _preferences(
    hardware: Annotated[str | None, _option("CLASS", "Rank this hardware class only.")] = None,
    tuned: Annotated[
        bool | None,
        typer.Option(
            "--tuned/--untuned",
            help="Which results; tuned ones if there are any.",
            show_default=False,
        ),
    ] = None,
    deploy: Annotated[
        Deploy, typer.Option(help="Whether the board trains and imputes, or only imputes.")
    ] = Deploy.train,
    max_ram: Annotated[float | None, _option("MB", "Budget for peak memory.")] = None,
    max_power: Annotated[float | None, _option("WATTS", "Budget for mean power.")] = None,
    max_time: Annotated[
        str | None, _option("SECONDS", "Budget for time, such as 30 or 5min.")
    ] = None,
    max_energy: Annotated[float | None, _option("JOULES", "Budget for energy.")] = None,
    max_mae: Annotated[float | None, _option("Z", "Budget for the overall MAE.")] = None,
    max_error: Annotated[
        list[str] | None, _option("VARIABLE=MAE,...", "Budgets for error, in each variable's unit.")
    ] = None,
    price: Annotated[
        str, typer.Option(metavar="PERCENT", help="The error that ten times the cost must save.")
    ] = "10%",
    price_on: Annotated[Currency, typer.Option(help="The cost that is priced.")] = Currency.time,
    floor: Annotated[
        float | None,
        _option("S|J", "Cost below this is free: 1 s or 5 J; to impute only, 1% of that."),
    ] = None,
    criteria: Annotated[
        list[str] | None, _option("NAME,...", "Criteria of the paper's ranking.")
    ] = None,
    benefit: Annotated[
        list[str] | None, _option("NAME,...", "Criteria where more is better.")
    ] = None,
    weights: Annotated[
        list[str] | None, _option("NAME=W,...", "Your own weights, in place of the hybrid.")
    ] = None,
    alpha: Annotated[float, typer.Option(help="Entropy's share of the hybrid weights.")] = 0.5,
    bounds: Annotated[
        list[str] | None, _option("NAME=LOW:HIGH,...", "Fixed SPOTIS bounds.")
    ] = None,
    log_scale: Annotated[
        bool, typer.Option("--log-scale", help="Compare the logarithms of cost criteria.")
    ] = False,
) -> Preferences:
    time_s = None if max_time is None else _seconds(max_time)
    budgets = {
        "ram": max_ram,
        "power": max_power,
        "time": time_s,
        "energy": max_energy,
        "mae": max_mae,
    }
    return Preferences(
        hardware=hardware,
        tuned=tuned,
        deploy=deploy.value,
        budgets={name: limit for name, limit in budgets.items() if limit is not None},
        error_budgets=_pairs("--max-error", "air_temp=1.5", max_error, float),
        price=_share(price),
        price_on=price_on.value,
        floor=floor,
        criteria=_items(criteria),
        benefit=_items(benefit),
        weights=_pairs("--weights", "mae=2,time_s=1", weights, float),
        alpha=alpha,
        bounds=_pairs("--bounds", "mae=0:1,time_s=0:600", bounds, _bound),
        log_scale=log_scale,
    )


def with_preferences(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command these options, in place of its `preferences: Preferences` parameter."""
    own, shared = inspect.signature(command), inspect.signature(_preferences).parameters

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        preferences = _preferences(**{name: arguments.pop(name) for name in shared})
        command(preferences=preferences, **arguments)

    kept = [parameter for name, parameter in own.parameters.items() if name != "preferences"]
    run.__signature__ = own.replace(parameters=[*kept, *shared.values()])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in (*kept, *shared.values())}
    return run


def _items(given: list[str] | None) -> tuple[str, ...]:
    return tuple(item.strip() for text in given or () for item in text.split(",") if item.strip())


def _pairs(
    option: str, example: str, given: list[str] | None, convert: Callable[[str], Any]
) -> dict[str, Any]:
    try:
        pairs = [item.rsplit("=", 1) for item in _items(given)]
        return {name.strip(): convert(value) for name, value in pairs}
    except ValueError:
        raise InputError(
            f'{option}: cannot read "{",".join(given or ())}"; write it like {example}'
        ) from None


def _bound(text: str) -> tuple[float, float]:
    low, high = map(float, text.split(":"))
    return low, high


def _seconds(text: str) -> float:
    # `parse_duration` counts whole seconds, and an impute call may take a fraction of one.
    try:
        return float(text.removesuffix("s"))
    except ValueError:
        return parse_duration(text)


def _share(text: str) -> float:
    """A fraction such as 0.1, or a percentage such as 10%."""
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        raise InputError(f'--price: cannot read "{text}"; write it like 10% or 0.1') from None
    if value >= 1 and not text.endswith("%"):
        raise InputError(f"--price: write {text}% if that is what you mean, or a fraction below 1")
    return value / 100 if text.endswith("%") else value
