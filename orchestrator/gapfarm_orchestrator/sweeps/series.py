"""Finds a sweep's stations, and turns each into the series that its models will face.

A station is a file, or a record that is stored on the farm.
"""

import glob
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from gapfarm.data import grid
from gapfarm.data.grid import to_series
from gapfarm.data.loading import Loader, Station
from gapfarm.data.reading.stored import under_headings
from gapfarm.data.record import Record
from gapfarm.data.reference import reference_over
from gapfarm.data.series import AlignedReference, Series
from gapfarm.data.span import between, most_alike, most_complete
from gapfarm.data.variables import STANDARD, WIND
from gapfarm.durations import DAY_S
from gapfarm.errors import InputError, at, unknown
from gapfarm.gaps.drawing import past_gaps
from gapfarm.gaps.scenario import Blocks, History, check_blocks
from gapfarm.jobs import default_window_s
from gapfarm.store.database import Database
from gapfarm.store.stations import load_station, station_names
from gapfarm.store.sweeps import TEST, WHOLE, neighbours_of
from gapfarm.sweep_spec import DEFAULT_VARIABLES, PAPER_VARIABLES, Source, SweepSpec, Tune
from gapfarm.wording import in_sweep_file
from gapfarm_orchestrator.sweeps.protocols import StationSeries, arrange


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


_MOST_WITHHELD = 2 / 3
"""Of a variable, the most that the test masks of one search may add up to. They also overlap."""


def prepare(
    spec: SweepSpec, records: dict[str, Record]
) -> tuple[SweepSpec, dict[str, StationSeries]]:
    """Each target's series, checked, and the spec with what the data had to settle."""
    together = spec.neighbours or (spec.fit is not None and spec.fit.on != "past")
    if together and len(records) < 2:
        raise InputError(f"{'neighbours' if spec.neighbours else 'fit'} needs two stations or more")
    records = {name: under_headings(each, spec.variables or ()) for name, each in records.items()}
    records = grid.on_one_clock(records) if together else records
    whole = _gridded(spec, records, together)
    variables = spec.variables or _default_variables(spec, whole)
    chosen = _in_period(spec, _selected(variables, whole, records), together)
    chosen = _with_varied_only(chosen, alike=spec.fit is not None and spec.fit.on != "past")
    if not spec.variables:
        variables = tuple(v for v in variables if any(v in s.variables for s in chosen.values()))
    spec = spec.model_copy(update={"variables": variables, **_window(spec, chosen)})
    _check_names(spec, whole)
    spec, stations = arrange(spec, chosen)
    if spec.tune and not _has_room_to_validate(spec, stations):
        spec = spec.model_copy(update={"tune": spec.tune.model_copy(update={"gaps": "blocks"})})
    for name, station in stations.items():
        with at(f'station "{name}"'):
            if reference := records[name].reference:
                _add_reference(station, reference)
            if any(isinstance(scenario, History) for scenario in spec.gaps):
                station["history"] = whole[name].select(station[TEST].variables)
            station[WHOLE] = _as_filled(whole[name], station[TEST].variables)
            _check_station(spec, station)
    if spec.tune:
        spec = spec.model_copy(update={"tune": _pooled(spec.tune, spec, stations, together)})
    return spec, stations


def _pooled(
    tune: Tune, spec: SweepSpec, stations: dict[str, StationSeries], together: bool
) -> Tune:
    """Stations that see each other's readings see each other's test cells, so they search apart."""
    pool = "repeats" if together and tune.pool == "stations" else tune.pool
    repeats = spec.repeats if tune.pooled else 1
    for station in () if spec.fit else stations.values():  # [fit] tunes on a stretch of its own
        test = station[TEST]
        observed_s = np.isfinite(test.values).sum(axis=0).min() * test.step_s
        tuning_s = max(tune.hidden_s(scenario, observed_s) for scenario in spec.gaps)
        room_s = min(_MOST_WITHHELD * observed_s, observed_s - tuning_s - DAY_S)
        test_s = max(scenario.hidden_s(observed_s) for scenario in spec.gaps)
        repeats = min(repeats, max(1, int(room_s / test_s)))
    return tune.model_copy(update={"pool": pool, "repeats_together": repeats})


