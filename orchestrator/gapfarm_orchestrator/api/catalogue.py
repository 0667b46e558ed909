"""The models and presets that sweeps and fills can name."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gapfarm.files import PathLike
from gapfarm.models import catalogue
from gapfarm.models.entry import Entry
from gapfarm.models.own.file import ModelFile, is_file_name

if TYPE_CHECKING:
    import pandas as pd

_PLAIN_FIELDS = ("name", "family", "groups", "search_space_size", "runtime", "uses_gpu", "revision")


def list_models(name: str | None = None) -> "pd.DataFrame":
    """Returns a DataFrame with a row for each [model](docs/models.md), for each of the group
    `name`, or for the one model or file.
    """
    import pandas as pd

    if name is not None and is_file_name(name):
        return pd.DataFrame([describe(ModelFile.read(Path(name).expanduser()).entry)])
    names = catalogue.entries() if name is None else catalogue.expand(name)
    return pd.DataFrame(map(describe, map(catalogue.entry, names)))


def check_model(path: PathLike) -> dict[str, Any]:
    """Runs the [model file](docs/own-model.md) at `path` on a bundled station. The answer's `ok`
    says whether it is fit for a sweep, and each of its `checks` has a `law` and any `problem`.
    """
    from gapfarm.filling.imputing import model_at_work
    from gapfarm.models.own.checking import check

    file = ModelFile.read(Path(path).expanduser())
    catalogue.check_name_is_free(file.name)
    with model_at_work():
        checks = check(file.entry)
    is_ok = not any(each.problem and each.needed for each in checks)
    found = {"kind": file.kind, "ok": is_ok, "checks": list(map(asdict, checks))}
    return describe(file.entry) | found


def presets() -> dict[str, str]:
    """What each preset of a sweep is, by its name."""
    from gapfarm_orchestrator.sweeps.presets import PRESETS

    return {name: preset.about for name, preset in PRESETS.items()}


def describe(entry: Entry) -> dict[str, Any]:
    return {
        **{field: getattr(entry, field) for field in _PLAIN_FIELDS},
        "source_hash": entry.source_hash,
        "params": dict(entry.params),
        "accepts": sorted(entry.accepts),
        "space": entry.space,
        "further_space": entry.further_space,
        "extra": entry.extra,
        "caveat": entry.caveat,
    }
