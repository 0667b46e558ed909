"""Rain in gaps: which days are wet, how much falls on each, and at which hours."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data.series import Series
from gapfarm.data.timing import ranks
from gapfarm.durations import DAY_S, HOUR_S
from gapfarm.models.numerics import normal_cdf, normal_quantile, soften
from gapfarm.models.stretches import (
    Stretches,
    Sums,
    cases,
    clues_for,
    columns_of,
    daily_cycle,
    days_of,
    flank_means,
    mean_of_present,
)

# The rain to expect in each part of a gap. It is learnt by rehearsal: observed rows are treated as
# such gaps, and the guess is compared with what fell.
#
# A part is what a gap has of one calendar day. Its expected rain is a weighted sum of simple
# guesses, such as the season's rate or a neighbour's catch, times a factor for the weather that
# other sensors saw. Both are fitted by Poisson likelihood, which makes the rehearsal's total come
# out right.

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


# Random courses of rain that agree with those expectations.
#
# The amounts and their courses are those of real falls at the station, on days for which about as
# much rain was expected. Each is as likely as keeps the expected total.

LENGTHS_S = (HOUR_S, 12 * HOUR_S, 14 * DAY_S)
"""Gaps are rehearsed apart on either side of each of these."""
MOST_CASES = 4
FEWEST_FALLS = 5
"""Sources must have seen this many falls together with the station, to be of use."""
ANALOGUES = (20, 60)
"""The fewest and the most falls that stand for what may fall in one part of a gap."""
WET_DAY_MM = 1.0
PERSISTENCE = 0.1
"""The share of luck that a gap's days have in common, beyond what a rehearsal shows. A dry day
does not tell how far it was from raining, which hides some of the persistence of dry spells."""


class Rain:
    """The gaps of a rain column that has some rain in it. Results are for its missing cells.

    `closest` may be for the last rows alone. Those before them are then only learnt from.
    """

    def __init__(
        self, rain: Floats, closest: Floats, visible: Series, neighbours: Series | None
    ) -> None:
        self.rain, self.missing = rain, np.isnan(rain)
        self._first = len(rain) - len(closest)
        self.missing[: self._first] = False
        self.closest = np.where(self.missing, np.r_[np.zeros(self._first), closest.clip(0)], 0)
        self.predictors = predictors = RainPredictors(rain, visible, neighbours)
        self._wet_rows = np.flatnonzero(rain > 0)
        self.forecasts: list[RainForecast] = []
        gaps = Stretches.where(self.missing)
        kinds = np.searchsorted(LENGTHS_S, gaps.length * visible.step_s)
        for kind in np.unique(kinds):
            parts, rng = Parts.of(gaps[kinds == kind], visible), np.random.default_rng(kind)
            rehearsed = predictors.rehearsal(gaps.length[kinds == kind], rng)
            wet = predictors.caught(rehearsed) > 0
            if not wet.any():
                continue
            there = predictors.present(rehearsed)
            taught = there[wet].sum(axis=0) >= max(FEWEST_FALLS, wet.sum() / 10)
            for sources, which in cases(predictors.present(parts) & taught, MOST_CASES):
                alike = _with_sources(there, sources, wet)
                self.forecasts.append(
                    RainForecast(predictors, rehearsed[alike], parts[which], sources)
                )

    def course(self, daily_from: int | None = None) -> Floats:
        daily_from = len(self.rain) if daily_from is None else self._first + daily_from
        # Seeded by where the gaps begin, so that the luck of rounding differs between records.
        rng = np.random.default_rng([self.missing.argmax(), self._wet_rows[0]])
        hints = np.concatenate([[0], np.cumsum(self.closest)])
        return self._spread([each.typical(hints, daily_from, rng) for each in self.forecasts], rng)

    def draws(self, count: int) -> Iterator[Floats]:
        for number in range(count):
            rng = np.random.default_rng(number)
            yield self._spread([each.drawn(rng) for each in self.forecasts], rng)

    def _spread(self, totals: list[Floats], rng: np.random.Generator) -> Floats:
        """Give each part's total the course of a real fall of that size, at a likely hour."""
        filled = np.zeros(len(self.rain))
        for forecast, amounts in zip(self.forecasts, totals, strict=True):
            wet = amounts > 0
            parts, falls = forecast.parts.rows[wet], forecast.fall_like(amounts[wet])
            steps = Stretches(*np.searchsorted(self._wet_rows, [falls.start, falls.stop]))
            rows, part = self._wet_rows[steps.rows], steps.owner
            shares = self.rain[rows] / np.bincount(part, self.rain[rows])[part]
            heaviest = rows[np.lexsort((shares, part))[np.cumsum(steps.length) - 1]]
            peaks = self._peaks(parts, forecast.expected[wet], rng)
            offsets = (rows + (peaks - parts.start - heaviest)[part]) % parts.length[part]
            np.add.at(filled, parts.start[part] + offsets, amounts[wet][part] * shares)
        return filled[self.missing]

    def _peaks(self, parts: Stretches, expected: Floats, rng: np.random.Generator) -> Ints:
        """A row of each part, likelier at rainy hours and where neighbours or model had rain."""
        rows, owner = parts.rows, parts.owner
        hinted = np.nan_to_num(self.predictors.around[rows]).clip(0) + self.closest[rows]
        usual = self.predictors.by_hour[rows] * (expected / parts.length)[owner]
        waits = rng.exponential(size=len(rows)) / (hinted + usual / 4)
        return rows[np.lexsort((waits, owner))[np.cumsum(parts.length) - parts.length]]


def _with_sources(there: Bools, sources: Bools, wet: Bools) -> Bools:
    """The rehearsed parts that have all the sources or, if too few do, the neighbours' rain."""
    whole = np.asarray(there[:, sources].all(axis=1))
    if (whole & wet).sum() >= wet.sum() / 2:
        return whole
    return there[:, 0] | ~sources[0]


