"""What a filled file was made from, and how."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from gapfarm.data.loading import Loader, StationData, paths_of
from gapfarm.data.record import Record
from gapfarm.filling.bundle import Bundle
from gapfarm.filling.inputs import FillInput

Source: TypeAlias = dict[str, str]
"""An input's `role`, `name` and `sha256`."""


def stated(loader: Loader) -> dict[str, Any]:
    """What the user said of reading and checking."""
    options = (loader.stations[0].reading, loader.quality)
    reading, quality = (each.model_dump(mode="json", exclude_defaults=True) for each in options)
    return reading | quality


def files_of(model: object) -> list[Path]:
    return [model.path] if isinstance(model, Bundle) and model.path else []


def sources(
    loader: Loader, inputs: Mapping[str, FillInput], model: object, *, growing: bool = False
) -> dict[str, list[Source]]:
    """By the name of each station that is filled.

    Files that are `growing` get no hash, which would take reading all of them.
    """

    def described(data: StationData, name: str | None) -> list[Source]:
        if record := loader.record_of(data):
            return [{"name": name or "a stored station", "sha256": _digest(record)}]
        if growing:
            return [{"name": path.name} for path in paths_of(data)]
        return _hashed(data)

    stations = [described(station.data, station.name) for station in loader.stations]
    names = [*inputs, *[""] * (len(stations) - len(inputs))]
    shared = {
        "reference": [each for part in loader.stations[0].reference for each in _hashed(part)],
        "marks": _hashed(loader.marks_file or ()),
        "bundle": _hashed(files_of(model)),
    }
    found = {}
    for (name, given), own in zip(inputs.items(), stations, strict=False):
        lenders = [s for n, s in zip(names, stations, strict=True) if not n or n in given.lenders]
        roles = {"station": own, "neighbour": [each for s in lenders for each in s], **shared}
        found[name] = [{"role": role, **each} for role, listed in roles.items() for each in listed]
    return found


def _hashed(data: StationData) -> list[Source]:
    if isinstance(data, str | Path | list | tuple) or paths_of(data):
        return [{"name": path.name, "sha256": _digest(path)} for path in paths_of(data)]
    return [{"name": "a DataFrame", "sha256": _digest(data)}]


def _digest(given: Any) -> str:
    """A file has the hash that `sha256sum` gives, and anything else a hash of its content."""
    digest = hashlib.sha256()
    if isinstance(given, Path):
        with given.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    elif isinstance(given, Record):
        digest.update(given.to_bytes())
    else:
        import pandas as pd

        digest.update(str(list(given.columns)).encode())
        for cells in (given.index.to_series(), *(cells for _, cells in given.items())):
            cells = cells.astype(str) if cells.dtype == object else cells
            digest.update(pd.util.hash_pandas_object(cells, index=False).to_numpy().tobytes())
    return digest.hexdigest()
