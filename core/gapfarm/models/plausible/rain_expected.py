"""The rain to expect in each part of a gap, learnt by rehearsing such gaps on observed rows.

A part is what a gap has of one calendar day. Its expected rain is a weighted sum of simple guesses,
such as the season's rate or a neighbour's catch, times a factor for the weather that other sensors
saw. Both are fitted by Poisson likelihood, which makes the rehearsal's total come out right.
"""

from dataclasses import dataclass

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data.series import Series
from gapfarm.data.timing import ranks
from gapfarm.durations import DAY_S, HOUR_S
from gapfarm.models.plausible.stretches import (
    Stretches,
    Sums,
    clues_for,
    columns_of,
    days_of,
    flank_means,
    mean_of_present,
)
from gapfarm.models.stationfill.gaps import daily_cycle
from gapfarm.models.stationfill.warp import soften

SEASON_S = 30 * DAY_S
YEAR_S = 365.25 * DAY_S
MEMORIES_S = (0, 3 * HOUR_S, DAY_S, 7 * DAY_S)
"""How far back from a gap's ends each guess looks. It fades as fast into the gap."""
MOST_REHEARSALS = 20_000
MIXING_STEPS = 60
NEWTON_STEPS = 8


@dataclass(frozen=True, eq=False)
class Parts:
    """Stretches within one calendar day, each with the gap that it belongs to."""

    rows: Stretches
    gaps: Stretches

    @classmethod
    def of(cls, gaps: Stretches, series: Series) -> "Parts":
        midnights = np.flatnonzero(np.diff(days_of(series, np.arange(len(series))))) + 1
        first = np.searchsorted(midnights, gaps.start, side="right")
        counts = np.searchsorted(midnights, gaps.stop) - first + 1
        whole, day = gaps[np.repeat(np.arange(len(gaps)), counts)], np.repeat(first, counts)
        day, bounds = day + ranks(counts), np.concatenate([[0], midnights, [len(series)]])
        start, stop = np.maximum(bounds[day], whole.start), np.minimum(bounds[day + 1], whole.stop)
        return cls(Stretches(start, stop), whole)

    def __getitem__(self, which: Ints | Bools) -> "Parts":
        return Parts(self.rows[which], self.gaps[which])


