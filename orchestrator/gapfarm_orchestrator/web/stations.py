"""The first step of Fill and of Launch: what each uploaded file is, and how it is read.

The address holds each file's own settings under keys that end in its name, such as
`time_zone@ridge.csv` and `units.air_temp@ridge.csv`. Its `role` is "reference", or the name of the
file whose station it continues. Without one, it is a station.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gapfarm.data.inspection import Summary
from gapfarm.data.loading import Loader, Station
from gapfarm.data.read_options import Doubt, ReadOptions
from gapfarm.data.record import Record
from gapfarm.errors import InputError
from gapfarm.forms import from_arguments
from gapfarm.wording import storable
from gapfarm_orchestrator.api.drawn import Picture, flagged_picture
from gapfarm_orchestrator.api.farm import Farm
from gapfarm_orchestrator.api.stations import first_values
from gapfarm_orchestrator.web.uploads import Upload

REFERENCE = "reference"
NO_COLUMN = "(none)"
"""As a variable's column: the variable is left out."""
_MOST_DRAWN = 12


@dataclass(frozen=True)
class StationFiles:
    """A file with any that continue it, and the settings of the first, which hold for them all."""

    uploads: tuple[Upload, ...]
    settings: tuple[tuple[str, str], ...]

    @property
    def paths(self) -> list[Path]:
        return [upload.path for upload in self.uploads]

    @property
    def file_name(self) -> str:
        return self.uploads[0].path.name

    @property
    def reading(self) -> dict[str, Any]:
        """As keywords of `gapfarm.read`."""
        given = dict(self.settings)
        options: dict[str, Any] = {
            key: given[key]
            for key in ("time_zone", "date_order", "station", "site")
            if key in given
        }
        for key, text in given.items():
            option, _, variable = key.partition(".")
            if option in ("columns", "units") and variable:
                options.setdefault(option, {})[variable] = "" if text == NO_COLUMN else text
        if "time_of_day" in given and "columns.timestamp" in given:
            options["columns"]["timestamp"] += f"+{given['time_of_day']}"
        return options

    def station(self, *, may_be_several: bool) -> Station:
        reading = from_arguments(ReadOptions, self.reading)
        several = may_be_several and len(self.uploads) == 1
        return Station(self.paths, dict(self.settings).get("name"), reading, may_be_several=several)


@dataclass(frozen=True)
class Selection:
    """All the files, sorted by their roles."""

    stations: tuple[StationFiles, ...]
    reference: tuple[Upload, ...]

    @classmethod
    def of(cls, uploads: Sequence[Upload], query: Mapping[str, str]) -> "Selection":
        roles = {each.path.name: query.get(f"role@{each.path.name}", "") for each in uploads}
        # A file that continues one that is gone, or that is no station, is a station itself.
        firsts = {name for name, role in roles.items() if role != REFERENCE and role not in roles}
        groups: dict[str, list[Upload]] = {name: [] for name in roles if name in firsts}
        reference = []
        for upload, (name, role) in zip(uploads, roles.items(), strict=True):
            if role == REFERENCE:
                reference.append(upload)
            elif role in firsts:
                groups[role].append(upload)
            else:
                groups.setdefault(name, []).insert(0, upload)
        stations = (StationFiles(tuple(own), _settings(query, n)) for n, own in groups.items())
        return cls(tuple(stations), tuple(reference))

    @property
    def folder(self) -> Path:
        return (self.stations[0].uploads if self.stations else self.reference)[0].path.parent

    def loader(self, stations: Sequence[Station], to_fill: int | None) -> Loader:
        """With the place of a station `to_fill`, the others are its neighbours."""
        reference = [upload.path for upload in self.reference]
        own = [
            replace(station, reference=reference)
            for place, station in enumerate(stations)
            if to_fill in (None, place)
        ]
        neighbours = [
            replace(station, is_neighbour=True)
            for place, station in enumerate(stations)
            if to_fill not in (None, place)
        ]
        return Loader([*own, *neighbours])


def _settings(query: Mapping[str, str], file_name: str) -> tuple[tuple[str, str], ...]:
    own = ((key.partition("@"), storable(text).strip()) for key, text in sorted(query.items()))
    return tuple(
        (key, text) for (key, _, of), text in own if of == file_name and text and key != "role"
    )


@dataclass
class Reading:
    """How one `StationFiles` was read."""

    columns: dict[str, str] = field(default_factory=dict)
    """The first values under each heading."""
    error: InputError | None = None
    summaries: dict[str, Summary] = field(default_factory=dict)
    """By name. A table may hold several stations."""
    pictures: dict[str, Picture] = field(default_factory=dict)

    @property
    def doubts(self) -> list[Doubt]:
        """The notes that the viewer can settle by choosing among candidates."""
        notes = (note for summary in self.summaries.values() for note in summary.notes)
        return list(dict.fromkeys(note for note in notes if isinstance(note, Doubt)))


@dataclass(frozen=True)
class Inspection:
    readings: dict[str, Reading]
    """By the name of each station's first file."""
    error: InputError | None
    """What is wrong with the files together, or with the reference."""

    @property
    def is_sound(self) -> bool:
        return not (self.error or any(each.error for each in self.readings.values()))


def inspect_all(_: Farm, selection: Selection, to_fill: int | None = None) -> Inspection:
    """Each file is read alone, so that a bad one hides no other. Then all are checked together."""
    readings = {each.file_name: Reading() for each in selection.stations}
    records: dict[str, dict[str, Record]] = {}
    for each in selection.stations:
        reading = readings[each.file_name]
        with suppress(InputError):  # Reading it, below, says why.
            reading.columns = first_values(each.paths[0])
        try:
            with hiding(selection.folder):
                records[each.file_name] = Loader(
                    [each.station(may_be_several=to_fill is None)]
                ).read()
        except InputError as error:
            reading.error = error

    checked, together = {}, None
    try:
        with hiding(selection.folder):
            if not selection.stations:
                raise InputError("a reference fills nothing alone; add a station's file")
            if len(records) == len(readings):
                stations = [Station(r, name) for own in records.values() for name, r in own.items()]
                checked = selection.loader(stations, to_fill).load()
    except InputError as error:
        together = error

    for file_name, own in records.items():
        for name, record in own.items():
            found = checked.get(name) or Loader([Station(record, name)]).load()[name]
            readings[file_name].summaries[name] = Summary.of(found)
            if to_fill is None and sum(len(r.pictures) for r in readings.values()) < _MOST_DRAWN:
                with suppress(InputError):  # It has no reading to draw, as its summary shows.
                    readings[file_name].pictures[name] = flagged_picture(found, name)
    return Inspection(readings, together)


@contextmanager
def hiding(folder: Path) -> Iterator[None]:
    """A message calls a file by its name, since its folder means nothing to whoever sent it."""
    try:
        yield
    except InputError as error:
        error.args = (str(error).replace(str(folder / "_")[:-1], ""),)
        raise
