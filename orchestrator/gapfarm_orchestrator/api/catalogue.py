"""The models that sweeps and fills can name."""

from typing import TYPE_CHECKING, Any

from gapfarm.models import catalogue
from gapfarm.models.entry import Entry

if TYPE_CHECKING:
    import pandas as pd

_PLAIN_FIELDS = ("name", "family", "groups", "search_space_size", "runtime", "uses_gpu", "revision")


def list_models(name: str = "all") -> "pd.DataFrame":
    """A row for each model of a group, or for the one model of this name."""
    import pandas as pd

    return pd.DataFrame(map(describe, map(catalogue.entry, catalogue.expand(name))))


def describe(entry: Entry) -> dict[str, Any]:
    return {
        **{field: getattr(entry, field) for field in _PLAIN_FIELDS},
        "params": dict(entry.params),
        "accepts": sorted(entry.accepts),
        "space": entry.space,
        "caveat": entry.caveat,
    }
