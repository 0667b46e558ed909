"""The mathematics that turns timestamped readings into watts."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from gapfarm.arrays import Floats

Span: TypeAlias = tuple[float, float]
"""A start and an end on the monotonic clock."""

MAX_TRACE_POINTS = 20_000
_HOLE_S = 0.5  # A shorter silence is about the sensor's own averaging time, and hides little.
_MAX_SHARE_IN_HOLES = 0.01
_IDLE_SLICES = 20


@dataclass(frozen=True, eq=False)
class PowerTrace:
    """The readings as the meter gave them, in seconds from the first."""

    t_s: Floats
    power_w: Floats
    fit_window_s: Span
    impute_window_s: Span

    def arrays(self) -> dict[str, Floats]:
        return {name: np.asarray(value) for name, value in vars(self).items()}


@dataclass(frozen=True, eq=False)
class PowerSamples:
    t_s: Floats
    power_w: Floats
    lag_s: float

    def mean_w(self, span: Span) -> float | None:
        """The true mean power, or None if the readings do not cover the span.

        A reading y follows the true power p by τ·y′ = p − y, so ∫p = ∫y + τ·(y(end) − y(start)).
        """
        if not self._cover(span):
            return None
        start, end = span
        t_s = np.concatenate([[start], self.t_s[self._within(span)], [end]])
        power_w = np.interp(t_s, self.t_s, self.power_w)
        read_j = np.diff(t_s) @ (power_w[1:] + power_w[:-1]) / 2
        return float(read_j + self.lag_s * (power_w[-1] - power_w[0])) / (end - start)

    def typical_w(self, span: Span) -> float | None:
        """The median over slices of the span, which a passing background task cannot move."""
        edges = np.linspace(*span, _IDLE_SLICES + 1).tolist()
        means = [mean for part in pairwise(edges) if (mean := self.mean_w(part)) is not None]
        return float(np.median(means)) if len(means) > _IDLE_SLICES / 2 else None

    def count(self, span: Span) -> int:
        return len(self.t_s[self._within(span)])

    def trace(self, fit: Span, impute: Span) -> PowerTrace | None:
        """A long job's readings are averaged in equal groups, down to a bounded number."""
        if not len(self.t_s):
            return None
        zero = float(self.t_s[0])
        group = np.arange(len(self.t_s)) // math.ceil(len(self.t_s) / MAX_TRACE_POINTS)
        t_s = np.bincount(group, self.t_s - zero) / np.bincount(group)
        power_w = np.bincount(group, self.power_w) / np.bincount(group)
        return PowerTrace(
            t_s=t_s,
            power_w=power_w,
            fit_window_s=(fit[0] - zero, fit[1] - zero),
            impute_window_s=(impute[0] - zero, impute[1] - zero),
        )

    def _within(self, span: Span) -> slice:
        return slice(*np.searchsorted(self.t_s, span))

    def _cover(self, span: Span) -> bool:
        start, end = span
        if not len(self.t_s) or self.t_s[0] > start or self.t_s[-1] < end:
            return False
        unseen_s = np.diff(np.clip(self.t_s, start, end))[np.diff(self.t_s) > _HOLE_S].sum()
        return bool(unseen_s <= _MAX_SHARE_IN_HOLES * (end - start))
