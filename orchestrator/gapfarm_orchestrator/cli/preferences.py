"""The options that say how to rank, for every command that decides."""

from dataclasses import replace
from enum import Enum
from typing import Annotated

import typer

from gapfarm.durations import parse_duration
from gapfarm.errors import InputError
from gapfarm_mcdm.preferences import Preferences
from gapfarm_orchestrator.cli.options import expanding, items, option, pairs


class Deploy(str, Enum):
    train = "train"
    impute = "impute"


class Currency(str, Enum):
    time = "time"
    energy = "energy"


def _pick(
    hardware: Annotated[str | None, option("CLASS", "Rank this hardware class only.")] = None,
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
    max_ram: Annotated[float | None, option("MB", "Budget for peak memory.")] = None,
    max_power: Annotated[float | None, option("WATTS", "Budget for mean power.")] = None,
    max_time: Annotated[
        str | None, option("SECONDS", "Budget for time, such as 30 or 5min.")
    ] = None,
    max_energy: Annotated[float | None, option("JOULES", "Budget for energy.")] = None,
    max_mae: Annotated[float | None, option("Z", "Budget for the overall MAE.")] = None,
    max_error: Annotated[
        list[str] | None, option("VARIABLE=MAE,...", "Budgets for error, in each variable's unit.")
    ] = None,
    price: Annotated[
        str | None,
        option("PERCENT", "The error that ten times the cost must save: 10%, or the race's price."),
    ] = None,
    price_on: Annotated[Currency, typer.Option(help="The cost that is priced.")] = Currency.time,
    floor: Annotated[
        float | None,
        option("S|J", "Cost below this is free: 1 s or 5 J; to impute only, 1% of that."),
    ] = None,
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
        error_budgets=pairs("--max-error", "air_temp=1.5", items(max_error), float),
        price=None if price is None else _share(price),
        price_on=price_on.value,
        floor=floor,
    )


def _ranking(
    pick: Preferences,
    criteria: Annotated[
        list[str] | None, option("NAME,...", "Criteria of the paper's ranking.")
    ] = None,
    benefit: Annotated[
        list[str] | None, option("NAME,...", "Criteria where more is better.")
    ] = None,
    weights: Annotated[
        list[str] | None, option("NAME=W,...", "Your own weights, in place of the hybrid.")
    ] = None,
    alpha: Annotated[float, typer.Option(help="Entropy's share of the hybrid weights.")] = 0.5,
    bounds: Annotated[list[str] | None, option("NAME=LOW:HIGH,...", "Fixed SPOTIS bounds.")] = None,
    log_scale: Annotated[
        bool, typer.Option("--log-scale", help="Compare the logarithms of cost criteria.")
    ] = False,
) -> Preferences:
    return replace(
        pick,
        criteria=items(criteria),
        benefit=items(benefit),
        weights=pairs("--weights", "mae=2,time_s=1", items(weights), float),
        alpha=alpha,
        bounds=pairs("--bounds", "mae=0:1,time_s=0:600", items(bounds), _bound),
        log_scale=log_scale,
    )


with_pick = expanding("preferences", _pick)
"""Gives a command the options that decide the recommendation."""
with_preferences = expanding("preferences", expanding("pick", _pick)(_ranking))
"""And those of the paper's ranking."""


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