class RainPredictors:
    """All that bears on a station's rain. Nothing is read from its own column inside a gap."""

    def __init__(self, rain: Floats, visible: Series, neighbours: Series | None) -> None:
        self.series, self.rain = visible, Sums(rain)
        self.seen = np.flatnonzero(np.isfinite(rain))
        self.known = Sums(rain[self.seen])
        self.rate = rain[self.seen].mean()
        # Roots keep one cloudburst from setting the hour at which it rains.
        cycle = daily_cycle(np.sqrt(rain.clip(0)), visible.step_s)
        cycle = np.maximum(cycle, 0.2 * np.abs(cycle).mean())
        self.by_hour = cycle / cycle.mean()
        self._exposure = Sums(self.by_hour)
        gauges = _scaled_to(rain, columns_of("rain", neighbours))
        self.around = mean_of_present(gauges) if gauges else np.full(len(rain), np.nan)
        self._around = Sums(self.around)
        self._gauges = [Sums(np.where(np.isnan(each), self.around, each)) for each in gauges]
        clues = clues_for("rain", visible, neighbours).T
        self._levels = [Sums(clue) for clue in clues]
        self._changes = [Sums(np.abs(np.diff(clue, prepend=np.nan))) for clue in clues]

    def present(self, parts: Parts) -> Bools:
        """Parts × sources: the neighbours' rain, and then each clue to the weather."""
        counts = [each.count(parts.rows) for each in (self._around, *self._levels)]
        return np.column_stack(counts) > parts.rows.length[:, None] / 2

    def rehearsal(self, lengths: Ints, rng: np.random.Generator) -> Parts:
        """The observed parts of pretended gaps with these lengths, all along the record."""
        rows, lengths = len(self.series), lengths.clip(max=len(self.seen) // 4 + 1)
        drawn = rng.choice(lengths, min(int(2 * rows / lengths.mean()) + 1, 2 * MOST_REHEARSALS))
        spacing = drawn + int(max(rows / MOST_REHEARSALS - lengths.mean(), 0))
        start = np.cumsum(spacing) - spacing
        gaps = Stretches(start, np.minimum(start + drawn, rows))[start < rows]
        parts = Parts.of(gaps, self.series)
        return parts[self.rain.count(parts.rows) >= parts.rows.length / 2]

    def caught(self, parts: Parts) -> Floats:
        return self.rain.mean(parts.rows) * parts.rows.length

    def expected(self, rehearsed: Parts, wanted: Parts, sources: Bools) -> tuple[Floats, Floats]:
        """The rain to expect in both, learnt from `rehearsed`, in which some fell."""
        caught = self.caught(rehearsed)
        guesses = [self._guesses(parts, with_gauges=sources[0]) for parts in (rehearsed, wanted)]
        weights = _mixture(guesses[0], caught)
        fitted, expected = (each @ weights for each in guesses)
        if not sources[1:].any():
            return fitted, expected
        known, new = (self._weather(parts, sources[1:]) for parts in (rehearsed, wanted))
        mean, deviation = known.mean(axis=0), known.std(axis=0) + 1e-9
        known, new = (soften((each - mean) / deviation) for each in (known, new))
        slopes = _poisson_slopes(known, caught, fitted)
        # An exponential would make a deluge of weather that is stranger than any rehearsed.
        highest = np.quantile(known @ slopes, 0.99)
        factors, factor = (np.exp(np.minimum(each @ slopes, highest)) for each in (known, new))
        scale = caught.sum() / (fitted @ factors)
        return scale * fitted * factors, scale * expected * factor

    def _guesses(self, parts: Parts, *, with_gauges: bool) -> Floats:
        """Parts × guesses at their rain."""
        rows, gaps, step_s = parts.rows, parts.gaps, self.series.step_s
        middle = (rows.start + rows.stop) / 2
        progress = (middle - gaps.start) / gaps.length
        before, after = np.searchsorted(self.seen, [gaps.start, gaps.stop])

        def flanks(width_s: float) -> tuple[Floats, Floats]:
            means = flank_means(self.known, before - 1, after, max(int(width_s / step_s), 1))
            return np.nan_to_num(means[0], nan=self.rate), np.nan_to_num(means[1], nan=self.rate)

        left, right = flanks(SEASON_S)
        season = left + (right - left) * progress
        rates = [np.full(len(rows), self.rate), season, self._in_other_years(middle, season)]
        for memory_s in MEMORIES_S:
            left, right = flanks(memory_s)
            reach = max(memory_s, HOUR_S, step_s) / step_s
            fading = -np.expm1(-rows.length / reach) * reach / rows.length
            to_left = (1 - progress) * fading * np.exp((gaps.start - rows.start) / reach)
            to_right = progress * fading * np.exp((rows.stop - gaps.stop) / reach)
            rates.append(to_left * left + to_right * right)
            rates.append((to_left + to_right) * np.minimum(left, right))
        guesses = [rate * self._exposure.total(rows) for rate in rates]
        if with_gauges:
            margin = max(3 * HOUR_S // step_s, 1)
            means = [each.mean(rows) for each in self._gauges]
            means.append(self._around.mean(Stretches(rows.start - margin, rows.stop + margin)))
            guesses += [np.where(np.isnan(mean), season, mean) * rows.length for mean in means]
        return np.column_stack(guesses).clip(0)

    def _in_other_years(self, middle: Floats, otherwise: Floats) -> Floats:
        """The rate in the same season of the record's other years, where it has any."""
        year, half = YEAR_S / self.series.step_s, max(SEASON_S // self.series.step_s // 2, 1)
        years = int(len(self.series) / year) + 1
        total, count = np.zeros((2, len(middle)))
        for away in (*range(-years, 0), *range(1, years + 1)):
            then = (middle + away * year).astype(np.int64)
            total += self.rain.total(Stretches(then - half, then + half))
            count += self.rain.count(Stretches(then - half, then + half))
        return np.where(count >= half, total / np.maximum(count, 1), otherwise)

    def _weather(self, parts: Parts, sources: Bools) -> Floats:
        """The level and the unrest of each source in each part."""
        used = [each[i] for i in np.flatnonzero(sources) for each in (self._levels, self._changes)]
        whole = Stretches(np.array([0]), np.array([len(self.series)]))
        means = np.column_stack([each.mean(parts.rows) - each.mean(whole) for each in used])
        return np.nan_to_num(means)


def _scaled_to(rain: Floats, gauges: list[Floats]) -> list[Floats]:
    """Each other gauge, scaled to catch as much as the station over the rows that they share."""
    scaled = []
    for gauge in gauges:
        shared = np.isfinite(rain + gauge)
        if gauge[shared].sum() > 0 and rain[shared].sum() > 0:
            scaled.append(gauge * rain[shared].sum() / gauge[shared].sum())
    return scaled


def _mixture(guesses: Floats, caught: Floats) -> Floats:
    """The weights, none negative, that make `caught` likeliest, by expectation-maximisation.

    Each guess starts with one fall's worth of evidence for a small weight. Otherwise one that was
    nearly always zero could get any weight at all.
    """
    sums, wet, fall = guesses.sum(axis=0), caught > 0, _usual_fall(caught)
    weights = np.ones(len(sums))
    for _ in range(MIXING_STEPS):
        surprise = caught[wet] / (guesses[wet] @ weights)
        weights = (weights * (surprise @ guesses[wet]) + fall / len(sums)) / (sums + fall)
    return weights * caught.sum() / (sums @ weights)


def _usual_fall(caught: Floats) -> float:
    """The size of the fall that the average drop belongs to."""
    return float(caught @ caught / caught.sum())


def _poisson_slopes(features: Floats, caught: Floats, base: Floats) -> Floats:
    """Slopes of log(caught / base), shrunk by how few falls make up the total."""
    ridge = _usual_fall(caught) * features.shape[1] / 2
    slopes = np.zeros(features.shape[1])
    for _ in range(NEWTON_STEPS):
        expected = base * np.exp(features @ slopes)
        expected *= caught.sum() / expected.sum()
        centred = features - expected @ features / expected.sum()
        curvature = (centred.T * expected) @ centred + ridge * np.eye(len(slopes))
        step = np.linalg.solve(curvature, centred.T @ (caught - expected) - ridge * slopes)
        slopes += step / max(1, np.linalg.norm(step))
    return slopes
