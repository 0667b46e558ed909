"""A model's parameters: which values it may be given, and which ones tuning tries."""

from collections.abc import Container, Iterator
from itertools import product
from typing import Any

from gapfarm.models.entry import ParamRule, Space, wrong_kind
from gapfarm.models.interface import Params

# Rules refuse the values that a model would fail on, or silently replace.


def values_suit(typical: Params) -> ParamRule:
    """Each value must be of the kind of that parameter's typical value, and within its range."""

    def rule(params: Params) -> str | None:
        for name, value in params.items():
            if reason := wrong_kind(name, value, typical[name]):
                return reason
            if wanted := _range_missed(name, value, typical[name]):
                return f"{name} must be {wanted}, not {value!r}"
        return None

    return rule


def _range_missed(name: str, value: Any, typical: Any) -> str | None:
    if name == "learning_rate":
        suits, wanted = value > 0, "a number above 0"
    elif name.endswith("dropout") or name == "gap_training":
        suits, wanted = 0 <= value < 1, "a number from 0 to below 1"
    elif name == "moving_avg_window_size":
        suits, wanted = value >= 1 and value % 2 == 1, "odd, whole and 1 or more"
    elif isinstance(typical, float):
        suits, wanted = value >= 0, "a number, 0 or more"
    elif type(typical) is int:
        suits, wanted = value >= 1, "a whole number, 1 or more"
    elif isinstance(typical, list):
        suits = bool(value) and all(type(each) is int and each >= 1 for each in value)
        wanted = "a list of whole numbers, each 1 or more"
    else:
        return None
    return None if suits else wanted


def divides(divisor: str, name: str) -> ParamRule:
    def rule(params: Params) -> str | None:
        if params[name] % params[divisor] == 0:
            return None
        return f"{divisor} = {params[divisor]} does not divide {name} = {params[name]}"

    return rule


def even(name: str) -> ParamRule:
    return lambda params: f"{name} must be even" if params[name] % 2 else None


EVEN_WIDTH = even("d_model")
"""Positions are encoded as pairs of a sine and a cosine."""


def at_least(name: str, least: int) -> ParamRule:
    return lambda params: f"{name} must be {least} or more" if params[name] < least else None


def at_most(name: str, most: int) -> ParamRule:
    return lambda params: f"{name} must be {most:,} or less" if params[name] > most else None


def equal(name: str, other: str) -> ParamRule:
    return lambda params: None if params[name] == params[other] else f"{name} must equal {other}"


def only(name: str, *values: Any) -> ParamRule:
    message = f"{name} must be {' or '.join(map(str, values))}"
    return lambda params: None if params[name] in values else message


def width_is_heads_times_keys(params: Params) -> str | None:
    """PyPOTS would overwrite d_model, and the result would carry a value that never ran."""
    width = params["n_heads"] * params["d_k"]
    if params["d_model"] == width:
        return None
    return f"d_model = {params['d_model']} must equal n_heads × d_k = {width}"


# Search spaces, inferred from a compact configuration as in the edge paper's Appendix C.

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
