"""The filled record as a table, and as a CSV file."""

from collections.abc import Mapping
from datetime import timedelta, timezone
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gapfarm.data.options import find_zone
from gapfarm.data.record import Flag, Record
from gapfarm.data.units import COMPASS, units_of
from gapfarm.data.variables import STANDARD
from gapfarm.files import as_text, replacing
from gapfarm.filling.columns import FilledColumn

_REASONS = np.full(max(Flag) + 1, None)
_REASONS[list(Flag)] = [flag.reason if flag > Flag.MISSING else None for flag in Flag]


def filled_frame(
    record: Record, columns: Mapping[str, FilledColumn], *, intervals: bool
) -> pd.DataFrame:
    """`timestamp`, then each variable with its flag, and with whatever else there is to say."""
    stamps = zoned_stamps(record) if _clock_changes(record) else record.file_stamps
    table: dict[str, Any] = {"timestamp": stamps}
    for name, filled in columns.items():
        table |= {name: filled.values, f"{name}_flag": filled.flags}
        if intervals and name != "wind_dir":
            table |= {f"{name}_lower": filled.band[:, 1], f"{name}_upper": filled.band[:, 2]}
        if (faulty := filled.column.faulty).any():
            table[f"{name}_reason"] = _REASONS[filled.column.flags]
            table[f"{name}_original"] = np.where(faulty, filled.column.amounts, np.nan)
        # Under our own names, numbers would otherwise be read as being in standard units.
        if name in STANDARD and filled.column.conversion not in (units_of(name)[0], COMPASS):
            table[f"{name}_unit"] = filled.column.source_unit or "unknown"
    return pd.DataFrame(table)


def zoned_stamps(record: Record) -> pd.DatetimeIndex:
    """The record's times, with its time zone if that is known."""
    if record.utc_offset_s is None:
        return pd.DatetimeIndex(record.file_stamps)
    utc = pd.DatetimeIndex((record.times - record.utc_offset_s).astype("datetime64[s]"), tz="UTC")
    if record.time_zone:
        return utc.tz_convert(find_zone(record.time_zone))
    if _clock_changes(record):  # a column of datetimes cannot hold offsets that follow no zone
        return utc
    offset_s = record.utc_offset_s + int(record.summer_s[0])
    return utc.tz_convert(timezone(timedelta(seconds=offset_s)))


def write_filled(frame: pd.DataFrame, record: Record, path: Path) -> None:
    """Where the file's clock changes, each stamp has its UTC offset, or an hour would repeat."""
    if record.utc_offset_s is not None and _clock_changes(record):
        minutes = pd.Series((record.utc_offset_s + record.summer_s) // 60)
        offsets = {
            m: f"{'-' if m < 0 else '+'}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in set(minutes)
        }
        stamps = pd.Series(record.file_stamps).astype(str) + minutes.map(offsets)
        frame = frame.assign(timestamp=stamps)
    with replacing(path) as draft:
        frame.rename(columns=as_text).to_csv(draft, index=False, compression=None)


def _clock_changes(record: Record) -> bool:
    return record.utc_offset_s is not None and record.summer_s.min() < record.summer_s.max()
