"""The ranking's controls. They travel in the address, from tab to tab of a sweep."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from gapfarm.criteria import budgeted

Controls: TypeAlias = tuple[tuple[str, str], ...]
"""The fields that the viewer has filled in."""

_ERROR = "max_error."
_CHOICES = ("price", "price_on", "deploy", "hardware", "tuned")


def controls_of(query: Mapping[str, str]) -> Controls:
    known = (*_CHOICES, *(f"max_{name}" for name in budgeted()))
    own = {
        key: text.strip() for key, text in query.items() if key in known or key.startswith(_ERROR)
    }
    return tuple((key, text) for key, text in own.items() if text)


def options_of(controls: Controls) -> dict[str, Any]:
    """As keywords of `Sweep.rank`. The page takes the price in per cent."""
    options: dict[str, Any] = {}
    for key, text in controls:
        if key.startswith(_ERROR):
            options.setdefault("max_error", {})[key.removeprefix(_ERROR)] = text
        else:
            options[key] = f"{text.removesuffix('%')}%" if key == "price" else text
    return options
