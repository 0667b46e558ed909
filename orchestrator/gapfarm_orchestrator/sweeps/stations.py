"""Turns each of a sweep's stations into the series that its models will face."""

import numpy as np

from gapfarm.data import network
from gapfarm.data.grid import to_series
from gapfarm.data.record import Record
from gapfarm.data.reference.aligned import AlignedReference
from gapfarm.data.reference.aligning import reference_over
from gapfarm.data.series import Series
from gapfarm.data.span import between, most_complete
from gapfarm.data.variables import STANDARD, WIND
from gapfarm.durations import DAY_S
from gapfarm.errors import InputError, at, unknown
from gapfarm.gaps.drawing import past_gaps
from gapfarm.gaps.scenario import History, check_blocks
from gapfarm.models import catalogue
from gapfarm.store.sweeps import TEST, neighbours_of
from gapfarm.sweep.spec import DEFAULT_VARIABLES, SweepSpec, Tune
from gapfarm_orchestrator.sweeps.protocols import StationSeries, arrange

_MOST_WITHHELD = 2 / 3
"""Of a variable, the most that the test masks of one search may add up to. They also overlap."""


def prepare(
    spec: SweepSpec, records: dict[str, Record]
) -> tuple[SweepSpec, dict[str, StationSeries]]:
    """Each target's series, checked, and the spec with what the data had to settle."""
    together = spec.neighbours or (spec.fit is not None and spec.fit.on != "past")
    if together and len(records) < 2:
        raise InputError(f"{'neighbours' if spec.neighbours else 'fit'} needs two stations or more")
    records = network.on_one_clock(records) if together else records
    whole = _gridded(spec, records, together)
    spec = spec.model_copy(update={"variables": next(iter(whole.values())).variables})
    _check_names(spec, whole)
    spec, stations = arrange(spec, _in_period(spec, whole, together))
    for name, station in stations.items():
        with at(f'station "{name}"'):
            if reference := records[name].reference:
                _add_reference(station, reference)
            if any(isinstance(scenario, History) for scenario in spec.gaps):
                station["history"] = whole[name]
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
        room_s = min(_MOST_WITHHELD * observed_s, observed_s - tune.hidden_s - DAY_S)
        test_s = max(scenario.hidden_s(observed_s) for scenario in spec.gaps)
        repeats = min(repeats, max(1, int(room_s / test_s)))
    return tune.model_copy(update={"pool": pool, "repeats_together": repeats})


def _add_reference(station: StationSeries, reference: AlignedReference) -> None:
    """Its columns follow any neighbours', so models see them and no mask or score does."""
    for part in station.keys() - set(map(neighbours_of, station)):
        around = (station.get(neighbours_of(part)), reference_over(reference, station[part]))
        station[neighbours_of(part)] = network.side_by_side([each for each in around if each])


def _gridded(spec: SweepSpec, records: dict[str, Record], together: bool) -> dict[str, Series]:
    least_s = max(spec.step, *(record.step_s * together for record in records.values()))
    gridded = {}
    for name, record in records.items():
        with at(f'station "{name}"'):
            gridded[name] = to_series(record, max(least_s, record.step_s))
    variables = spec.variables or _common_variables(gridded)
    for name, series in gridded.items():
        with at(f'station "{name}"'):
            _check_present(variables, series, records[name])
    selected = {name: series.select(variables) for name, series in gridded.items()}
    _check_same_units(selected)
    return selected


def _in_period(spec: SweepSpec, whole: dict[str, Series], together: bool) -> dict[str, Series]:
    if together:
        shared = network.common_period(whole)
        with at("the stations' common period"):
            period = _chosen(spec, network.side_by_side(list(shared.values())))
        return {name: network.over(series, period) for name, series in shared.items()}
    cut = {}
    for name, series in whole.items():
        with at(f'station "{name}"'):
            cut[name] = _chosen(spec, series)
    return cut


def _chosen(spec: SweepSpec, series: Series) -> Series:
    series = between(series, spec.start, spec.end)
    return most_complete(series, spec.span) if spec.span else series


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


def _check_same_units(stations: dict[str, Series]) -> None:
    """Errors in physical units are averaged over stations, and models carried between them."""
    (first, reference), *others = stations.items()
    for name, series in others:
        for variable, one, other in zip(
            series.variables, reference.units, series.units, strict=True
        ):
            if one != other:
                raise InputError(
                    f'{variable} is in {one or "no stated unit"} at "{first}" and in '
                    f'{other or "no stated unit"} at "{name}"; state its unit for each station: '
                    f'{{ files = "...", units = {{ {variable} = "UNIT" }} }}'
                )


def _check_names(spec: SweepSpec, stations: dict[str, Series]) -> None:
    if spec.fit and spec.fit.station and spec.fit.station not in stations:
        raise InputError(f"fit.station: {unknown('station', spec.fit.station, stations)}")
    for variable in spec.acceptance.keys() - {*STANDARD, *(spec.variables or ())}:
        raise InputError(f"acceptance: {unknown('variable', variable, spec.variables or ())}")


def _check_station(spec: SweepSpec, station: StationSeries) -> None:
    test, tune = station[TEST], spec.tune
    _check_varied(test)
    for scenario in spec.gaps:
        scenario.check_room(test, tune.hidden_s if tune and not spec.fit else 0)
        if isinstance(scenario, History) and not past_gaps(scenario, station["history"]):
            raise InputError("it has never had a gap, so it has no history of them to draw from")
    if spec.fit:
        with at(f"its training stretch ({spec.fit.label})"):
            _check_varied(station["train"])
    for part in ("validation", "check"):
        if tune and part in station:
            with at(f"its {part} stretch"):
                check_blocks(station[part], 0, tune.block if "check" in station else tune.hidden_s)
    for model in map(catalogue.entry, spec.models):
        model.check_window(spec.window, test.step_s)


def _check_varied(series: Series) -> None:
    for variable, column in zip(series.variables, series.values.T, strict=True):
        observed = column[np.isfinite(column)]
        if not len(observed):
            raise InputError(f"{variable} is empty in the chosen period")
        if np.ptp(observed) <= 1e-9 * np.abs(observed).max():
            raise InputError(f"{variable} is constant ({observed[0]:g}), so it has no z-scores")
