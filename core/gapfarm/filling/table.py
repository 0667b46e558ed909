"""The filled record as a table, and as a file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta, timezone
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gapfarm.arrays import Ints
from gapfarm.data.options import find_zone
from gapfarm.data.record import Column, Flag, Record
from gapfarm.data.units import COMPASS, units_of
from gapfarm.data.variables import STANDARD
from gapfarm.filling import formats
from gapfarm.filling.carried import CarriedColumn, carried_columns
from gapfarm.filling.columns import FilledColumn

if TYPE_CHECKING:  # writing CSV does not import it
    import pandas as pd

_SUFFIXES = ("", "_flag", "_lower", "_upper", "_reason", "_original", "_unit")
_REASONS = np.full(max(Flag) + 1, None)
_REASONS[list(Flag)] = [flag.reason if Flag.MISSING < flag < Flag.SHARED else None for flag in Flag]


@dataclass(frozen=True, eq=False)
class FilledTable:
    """`timestamp`, each variable with the columns about it, and then the input's other columns."""

    record: Record
    columns: Mapping[str, FilledColumn]
    intervals: bool

    @cached_property
    def carried(self) -> dict[str, CarriedColumn]:
        """None takes a name that is ours under any option, so a name always means one thing."""
        ours = ["timestamp", *(name + suffix for name in self.columns for suffix in _SUFFIXES)]
        return carried_columns(self.record, self.columns, ours)

    @cached_property
    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        record = self.record
        stamps = zoned_stamps(record) if _clock_changes(record) else record.file_stamps
        return pd.DataFrame(self._cells(stamps, CarriedColumn.typed), copy=False)

    @property
    def texts(self) -> dict[str, list[str]]:
        """The cells of the CSV file."""
        return {name: formats.csv_cells(cells) for name, cells in self._as_written().items()}

    def _as_written(self) -> dict[str, Any]:
        return self._cells(self._plain_stamps(), CarriedColumn.as_written)

    def _plain_stamps(self) -> NDArray[Any]:
        """For a format that has no time zones."""
        if _clock_changes(self.record):
            return stamp_texts(self.record, np.arange(len(self.record)))
        return self.record.file_stamps

    def _cells(self, stamps: Any, carry: Callable[[CarriedColumn], Any]) -> dict[str, Any]:
        record, table = self.record, {"timestamp": stamps}
        for name, filled in self.columns.items():
            table |= {name: filled.values, f"{name}_flag": filled.flags}
            if self.intervals:
                table |= {f"{name}_lower": filled.band[:, 1], f"{name}_upper": filled.band[:, 2]}
            if (faulty := filled.column.faulty).any():
                table[f"{name}_reason"] = _REASONS[filled.column.flags]
                table[f"{name}_original"] = np.where(faulty, filled.column.amounts, np.nan)
            if unit := stated_unit(name, filled.column):
                table[f"{name}_unit"] = np.full(len(record), unit)
        for name, column in self.carried.items():
            table[name] = carry(column)
            if name in record.columns and (unit := stated_unit(name, record.columns[name])):
                table[f"{name}_unit"] = np.full(len(record), unit)
        return table

    def about(self, provenance: Mapping[str, Any]) -> dict[str, Any]:
        others = {n: {"column": c.source, "unit": c.unit or None} for n, c in self.carried.items()}
        return {**provenance, "other_columns": others}

    def write(self, path: Path, provenance: Mapping[str, Any]) -> None:
        about, kind = self.about(provenance), formats.format_of(path)
        if kind == formats.NETCDF:
            from gapfarm.filling.netcdf import write_netcdf

            record, columns = self.record, self.columns
            write_netcdf(record, columns, self.carried, about, path, intervals=self.intervals)
        elif kind == formats.CSV:
            formats.write_table(self._as_written(), about, path)
        elif kind == formats.XLSX:
            formats.write_table(self.frame.assign(timestamp=self._plain_stamps()), about, path)
        else:
            formats.write_table(self.frame, about, path)


def stated_unit(name: str, column: Column) -> str | None:
    """Under our own names, numbers would otherwise be read as being in standard units."""
    if name in STANDARD and column.conversion not in (units_of(name)[0], COMPASS):
        return column.source_unit or "unknown"
    return None


def zoned_stamps(record: Record) -> "pd.DatetimeIndex":
    """The record's times, with its time zone if that is known."""
    import pandas as pd

    if record.utc_offset_s is None:
        return pd.DatetimeIndex(record.file_stamps)
    utc = pd.DatetimeIndex((record.times - record.utc_offset_s).astype("datetime64[s]"), tz="UTC")
    if record.time_zone:
        return utc.tz_convert(find_zone(record.time_zone))
    if _clock_changes(record):  # a column of datetimes cannot hold offsets that follow no zone
        return utc
    offset_s = record.utc_offset_s + int(record.summer_s[0])
    return utc.tz_convert(timezone(timedelta(seconds=offset_s)))


def stamp_texts(record: Record, rows: Ints) -> NDArray[np.object_]:
    """Where the file's clock changes, each stamp has its UTC offset, or an hour would repeat."""
    stamps = pa.array(record.file_stamps[rows]).cast(pa.string()).to_numpy(zero_copy_only=False)
    if record.utc_offset_s is None or not _clock_changes(record):
        return stamps
    minutes, which = np.unique(
        (record.utc_offset_s + record.summer_s[rows]) // 60, return_inverse=True
    )
    offsets = [f"{'-' if m < 0 else '+'}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in minutes]
    return stamps + np.array(offsets, object)[which]


def _clock_changes(record: Record) -> bool:
    return record.utc_offset_s is not None and record.summer_s.min() < record.summer_s.max()