def _add_reference(station: StationSeries, reference: AlignedReference) -> None:
    """Its columns follow any neighbours', so models see them and no mask or score does."""
    for part in station.keys() - set(map(neighbours_of, station)):
        around = (station.get(neighbours_of(part)), reference_over(reference, station[part]))
        station[neighbours_of(part)] = grid.side_by_side([each for each in around if each])


def _gridded(spec: SweepSpec, records: dict[str, Record], together: bool) -> dict[str, Series]:
    least_s = max(spec.step, *(record.step_s * together for record in records.values()))
    gridded = {}
    for name, record in records.items():
        with at(f'station "{name}"'):
            gridded[name] = to_series(record, max(least_s, record.step_s))
    return gridded


def _default_variables(spec: SweepSpec, stations: dict[str, Series]) -> tuple[str, ...]:
    """A daily record's extremes stand in for temperature. A station with none adds its own."""
    if not spec.as_fill:
        return _common_variables(stations)
    found = [
        name for name in DEFAULT_VARIABLES if any(name in s.variables for s in stations.values())
    ]
    for series in stations.values():
        if "air_temp" not in series.variables:
            found += [name for name in ("air_temp_max", "air_temp_min") if name in series.variables]
        if set(series.variables).isdisjoint(found):
            found += [name for name in series.variables if name in STANDARD] or series.variables
    return tuple(dict.fromkeys(found))


def _common_variables(stations: dict[str, Series]) -> tuple[str, ...]:
    common = tuple(
        variable
        for variable in PAPER_VARIABLES
        if all(variable in series.variables for series in stations.values())
    )
    if not common:
        have = "; ".join(f"{name} has {', '.join(s.variables)}" for name, s in stations.items())
        key = in_sweep_file("`variables`", page="“Variables”")
        raise InputError(
            f"none of {', '.join(PAPER_VARIABLES)} is at every station, "
            f"so the sweep must name its {key} ({have})"
        )
    return common


def _selected(
    variables: tuple[str, ...], whole: dict[str, Series], records: dict[str, Record]
) -> dict[str, Series]:
    """Each station with those of the variables that it has. One that none has is a mistake."""
    selected = {}
    for name, series in whole.items():
        present = [variable for variable in variables if variable in series.variables]
        for variable in variables:
            if not present or not any(variable in each.variables for each in whole.values()):
                with at(f'station "{name}"'):
                    raise InputError(_why_absent(variable, series, records[name]))
        selected[name] = series.select(present)
    _check_same_units(selected)
    return selected


def _why_absent(variable: str, series: Series, record: Record) -> str:
    if variable == "wind_dir":
        return f"wind_dir wraps around at north; choose {' and '.join(WIND)} instead"
    if variable in record.columns:
        return f"{variable} is empty: it has no valid reading"
    if variable in WIND:
        return f"{variable} is absent: it needs readings of wind_speed and wind_dir"
    return f"{variable} is absent: {unknown('variable', variable, series.variables)}"


def _check_same_units(stations: dict[str, Series]) -> None:
    """Errors in physical units are averaged over stations, and models carried between them."""
    first_seen: dict[str, tuple[str, str | None]] = {}
    for name, series in stations.items():
        for variable, other in zip(series.variables, series.units, strict=True):
            first, one = first_seen.setdefault(variable, (name, other))
            if one != other:
                how = in_sweep_file(
                    f'{{ files = "...", units = {{ {variable} = "UNIT" }} }}',
                    page="see “Correct the reading”",
                )
                raise InputError(
                    f'{variable} is in {one or "no stated unit"} at "{first}" and in '
                    f'{other or "no stated unit"} at "{name}"; '
                    f"state its unit for each station: {how}"
                )


def _in_period(spec: SweepSpec, whole: dict[str, Series], together: bool) -> dict[str, Series]:
    if together:
        shared = grid.common_period(whole)
        with at("the stations' common period"):
            period = between(grid.side_by_side(list(shared.values())), spec.start, spec.end)
            period = most_complete(period, spec.span) if spec.span else period
        return {name: grid.over(series, period) for name, series in shared.items()}
    periods, apart = {}, {}
    for name, series in whole.items():
        with at(f'station "{name}"'):
            periods[name] = period = between(series, spec.start, spec.end)
            apart[name] = most_complete(period, spec.span) if spec.span else period
    return most_alike(periods, spec.span) if spec.span and spec.as_fill else apart


