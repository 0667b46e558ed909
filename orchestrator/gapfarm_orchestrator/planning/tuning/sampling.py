"""Proposes trials, and drops those that are not worth a second round.

Optuna is only the sampler and the pruner: the trials themselves live in job rows.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState, create_trial

from gapfarm.sweep_spec import Axis, Range

optuna.logging.set_verbosity(optuna.logging.WARNING)

_RANDOM_BEFORE_TPE = 3
_TPE_DRAWS = 10
_RANDOM_DRAWS = 2000


@dataclass(frozen=True)
class Tried:
    params: Mapping[str, Any]
    score: float | None
    """Lower is better. None while it runs, and infinite if it failed."""


def propose(
    space: Mapping[str, Axis],
    history: Sequence[Tried],
    acceptable: Callable[[dict[str, Any]], bool],
    *,
    seed: int,
    learn: bool,
) -> dict[str, Any] | None:
    """An acceptable point, or None once there seems to be none left.

    Unless it is to `learn` from the history, the point depends only on the seed and on what is
    acceptable, and so not on how many workers there are or which finished first.
    """
    axes = dict(sorted(space.items()))
    distributions = {name: _distribution(axis) for name, axis in axes.items()}
    samplers: list[tuple[optuna.samplers.BaseSampler, int]] = []
    if learn:
        tpe = optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=_RANDOM_BEFORE_TPE, constant_liar=True
        )
        samplers.append((tpe, _TPE_DRAWS))
    samplers.append((optuna.samplers.RandomSampler(seed=seed), _RANDOM_DRAWS))

    for sampler, draws in samplers:
        study = optuna.create_study(sampler=sampler)
        for tried in history:
            _remember(study, tried, axes, distributions)
        for _ in range(draws):
            drawn = study.ask(distributions).params
            point = {name: _value(axes[name], drawn[name]) for name in axes}
            if acceptable(point):
                return point
    return None


def _distribution(axis: Axis) -> BaseDistribution:
    if not isinstance(axis, Range):
        # By position, so that the sampler knows 64 to lie between 32 and 128.
        return IntDistribution(0, len(axis) - 1)
    if isinstance(axis.low, int) and isinstance(axis.high, int):
        return IntDistribution(axis.low, axis.high, log=axis.log)
    return FloatDistribution(axis.low, axis.high, log=axis.log)


def _value(axis: Axis, drawn: Any) -> Any:
    if not isinstance(axis, Range):
        return axis[drawn]
    # Three digits are plenty, read well, and are the same on every machine.
    return drawn if isinstance(drawn, int) else min(max(float(f"{drawn:.3g}"), axis.low), axis.high)


def _coordinate(axis: Axis, value: Any) -> Any:
    """The inverse of `_value`, or None for a value that is not on the axis."""
    if isinstance(axis, Range):
        return value if value in axis else None
    return axis.index(value) if value in axis else None


def _remember(
    study: optuna.Study,
    tried: Tried,
    axes: Mapping[str, Axis],
    distributions: Mapping[str, BaseDistribution],
) -> None:
    coordinates = {name: _coordinate(axis, tried.params.get(name)) for name, axis in axes.items()}
    known = {name: value for name, value in coordinates.items() if value is not None}
    study.add_trial(
        create_trial(
            params=known,
            distributions={name: distributions[name] for name in known},
            value=tried.score,
            state=TrialState.RUNNING if tried.score is None else TrialState.COMPLETE,
        )
    )


KEPT_PERCENT = 25


@lru_cache(maxsize=100_000)  # Every planning step asks again about every search.
def pruned(scores: tuple[float, ...]) -> frozenset[int]:
    """The numbers of the trials to drop, given each one's score, which is infinite if it failed.

    The pruner sees the whole round at once, so the order in which trials ended plays no part.
    """
    import optuna  # slow to import

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(
        pruner=optuna.pruners.PercentilePruner(KEPT_PERCENT, n_startup_trials=0)
    )
    trials = {
        number: optuna.create_trial(value=score, intermediate_values={0: score})
        for number, score in enumerate(scores)
        if math.isfinite(score)
    }
    study.add_trials(trials.values())
    kept = {number for number, trial in trials.items() if not study.pruner.prune(study, trial)}
    return frozenset(range(len(scores))) - kept
