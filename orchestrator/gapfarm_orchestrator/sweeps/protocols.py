"""Which stretch of which station is fitted on, tuned on and tested on.

A smoke run shrinks a sweep to a few days of data, to try every model and stage within minutes.
"""

from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from gapfarm.data import grid
from gapfarm.data.grid import over
from gapfarm.data.series import Series
from gapfarm.data.span import most_complete
from gapfarm.durations import DAY_S
from gapfarm.errors import at
from gapfarm.gaps.scenario import Blocks
from gapfarm.store.sweeps import TEST, neighbours_of
from gapfarm.sweep_spec import Fit, SweepSpec, Tune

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


_SPAN_S = 6 * DAY_S
_TRIALS = 2


def shrink(
    spec: SweepSpec, stations: dict[str, StationSeries]
) -> tuple[SweepSpec, dict[str, StationSeries]]:
    """One station of each step, a few days, short gaps, one repeat and the briefest training."""
    one_a_step = {station[TEST].step_s: name for name, station in reversed(stations.items())}
    span_s = max(_SPAN_S, 3 * spec.window)
    few = {name: _shortened(stations[name], span_s) for name in one_a_step.values()}
    brief = {model: dict(spec.entry(model).warm_up) for model in spec.models}
    gaps = Blocks(name="smoke", block="1d", wind_together=spec.gaps[0].wind_together)  # type: ignore[arg-type]
    update = {
        "name": f"{spec.name[:94]}-smoke",
        "smoke": True,
        "repeats": 1,
        "race": None,
        "gaps": (gaps,),
        "params": {model: spec.params.get(model, {}) | brief[model] for model in spec.models},
        "tune": spec.tune and _brief_search(spec.tune, brief),
    }
    return spec.model_copy(update=update), few


def _shortened(station: StationSeries, span_s: int) -> StationSeries:
    short = {}
    for part in station.keys() & {TEST, "train", "validation", "check"}:
        short[part] = most_complete(station[part], min(span_s, station[part].duration_s))
        if around := station.get(neighbours_of(part)):
            short[neighbours_of(part)] = over(around, short[part])
    return short


def _brief_search(tune: Tune, brief: dict[str, dict[str, Any]]) -> Tune:
    space = {
        model: {key: axis for key, axis in axes.items() if key not in brief[model]}
        for model, axes in tune.space.items()
    }
    starts = [
        row.model_copy(update={"params": row.params | brief[row.model]}) for row in tune.starts
    ]
    trials, block = min(tune.trials, _TRIALS), min(tune.block, DAY_S // 2)
    update = {"trials": trials, "gaps": "blocks", "block": block, "space": space}
    return tune.model_copy(update=update | {"starts": tuple(starts)})
