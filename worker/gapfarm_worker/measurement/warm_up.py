"""Paying for first calls off the clock: lazy imports, the CUDA context, kernels, thread pools."""

from copy import deepcopy
from dataclasses import replace
from datetime import timedelta

import numpy as np

from gapfarm.models.entry import Factory
from gapfarm.models.interface import Inputs, Params, Setup

_MIN_ROWS = 48
_HOLE_EVERY = 11


def warm_up(
    factory: Factory, *, params: Params, setup: Setup, train: Inputs, target: Inputs
) -> bool:
    """Run a throwaway model on a short slice or, if it needs more, on the whole series.

    A failure here is not the model's: if it cannot work, the measured run will say so.
    """
    short = short_slice(train, setup.window_s)
    tries = [("a short slice", short, short), ("the whole series", train, target)]
    for name, to_fit, to_impute in tries:
        try:
            model = factory(params, setup)
            model.fit(deepcopy(to_fit))
            model.impute(deepcopy(to_impute))
        except Exception as error:
            print(f"The warm-up on {name} failed: {error!r}")
        else:
            return True
    return False


def short_slice(inputs: Inputs, window_s: int) -> Inputs:
    """The fullest two windows, with a few holes so that a model has something to fill."""
    rows = min(len(inputs.values), max(_MIN_ROWS, 2 * window_s // inputs.step_s))
    seen = np.concatenate([[0], np.isfinite(inputs.values).sum(axis=1).cumsum()])
    first = int(np.argmax(seen[rows:] - seen[:-rows]))
    part = slice(first, first + rows)
    values = inputs.values[part].copy()
    values[np.indices(values.shape).sum(axis=0) % _HOLE_EVERY == _HOLE_EVERY - 1] = np.nan
    return replace(
        inputs,
        values=values,
        calendar=inputs.calendar[part],
        neighbours=inputs.neighbours[part],
        sunlight=inputs.sunlight[part],
        start=inputs.start + timedelta(seconds=first * inputs.step_s),
    )
