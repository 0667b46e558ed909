"""Reads station files as loggers, portals and spreadsheets write them.

A file passes through these steps:

- `opening` unpacks it and tells its format. `text`, `smet` and `netcdf` read those formats, and
  `layout` finds the header. The result is a `table` of cells, which are still text.
- `reshaping` gives each station a table with a column for each variable.
- `stamps` and `clock` read the times, and `metadata` the stated units, time zone and site.
- `columns` makes the variables. `matching` guesses each from the `names` of the columns, and
  tests the guess with `plausibility`.
- `parts` takes one table through the last three steps, and `merge` joins a station's files.

What differs between vendors and languages is data: see `vendors.toml` and `vocabulary`.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa

from gapfarm.data.read_options import ReadOptions, how_to_state
from gapfarm.data.reading.cells import AmbiguousDates
from gapfarm.data.reading.earlier_fills import ENDS_COLUMN, SITE_COLUMN
from gapfarm.data.reading.merge import merge
from gapfarm.data.reading.opening import read_table
from gapfarm.data.reading.parts import FileReadings, read_parts
from gapfarm.data.reading.table import TextTable, from_arrow
from gapfarm.data.record import Record
from gapfarm.errors import InputError, at

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")

_NOTHING_STATED = ReadOptions()


def read_record(paths: Sequence[Path], options: ReadOptions = _NOTHING_STATED) -> Record:
    """One station, from one file or several."""
    stations = _stations(paths, options)
    with _naming(paths):
        return merge(only_station(stations), options)


def read_records(
    paths: Sequence[Path], options: ReadOptions = _NOTHING_STATED
) -> dict[str, Record]:
    """Each station of a long table, or else one station under the first file's stem."""
    records = {}
    for name, parts in _stations(paths, options).items():
        with _naming(paths):
            records[name] = merge(parts, options)
    return records


def read_frame(frame: "pd.DataFrame", options: ReadOptions = _NOTHING_STATED) -> Record:
    """One station from a DataFrame."""
    parts = read_parts(frame_table(frame), options)
    return merge(only_station({str(name): [part] for name, part in parts.items()}), options)


def frame_table(frame: "pd.DataFrame") -> TextTable:
    """Its times may be its index, and any other index that has a name is a column too."""
    import pandas as pd

    if isinstance(frame.index, pd.DatetimeIndex):
        frame = frame.reset_index(names=frame.index.name or "timestamp", allow_duplicates=True)
    elif named := [name for name in frame.index.names if name and name not in frame]:
        frame = frame.reset_index(named)
    if ending := frame.attrs.get(ENDS_COLUMN):  # `gapfarm.read` keeps it out of the columns.
        frame = frame.assign(**{ENDS_COLUMN: "; ".join(ending)})
    if site := frame.attrs.get(SITE_COLUMN):
        frame = frame.assign(**{SITE_COLUMN: site})
    # Arrow takes no column that mixes numbers with markers such as "---".
    columns = [
        cells.astype("string") if cells.dtype == object else cells for _, cells in frame.items()
    ]
    return from_arrow(pa.table(list(map(pa.array, columns)), names=list(map(str, frame.columns))))


def only_station(stations: dict[str, T]) -> T:
    names = list(stations)
    if len(names) > 1:
        listed = ", ".join(names[:10]) + (", ..." if names[10:] else "")
        raise InputError(
            f"there are {len(names)} stations ({listed}); "
            f"choose one with {how_to_state('station', names[0])}",
            setting="station",
            candidates=dict.fromkeys(names[:10], ""),
        )
    return stations[names[0]]


def _stations(paths: Sequence[Path], options: ReadOptions) -> dict[str, list[FileReadings]]:
    stations: dict[str | None, list[FileReadings]] = defaultdict(list)
    for path, parts in _files_as_meant(paths, options).items():
        for name, part in parts.items():
            notes = list(part.notes)
            if part.unheeded:
                notes.append(f"the file has {' and '.join(part.unheeded)}, whatever others have")
            notes = [f"{path.name}: {note}" for note in notes] if paths[1:] else notes
            stations[name].append(replace(part, notes=tuple(notes)))
    stem = stem_of(paths[0])
    if len(stations.keys() - {None}) <= 1:
        name = next(filter(None, stations), None) if options.station else None
        return {name or stem: [part for parts in stations.values() for part in parts]}
    return {name or stem: parts for name, parts in stations.items()}


def stem_of(path: Path) -> str:
    """The name of the station in a file: "ridge" for ridge.csv and for ridge.csv.gz."""
    return Path(path.name.removesuffix(".gz")).stem


def _files_as_meant(
    paths: Sequence[Path], options: ReadOptions
) -> dict[Path, dict[str | None, FileReadings]]:
    """A unit or a zone for several files is meant for those of them that state none.

    If they all state the same other one, it can only be meant to overrule that.
    """
    if len(paths) < 2:
        return _files(paths, options)
    files = _files(paths, options.as_defaults())
    parts = [part for found in files.values() for part in found.values()]
    stated = {part.unheeded for part in parts if not part.was_filled}
    if len(stated) == 1 and stated.pop():
        raw = [p for p, found in files.items() if not any(f.was_filled for f in found.values())]
        files |= _files(raw, options)
    return files


def _files(
    paths: Sequence[Path], options: ReadOptions
) -> dict[Path, dict[str | None, FileReadings]]:
    """Each file's parts. A file too short to show its date order takes that of the others."""
    if not paths:
        raise InputError("no station file was given")
    files, ambiguous = {}, []
    for path in paths:
        try:
            files[path] = _file(path, options)
        except AmbiguousDates:
            ambiguous.append(path)
    orders = {part.date_order for parts in files.values() for part in parts.values()} - {None}
    if len(orders) == 1:
        options = options.model_copy(update={"date_order": orders.pop()})
    files |= {path: _file(path, options) for path in ambiguous}
    return {path: files[path] for path in paths}


def _file(path: Path, options: ReadOptions) -> dict[str | None, FileReadings]:
    with _naming([path]):
        return read_parts(read_table(path), options)


def _naming(paths: Sequence[Path]) -> AbstractContextManager[None]:
    return at(f"{paths[0]} and the files with it" if paths[1:] else paths[0])
