"""Reading stations from files and DataFrames."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from gapfarm.data.options import ReadOptions
from gapfarm.data.reading import read_frame, read_record, read_records
from gapfarm.data.record import Record
from gapfarm.data.summary import Summary
from gapfarm.data.variables import STANDARD
from gapfarm.errors import InputError
from gapfarm.files import PathLike
from gapfarm.filling.table import zoned_stamps
from gapfarm.forms import from_arguments, listed
from gapfarm.wording import argument

StationData: TypeAlias = PathLike | Sequence[PathLike] | pd.DataFrame | Record
"""One station: its file, its several files, a DataFrame, or one of `Farm.stations()`."""


def read(data: StationData, **reading: Any) -> pd.DataFrame:
    """A station's standard variables in standard units, indexed by time.

    Missing and rejected readings are NaN, and remarks are in `attrs["notes"]`. `reading` takes
    `columns`, `units`, `time_zone`, `date_order` and `station`.
    """
    record = record_of(data, from_arguments(ReadOptions, reading))
    table: dict[str, Any] = {}
    for name, column in record.columns.items():
        if name in STANDARD:
            table[name] = column.values
            if column.conversion is None:  # or its numbers would pass for the standard unit's
                table[f"{name}_unit"] = column.source_unit or "unknown"
    frame = pd.DataFrame(table, index=zoned_stamps(record).rename("timestamp"))
    frame.attrs["notes"] = list(record.notes)
    return frame


def inspect(data: StationData, **reading: Any) -> Summary:
    """How a station is read, and what it holds. `reading` is as for `read`."""
    return Summary.of(record_of(data, from_arguments(ReadOptions, reading)))


def record_of(data: StationData, options: ReadOptions) -> Record:
    if isinstance(data, Record):
        return data
    if isinstance(data, pd.DataFrame):
        return read_frame(data, options)
    return read_record(paths_of(data), options)


def paths_of(data: StationData) -> list[Path]:
    """The files that hold a station: none, for one that is in memory."""
    if isinstance(data, pd.DataFrame | Record):
        return []
    try:
        return [Path(each).expanduser() for each in listed(data)]
    except TypeError:
        raise InputError(
            f"a station is a path, a list of paths or a DataFrame, not {type(data).__name__}"
        ) from None


def named_records(
    data: StationData, name: str | None, reading: Mapping[str, Any]
) -> dict[str, Record]:
    """One station called `name`, or else each station of each file under its own name."""
    options = from_arguments(ReadOptions, reading)
    if name is not None:
        if not (name.strip() and name.isprintable()):
            raise InputError(f"{argument('name')} takes printable characters, and at least one")
        return {name.strip(): record_of(data, options)}
    found = [pair for path in paths_of(data) for pair in read_records([path], options).items()]
    if not found:
        raise InputError(f"a station that is not a file needs {argument('name')}")
    if len(dict(found)) < len(found):
        raise InputError(
            f"two files give one name; add them one by one, or join them with {argument('name')}"
        )
    return dict(found)
