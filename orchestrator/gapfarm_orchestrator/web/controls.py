"""The ranking's controls. They travel in the address, from tab to tab of a sweep."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

from gapfarm.criteria import budgeted
from gapfarm.errors import InputError
from gapfarm.wording import argument

Controls: TypeAlias = tuple[tuple[str, str], ...]
"""The fields that the viewer has filled in."""

_ERROR = "max_error."
_CHOICES = ("price", "price_on", "deploy", "every", "hardware", "tuned")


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
    if options.get("deploy") != "impute":  # The field is then hidden, so it cannot be cleared.
        options.pop("every", None)
    return options


@contextmanager
def naming_fields() -> Iterator[None]:
    """A mistake is put down to the field that holds it, and not to the command's option."""
    try:
        yield
    except InputError as error:
        labels = {f"max_{name}": row.heading for name, row in budgeted().items()}
        labels |= {"price": "Price", "every": "Every", "max_error": "A variable's budget"}
        place, _, problem = str(error).partition(": ")
        label = next((text for key, text in labels.items() if argument(key) == place), None)
        raise InputError(f"{label}: {problem}" if label else str(error)) from None