def _with_varied_only(stations: dict[str, Series], *, alike: bool) -> dict[str, Series]:
    """Without what is constant or empty in the period, and so has no z-scores.

    Stations must be `alike` in their variables if a model is carried from one to another.
    """
    varied = {}
    for name, series in stations.items():
        faults = _why_not_varied(series)
        varied[name] = [variable for variable in series.variables if variable not in faults]
        if not varied[name]:
            raise InputError(f'station "{name}": {next(iter(faults.values()))}')
    if alike:
        first, *others = varied.values()
        common = [variable for variable in first if all(variable in each for each in others)]
        if not common:
            raise InputError("fit: no variable varies at every station")
        varied = dict.fromkeys(varied, common)
    return {name: series.select(varied[name]) for name, series in stations.items()}


def _as_filled(whole: Series, scored: tuple[str, ...]) -> Series:
    return whole.select([name for name in whole.variables if name in STANDARD or name in scored])


def _window(spec: SweepSpec, stations: dict[str, Series]) -> dict[str, int]:
    """A day is too short a window for a record of a few steps a day, or of one."""
    window_s = default_window_s(max(series.step_s for series in stations.values()))
    if not spec.as_fill or "window" in spec.model_fields_set or window_s <= spec.window:
        return {}
    stride_s = spec.stride if "stride" in spec.model_fields_set else window_s // 4
    return {"window": window_s, "stride": stride_s}


def _check_names(spec: SweepSpec, stations: dict[str, Series]) -> None:
    if spec.fit and spec.fit.station and spec.fit.station not in stations:
        raise InputError(f"fit.station: {unknown('station', spec.fit.station, stations)}")
    for variable in spec.acceptance.keys() - {*(spec.variables or ())}:
        if variable not in STANDARD:
            raise InputError(f"acceptance: {unknown('variable', variable, spec.variables or ())}")


def _has_room_to_validate(spec: SweepSpec, stations: dict[str, StationSeries]) -> bool:
    """Where a second block as long as the test's does not fit, a shorter one is next best."""
    if all(isinstance(scenario, Blocks) for scenario in spec.gaps):
        try:
            for station in stations.values():
                _check_room(spec, station)
        except InputError:
            return False
    return True


def _check_station(spec: SweepSpec, station: StationSeries) -> None:
    _check_room(spec, station)
    for scenario in spec.gaps:
        if isinstance(scenario, History) and not past_gaps(scenario, station["history"]):
            raise InputError("it has never had a gap, so it has no history of them to draw from")
    if spec.fit:
        with at(f"its training stretch ({spec.fit.label})"):
            for fault in _why_not_varied(station["train"]).values():
                raise InputError(fault)
    for model in map(spec.entry, spec.models):
        model.check_window(spec.window, station[TEST].step_s)


def _check_room(spec: SweepSpec, station: StationSeries) -> None:
    test, tune = station[TEST], spec.tune
    for scenario in spec.gaps:
        observed_s = np.isfinite(test.values).sum(axis=0).min() * test.step_s
        scenario.check_room(
            test, tune.hidden_s(scenario, observed_s) if tune and not spec.fit else 0
        )
        for part in ("validation", "check"):
            if tune and part in station:
                with at(f"its {part} stretch"):
                    masks_s = tune.hidden_s(scenario, station[part].duration_s)
                    check_blocks(station[part], 0, masks_s // 2 if "check" in station else masks_s)
                    if tune.gaps == "test":
                        scenario.check_room(station[part])


def _why_not_varied(series: Series) -> dict[str, str]:
    """For each variable that is empty or constant."""
    faults = {}
    for variable, column in zip(series.variables, series.values.T, strict=True):
        observed = column[np.isfinite(column)]
        if not len(observed):
            faults[variable] = f"{variable} is empty in the chosen period"
        elif np.ptp(observed) <= 1e-9 * np.abs(observed).max():
            faults[variable] = f"{variable} is constant ({observed[0]:g}), so it has no z-scores"
    return faults
