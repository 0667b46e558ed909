"""Joint draws of a variable that varies smoothly: its fill, plus errors borrowed from the record.

A linear filler stands in for the model. Each gap is moved by whole days onto observed rows nearby,
and the stand-in's errors there are one draw. They keep the record's own roughness, memory and daily
rhythm. Where the model has bounds, the errors are scaled to them, and added to the model's values.
"""

from collections.abc import Callable, Iterator
from functools import cache
from math import gcd

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data.series import Series
from gapfarm.durations import DAY_S
from gapfarm.models.interface import Imputation
from gapfarm.models.numerics import moving_mean
from gapfarm.models.plausible.stretches import Stretches, Sums, clues_for, flank_means
from gapfarm.models.stationfill.gaps import cases, daily_cycle, interpolate
from gapfarm.models.stationfill.warp import Warp

FLANK_S = 15 * DAY_S
"""A gap's level comes from this much on each side, or from its own length if that is more."""
NEARBY_DAYS = 60
MOST_CASES = 4
FITTED_ROWS = 20_000
PILOT_DRAWS = 20


def draw_column(
    index: int, closest: Imputation, visible: Series, neighbours: Series | None, count: int
) -> Iterator[Floats]:
    """Draws of the missing cells of a column that has at least two different values."""
    name, column = visible.variables[index], visible.values[:, index]
    missing = np.isnan(column)
    warp, gaps = Warp.of(column[~missing], name), Stretches.where(missing)
    clues, target = clues_for(name, visible, neighbours), warp.forward(column)
    taught = np.isfinite(clues[~missing]).mean(axis=0) > 0.25
    present = np.column_stack([Sums(clue).count(gaps) > gaps.length / 2 for clue in clues.T])
    explained = _explainer(target, clues, visible.step_s)
    stand_ins = [
        StandIn(target, explained(sources), clues[:, sources], gaps[which], visible.step_s)
        for sources, which in cases(present & taught, MOST_CASES)
    ]
    rows = np.concatenate([each.gaps.rows for each in stand_ins])
    if closest.lower is None or closest.upper is None:
        centre = np.concatenate([each.fill() for each in stand_ins])
        below = above = np.concatenate([each.deviation for each in stand_ins])
    else:
        parts = closest.lower, closest.values, closest.upper
        lower, centre, upper = (warp.forward(part[rows, index]) for part in parts)
        reach = np.concatenate([np.full(len(each.deviation), each.reach()) for each in stand_ins])
        below, above = (centre - lower) / reach, (upper - centre) / reach
    in_time = np.argsort(rows)
    for number in range(count):
        errors = np.concatenate([each.errors(number) for each in stand_ins])
        yield warp.back(centre + errors * np.where(errors < 0, below, above))[in_time]


