"""Shrinks a sweep to one that tries every model and stage within minutes."""

from typing import Any

from gapfarm.data.series import Series
from gapfarm.data.span import most_complete
from gapfarm.durations import DAY_S
from gapfarm.models import catalogue
from gapfarm.sweep.spec import SweepSpec, Tune

_SPAN_S = 6 * DAY_S
_TRIALS = 2


def shrink(spec: SweepSpec, stations: dict[str, Series]) -> tuple[SweepSpec, dict[str, Series]]:
    """One station of each step, a few days, short gaps, one repeat and the briefest training."""
    one_a_step = {series.step_s: name for name, series in reversed(stations.items())}
    span_s = max(_SPAN_S, 3 * spec.window)
    few = {
        name: most_complete(stations[name], min(span_s, stations[name].duration_s))
        for name in one_a_step.values()
    }
    brief = {model: dict(catalogue.entry(model).warm_up) for model in spec.models}
    gaps = spec.gaps[0].model_copy(update={"block": DAY_S, "name": "smoke"})
    update = {
        "name": f"{spec.name[:94]}-smoke",
        "smoke": True,
        "repeats": 1,
        "gaps": (gaps,),
        "params": {model: spec.params.get(model, {}) | brief[model] for model in spec.models},
        "tune": spec.tune and _brief_search(spec.tune, brief),
    }
    return spec.model_copy(update=update), few


def _brief_search(tune: Tune, brief: dict[str, dict[str, Any]]) -> Tune:
    space = {
        model: {key: axis for key, axis in axes.items() if key not in brief[model]}
        for model, axes in tune.space.items()
    }
    starts = [
        row.model_copy(update={"params": row.params | brief[row.model]}) for row in tune.starts
    ]
    trials, block = min(tune.trials, _TRIALS), min(tune.block, DAY_S // 2)
    return tune.model_copy(
        update={"trials": trials, "block": block, "space": space, "starts": tuple(starts)}
    )
