"""Which budgets a model breaks, for the ranking and the race alike."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from gapfarm.criteria import CRITERIA, by_variable
from gapfarm.errors import InputError, unknown
from gapfarm.wording import argument
from gapfarm_mcdm.matrix import Matrix
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.results.arrays import ResultArrays


@dataclass(frozen=True)
class Breach:
    model: str
    what: str
    """A criterion, or the variable whose MAE is too high."""
    value: float
    limit: float
    unit: str
    station: str | None


def find_breach(
    model: str, criterion: str, limit: float, readings: Iterable[tuple[str | None, float]]
) -> Breach | None:
    """A budget must hold at every station. Each reading is a job's station and value."""
    row = CRITERIA[criterion]
    by_station = defaultdict(list)
    for station, value in readings:
        by_station[station].append(value)
    demands = {
        station: max(map(row.judged, values)) if row.peak else row.judged(fmean(values))
        for station, values in by_station.items()
    }
    over = [station for station, demand in demands.items() if demand > limit]
    if not over:
        return None
    worst = max(reversed(over), key=demands.__getitem__)
    return Breach(model, criterion, demands[worst], limit, row.symbol, worst)


def breaches_in_matrix(matrix: Matrix, preferences: Preferences) -> list[Breach]:
    if preferences.error_budgets or preferences.variable_budgets:
        raise InputError(
            f"a matrix has no errors by variable; limit its MAE with {argument('max_mae')}"
        )
    found = []
    for name, limit in preferences.limits.items():
        if name not in matrix.criteria:
            raise InputError(f"{name} was not measured, so a budget for it cannot be checked")
        for model in matrix.models:
            found.append(find_breach(model, name, limit, [(None, matrix.row(model)[name])]))
    return list(filter(None, found))


def breaches_in_sweep(arrays: ResultArrays, preferences: Preferences) -> list[Breach]:
    """Each model's worst breach of each budget."""
    found = []
    for name, limit in preferences.limits.items():
        arrays.require(name, "a budget for it cannot be checked")
        over = _breaches(_with_fill_overhead(arrays) if name == "ram_mb" else arrays, name, limit)
        measured_once = preferences.as_deployed and CRITERIA[name].kind == "cost"
        found += [replace(breach, station=None) for breach in over] if measured_once else over
    for variable, limit in preferences.error_budgets.items():
        if variable not in arrays.error_units:
            raise InputError(unknown("variable", variable, arrays.error_units))
        unit = arrays.error_units[variable] or ""
        over = _breaches(arrays.of_variable(variable, in_units=True), "mae", limit)
        found += [replace(breach, what=variable, unit=unit) for breach in over]
    for name, limit in preferences.variable_budgets.items():
        found += _variable_breaches(arrays, name, limit)
    return sorted(found, key=lambda breach: breach.value)


def _with_fill_overhead(arrays: ResultArrays) -> ResultArrays:
    """A model is of no use on a board that has room for it, but not for the fill that runs it."""
    overhead = [arrays.fill_overhead_mb.get(case.station, 0) for case in arrays.cases]
    return replace(arrays, metrics={"ram_mb": arrays.metrics["ram_mb"] + overhead})


def _breaches(arrays: ResultArrays, criterion: str, limit: float) -> list[Breach]:
    stations = [case.station for case in arrays.cases]
    found = (
        find_breach(model, criterion, limit, zip(stations, values, strict=True))
        for model, values in zip(arrays.models, arrays.metrics[criterion].tolist(), strict=True)
    )
    return list(filter(None, found))


def _variable_breaches(arrays: ResultArrays, name: str, limit: float) -> Iterator[Breach]:
    """A station with no rain in its gaps has no ratio, yet rain made up there must count.

    So the budget must hold for the stations together too.
    """
    parts = by_variable(name)
    if parts is None or (parts[0], parts[1].name) not in arrays.fractions:
        return
    variable, row = parts
    unit = "" if row.is_ratio else arrays.units[variable] or ""
    places = [*((each, arrays.at_station(each)) for each in arrays.stations), (None, arrays)]
    demands = np.array([row.judged(local.pooled(variable, row.name)) for _, local in places])
    for model, own in zip(arrays.models, np.nan_to_num(demands).round(12).T, strict=True):
        if own.max() > limit:
            yield Breach(model, name, float(own.max()), limit, unit, places[own.argmax()][0])
