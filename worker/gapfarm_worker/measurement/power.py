"""The mathematics that turns timestamped readings into watts."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints

Span: TypeAlias = tuple[float, float]
"""A start and an end on the monotonic clock."""

MAX_TRACE_POINTS = 20_000
_HOLE_S = 0.5  # A shorter silence is about the sensor's own averaging time, and hides little.
_HOLE_PERIODS = 2.5  # A slow meter may lose one reading, but not two in a row.
_MAX_SHARE_IN_HOLES = 0.01
_MIN_READINGS_PER_S = 4
_IDLE_SLICES = 20
_NOISE_W = 1.0
_BRIEF_S = 0.2
_LAG_MARGIN = 2  # A sensor may be this much quicker than its settings say.
_SPIKE = 10  # Where no lag limits a reading's jumps, so many times the median is a glitch.
_FEWEST_HOLDS = 4


@dataclass(frozen=True, eq=False)
class PowerTrace:
    """The readings, with their lag left in, in seconds from the first."""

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
    range_w: tuple[float, float] = (0, math.inf)
    period_s: float = 0.0
    """The time between the readings of a meter that sets its own pace."""

    def without_glitches(self) -> "PowerSamples":
        """Drop the readings out of range, and then any brief value on either side of a jump."""
        possible = self._only(self._in_range(self.power_w))
        if self.period_s and len(possible.t_s):
            possible = possible._only(possible.power_w <= _SPIKE * np.median(possible.power_w))
        stretch, held_s = possible._stretches()
        jumps = possible._jumps()
        beside_jump = np.isin(stretch, stretch[:-1][jumps]) | np.isin(stretch, stretch[1:][jumps])
        return possible._only(~(beside_jump & (held_s[stretch] < _BRIEF_S)))

    def has_jump(self, span: Span) -> bool:
        """Whether the readings move faster than the sensor can, within the span or at its ends."""
        start, end = span
        return bool(np.any(self._jumps() & (self.t_s[1:] >= start) & (self.t_s[:-1] <= end)))

    def mean_w(self, span: Span) -> float | None:
        """The true mean power, or None if the readings do not cover the span or cannot be true.

        A reading y follows the true power p by τ·y′ = p − y, so ∫p = ∫y + τ·(y(end) − y(start)).
        """
        if not self._cover(span) or self.has_jump(span):
            return None
        start, end = span
        t_s = np.concatenate([[start], self.t_s[self._within(span)], [end]])
        power_w = np.interp(t_s, self.t_s, self.power_w)
        read_j = np.diff(t_s) @ (power_w[1:] + power_w[:-1]) / 2
        mean_w = (read_j + self.lag_s * (power_w[-1] - power_w[0])) / (end - start)
        return float(mean_w) if self._in_range(mean_w) else None

    def settled(self, span: Span, update_s: float) -> Span | None:
        """From the first to the last reading that owes nothing to the time outside the span.

        A slow meter's reading may be the power at some moment since the one before, or its mean
        since then. Integrating up to the span's ends would mix in the power before and after.
        """
        inside = self.t_s[self._within((span[0] + update_s, span[1]))]
        return (inside[0], inside[-1]) if len(inside) > 1 and self._cover(span) else None

    def update_s(self) -> float:
        """How often the meter has news: a program may ask a plug ten times for each new value."""
        whole_s = self._stretches()[1][1:-1]
        varies = len(whole_s) >= _FEWEST_HOLDS and len(np.unique(self.power_w)) > 2
        return max(self.period_s, float(whole_s.min()) if varies else 0)

    def typical_w(self, span: Span) -> float | None:
        """The median over slices of the span, which a passing background task cannot move."""
        edges = np.linspace(*span, _IDLE_SLICES + 1).tolist()
        means = [mean for part in pairwise(edges) if (mean := self.mean_w(part)) is not None]
        return float(np.median(means)) if len(means) > _IDLE_SLICES / 2 else None

    def count(self, span: Span) -> int:
        return len(self.t_s[self._within(span)])

    def share_below(self, power_w: float, span: Span) -> float:
        below = np.count_nonzero(self.power_w[self._within(span)] < power_w)
        return below / max(1, self.count(span))

    def longest_hold_s(self, span: Span) -> float:
        """The longest that the meter showed one value, of those that it showed within the span."""
        stretch, held_s = self._stretches()
        return float(held_s[stretch[self._within(span)]].max(initial=0))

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

    def _only(self, kept: Bools) -> "PowerSamples":
        return replace(self, t_s=self.t_s[kept], power_w=self.power_w[kept])

    def _in_range(self, power_w: Floats) -> Bools:
        return (self.range_w[0] <= power_w) & (power_w <= self.range_w[1])

    def _stretches(self) -> tuple[Ints, Floats]:
        """Return which stretch of equal readings each is in, and how long each stretch lasts."""
        changed = np.diff(self.power_w, prepend=np.nan) != 0
        return np.cumsum(changed) - 1, np.diff(np.append(self.t_s[changed], self.t_s[-1:]))

    def _jumps(self) -> Bools:
        """Which steps from one reading to the next are more than the sensor's lag allows.

        In a time t, a reading covers at most 1 − exp(−t/τ) of the way to either end of the range.
        A sensor may update less often than it is read: its briefest whole value shows how often.
        """
        before_w, step_w = self.power_w[:-1], np.diff(self.power_w)
        update_s = self._stretches()[1][1:-1].min(initial=np.inf)
        elapsed_s = np.maximum(np.diff(self.t_s), update_s)
        reach = -np.expm1(-_LAG_MARGIN * elapsed_s / self.lag_s) if self.lag_s else 1
        way_w = np.where(step_w > 0, self.range_w[1] - before_w, before_w - self.range_w[0])
        return np.abs(step_w) > reach * way_w + _NOISE_W

    def _within(self, span: Span) -> slice:
        return slice(*np.searchsorted(self.t_s, span))

    def _cover(self, span: Span) -> bool:
        start, end = span
        if not len(self.t_s) or self.t_s[0] > start or self.t_s[-1] < end:
            return False
        longest_mean_gap_s = max(1 / _MIN_READINGS_PER_S, 2 * self.period_s)
        if self.count(span) < int((end - start) / longest_mean_gap_s):
            return False
        holes = np.diff(self.t_s) > max(_HOLE_S, _HOLE_PERIODS * self.period_s)
        unseen_s = np.diff(np.clip(self.t_s, start, end))[holes].sum()
        return bool(unseen_s <= _MAX_SHARE_IN_HOLES * (end - start))
