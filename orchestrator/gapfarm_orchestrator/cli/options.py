"""Options that several commands share: how to read and check a station, and how to rank.

A decorator adds each group to a command, which then gets it as one dict.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from copy import copy
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

import typer

from gapfarm.criteria import BY_VARIABLE, Criterion, budgeted
from gapfarm.errors import InputError
from gapfarm.wording import argument

T = TypeVar("T")


def option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


def expanding(
    name: str, build: Callable[..., Any]
) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Replace a function's parameter `name` with the options from which `build` makes it."""

    def decorate(command: Callable[..., T]) -> Callable[..., T]:
        own, shared = inspect.signature(command), inspect.signature(build).parameters

        @functools.wraps(command)
        def run(**arguments: Any) -> T:
            built = build(**{key: arguments.pop(key) for key in shared})
            return command(**{name: built}, **arguments)

        kept = [parameter for key, parameter in own.parameters.items() if key != name]
        every = [each.replace(kind=each.KEYWORD_ONLY) for each in (*kept, *shared.values())]
        run.__signature__ = own.replace(parameters=every)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in every}
        return run

    return decorate


def items(given: list[str] | None) -> tuple[str, ...]:
    """An option's values, whether it was repeated or they were joined with commas."""
    return tuple(item.strip() for text in given or () for item in text.split(",") if item.strip())


def pairs(
    flag: str, example: str, given: tuple[str, ...] | list[str] | None, convert: Callable[[str], T]
) -> dict[str, T]:
    try:
        split = [item.split("=", 1) for item in given or ()]
        return {name.strip(): convert(value.strip()) for name, value in split}
    except ValueError:
        text = ",".join(given or ())
        raise InputError(f'{flag}: cannot read "{text}"; write it like {example}') from None


def _reading(
    column: Annotated[
        list[str] | None, option("VARIABLE=NAME", "The column that holds a variable, or timestamp.")
    ] = None,
    unit: Annotated[list[str] | None, option("VARIABLE=UNIT", "Such as air_temp=degF.")] = None,
    time_zone: Annotated[str | None, option("ZONE", "Such as Europe/Berlin or UTC-05:00.")] = None,
    date_order: Annotated[str | None, option("dmy|mdy|ymd", "The order within a date.")] = None,
    station: Annotated[str | None, option("NAME", "One station of a table of several.")] = None,
    site: Annotated[
        str | None, option("LAT,LON[,METRES]", "Where the station is, unless its file says so.")
    ] = None,
) -> dict[str, Any]:
    return {
        "columns": pairs("--column", '"air_temp=Temp Out"', column, str),
        "units": pairs("--unit", "air_temp=degF", items(unit), str),
        "time_zone": time_zone,
        "date_order": date_order,
        "station": station,
        "site": site,
    }


with_reading = expanding("reading", _reading)


@with_reading
def _checked_reading(
    reading: dict[str, Any],
    neighbour: Annotated[list[Path] | None, option("FILE", "A nearby station; repeat it.")] = None,
    marks: Annotated[Path | None, option("FILE", "Periods known to be bad or good.")] = None,
    skip_checks: Annotated[
        list[str] | None, option("A,B", "Quality checks to turn off, such as spike, or all.")
    ] = None,
) -> dict[str, Any]:
    checking = {"neighbours": neighbour or [], "marks": marks, "skip_checks": items(skip_checks)}
    return reading | checking


with_checked_reading = expanding("reading", _checked_reading)


def _budget(row: Criterion) -> Any:
    about = f"Budget for {'peak' if row.peak else 'mean'} {row.noun}"
    if row.unit == "s":
        return Annotated[str | None, option("SECONDS", f"{about}, such as 30 or 5min.")]
    return Annotated[str | None, option(row.unit.upper() or "NUMBER", f"{about}.")]


def _variable_budget(row: Criterion) -> Any:
    if row.is_ratio:
        metavar, about = "VARIABLE=PERCENT,...", f"How far the {row.noun} may be from 1."
    else:
        metavar, about = "VARIABLE=LIMIT,...", f"Budgets for {row.noun}, in each variable's unit."
    return Annotated[list[str] | None, option(metavar, about)]


