"""Finds a sweep's stations, and turns each into the series that its models will face."""

import glob
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gapfarm.data.grid import to_series
from gapfarm.data.options import ReadOptions
from gapfarm.data.reading import read_record, read_records
from gapfarm.data.record import Record
from gapfarm.data.series import Series
from gapfarm.data.span import between, most_complete
from gapfarm.data.variables import WIND
from gapfarm.durations import format_duration
from gapfarm.errors import InputError, unknown
from gapfarm.models import catalogue
from gapfarm.store.database import Database
from gapfarm.store.stations import load_station, station_names
from gapfarm.sweep.file import at
from gapfarm.sweep.spec import DEFAULT_VARIABLES, Source, SweepSpec


def find_records(db: Database, spec: SweepSpec, folder: Path) -> dict[str, Record]:
    """Each station's record, by name. Paths are relative to `folder`."""
    records: dict[str, Record] = {}
    for index, source in enumerate(spec.stations):
        with at(f"stations[{index}]"):
            for name, record in _read(db, source, spec.read_options(source), folder):
                if name in records:
                    raise InputError(
                        f'two stations are called "{name}"; '
                        'name one with { files = "...", name = "..." }'
                    )
                records[name] = record
    return records


def prepare(spec: SweepSpec, records: dict[str, Record]) -> dict[str, Series]:
    """Each station on its grid, cut to the sweep's variables and period, and checked."""
    gridded = {}
    for name, record in records.items():
        with at(f'station "{name}"'):
            gridded[name] = to_series(record, max(spec.step, record.step_s))
    variables = spec.variables or _common_variables(gridded)
    stations = {}
    for name, series in gridded.items():
        with at(f'station "{name}"'):
            _check_present(variables, series, records[name])
            series = between(series.select(variables), spec.start, spec.end)
            stations[name] = most_complete(series, spec.span) if spec.span else series
            _check_usable(spec, stations[name])
    return stations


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


def _common_variables(stations: dict[str, Series]) -> tuple[str, ...]:
    common = tuple(
        variable
        for variable in DEFAULT_VARIABLES
        if all(variable in series.variables for series in stations.values())
    )
    if not common:
        have = "; ".join(f"{name} has {', '.join(s.variables)}" for name, s in stations.items())
        raise InputError(
            f"none of {', '.join(DEFAULT_VARIABLES)} is at every station, "
            f"so the sweep must name its `variables` ({have})"
        )
    return common


def _check_present(variables: tuple[str, ...], series: Series, record: Record) -> None:
    for variable in variables:
        if variable == "wind_dir":
            raise InputError(f"wind_dir wraps around at north; choose {' and '.join(WIND)} instead")
        if variable in series.variables:
            continue
        if variable in record.columns:
            raise InputError(f"{variable} is empty: it has no valid reading")
        if variable in WIND:
            raise InputError(f"{variable} is absent: it needs readings of wind_speed and wind_dir")
        raise InputError(f"{variable} is absent: {unknown('variable', variable, series.variables)}")


def _check_usable(spec: SweepSpec, series: Series) -> None:
    for variable, column in zip(series.variables, series.values.T, strict=True):
        observed = column[np.isfinite(column)]
        if not len(observed):
            raise InputError(f"{variable} is empty in the chosen period")
        if np.ptp(observed) <= 1e-9 * np.abs(observed).max():
            raise InputError(f"{variable} is constant ({observed[0]:g}), so it has no z-scores")
    for scenario in spec.gaps:
        scenario.check_room(series, spec.tune.hidden_s if spec.tune else 0)
    for model in map(catalogue.entry, spec.models):
        if series.steps(spec.window) < model.min_window_steps:
            shortest = format_duration(model.min_window_steps * series.step_s)
            raise InputError(f"at this station's step, {model.name} needs a window of {shortest}")
