"""Drops the trials that are not worth a second round."""

import math
from functools import lru_cache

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
