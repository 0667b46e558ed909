"""Which stretch of which station is fitted on, tuned on and tested on."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from gapfarm.data import grid
from gapfarm.data.series import Series
from gapfarm.errors import at
from gapfarm.store.sweeps import TEST, neighbours_of
from gapfarm.sweep_spec import Fit, SweepSpec

StationSeries: TypeAlias = dict[str, Series]
"""A target's series, by part: see `gapfarm.store.sweeps.Parts`."""


def arrange(
    spec: SweepSpec, stations: dict[str, Series]
) -> tuple[SweepSpec, dict[str, StationSeries]]:
    """The sweep's targets, and the spec with the choices that were made for them."""
    fit = spec.fit
    if fit is None:
        targets = {name: {TEST: series} for name, series in stations.items()}
    elif fit.on == "past":
        targets = {name: _own_past(fit, series) for name, series in stations.items()}
    elif fit.on == "station":
        source = fit.station or next(iter(stations))
        fit = fit.model_copy(update={"station": source})
        others = _without(source, stations).items()
        targets = {name: _fitted_on(fit, stations[source], series) for name, series in others}
    else:
        fit = fit.model_copy(
            update={"composites": {n: _lenders(fit, n, stations) for n in stations}}
        )
        targets = {
            name: _fitted_on(fit, _composite(fit.composites[name], stations), series)
            for name, series in stations.items()
        }
    for name, station in targets.items():
        if not (spec.tune and spec.tune.trials):
            station.pop("validation", None)
        if not (spec.tune and spec.tune.trials and spec.tune.check):
            station.pop("check", None)
        if spec.neighbours:
            around = _lent(station[TEST].variables, _without(name, stations))
            station |= {neighbours_of(part): grid.over(around, s) for part, s in station.items()}
    return spec.model_copy(update={"fit": fit}), targets


def _without(name: str, stations: dict[str, Series]) -> dict[str, Series]:
    return {other: series for other, series in stations.items() if other != name}


def _lent(variables: tuple[str, ...], others: dict[str, Series]) -> Series:
    """What the other stations have of these variables, as they would lend it to a fill."""
    return grid.side_by_side(
        [
            series.select([name for name in variables if name in series.variables])
            for _, series in sorted(others.items())
        ]
    )


def _own_past(fit: Fit, series: Series) -> StationSeries:
    first, validation, test = fit.cuts(len(series))
    return {
        "train": series.rows(0 if fit.train_on_lead else first, validation),
        "validation": series.rows(validation, test),
        TEST: series.rows(test, len(series)),
    }


def _fitted_on(fit: Fit, source: Series, target: Series) -> StationSeries:
    """The source's own test stretch serves for tuning's second mask."""
    parts = _own_past(fit, source)
    return parts | {"check": parts[TEST], TEST: target.rows(fit.cuts(len(target))[0], len(target))}


def _lenders(fit: Fit, target: str, stations: dict[str, Series]) -> dict[str, str]:
    """Chosen on the lead, since any later cell of the target may be hidden and scored."""
    lead = {name: series.rows(0, fit.cuts(len(series))[0]) for name, series in stations.items()}
    with at(f'station "{target}", before the study'):
        return grid.best_correlated(lead[target], _without(target, lead))


def _composite(lenders: dict[str, str], stations: dict[str, Series]) -> Series:
    columns = [stations[name].select([variable]).values for variable, name in lenders.items()]
    return replace(next(iter(stations.values())), values=np.hstack(columns))
