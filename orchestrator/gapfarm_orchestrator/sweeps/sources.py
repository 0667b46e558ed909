"""Finds a sweep's stations, among files and stored records, and reads them."""

import glob
from collections.abc import Iterator
from pathlib import Path

from gapfarm.data.options import ReadOptions
from gapfarm.data.quality.checks import check_stations
from gapfarm.data.reading import read_record, read_records
from gapfarm.data.record import Record
from gapfarm.data.reference.aligning import with_reference
from gapfarm.data.reference.products import Reference, read_reference
from gapfarm.errors import InputError, at, unknown
from gapfarm.filling.carried import without_earlier_fills
from gapfarm.store.database import Database
from gapfarm.store.stations import load_station, station_names
from gapfarm.sweep.spec import Source, SweepSpec


def find_records(db: Database, spec: SweepSpec, folder: Path) -> dict[str, Record]:
    """Each station's record by name, checked against the others. Paths are relative to `folder`."""
    records: dict[str, Record] = {}
    patterns: dict[str, tuple[str, ...]] = {}
    for index, source in enumerate(spec.stations):
        with at(f"stations[{index}]"):
            for name, record in _read(db, source, spec.read_options(source), folder):
                if name in records:
                    raise InputError(
                        f'two stations are called "{name}"; '
                        'name one with { files = "...", name = "..." }'
                    )
                records[name] = without_earlier_fills(record)  # or they would be scored as truth
                patterns[name] = source.reference or spec.reference
    records = check_stations(records, spec)
    with at("reference"):
        references = {each: _reference(each, folder) for each in set(patterns.values()) if each}
    for name, record in records.items() if references else ():
        with at(f'station "{name}": reference'):
            records[name] = with_reference(record, references[patterns[name]])
    return records


def _reference(patterns: tuple[str, ...], folder: Path) -> Reference:
    found = (_matching(pattern, folder) or [folder / pattern] for pattern in patterns)
    return read_reference([path for paths in found for path in paths])


def _read(
    db: Database, source: Source, options: ReadOptions, folder: Path
) -> Iterator[tuple[str, Record]]:
    paths: list[Path] = []
    for pattern in source.files:
        if found := _matching(pattern, folder):
            paths += found
        elif source.files == (pattern,) and pattern in station_names(db):
            yield source.name or pattern, load_station(db, pattern)
        else:
            beside = [str(Path(pattern).with_name(p.name)) for p in _beside(pattern, folder)]
            raise InputError(unknown("file or stored station", pattern, beside + station_names(db)))
    if paths and source.name:
        yield source.name, read_record(paths, options)
    else:
        for path in paths:
            yield from read_records([path], options).items()


def _matching(pattern: str, folder: Path) -> list[Path]:
    path = Path(pattern).expanduser()
    if (folder / path).is_file():  # before globbing, for a name with brackets in it
        return [folder / path]
    matches = glob.glob(str(path), root_dir=folder, recursive=True)  # noqa: PTH207
    return [folder / match for match in sorted(matches) if (folder / match).is_file()]


def _beside(pattern: str, folder: Path) -> list[Path]:
    suffix = Path(pattern).suffix
    return list((folder / pattern).parent.glob(f"*{glob.escape(suffix)}")) if suffix else []
