"""A station as a user gives it, read and checked against its neighbours."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from gapfarm.data.options import ReadOptions
from gapfarm.data.quality.checks import QualityOptions, check_stations
from gapfarm.data.quality.offsets import SHARED_DAYS
from gapfarm.data.reading import read_frame, read_record
from gapfarm.data.record import Record
from gapfarm.durations import DAY_S
from gapfarm.errors import InputError
from gapfarm.files import PathLike
from gapfarm.forms import listed
from gapfarm.imports import is_frame

if TYPE_CHECKING:
    import pandas as pd

StationData: TypeAlias = "PathLike | Sequence[PathLike] | pd.DataFrame | Record"
"""One station: its file, its several files, a DataFrame, or a stored one or its name."""


def checked_records(
    data: StationData,
    neighbours: Sequence[StationData],
    reading: ReadOptions,
    quality: QualityOptions,
    load: Callable[[StationData, ReadOptions], Record],
) -> list[Record]:
    """The station, then its neighbours, each checked against the others."""
    own = name_of(data, reading.station)
    records = {own: load(data, reading)}
    for number, each in enumerate(neighbours, start=1):
        name = name_of(each, None)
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


def name_of(data: StationData, station: str | None) -> str:
    """As a sweep would call it."""
    return station or next((path.stem for path in paths_of(data)), "station")


def _shared_s(one: Record, other: Record) -> int:
    return int(min(one.times[-1], other.times[-1]) - max(one.times[0], other.times[0]))


def record_of(data: StationData, options: ReadOptions) -> Record:
    if isinstance(data, Record):
        return data
    if is_frame(data):
        return read_frame(data, options)
    return read_record(paths_of(data), options)


def paths_of(data: StationData) -> list[Path]:
    """The files that hold a station: none, for one that is in memory."""
    if isinstance(data, Record) or is_frame(data):
        return []
    try:
        return [Path(each).expanduser() for each in listed(data)]
    except TypeError:
        raise InputError(
            f"a station is a path, a list of paths or a DataFrame, not {type(data).__name__}"
        ) from None
