"""What a filled file was made from, and how."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from gapfarm.data.record import Record
from gapfarm.filling.filled import FilledRecord
from gapfarm.jobs import ModelConfig
from gapfarm.release import version

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = dict[str, str]
"""An input's `role`, `name` and `sha256`."""


def source(role: str, given: "Path | pd.DataFrame | Record") -> Source:
    """A file has the hash that `sha256sum` gives, and anything else a hash of its content."""
    digest = hashlib.sha256()
    if isinstance(given, Path):
        name = given.name
        with given.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    elif isinstance(given, Record):
        name = "a stored station"
        digest.update(given.to_bytes())
    else:
        import pandas as pd

        name = "a DataFrame"
        digest.update(str(list(given.columns)).encode())
        for cells in (given.index.to_series(), *(cells for _, cells in given.items())):
            cells = cells.astype(str) if cells.dtype == object else cells
            digest.update(pd.util.hash_pandas_object(cells, index=False).to_numpy().tobytes())
    return {"role": role, "name": name, "sha256": digest.hexdigest()}


def describe(
    filled: FilledRecord, sources: Sequence[Source], options: dict[str, Any]
) -> dict[str, Any]:
    """JSON values only. It has no date, so that the same input gives the same output."""
    record, offset_s = filled.record, filled.record.utc_offset_s
    return {
        "gapfarm": version(),
        **filled.request.pick.model_dump(mode="json", include=set(ModelConfig.model_fields)),
        "revision": filled.request.pick.entry.revision,
        "options": options | vars(filled.rules),
        "plausible_course": [name for name in filled.coursed if name in filled.columns],
        "sources": list(sources),
        "step_s": record.step_s,
        "time_zone": record.time_zone,
        "first_utc_offset_s": None if offset_s is None else offset_s + int(record.summer_s[0]),
        "variables": {
            name: {"column": each.column.source, "unit": each.column.source_unit}
            for name, each in filled.columns.items()
        },
        "notes": filled.notes,
    }
