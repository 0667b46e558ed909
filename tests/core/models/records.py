"""Small made-up records, as models see them."""

from datetime import datetime

import numpy as np

from gapfarm.data.series import Series
from gapfarm.durations import DAY_S, HOUR_S
from gapfarm.models.interface import Encoder, Setup

SETUP = Setup(seed=42, window_s=DAY_S, stride_s=6 * HOUR_S)


def record(rows=60, step_s=HOUR_S, n_variables=2, seed=0):
    """Noisy daily cycles, with a tenth of the cells missing and a gap at each end."""
    rng = np.random.default_rng(seed)
    phase = 2 * np.pi * np.arange(rows)[:, None] * step_s / DAY_S + rng.uniform(0, 6, n_variables)
    values = np.sin(phase) + 0.1 * rng.normal(size=phase.shape)
    values[rng.random(values.shape) < 0.1] = np.nan
    values[[0, -1], 0] = np.nan
    names = tuple(f"v{column}" for column in range(n_variables))
    series = Series(datetime(2024, 3, 1), step_s, names, (None,) * n_variables, values)
    return Encoder.of(series).inputs(series)


def small(entry):
    """Parameters for a fit that takes a moment: one epoch, and the narrowest layers searched."""
    least = {name: min(values) for name, values in entry.space.items()}
    params = {name: value for name, value in least.items() if type(value) is int and value >= 8}
    if "d_k" in params:
        params["d_model"] = params["d_k"] * entry.params["n_heads"]
    if "batch_size" in params:
        params["batch_size"] = 2
    return entry.warm_up_params(params)
