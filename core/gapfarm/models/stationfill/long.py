"""Long gaps: a Gaussian process for each variable and each set of sources that outlasts it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.models.interface import NORMAL_90
from gapfarm.models.stationfill import process, rhythm
from gapfarm.models.stationfill.context import Context, rows_per_hour
from gapfarm.models.stationfill.gaps import Brackets, cases, group_rows
from gapfarm.models.stationfill.process import Kernel, Points
from gapfarm.models.stationfill.warp import UNBOUNDED, Warp

TUNING_ROWS = 550
TUNING_STRETCHES = 12
STRETCH_HOURS = 120
KNOWN_ROWS = 1500
"""The most rows that one solve conditions on. With `SEASON_HOURS`, this keeps the cost linear."""
FEWEST_KNOWN_ROWS = 700
SEASON_HOURS = 90 * 24
MOST_CASES = 4
FEWEST_CASE_HOURS = 6
FOLDS = 9
BRIEF_HOURS = 24
"""The intervals of gaps under and over this length are calibrated apart."""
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
        self.period = rhythm.strongest_period(column, step_s)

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
        self.seen, self.baseline = gaps.seen, np.zeros(len(gaps.column))
        self.key = f"{gaps.index} from {np.flatnonzero(sources).tolist()}"
        shared = gaps.seen[~gaps.absent[gaps.seen, -1]]
        enough = len(shared) >= min(SHARED_HOURS * self.hour, len(gaps.seen) / 2)
        if sources[-1] and enough and np.ptp(gaps.column[shared]):
            self.seen = shared
            if gaps.name in UNBOUNDED and gaps.name in gaps.context.neighbour_variables:
                self.baseline = _regression(gaps.column, gaps.context.around(gaps.name), shared)
                self.key += " beside its neighbours"
        self.warp = Warp.of((gaps.column - self.baseline)[self.seen], gaps.name)
        self.target = self.warp.forward(gaps.column - self.baseline).astype(np.float32)

    def tune(self, rng: np.random.Generator) -> Tuning:
        rows, context, period = self._tuning_rows(rng), self.gaps.context, self.gaps.period
        points, target = self._points(rows), self.target[rows]
        shapes = rhythm.shapes(rows[-1] - rows[0] + 1, self.gaps.step_s, period)
        relevance = context.relevance[context.usable(self.sources)]
        weights = process.tune(
            process.prior(relevance, rhythm.PRIOR_VARIANCES), shapes, points, target
        )
        folds = np.array_split(np.arange(len(rows)), min(FOLDS, len(rows)))
        scores = process.Posterior(Kernel(weights, shapes), points, target).held_out(folds)
        trust = len(rows) / (len(rows) + 50)
        reach = trust * np.quantile(np.abs(scores), 0.9) + (1 - trust) * NORMAL_90
        return Tuning(weights.tolist(), period, float(reach))

    def predict(self, rows: Ints, tuning: Tuning) -> Floats:
        """Rows × (lower bound, median, upper bound)."""
        shapes = rhythm.shapes(len(self.target), self.gaps.step_s, tuning.period)
        kernel, bands = Kernel(np.array(tuning.log_weights), shapes), []
        for season in _seasons(rows, SEASON_HOURS * self.hour):
            known = self._known_rows(season)
            posterior = process.Posterior(kernel, self._points(known), self.target[known])
            mean, deviation = posterior.at(self._points(season))
            reach = self._reaches(posterior, season, tuning)
            bands.append(mean[:, None] + np.outer(reach * deviation, [-1, 0, 1]))
        return self.baseline[rows, None] + self.warp.back(np.concatenate(bands))

    def _reaches(self, posterior: process.Posterior, wanted: Ints, tuning: Tuning) -> Floats:
        """For each row, how many standard deviations hold 90% of the errors in gaps like its own.

        Stretches as long as those gaps are held out of the known rows in turn. The fewer they are,
        the more the tuning's estimate counts, and the wider the interval has to be.
        """
        known, reaches = posterior.known.rows, np.empty(len(wanted))
        lengths = self.gaps.lengths[wanted].clip(1, (known[-1] - known[0]) / FOLDS + 1)
        is_brief = lengths < BRIEF_HOURS * self.hour
        for alike in (is_brief, ~is_brief):
            if alike.any():
                stretch = known // lengths[alike].mean()
                folds = np.split(np.arange(len(known)), _starts(stretch))
                found = np.quantile(np.abs(posterior.held_out(folds)), 0.9)
                trust = len(folds) / (len(folds) + FOLDS)
                reaches[alike] = (trust * found + (1 - trust) * tuning.reach) * (1 + 1 / len(folds))
        return reaches

    def _points(self, rows: Ints) -> Points:
        context = self.gaps.context
        features = context.features[np.ix_(rows, context.usable(self.sources))]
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
        is_wanted = np.zeros(len(self.target), dtype=bool)
        is_wanted[wanted] = True
        distance = Brackets.of(is_wanted).distance[self.seen]
        hours = distance / self.hour
        density = 100 * (distance <= 1) + 3 / (1 + hours / 3) + 1 / (1 + hours / 720) ** 2
        return self.seen[thin(density, min(KNOWN_ROWS, FEWEST_KNOWN_ROWS + 4 * len(wanted)))]


def _regression(column: Floats, others: Floats, rows: Ints) -> Floats:
    """The column as a weighted sum of the others at every row, fitted at `rows`."""
    centred = others - others[rows].mean(axis=0)
    gram = centred[rows].T @ centred[rows] + 0.02 * len(rows) * np.eye(others.shape[1])
    return centred @ np.linalg.solve(gram, centred[rows].T @ column[rows])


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
