"""Finds a sweep's stations, among files and stored records, and has them loaded."""

import glob
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gapfarm.data.loading import Loader, Station
from gapfarm.data.record import Record
from gapfarm.errors import InputError, at, unknown
from gapfarm.store.database import Database
from gapfarm.store.stations import load_station, station_names
from gapfarm.sweep_spec import Source, SweepSpec


def find_records(db: Database, spec: SweepSpec, folder: Path) -> dict[str, Record]:
    """Each station's record by name, checked against the others. Paths are relative to `folder`."""
    stations: list[Station] = []
    for index, source in enumerate(spec.stations):
        patterns = source.reference or spec.reference
        reference = [p for each in patterns for p in _matching(each, folder) or [folder / each]]
        with at(f"stations[{index}]"):
            found = list(_stations(db, source, folder))
        reading = spec.read_options(source, is_one_station=len(found) == 1)
        stations += [replace(each, reading=reading, reference=reference) for each in found]
    return Loader(stations, spec).load()


def _stations(db: Database, source: Source, folder: Path) -> Iterator[Station]:
    paths: list[Path] = []
    for pattern in source.files:
        if found := _matching(pattern, folder):
            paths += found
        elif source.files == (pattern,) and pattern in station_names(db):
            yield Station(load_station(db, pattern), source.name or pattern)
        else:
            beside = [str(Path(pattern).with_name(p.name)) for p in _beside(pattern, folder)]
            raise InputError(unknown("file or stored station", pattern, beside + station_names(db)))
    if paths and source.name:
        yield Station(paths, source.name)
    else:
        yield from (Station(path, may_be_several=True) for path in paths)


def _matching(pattern: str, folder: Path) -> list[Path]:
    path = Path(pattern).expanduser()
    if (folder / path).is_file():  # before globbing, for a name with brackets in it
        return [folder / path]
    matches = glob.glob(str(path), root_dir=folder, recursive=True)  # noqa: PTH207
    return [folder / match for match in sorted(matches) if (folder / match).is_file()]


def _beside(pattern: str, folder: Path) -> list[Path]:
    suffix = Path(pattern).suffix
    return list((folder / pattern).parent.glob(f"*{glob.escape(suffix)}")) if suffix else []
