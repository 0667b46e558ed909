"""Rain in gaps: which days are wet, how much falls on each, and at which hours.

The amounts and their courses are those of real falls at the station, on days for which about as
much rain was expected. Each is as likely as keeps the expected total.
"""

from collections.abc import Iterator

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data.series import Series
from gapfarm.durations import DAY_S, HOUR_S
from gapfarm.models.numerics import normal_cdf, normal_quantile
from gapfarm.models.plausible.rain_expected import Parts, RainPredictors
from gapfarm.models.plausible.stretches import Stretches, days_of
from gapfarm.models.stationfill.gaps import cases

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
        self.outlooks: list[Outlook] = []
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
                self.outlooks.append(Outlook(predictors, rehearsed[alike], parts[which], sources))

    def course(self, daily_from: int | None = None) -> Floats:
        daily_from = len(self.rain) if daily_from is None else self._first + daily_from
        # Seeded by where the gaps begin, so that the luck of rounding differs between records.
        rng = np.random.default_rng([self.missing.argmax(), self._wet_rows[0]])
        hints = np.concatenate([[0], np.cumsum(self.closest)])
        return self._spread([each.typical(hints, daily_from, rng) for each in self.outlooks], rng)

    def draws(self, count: int) -> Iterator[Floats]:
        for number in range(count):
            rng = np.random.default_rng(number)
            yield self._spread([each.drawn(rng) for each in self.outlooks], rng)

    def _spread(self, totals: list[Floats], rng: np.random.Generator) -> Floats:
        """Give each part's total the course of a real fall of that size, at a likely hour."""
        filled = np.zeros(len(self.rain))
        for outlook, amounts in zip(self.outlooks, totals, strict=True):
            wet = amounts > 0
            parts, falls = outlook.parts.rows[wet], outlook.fall_like(amounts[wet])
            steps = Stretches(*np.searchsorted(self._wet_rows, [falls.start, falls.stop]))
            rows, part = self._wet_rows[steps.rows], steps.owner
            shares = self.rain[rows] / np.bincount(part, self.rain[rows])[part]
            heaviest = rows[np.lexsort((shares, part))[np.cumsum(steps.length) - 1]]
            peaks = self._peaks(parts, outlook.expected[wet], rng)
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


class Outlook:
    """What may fall in each of `parts`: nothing, or with its `chance` one of its `amounts`."""

    def __init__(
        self, predictors: RainPredictors, rehearsed: Parts, parts: Parts, sources: Bools
    ) -> None:
        self.parts, self.series = parts, predictors.series
        fitted, self.expected = predictors.expected(rehearsed, parts, sources)
        caught = predictors.caught(rehearsed)
        wet = np.flatnonzero(caught > 0)
        by_size, by_outlook = wet[np.argsort(caught[wet])], wet[np.argsort(fitted[wet])]
        self._falls, self._sizes = rehearsed.rows[by_size], caught[by_size]
        analogues = fitted[by_outlook], caught[by_outlook]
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
        outlook and by the model, whose running total is `hints`.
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
