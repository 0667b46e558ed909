"""Shrinks a sweep to one that tries every model and stage within minutes."""

from typing import Any

from gapfarm.data.grid import over
from gapfarm.data.span import most_complete
from gapfarm.durations import DAY_S
from gapfarm.gaps.scenario import Blocks
from gapfarm.store.sweeps import TEST, neighbours_of
from gapfarm.sweep_spec import SweepSpec, Tune
from gapfarm_orchestrator.sweeps.protocols import StationSeries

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
