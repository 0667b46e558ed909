"""The filled record as a table, and as a CSV file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from gapfarm.data.record import Record
from gapfarm.data.units import COMPASS, units_of
from gapfarm.data.variables import STANDARD
from gapfarm.files import as_text, replacing
from gapfarm.filling.columns import FilledColumn


def filled_frame(
    record: Record, columns: Mapping[str, FilledColumn], *, intervals: bool
) -> pd.DataFrame:
    """`timestamp`, then each variable with its flag, any bounds, and any unit but the standard."""
    table: dict[str, Any] = {"timestamp": _stamps(record)}
    for name, cells in columns.items():
        table |= {name: cells.values, f"{name}_flag": cells.flags}
        if intervals and name != "wind_dir":
            table |= {f"{name}_lower": cells.band[:, 1], f"{name}_upper": cells.band[:, 2]}
        # Under our own names, numbers would otherwise be read as being in standard units.
        if name in STANDARD and cells.column.conversion not in (units_of(name)[0], COMPASS):
            table[f"{name}_unit"] = cells.column.source_unit or "unknown"
    return pd.DataFrame(table)


def _stamps(record: Record) -> Any:
    """The file's own. Where its clock changes, each has its UTC offset, or an hour would repeat."""
    if record.utc_offset_s is None or record.summer_s.min() == record.summer_s.max():
        return record.file_stamps
    minutes = pd.Series((record.utc_offset_s + record.summer_s) // 60)
    offsets = {
        m: f"{'-' if m < 0 else '+'}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in set(minutes)
    }
    return pd.Series(record.file_stamps).astype(str) + minutes.map(offsets)


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    with replacing(path) as draft:
        frame.rename(columns=as_text).to_csv(draft, index=False, compression=None)
