"""The one way in for stations: from what a user gives to named, checked records.

The commands, the Python API, sweeps and the page all load stations here, so that a file has the
same name, options, marks and flags by every route.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from gapfarm.data.quality.checks import QualityOptions, check_stations
from gapfarm.data.quality.marks import Mark, read_marks
from gapfarm.data.quality.offsets import SHARED_DAYS
from gapfarm.data.read_options import ReadOptions
from gapfarm.data.reading import only_station, read_frame, read_records, stem_of
from gapfarm.data.reading.stored import as_stated, variable_headed
from gapfarm.data.record import Record
from gapfarm.data.reference import with_reference
from gapfarm.data.series import Alignment
from gapfarm.durations import DAY_S
from gapfarm.errors import InputError, at
from gapfarm.files import PathLike
from gapfarm.forms import from_arguments, listed
from gapfarm.imports import is_frame
from gapfarm.wording import either

if TYPE_CHECKING:
    import pandas as pd

    from gapfarm.data.reference_files import Reference

StationData: TypeAlias = "PathLike | Sequence[PathLike] | pd.DataFrame | Record"
"""One station: its file, its several files, a DataFrame, or a stored one or its name."""

OPTIONS = ("neighbours", "reference", *ReadOptions.model_fields, *QualityOptions.model_fields)
"""The keywords that `Loader.of` takes."""

_IN_A_SWEEP = ', or in a sweep file name it with { files = "...", name = "..." }'


@dataclass(frozen=True, eq=False)
class Station:
    """A station as the user gives it, before it is read."""

    data: StationData
    name: str | None = None
    """By default, as its first file is called."""
    reading: ReadOptions = field(default_factory=ReadOptions)
    reference: Sequence[StationData] = ()
    is_neighbour: bool = False
    """It only helps to check and to fill the others."""
    may_be_several: bool = False
    """A table with a column of stations gives each of them, and is not refused."""


@dataclass(frozen=True, eq=False)
class Loader:
    """Reads the stations that a user has named, and checks each against the others."""

    stations: Sequence[Station]
    """The neighbours come last."""
    quality: QualityOptions = field(default_factory=QualityOptions)
    marks_file: Path | None = None
    """Where the marks of `quality` were read from."""
    stored: Callable[[str], Record | None] = lambda name: None
    """Finds a stored station, for a name that is no file."""

    @classmethod
    def of(
        cls,
        *stations: Station,
        neighbours: Sequence[StationData] = (),
        reference: Any = None,
        marks: Any = None,
        skip_checks: Any = None,
        **reading: Any,
    ) -> "Loader":
        """From the keywords of the API, which hold for all of `stations`."""
        options = from_arguments(ReadOptions, reading)
        own = options.as_defaults() if len(stations) > 1 else options
        reference = () if reference is None else listed(reference)
        given = [replace(station, reading=own, reference=reference) for station in stations]
        given += [
            Station(n, reading=options.shared(), is_neighbour=True) for n in listed(neighbours)
        ]
        marks_file = Path(marks).expanduser() if isinstance(marks, str | Path) else None
        checks = {
            "marks": read_marks(marks_file) if marks_file else marks,
            "skip_checks": skip_checks,
        }
        stated = {key: value for key, value in checks.items() if value is not None}
        return cls(given, from_arguments(QualityOptions, stated), marks_file)

    @property
    def files(self) -> list[Path]:
        """Every file that is read, and so must not be written over."""
        given = [each for station in self.stations for each in (station.data, *station.reference)]
        return [path for each in (*given, self.marks_file or ()) for path in paths_of(each)]

    def read(self) -> dict[str, Record]:
        """Each station's record by name, in order and not yet checked."""
        return {name: record for name, _, record in self._named()}

    def load(
        self, alignment: Alignment | None = None, *, network: bool = False
    ) -> dict[str, Record]:
        """`read`, with each record checked against the others, and given its reference.

        A bundle remembers the `alignment` of the reference that it was fitted with. In a
        `network`, each station is a neighbour of the others.
        """
        named = list(self._named())
        own = [name for name, station, _ in named if not station.is_neighbour]
        unchecked = {name: record for name, _, record in named}
        marks = [
            _mark_for(mark, name, unchecked.get(name))
            for mark in self.quality.marks
            for name in ([mark.station] if mark.station else own)
        ]
        quality = QualityOptions(skip_checks=self.quality.skip_checks, marks=tuple(marks))
        records = check_stations(unchecked, quality)
        references: dict[tuple[Any, ...], Reference] = {}
        for name, station, _ in named[: len(own)]:
            around = {n: r for n, r in records.items() if n != name and (network or n not in own)}
            records[name] = _with_overlap_notes(records[name], around)
            if station.reference:
                with at(f'station "{name}": reference' if own[1:] else "reference"):
                    reference = _reference(station.reference, references)
                    records[name] = with_reference(records[name], reference, alignment)
        return records

    def name_of(self, station: Station) -> str:
        """As far as that can be told without reading it. One that has no name gets an empty one."""
        stems = map(stem_of, paths_of(station.data))
        return station.name or station.reading.station or next(stems, "")

    def record_of(self, data: StationData) -> Record | None:
        """The stored station that `data` is or names, if it does."""
        if isinstance(data, Record):
            return data
        paths = paths_of(data)
        return self.stored(str(paths[0])) if len(paths) == 1 and not paths[0].exists() else None

    def _named(self) -> Iterator[tuple[str, Station, Record]]:
        taken: dict[str, Station] = {}
        for place, station in enumerate(self.stations):
            for name, record in self._records(station).items():
                if station.is_neighbour:
                    number = sum(each.is_neighbour for each in self.stations[: place + 1])
                    name = _neighbours_name(name, number, station, taken)
                elif (name := name or "station") in taken:
                    raise InputError(
                        f'two stations are called "{name}"; rename one of their files'
                        + either(python=_IN_A_SWEEP, command_line=_IN_A_SWEEP, page="")
                    )
                taken[name] = station
                yield name, station, record

    def _records(self, station: Station) -> dict[str, Record]:
        """By name, which is empty for a station that has none."""
        data, reading, name = station.data, station.reading, station.name
        if record := self.record_of(data):
            name = name or next(map(str, paths_of(data)), "")
            return {name: as_stated(record, reading)}
        if is_frame(data):
            return {name or reading.station or "": read_frame(data, reading)}
        records = read_records(paths_of(data), reading)
        if station.may_be_several and not name:
            return records
        with at(paths_of(data)[0]):
            return {name or next(iter(records)): only_station(records)}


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