class StandIn:
    """Fills `gaps` by the daily cycle, a regression on `clues`, the flanks' level and the ends."""

    def __init__(
        self, column: Floats, explained: Floats, clues: Floats, gaps: Stretches, step_s: int
    ) -> None:
        self.gaps, self.explained = gaps, explained
        self.day = DAY_S // gcd(DAY_S, step_s) if step_s < DAY_S else 1
        self.residuals = column - self.explained
        lent = np.where(np.isfinite(clues).all(axis=1), self.residuals, np.nan)
        enough = np.isfinite(lent).sum() >= np.isfinite(column).sum() / 10
        self.days, self.donors = _whole_days(lent if enough else self.residuals, self.day)
        self._donor_sums = Sums(np.tile(self.donors, 3))
        flank = max(FLANK_S // step_s, 3)
        self.width = np.maximum(gaps.length, flank).clip(max=len(self.donors) // 4 + 1)
        self.owner = gaps.owner
        self.offset = gaps.rows - gaps.start[self.owner]
        self.progress = (self.offset + 1) / (gaps.length[self.owner] + 1)
        # A gap at the record's start or end is open: nothing on that side is known.
        self.has_left, self.has_right = gaps.start > 0, gaps.stop < len(column)
        self.left, self.right, self.deviation = self._kriging(2 * flank)

    def fill(self) -> Floats:
        seen = np.flatnonzero(np.isfinite(self.residuals))
        after, known = np.searchsorted(seen, self.gaps.stop), self.residuals[seen]
        ends = known[after - 1], known.take(after, mode="clip")
        levels = flank_means(Sums(known), after - 1, after, self.width)
        return self.explained[self.gaps.rows] + self._bridge(ends, levels)

    def errors(self, number: int) -> Floats:
        """One draw, in units of `deviation`. Gaps from one day move alike in all columns."""
        day, phase = np.divmod(self.gaps.start, self.day)
        days = len(self.residuals) // self.day + 1
        move, sign = np.random.default_rng(number).uniform(-1, 1, (days, 2))[day].T
        reach = np.maximum(NEARBY_DAYS, 4 * self.gaps.length / self.day)
        donor = np.searchsorted(self.days, day) + np.floor(move * reach).astype(np.int64)
        size = len(self.donors)
        start = (donor * self.day + phase) % size
        stop = (start + self.gaps.length) % size
        left, right = flank_means(self._donor_sums, size + start - 1, size + stop, self.width)
        levels = np.where(self.has_left, left, right), np.where(self.has_right, right, left)
        truth = self.donors[(start[self.owner] + self.offset) % size]
        errors = truth - self._bridge((self.donors[start - 1], self.donors[stop]), levels)
        return np.sign(sign)[self.owner] * errors / self.deviation

    def reach(self) -> float:
        """How many of `deviation` hold 90% of the errors."""
        errors = [self.errors(number) for number in range(PILOT_DRAWS)]
        return float(np.quantile(np.abs(errors), 0.9)) or 1.0

    def _bridge(self, ends: tuple[Floats, Floats], levels: tuple[Floats, Floats]) -> Floats:
        first, last = (level[self.owner] for level in levels)
        left, right = ((end - level)[self.owner] for end, level in zip(ends, levels, strict=True))
        return first + (last - first) * self.progress + self.left * left + self.right * right

    def _kriging(self, slow_rows: int) -> tuple[Floats, Floats, Floats]:
        """Each cell's weights on its gap's two ends, and the standard deviation that they leave."""
        fast = self.donors - moving_mean(self.donors, slow_rows)
        padded = 2 ** (2 * len(fast) - 1).bit_length()  # Other lengths can take ten times as long.
        covariance = np.fft.irfft(np.abs(np.fft.rfft(fast, padded)) ** 2)[: len(fast) + 1]
        variance = covariance[0] + 1e-9
        correlation, length = covariance / variance / (1 + 1e-6), self.gaps.length[self.owner]
        has_left, has_right = self.has_left[self.owner], self.has_right[self.owner]
        to_left = correlation.take(self.offset + 1, mode="clip") * has_left
        to_right = correlation.take(length - self.offset, mode="clip") * has_right
        across = correlation.take(length + 1, mode="clip") * has_left * has_right
        left = (to_left - across * to_right) / (1 - across**2)
        right = (to_right - across * to_left) / (1 - across**2)
        unexplained = np.maximum(1 - left * to_left - right * to_right, 1e-6)
        return left, right, np.sqrt(unexplained * variance / len(fast))


def _explainer(column: Floats, clues: Floats, step_s: int) -> Callable[[Bools], Floats]:
    """From some of the clues to the daily cycle, plus a ridge regression on their anomalies."""
    cycle, seen = daily_cycle(column, step_s), np.flatnonzero(np.isfinite(column))

    @cache
    def anomaly(source: int) -> Floats:
        return interpolate(clues[:, source] - daily_cycle(clues[:, source], step_s))

    def explained(sources: Bools) -> Floats:
        if not sources.any():
            return cycle
        anomalies = np.column_stack([anomaly(source) for source in np.flatnonzero(sources)])
        rows = seen[np.isfinite(clues[:, sources][seen]).all(axis=1)]
        rows = rows[:: len(rows) // FITTED_ROWS + 1]
        gram = anomalies[rows].T @ anomalies[rows] + (1 + len(rows) / 1000) * np.eye(sources.sum())
        return cycle + anomalies @ np.linalg.solve(gram, anomalies[rows].T @ (column - cycle)[rows])

    return explained


def _whole_days(column: Floats, day: int) -> tuple[Ints, Floats]:
    """The days that are about as well observed as most, and their rows, without holes."""
    padded = np.append(column, np.full(-len(column) % day, np.nan))
    counts = np.isfinite(padded).reshape(-1, day).sum(axis=1)
    days = np.flatnonzero(counts >= 0.8 * np.median(counts[counts > 0]))
    return days, interpolate(padded).reshape(-1, day)[days].ravel()
