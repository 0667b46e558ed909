"""Reading stations from files and DataFrames, and checking their quality."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from gapfarm.data.options import ReadOptions
from gapfarm.data.quality.checks import QualityOptions, check_stations
from gapfarm.data.quality.marks import read_marks
from gapfarm.data.quality.offsets import SHARED_DAYS
from gapfarm.data.quality.periods import flag_notes
from gapfarm.data.reading import read_frame, read_record, read_records
from gapfarm.data.record import Record
from gapfarm.data.summary import Summary
from gapfarm.data.variables import STANDARD
from gapfarm.durations import DAY_S
from gapfarm.errors import InputError
from gapfarm.files import PathLike, check_output
from gapfarm.filling.table import zoned_stamps
from gapfarm.forms import from_arguments, listed
from gapfarm.wording import argument

if TYPE_CHECKING:  # reading a file does not import the database's libraries
    from gapfarm.store.database import Database

StationData: TypeAlias = PathLike | Sequence[PathLike] | pd.DataFrame | Record
"""One station: its file, its several files, a DataFrame, or a stored one or its name."""


def read(
    data: StationData, *, neighbours: Sequence[StationData] = (), **options: Any
) -> pd.DataFrame:
    """A station's standard variables in standard units, indexed by time.

    Missing and rejected readings are NaN. A variable with suspect readings keeps them, and gets a
    column `VARIABLE_flag`. Remarks are in `attrs["notes"]`. `options` takes `columns`, `units`,
    `time_zone`, `date_order`, `station`, `marks` and `skip_checks`.
    """
    record = _checked(data, neighbours, options)
    table: dict[str, Any] = {}
    for name, column in record.columns.items():
        if name in STANDARD:
            table[name] = column.values_at(column.observed | column.suspect)
            if column.suspect.any():
                states = [column.observed, column.suspect, column.rejected]
                table[f"{name}_flag"] = np.select(
                    states, ["observed", "suspect", "rejected"], "empty"
                )
            if column.conversion is None:  # or its numbers would pass for the standard unit's
                table[f"{name}_unit"] = column.source_unit or "unknown"
    frame = pd.DataFrame(table, index=zoned_stamps(record).rename("timestamp"))
    frame.attrs["notes"] = [*record.notes, *flag_notes(record)]
    return frame


def inspect(
    data: StationData,
    *,
    neighbours: Sequence[StationData] = (),
    plot: PathLike | None = None,
    **options: Any,
) -> Summary:
    """How a station is read, what it holds, and what is flagged, which `plot` draws as a PNG.

    The other arguments are as for `read`.
    """
    if plot is not None:
        plot = Path(plot).expanduser()
        if plot.suffix.lower() != ".png":
            raise InputError(f"the plot is a PNG, so call it {plot.stem}.png")
        check_output(plot, paths_of(data))
    record = _checked(data, neighbours, options)
    if plot is not None:
        from gapfarm_orchestrator.report.figures.flagged import draw_flagged

        draw_flagged(record, _name_of(data, options.get("station")), Path(plot))
    return Summary.of(record)


def _checked(
    data: StationData, neighbours: Sequence[StationData], options: Mapping[str, Any]
) -> Record:
    others = dict(options)
    quality = pop_quality_options(others)
    reading = from_arguments(ReadOptions, others)

    def load(station: StationData, options: ReadOptions) -> Record:
        return stored_record(station) or record_of(station, options)

    return checked_records(data, listed(neighbours), reading, quality, load)[0]


def pop_quality_options(options: dict[str, Any]) -> QualityOptions:
    """Take `marks` and `skip_checks` out of a function's keyword arguments."""
    given = {key: options.pop(key, None) for key in QualityOptions.model_fields}
    if isinstance(given["marks"], str | Path):
        given["marks"] = read_marks(Path(given["marks"]).expanduser())
    return from_arguments(QualityOptions, {k: v for k, v in given.items() if v is not None})


def checked_records(
    data: StationData,
    neighbours: Sequence[StationData],
    reading: ReadOptions,
    quality: QualityOptions,
    load: Callable[[StationData, ReadOptions], Record],
) -> list[Record]:
    """The station, then its neighbours, each checked against the others."""
    own = _name_of(data, reading.station)
    records = {own: load(data, reading)}
    for number, each in enumerate(neighbours, start=1):
        name = _name_of(each, None)
        records[f"neighbour {number}" if name in records else name] = load(each, reading.shared())
    marks = [mark.model_copy(update={"station": mark.station or own}) for mark in quality.marks]
    station, *around = check_stations(records, quality.model_copy(update={"marks": marks})).values()
    return [with_overlap_notes(station, dict(zip(list(records)[1:], around, strict=True))), *around]


def with_overlap_notes(station: Record, neighbours: Mapping[str, Record]) -> Record:
    notes = [
        f'neighbour "{name}" shares under {SHARED_DAYS} days with the station, too few to check it'
        for name, each in neighbours.items()
        if _shared_s(station, each) + station.step_s < SHARED_DAYS * DAY_S
    ]
    return replace(station, notes=(*station.notes, *notes))


def _name_of(data: StationData, station: str | None) -> str:
    """As a sweep would call it."""
    return station or next((path.stem for path in paths_of(data)), "station")


def _shared_s(one: Record, other: Record) -> int:
    return int(min(one.times[-1], other.times[-1]) - max(one.times[0], other.times[0]))


def record_of(data: StationData, options: ReadOptions) -> Record:
    if isinstance(data, Record):
        return data
    if isinstance(data, pd.DataFrame):
        return read_frame(data, options)
    return read_record(paths_of(data), options)


def stored_record(data: StationData, db: "Database | None" = None) -> Record | None:
    """A name that is no file may be a stored station's, by default on the environment's farm."""
    paths = paths_of(data)
    if len(paths) != 1 or paths[0].exists():
        return None
    from gapfarm.store.database import Database
    from gapfarm.store.stations import load_station, station_names

    db, name = db or Database.open(), str(paths[0])
    return load_station(db, name) if name in station_names(db) else None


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