def _mark_for(mark: Mark, station: str, record: Record | None) -> Mark:
    """A mark may call radiation or soil by the heading of its column."""
    variable = variable_headed(record, mark.variable) if record and mark.variable else None
    return mark.model_copy(update={"station": station, "variable": variable or mark.variable})


def _neighbours_name(name: str, number: int, station: Station, taken: Mapping[str, Station]) -> str:
    """Files of one name in two folders are told apart by their number."""
    if name in taken and paths_of(taken[name].data) == paths_of(station.data) != []:
        raise InputError(f'"{name}" is given twice: as a station or a neighbour already')
    return name if name and name not in taken else f"{name or 'neighbour'} {number}"


def _with_overlap_notes(station: Record, neighbours: Mapping[str, Record]) -> Record:
    def shared_s(other: Record) -> int:
        ends, starts = (station.times[-1], other.times[-1]), (station.times[0], other.times[0])
        return int(min(ends) - max(starts))

    notes = [
        f'neighbour "{name}" shares under {SHARED_DAYS} days with the station, too few to check it'
        for name, each in neighbours.items()
        if shared_s(each) + station.step_s < SHARED_DAYS * DAY_S
    ]
    return replace(station, notes=(*station.notes, *notes))


def _reference(
    parts: Sequence[StationData], known: dict[tuple[Any, ...], "Reference"]
) -> "Reference":
    """Stations that share a reference have it read once."""
    from gapfarm.data.reference_files import read_reference  # it imports pandas

    given = [next(iter(paths_of(each)), each) for each in parts]
    key = tuple(each if isinstance(each, Path) else id(each) for each in given)
    if key not in known:
        known[key] = read_reference(given)
    return known[key]
