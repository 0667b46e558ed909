"""Long gaps: a Gaussian process for each variable and each set of sources that outlasts it."""

from dataclasses import dataclass

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.models.interface import NORMAL_90
from gapfarm.models.stationfill import process, rhythm
from gapfarm.models.stationfill.context import Context, rows_per_hour
from gapfarm.models.stationfill.gaps import Brackets, cases
from gapfarm.models.stationfill.process import Kernel, Points
from gapfarm.models.stationfill.warp import Warp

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
        self.index, self.context, self.step_s = index, context, step_s
        self.hour = rows_per_hour(step_s)
        self.seen = np.flatnonzero(np.isfinite(column))
        self.warp = Warp.of(column[self.seen], name)
        self.target = self.warp.forward(column).astype(np.float32)
        self.period = rhythm.strongest_period(column, step_s)

    def cases(self, rows: Ints) -> list[tuple[Bools, Ints]]:
        """Split `rows` by the sources present. Rare sets join the nearest common one."""
        present = ~self.context.absent
        # A source teaches nothing unless it has been seen together with this column.
        taught = present[self.seen].sum(axis=0) >= min(len(self.seen), 24 * self.hour) / 2
        taught[self.index] = False
        found = cases(present[rows] & taught, MOST_CASES, FEWEST_CASE_HOURS * self.hour)
        return [(sources, rows[places]) for sources, places in found]

    def tune(self, sources: Bools, rng: np.random.Generator) -> Tuning:
        rows = self._tuning_rows(rng)
        points, target = self._points(rows, sources), self.target[rows]
        shapes = rhythm.shapes(rows[-1] - rows[0] + 1, self.step_s, self.period)
        relevance = self.context.relevance[self.context.usable(sources)]
        weights = process.tune(
            process.prior(relevance, rhythm.PRIOR_VARIANCES), shapes, points, target
        )
        scores = process.held_out_scores(Kernel(weights, shapes), points, target, FOLDS)
        trust = len(rows) / (len(rows) + 50)
        reach = trust * np.quantile(np.abs(scores), 0.9) + (1 - trust) * NORMAL_90
        return Tuning(weights.tolist(), self.period, float(reach))

    def predict(self, rows: Ints, sources: Bools, tuning: Tuning) -> Floats:
        """Rows × (lower bound, median, upper bound)."""
        shapes = rhythm.shapes(len(self.target), self.step_s, tuning.period)
        kernel, bands = Kernel(np.array(tuning.log_weights), shapes), []
        for season in _seasons(rows, SEASON_HOURS * self.hour):
            known = self._known_rows(season)
            mean, deviation = process.predict(
                kernel,
                self._points(known, sources),
                self.target[known],
                self._points(season, sources),
            )
            bands.append(mean[:, None] + np.outer(tuning.reach * deviation, [-1, 0, 1]))
        return self.warp.back(np.concatenate(bands))

    def _points(self, rows: Ints, sources: Bools) -> Points:
        features = self.context.features[np.ix_(rows, self.context.usable(sources))]
        doubt = self.context.absent[np.ix_(rows, sources)].any(axis=1)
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
    season = (rows - rows[0]) // length
    return np.split(rows, np.flatnonzero(np.diff(season)) + 1)
