"""The page's controls: what it calls each setting, and the price and budgets in an address."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from gapfarm.criteria import budgeted

Controls: TypeAlias = tuple[tuple[str, str], ...]
"""The ranking's fields that the viewer has filled in. They travel with each link in a sweep."""

_RANKING = {
    "price": "Price (%)",
    "price_on": "Price of",
    "deploy": "The board",
    "every": "Every",
    "tuned": "Results",
    "hardware": "Hardware",
    **{f"max_{name}": row.heading for name, row in budgeted().items()},
}
_ERROR = "max_error."

LABELS = {
    **_RANKING,
    "max_error": "Budgets for each variable's MAE",
    "time_zone": "Time zone",
    "date_order": "Date order",
    "site": "Site",
    "columns": "Column",
    "units": "Unit",
    "name": "Name of the sweep",
    "neighbours": "Models see the other stations",
    "reference": "Add a reference",
    "gaps": "Gaps to hide",
    "max_gap": "Longest gap to fill",
    "replace_suspect": "Replace suspect readings",
    "index": "Indices",
    "on_workers": "Fit on the farm's workers",
    # What stands for a command:
    "rank": "Ranking",
    "results": "Jobs",
    "resume": "Resume",
    "retry": "Failures",
    "status": "Jobs",
}
"""Fields take their labels from here, and so do the API's messages: see `gapfarm.wording`."""

CHOICES = {
    "price_on": {"": "Time", "energy": "Energy"},
    "deploy": {"": "Trains", "impute": "Imputes"},
    "tuned": {"": "Tuned", "false": "Untuned"},
}


def controls_of(query: Mapping[str, str]) -> Controls:
    given = {key: text.strip() for key, text in query.items() if text.strip()}
    if given.get("deploy") != "impute":  # The field is then hidden, so it cannot be cleared.
        given.pop("every", None)
    return tuple(pair for pair in sorted(given.items()) if _is_control(pair[0]))


def _is_control(key: str) -> bool:
    return key in _RANKING or key.startswith(_ERROR)


def options_of(controls: Controls) -> dict[str, Any]:
    """As keywords of `Sweep.rank`. The page takes the price in per cent."""
    options: dict[str, Any] = {}
    for key, text in controls:
        if key.startswith(_ERROR):
            options.setdefault("max_error", {})[key.removeprefix(_ERROR)] = text
        else:
            options[key] = f"{text.removesuffix('%')}%" if key == "price" else text
    return options


def in_words(controls: Controls) -> list[tuple[str, str]]:
    """Each one's label and value, as the form has them."""
    return [
        (
            _RANKING.get(key, f"MAE of {key.removeprefix(_ERROR)}"),
            CHOICES.get(key, {}).get(text, text),
        )
        for key, text in controls
    ]
