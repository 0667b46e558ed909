"""StationFill's method for long gaps: a Gaussian process for each variable.

Its sources are the other columns. Which of them are present differs from gap to gap, so each
common set of sources has a process of its own.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data.variables import kind_of
from gapfarm.durations import DAY_S
from gapfarm.models.interface import NORMAL_90
from gapfarm.models.numerics import UNBOUNDED, Warp
from gapfarm.models.stationfill import process
from gapfarm.models.stationfill.context import Context, Singles, regression, rows_per_hour
from gapfarm.models.stationfill.process import Kernel, Points
from gapfarm.models.stretches import Brackets, cases, daily_cycle, group_rows

# How a column resembles itself over time: the candidate shapes of its autocovariance.

FINEST_SPECTRUM = 2**19
"""Padding sharpens a period. A record of years has no need of it."""
PRIOR_VARIANCES = (0.01, 0.02, 0.05, 0.08, 0.06, 0.02, 0.1, 0.02, 0.005, 0.005, 0.005)
"""A first guess at the variance of each of `shapes`, for a column of unit variance."""


def candidate_shapes(lags: int, step_s: int, period: float) -> Singles:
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


# Tuning the processes, and predicting with them.

TUNING_ROWS = 550
TUNING_STRETCHES = 12
STRETCH_HOURS = 120
KNOWN_ROWS = 1500
"""The most rows that one solve conditions on. With `SEASON_HOURS`, this keeps the cost linear."""
FEWEST_KNOWN_ROWS = 700
SEASON_HOURS = 90 * 24
DISTANT_ROWS = 4000
"""Of the rows that lie over a season from a gap, about so many are candidates to be known."""
MANY_SEASONS = 8
"""Beyond these, intervals are calibrated on half the known rows, and computed half-hourly."""
MOST_CASES = 4
FEWEST_CASE_HOURS = 6
FOLDS = 9
BRIEF_HOURS = 24
"""The intervals of gaps under and over this length are calibrated apart."""
UNSEEN_HOURS = 5
"""A day's record has seen little weather. Intervals widen by this over the hours observed."""
SHARED_HOURS = 10 * 24
"""With this much of the record beside its neighbours, the rest is not learnt from."""


@dataclass(frozen=True, eq=False)
class Tuning:
    """What is learnt for one variable and one set of sources."""

    log_weights: list[float]
    period: float
    reach: float
    """How many predicted standard deviations hold 90% of held-out errors."""


class LongGaps:
    """Predicts one column, which has at least two different values, from its context."""

    def __init__(
        self, column: Floats, index: int, name: str, context: Context, step_s: int
    ) -> None:
        self.column, self.index, self.name = column, index, name
        self.context, self.step_s, self.hour = context, step_s, rows_per_hour(step_s)
        self.seen = np.flatnonzero(np.isfinite(column))
        self.lengths = Brackets.of(np.isfinite(column)).length
        self.absent = context.absent_for(name)
        self._shapes: dict[float, Singles] = {}

    @cached_property
    def period(self) -> float:
        return strongest_period(self.column, self.step_s)

    def shapes(self, period: float) -> Singles:
        if period not in self._shapes:
            self._shapes = {period: candidate_shapes(len(self.column), self.step_s, period)}
        return self._shapes[period]

    def cases(self, rows: Ints) -> list[tuple["ColumnProcess", Ints]]:
        """Split `rows` by the sources present. Rare sets join the nearest common one.

        However rare, rows with no neighbour, no other variable or no twin are kept apart from those
        that have one, whose intervals would be far too narrow for them.
        """
        present = ~self.absent
        # A source teaches nothing unless it has been seen together with this column.
        taught = present[self.seen].sum(axis=0) >= min(len(self.seen), 24 * self.hour) / 2
        taught[self.index] = False
        present = present[rows] & taught
        own, twins = present[:, :-1], self.context.twins[self.index]
        kinds = np.column_stack([present[:, -1], own.any(axis=1), own[:, twins].any(axis=1)])
        found = []
        for _, kind in group_rows(kinds):
            most = max(round(MOST_CASES * len(kind) / len(rows)), 1)
            for sources, places in cases(present[kind], most, FEWEST_CASE_HOURS * self.hour):
                found.append((ColumnProcess(self, sources), rows[kind[places]]))
        return found