class RainForecast:
    """What may fall in each of `parts`: nothing, or with its `chance` one of its `amounts`."""

    def __init__(
        self, predictors: RainPredictors, rehearsed: Parts, parts: Parts, sources: Bools
    ) -> None:
        self.parts, self.series = parts, predictors.series
        fitted, self.expected = predictors.expected(rehearsed, parts, sources)
        caught = predictors.caught(rehearsed)
        wet = np.flatnonzero(caught > 0)
        by_size, by_expected = wet[np.argsort(caught[wet])], wet[np.argsort(fitted[wet])]
        self._falls, self._sizes = rehearsed.rows[by_size], caught[by_size]
        analogues = fitted[by_expected], caught[by_expected]
        self.chance, self.amounts = _analogues(self.expected, *analogues)
        self._luck = normal_quantile(_luck(caught, *_analogues(fitted, *analogues)))
        _, self._gap = np.unique(parts.gaps.start, return_inverse=True)
        self._doubt = np.linalg.norm(caught - fitted) / caught.sum()

    def fall_like(self, amounts: Floats) -> Stretches:
        """The rows of the real falls that are nearest in size."""
        return self._falls[np.searchsorted((self._sizes[1:] + self._sizes[:-1]) / 2, amounts)]

    def drawn(self, rng: np.random.Generator) -> Floats:
        """Each gap has the luck of a run of rehearsed days, so that wet spells stay together."""
        gap, places = self._gap, np.arange(len(self._gap))
        luck = self._luck.take(
            rng.integers(len(self._luck), size=len(gap))[gap] + places, mode="wrap"
        )
        shared = rng.normal(size=len(gap))[gap]
        luck = normal_cdf(np.sqrt(1 - PERSISTENCE) * luck + np.sqrt(PERSISTENCE) * shared)
        among_wet = 1 - (1 - luck) / self.chance
        which = (among_wet.clip(0, 1 - 1e-9) * self.amounts.shape[1]).astype(np.int64)
        # The record's own rate is only known as well as its number of falls allows.
        doubt = rng.lognormal(-(self._doubt**2) / 2, self._doubt)
        return np.where(among_wet > 0, self.amounts[places, which] * doubt, 0)

    def typical(self, hints: Floats, daily_from: int, rng: np.random.Generator) -> Floats:
        """Totals that give each third of a month its expected rain and number of wet days.

        Fractions of a wet day carry over. The most goes where the most is expected, by this
        forecast and by the model, whose running total is `hints`.
        """
        rows, totals = self.parts.rows, np.zeros(len(self.expected))
        promise = self.expected + hints[rows.stop] - hints[rows.start]
        owed = rng.random(2)
        for places in _dekads(self.series, rows, daily_from):
            amounts = self.amounts[places]
            chances = np.broadcast_to(self.chance[places, None] / amounts.shape[1], amounts.shape)
            falls: list[float] = []
            for kind, among in enumerate((amounts >= WET_DAY_MM, amounts < WET_DAY_MM)):
                count, owed[kind] = divmod(owed[kind] + chances[among].sum(), 1)
                count = min(int(count), len(places) - len(falls))
                falls.extend(_typical_falls(amounts[among], chances[among], count, rng))
            wettest = places[np.argsort(-promise[places], kind="stable")]
            totals[wettest[: len(falls)]] = falls
        return totals


def _analogues(expected: Floats, fitted: Floats, caught: Floats) -> tuple[Floats, Floats]:
    """Each part's chance of rain and its sorted amounts, from falls in the order of `fitted`."""
    count = min(int(np.clip(len(caught) // 5, *ANALOGUES)), len(caught))
    first = (np.searchsorted(fitted, expected) - count // 2).clip(0, len(caught) - count)
    amounts = np.sort(np.lib.stride_tricks.sliding_window_view(caught, count), axis=1)[first]
    needed = np.maximum(expected / amounts.mean(axis=1), 1e-12)
    return np.minimum(needed, 1), amounts * np.maximum(needed, 1)[:, None]


def _luck(caught: Floats, chance: Floats, amounts: Floats) -> Floats:
    """Where each rehearsed part's rain lay among what might have fallen, evenly from 0 to 1."""
    jitter = np.random.default_rng(0).random(len(caught))
    among_wet = ((amounts < caught[:, None]).sum(axis=1) + jitter) / (amounts.shape[1] + 1)
    level = np.where(caught > 0, 1 - chance * (1 - among_wet), jitter * (1 - chance))
    return (level.argsort().argsort() + jitter) / len(level)


def _typical_falls(
    amounts: Floats, chances: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """`count` evenly spaced quantiles, largest first, scaled to the expected total.

    Where less than one fall is expected, the one that does come makes up for those that do not.
    """
    if not count:
        return np.zeros(0)
    order = np.argsort(-amounts)
    levels = (np.arange(count) + rng.random()) / count * chances.sum()
    falls = amounts[order].take(np.searchsorted(np.cumsum(chances[order]), levels), mode="clip")
    return falls * (amounts @ chances) / min(chances.sum(), 1) / falls.sum()


def _dekads(series: Series, parts: Stretches, alone_from: int) -> list[Ints]:
    """The places of the sorted parts that share a third of a month. The last ones stand alone."""
    days = days_of(series, parts.start).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    dekad = 3 * months.astype(np.int64) + np.minimum((days - months).astype(np.int64) // 10, 2)
    starts = (np.diff(dekad) > 0) | (parts.stop[1:] > alone_from)
    return np.split(np.arange(len(parts)), np.flatnonzero(starts) + 1)
