"""How a column resembles itself over time: the candidate shapes of its autocovariance."""

import numpy as np

from gapfarm.arrays import Floats
from gapfarm.durations import DAY_S
from gapfarm.models.stationfill.context import Singles, rows_per_hour
from gapfarm.models.stationfill.gaps import daily_cycle

FINEST_SPECTRUM = 2**19
"""Padding sharpens a period. A record of years has no need of it."""
PRIOR_VARIANCES = (0.01, 0.02, 0.05, 0.08, 0.06, 0.02, 0.1, 0.02, 0.005, 0.005, 0.005)
"""A first guess at the variance of each of `shapes`, for a column of unit variance."""


def shapes(lags: int, step_s: int, period: float) -> Singles:
    """Shapes × lags: correlation functions, each positive definite and 1 at lag zero."""
    lag = np.arange(lags)
    hours, days = lag / rows_per_hour(step_s), lag * step_s / DAY_S

    def fading(scale_hours: float) -> Floats:
        return np.exp(-np.minimum(hours / scale_hours, 30))  # denormal numbers are slow

    def repeating(cycles: Floats, sharpness: float) -> Floats:
        phase = (cycles - np.floor(cycles)).astype(np.float32)
        return np.exp(-sharpness * np.sin(np.pi * phase) ** 2)

    found = np.ones((len(PRIOR_VARIANCES), lags), dtype=np.float32)
    memory, cycles = found[:6], found[6:]
    memory[0, 1:] = 0
    for shape, scale_hours in zip(memory[1:5], (0.5, 4, 24, 360), strict=True):
        shape[:] = fading(scale_hours)
    cycles[0], cycles[2] = repeating(days, 3), repeating(days / 7, 8)
    cycles[1], cycles[3] = cycles[0] * fading(240), cycles[0] * cycles[2]
    cycles[4] = repeating(lag / period, 1) * np.exp(-np.minimum(lag / period / 100, 30))
    return found


def strongest_period(column: Floats, step_s: int) -> float:
    """The period, in rows, with most variance above its spectral background, daily cycle aside.

    A tide or a machine's duty cycle shows here. If it is only noise, tuning gives it no weight.
    """
    anomaly = np.nan_to_num(column - daily_cycle(column, step_s))
    whole = 2 ** int(np.ceil(np.log2(len(column) + 8)))
    padded = max(min(8 * whole, FINEST_SPECTRUM), whole)
    power = np.abs(np.fft.rfft(anomaly, padded)) ** 2
    lowest = min(6 * padded // len(column), len(power) - 2)  # six cycles make a rhythm
    edges = np.unique(np.geomspace(lowest, len(power), 12).astype(int))
    bands = np.split(power, edges[:-1])[1:]
    excess = np.concatenate([band - 15 * np.median(band) for band in bands])
    return float(padded / (edges[0] + excess.argmax()))
