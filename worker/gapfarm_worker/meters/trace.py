"""From timestamped readings to watts. No input or output."""

from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from gapfarm.arrays import Floats

Window: TypeAlias = tuple[float, float]

MAX_TRACE_POINTS = 20_000
_HOLE_S = 0.5  # a shorter silence is about the sensor's own averaging time, and hides little
_MAX_SHARE_IN_HOLES = 0.01
_IDLE_SLICES = 20


@dataclass(frozen=True, eq=False)
class PowerTrace:
    """The readings as the meter gave them, in seconds from the first."""

    t_s: Floats
    power_w: Floats
    fit_window_s: Window
    impute_window_s: Window

    def arrays(self) -> dict[str, Floats]:
        return {name: np.asarray(value) for name, value in vars(self).items()}


@dataclass(frozen=True, eq=False)
class Samples:
    t_s: Floats
    power_w: Floats
    lag_s: float

    def mean_w(self, window: Window) -> float | None:
        """The true mean power, or None if the readings do not cover the window.

        A reading y follows the true power p by τ·y′ = p − y, so ∫p = ∫y + τ·(y(end) − y(start)).
        """
        if not self._cover(window):
            return None
        start, end = window
        t_s = np.concatenate([[start], self.t_s[self._within(window)], [end]])
        power_w = np.interp(t_s, self.t_s, self.power_w)
        read_j = np.diff(t_s) @ (power_w[1:] + power_w[:-1]) / 2
        return float(read_j + self.lag_s * (power_w[-1] - power_w[0])) / (end - start)

    def typical_w(self, window: Window) -> float | None:
        """The median over slices of the window, which a passing background task cannot move."""
        edges = np.linspace(*window, _IDLE_SLICES + 1).tolist()
        means = [mean for part in pairwise(edges) if (mean := self.mean_w(part)) is not None]
        return float(np.median(means)) if len(means) > _IDLE_SLICES / 2 else None

    def count(self, window: Window) -> int:
        return len(self.t_s[self._within(window)])

    def trace(self, fit: Window, impute: Window) -> PowerTrace | None:
        """A long job's readings are averaged in equal runs, down to a bounded number."""
        if not len(self.t_s):
            return None
        zero = float(self.t_s[0])
        run = np.arange(len(self.t_s)) // -(-len(self.t_s) // MAX_TRACE_POINTS)
        t_s, power_w = (
            np.bincount(run, x) / np.bincount(run) for x in (self.t_s - zero, self.power_w)
        )
        return PowerTrace(
            t_s, power_w, (fit[0] - zero, fit[1] - zero), (impute[0] - zero, impute[1] - zero)
        )

    def _within(self, window: Window) -> slice:
        return slice(*np.searchsorted(self.t_s, window))

    def _cover(self, window: Window) -> bool:
        start, end = window
        if not len(self.t_s) or self.t_s[0] > start or self.t_s[-1] < end:
            return False
        unseen_s = np.diff(np.clip(self.t_s, start, end))[np.diff(self.t_s) > _HOLE_S].sum()
        return bool(unseen_s <= _MAX_SHARE_IN_HOLES * (end - start))
