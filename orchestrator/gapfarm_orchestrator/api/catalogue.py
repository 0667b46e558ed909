"""The models and presets that sweeps and fills can name."""

from typing import TYPE_CHECKING, Any

from gapfarm.models import catalogue
from gapfarm.models.entry import Entry

if TYPE_CHECKING:
    import pandas as pd

_PLAIN_FIELDS = ("name", "family", "groups", "search_space_size", "runtime", "uses_gpu", "revision")


def list_models(name: str | None = None) -> "pd.DataFrame":
    """A row for each model: of the catalogue, of a group, or the one of this name."""
    import pandas as pd

    names = catalogue.entries() if name is None else catalogue.expand(name)
    return pd.DataFrame(map(describe, map(catalogue.entry, names)))


def presets() -> dict[str, str]:
    """What each preset of a sweep is, by its name."""
    from gapfarm_orchestrator.sweeps.presets import PRESETS

    return {name: preset.about for name, preset in PRESETS.items()}


def describe(entry: Entry) -> dict[str, Any]:
    return {
        **{field: getattr(entry, field) for field in _PLAIN_FIELDS},
        "params": dict(entry.params),
        "accepts": sorted(entry.accepts),
        "space": entry.space,
        "further_space": entry.further_space,
        "extra": entry.extra,
        "caveat": entry.caveat,
    }