class ColumnProcess:
    """A column, with one set of sources."""

    def __init__(self, gaps: LongGaps, sources: Bools) -> None:
        self.gaps, self.sources, self.hour = gaps, sources, gaps.hour
        self.seen, self.baseline = gaps.seen, np.broadcast_to(0.0, len(gaps.column))
        self.key = f"{gaps.index} from {np.flatnonzero(sources).tolist()}"
        shared = gaps.seen[~gaps.absent[gaps.seen, -1]]
        enough = len(shared) >= min(SHARED_HOURS * self.hour, len(gaps.seen) / 2)
        if sources[-1] and enough and np.ptp(gaps.column[shared]):
            self.seen = shared
            if kind_of(gaps.name) in UNBOUNDED and gaps.name in gaps.context.neighbour_variables:
                self.baseline = regression(gaps.column, gaps.context.around(gaps.name), shared)
                self.key += " beside its neighbours"
        self.key += f" among {len(gaps.context.relevance)} features" if gaps.context.is_cut else ""
        self.warp = Warp.of((gaps.column - self.baseline)[self.seen], gaps.name)

    def _target(self, rows: Ints) -> Singles:
        return self.warp.forward(self.gaps.column[rows] - self.baseline[rows]).astype(np.float32)

    def tune(self, rng: np.random.Generator, steps: int) -> Tuning:
        rows, context, period = self._tuning_rows(rng), self.gaps.context, self.gaps.period
        points, target, shapes = self._points(rows), self._target(rows), self.gaps.shapes(period)
        relevance = context.relevance[context.usable(self.sources)]
        weights = process.tune(
            process.prior(relevance, PRIOR_VARIANCES), shapes, points, target, steps
        )
        folds = np.array_split(np.arange(len(rows)), min(FOLDS, len(rows)))
        held_out = process.Posterior(Kernel(weights, shapes), points, target).held_out(len(rows))
        scores = held_out.scores(np.array([fold[0] for fold in folds]))
        trust = len(rows) / (len(rows) + 50)
        reach = trust * np.quantile(np.abs(scores), 0.9) + (1 - trust) * NORMAL_90
        return Tuning(weights.tolist(), period, float(reach))

    def predict(self, rows: Ints, tuning: Tuning) -> Floats:
        """Rows × (lower bound, median, upper bound)."""
        kernel, bands = Kernel(np.array(tuning.log_weights), self.gaps.shapes(tuning.period)), []
        seasons = _seasons(rows, SEASON_HOURS * self.hour)
        for season in seasons:
            known = tested = self._known_rows(season)
            exact = np.arange(len(season))
            if len(seasons) > MANY_SEASONS:
                early, tested, late = np.split(known, [len(known) // 4, 3 * len(known) // 4])
                known = np.concatenate([early, late, tested])
                exact = _ends_and_every(max(int(self.hour / 2), 1), season)
            posterior = process.Posterior(kernel, self._points(known), self._target(known))
            mean, deviation = posterior.at(self._points(season), exact)
            deviation = np.interp(season, season[exact], deviation)
            reach = self._reaches(posterior.held_out(len(tested)), tested, season, tuning)
            bands.append(mean[:, None] + np.outer(reach * deviation, [-1, 0, 1]))
        return self.baseline[rows, None] + self.warp.back(np.concatenate(bands))

    def _reaches(
        self, held_out: process.HeldOut, known: Ints, wanted: Ints, tuning: Tuning
    ) -> Floats:
        """For each row, how many standard deviations hold 90% of the errors in gaps like its own.

        Stretches as long as those gaps are held out of the known rows in turn. The fewer they are,
        the more the tuning's estimate counts, and the wider the interval has to be.
        """
        reaches = np.empty(len(wanted))
        lengths = self.gaps.lengths[wanted].clip(1, (known[-1] - known[0]) / FOLDS + 1)
        is_brief = lengths < BRIEF_HOURS * self.hour
        for alike in (is_brief, ~is_brief):
            if alike.any():
                stretch = known // lengths[alike].mean()
                folds = np.r_[0, _starts(stretch)]
                found = np.quantile(np.abs(held_out.scores(folds)), 0.9)
                trust = len(folds) / (len(folds) + FOLDS)
                reaches[alike] = (trust * found + (1 - trust) * tuning.reach) * (1 + 1 / len(folds))
        return reaches * (1 + UNSEEN_HOURS * self.hour / len(self.seen))

    def _points(self, rows: Ints) -> Points:
        context = self.gaps.context
        halves = context.features.take(rows, axis=1)[context.usable(self.sources)]
        features = halves.T.astype(np.float32, order="C")
        doubt = self.gaps.absent[np.ix_(rows, self.sources)].any(axis=1)
        return Points(rows, features, np.asarray(doubt, dtype=np.float32))

    def _tuning_rows(self, rng: np.random.Generator) -> Ints:
        """A sample from stretches all over the record, so that it has short lags and long ones."""
        length = int(STRETCH_HOURS * self.hour)
        parts = np.array_split(self.seen, TUNING_STRETCHES)
        pool = np.concatenate([part[:length] for part in parts])
        return np.sort(rng.choice(pool, min(TUNING_ROWS, len(pool)), replace=False))

    def _known_rows(self, wanted: Ints) -> Ints:
        """Observed rows to condition on: all at a gap's edge, and ever fewer away from it."""
        season = int(SEASON_HOURS * self.hour)
        first, stop = np.searchsorted(self.seen, [wanted[0] - season, wanted[-1] + season])
        stride = (len(self.seen) - (stop - first)) // DISTANT_ROWS | 1  # Odd, to vary the hour.
        parts = self.seen[:first:stride], self.seen[first:stop], self.seen[stop::stride]
        rows = np.concatenate(parts)
        after = np.searchsorted(wanted, rows)
        distance = np.abs(wanted.take([after - 1, after], mode="clip") - rows).min(axis=0)
        hours = distance / self.hour
        density = 100 * (distance <= 1) + 3 / (1 + hours / 3) + 1 / (1 + hours / 720) ** 2
        density *= np.repeat([stride, 1, stride], list(map(len, parts)))
        return rows[thin(density, min(KNOWN_ROWS, FEWEST_KNOWN_ROWS + 4 * len(wanted)))]


def _ends_and_every(stride: int, rows: Ints) -> Ints:
    """Places among sorted `rows`: the first and last of each gap, and every so many between."""
    apart = np.diff(rows, prepend=-2, append=rows[-1] + 2) > 1
    return np.flatnonzero(apart[:-1] | apart[1:] | (rows % stride == 0))


def _starts(labels: NDArray[Any]) -> Ints:
    """Where each run of equal labels begins, but for the first."""
    return np.flatnonzero(np.diff(labels)) + 1


def thin(density: Floats, count: int) -> Ints:
    """About `count` places, evenly spaced in proportion to `density`, and none twice."""
    if len(density) <= count:
        return np.arange(len(density))
    # The densest places are taken for sure, and the others share what is left of the count.
    ranked = np.sort(density)[::-1]
    scales = (count - np.arange(count)) / np.cumsum(ranked[::-1])[::-1][:count]
    chance = np.minimum(density * scales.max(), 1)
    return np.flatnonzero(np.diff(np.floor(np.cumsum(chance) + 0.5), prepend=0))


def _seasons(rows: Ints, length: float) -> list[Ints]:
    """Sorted `rows` in groups that span less than `length`."""
    return np.split(rows, _starts((rows - rows[0]) // length))
