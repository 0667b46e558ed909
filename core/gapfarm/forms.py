"""`Form`, the pydantic base class of sweep files' tables and of jobs' specs.

A form cannot be changed once it is made. It refuses an unknown key, and offers the nearest one.
"""

import re
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    model_validator,
)

from gapfarm.criteria import MAX_PRICE
from gapfarm.durations import parse_duration
from gapfarm.errors import InputError, unknown
from gapfarm.wording import argument

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)
Price = Annotated[float, Field(ge=0, le=MAX_PRICE)]

_NUMBER_AND_UNIT = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([a-z]*)")
_MULTIPLES: dict[str, dict[str, float]] = {
    "s": {"ms": 0.001},
    "MB": {"MiB": 1, "GB": 1024, "GiB": 1024},
    "W": {"mW": 0.001},
    "J": {"mJ": 0.001, "kJ": 1000, "mWh": 3.6, "Wh": 3600},
}
"""The other units in which a budget may be written. Memory is counted in powers of two."""


class Form(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            for key in given:
                if key not in cls.model_fields:
                    raise ValueError(unknown("key", key, cls.model_fields))
        return given


def _seconds(text: Any) -> int:
    try:
        return parse_duration(str(text))
    except InputError as error:
        raise ValueError(str(error)) from None


def _quantity(unit: str, given: Any) -> Any:
    """A number above zero, in `unit` unless it states another: "512MB", "1.5 GB" or "100ms"."""
    if isinstance(given, bool):
        raise ValueError("needs a number")
    if isinstance(given, str):
        sizes = {unit: 1, **_MULTIPLES.get(unit, {})}
        folded = {"": 1} | {name.lower(): size for name, size in sizes.items()}
        match = _NUMBER_AND_UNIT.fullmatch(given.strip().lower())
        if match and match[2] in folded:
            given = float(match[1]) * folded[match[2]]
        elif unit == "s":
            given = _seconds(given)
        else:
            units = f" and any of {', '.join(sizes)}" if unit in _MULTIPLES else ""
            raise ValueError(f'cannot read "{given}"; write a number such as 1.5{units}')
    if isinstance(given, int | float) and given <= 0:
        raise ValueError("must be greater than 0")
    return given


def quantity(unit: str = "") -> Any:
    """The type of a budget, which a sweep file and a ranking's options write alike."""
    return Annotated[float, Field(gt=0), BeforeValidator(partial(_quantity, unit))]


def _printable(name: str) -> str:
    if not name.strip() or not name.isprintable() or len(name) > 100:
        raise ValueError("a name takes 1 to 100 printable characters")
    return name.strip()


def listed(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


Duration = Annotated[int, BeforeValidator(_seconds), PlainSerializer(lambda s: f"{s}s")]
"""Written with its unit, such as "7d", and held in seconds."""
Length = Annotated[Duration, Field(gt=0)]
Count = Annotated[int, Field(strict=True, ge=1)]
Name = Annotated[str, BeforeValidator(lambda name: _printable(str(name)))]
Many = Annotated[tuple[T, ...], BeforeValidator(listed)]
"""A list, whose brackets may be left out around a single item."""


def from_arguments(kind: type[M], given: Mapping[str, Any]) -> M:
    """A model of a function's keyword arguments, or an error that names the one at fault."""
    for key in given:
        if key not in kind.model_fields:
            raise InputError(unknown("argument", key, kind.model_fields))
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        name, _, problem = explain(error).partition(": ")
        raise InputError(f"{argument(name).rstrip('=')}: {problem}", setting=name) from None


def explain(error: ValidationError) -> str:
    """The first fault, as `models[2]: what is wrong`."""
    fault = error.errors()[0]
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
    problem = fault["msg"].removeprefix("Value error, ").replace("Field required", "is missing")
    return f"{place.lstrip('.')}: {problem}" if place else problem