_PRICEABLE = "|".join(name for name, row in budgeted().items() if row.floor)

_PICK_OPTIONS = {
    "hardware": Annotated[str | None, option("CLASS,...", "Rank these hardware classes only.")],
    "tuned": Annotated[
        bool | None, option("", "Which results; tuned ones if there are any.", "--tuned/--untuned")
    ],
    "deploy": Annotated[
        str | None,
        option("train|impute", "Whether the board trains too, as by default, or only imputes."),
    ],
    **{f"max_{name}": _budget(row) for name, row in budgeted().items()},
    "max_error": Annotated[
        list[str] | None, option("VARIABLE=MAE,...", "Budgets for error, in each variable's unit.")
    ],
    **{f"max_{row.budget}": _variable_budget(row) for row in BY_VARIABLE.values()},
    "price": Annotated[
        str | None,
        option("PERCENT", "Ten times the cost counts as this much more error: 10%, or the race's."),
    ],
    "price_on": Annotated[
        str | None, option(_PRICEABLE, "The cost that is priced; time by default.")
    ],
    "floor": Annotated[
        float | None,
        option("S|J", "Cost below this is free: 1 s or 5 J, or 1% of that for a bare impute call."),
    ],
}
_EVERY_OPTION = {
    "every": Annotated[
        str | None,
        option("DURATION", "With --deploy impute, how often it fills; 15min by default."),
    ]
}
_PAPER_OPTIONS = {
    "criteria": Annotated[list[str] | None, option("NAME,...", "Criteria of the paper's ranking.")],
    "benefit": Annotated[list[str] | None, option("NAME,...", "Criteria where more is better.")],
    "weights": Annotated[
        list[str] | None, option("NAME=W,...", "Your own weights, in place of the hybrid.")
    ],
    "alpha": Annotated[
        float | None, option("SHARE", "Entropy's share of the hybrid weights; 0.5 by default.")
    ],
    "bounds": Annotated[list[str] | None, option("NAME=LOW:HIGH,...", "Fixed SPOTIS bounds.")],
    "log_scale": Annotated[
        bool | None, typer.Option("--log-scale", help="Compare the logarithms of cost criteria.")
    ],
}


def _bound(text: str) -> tuple[float, float]:
    low, high = map(float, text.split(":"))
    return low, high


_PAIRS: dict[str, tuple[str, Any]] = {
    "max_error": ("air_temp=1.5", float),
    **{
        f"max_{row.budget}": ("rain=15%", str) if row.is_ratio else ("air_temp=0.5", float)
        for row in BY_VARIABLE.values()
    },
    "weights": ("mae=2,time_s=1", float),
    "bounds": ("mae=0:1,time_s=0:600", _bound),
}
"""The options written NAME=VALUE, each with an example and the reader of its values."""


def _parsed(name: str, given: Any) -> Any:
    if name in _PAIRS:
        example, convert = _PAIRS[name]
        return pairs(argument(name), example, items(given), convert)
    return items(given) if isinstance(given, list) else given


def _hidden(annotation: Any) -> Any:
    kind, shown = get_args(annotation)
    hidden = copy(shown)
    hidden.hidden = True
    return Annotated[kind, hidden]


def _with_options(annotations: Mapping[str, Any]) -> Any:
    def collect(**given: Any) -> dict[str, Any]:
        return {name: _parsed(name, value) for name, value in given.items() if value is not None}

    keyword = inspect.Parameter.KEYWORD_ONLY
    collect.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            inspect.Parameter(name, keyword, default=None, annotation=annotation)
            for name, annotation in annotations.items()
        ]
    )
    return expanding("options", collect)


with_pick = _with_options(_PICK_OPTIONS)
"""Gives a command the options that decide the recommendation."""
with_preferences = _with_options(_PICK_OPTIONS | _EVERY_OPTION | _PAPER_OPTIONS)
"""And those that change only what is shown beside it."""
with_hidden_pick = _with_options({name: _hidden(each) for name, each in _PICK_OPTIONS.items()})
"""As `with_pick`, for a command whose help has more to say of other things."""
