"""Random draws of a variable that varies smoothly, such as temperature or wind speed.

Each draw is the model's fill, plus errors borrowed from the record itself. To find those, a quick
linear filler stands in for the model. Each gap is moved by whole days onto observed rows nearby,
and the stand-in's errors there are one draw. They keep the record's own roughness, memory and daily
rhythm. Where the model has bounds, the errors are scaled to them.
"""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from math import gcd
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data.series import Series
from gapfarm.data.variables import SKEWED, WIND
from gapfarm.durations import DAY_S, HOUR_S
from gapfarm.models.interface import Imputation
from gapfarm.models.numerics import Warp, moving_mean
from gapfarm.models.plausible.rain import YEAR_S
from gapfarm.models.stretches import (
    Stretches,
    Sums,
    cases,
    clues_for,
    daily_cycle,
    days_of,
    flank_means,
    interpolate,
)

FLANK_S = 15 * DAY_S
"""A gap's level comes from this much on each side, or from its own length if that is more."""
NEARBY_DAYS = 60
MOST_CASES = 4
FITTED_ROWS = 20_000
PILOT_DRAWS = 20
DRAWS_AT_ONCE, CELLS_AT_ONCE = 40, 2**14
"""Draws of few cells are made several at a time, which is quicker. This many stay in the cache."""

SEASONAL_FROM_S = 14 * DAY_S
YEARLY_HARMONICS = 2
SEASONAL_DONORS, FEWEST_SEASONAL_DAYS = 400, 30
"""A season is widened until it has about so many days in all years, and so many in each."""
SKEW_FROM_DAYS = 5 * 365
TRIES = 6
GOLDEN_RATIO = (1 + 5**0.5) / 2
"""Its multiples' fractions spread evenly from 0 to 1, however few are taken."""


def draw_column(
    index: int, closest: Imputation, visible: Series, neighbours: Series | None, count: int
) -> Iterator[Floats]:
    """Draws of the missing cells of a column that has at least two different values."""
    name, column = visible.variables[index], visible.values[:, index]
    missing = np.isnan(column)
    warp, gaps = Warp.of(column[~missing], name), Stretches.where(missing)
    clues, target = clues_for(name, visible, neighbours), warp.forward(column)
    known = np.isfinite(clues)
    taught = np.array([each[~missing].mean() > 0.25 for each in known.T])
    counts = np.add.reduceat(known[missing], np.cumsum(gaps.length) - gaps.length, dtype=np.int64)
    present = counts > gaps.length[:, None] / 2
    by_season = _goes_by_season(name, gaps, visible)
    rows, spreads = [], []
    for kind, among in ((StandIn, ~by_season), (SeasonalStandIn, by_season)):
        if not among.any():
            continue
        explained = _explainer(target, clues, visible.step_s, kind.cycle)
        for sources, which in cases(present[among] & taught, MOST_CASES):
            own, helped = gaps[among][which], np.asarray(known[:, sources].all(axis=1))
            stand_in = kind(target, explained(sources, helped), helped, own, visible.step_s)
            band = None
            if closest.lower is not None and closest.upper is not None:
                parts = closest.lower, closest.values, closest.upper
                band = np.array([warp.forward(part[own.rows, index]) for part in parts])
            rows.append(own.rows)
            spreads.append(stand_in.around(band))
    in_time = np.argsort(np.concatenate(rows))
    for numbers in _batches(count, len(in_time)):
        yield from warp.back(np.hstack([drawn(numbers) for drawn in spreads])).take(in_time, axis=1)


def _batches(count: int, cells: int) -> Iterator[range]:
    size = min(max(1, CELLS_AT_ONCE // cells), DRAWS_AT_ONCE)
    return (range(count)[first : first + size] for first in range(0, count, size))


def _goes_by_season(name: str, gaps: Stretches, visible: Series) -> Bools:
    """The gaps whose weather is that of their season, if the record has seen every season."""
    step_s, column = visible.step_s, visible.values[:, visible.variables.index(name)]
    is_long = (gaps.length * step_s >= SEASONAL_FROM_S) | (step_s == DAY_S)
    if name in (*SKEWED, *WIND) or DAY_S % step_s or visible.duration_s < 1.5 * YEAR_S:
        return np.zeros_like(is_long)
    months = np.flatnonzero(np.isfinite(column)) * step_s * 12 // int(YEAR_S) % 12
    return is_long & (np.bincount(months, minlength=12).min() * step_s > YEAR_S / 24)


class StandIn:
    """Fills `gaps` by the daily cycle, a regression on clues, the flanks' level and the ends."""

    cycle = staticmethod(daily_cycle)

    def __init__(
        self, column: Floats, explained: Floats, helped: Bools, gaps: Stretches, step_s: int
    ) -> None:
        """`helped` marks the rows that have all the clues from which `explained` was made."""
        self.gaps, self.explained = gaps, explained[gaps.rows]
        self.day = DAY_S // gcd(DAY_S, step_s) if step_s < DAY_S else 1
        self.residuals = column - explained
        lent = np.where(helped, self.residuals, np.nan)
        enough = np.isfinite(lent).sum() >= np.isfinite(column).sum() / 10
        self.days, self.donors = _whole_days(lent if enough else self.residuals, self.day)
        flank = max(FLANK_S // step_s, 3)
        self.width = np.maximum(gaps.length, flank).clip(max=len(self.donors) // 4 + 1)
        self._margin = int(self.width.max())  # The donors run round, and so must their flanks.
        self._donor_sums = Sums(np.pad(self.donors, self._margin, mode="wrap"))
        self.owner = gaps.owner
        self.offset = gaps.rows - gaps.start[self.owner]
        self.progress = (self.offset + 1) / (gaps.length[self.owner] + 1)
        # A gap at the record's start or end is open: nothing on that side is known.
        self.has_left, self.has_right = gaps.start > 0, gaps.stop < len(column)
        self.left, self.right, self.deviation = self._kriging(2 * flank)

    def around(self, band: Floats | None) -> Callable[[range], Floats]:
        """From numbers to those draws. `band` has the model's lower bounds, values and upper."""
        if band is None:
            centre, below, above = self.fill(), self.deviation, self.deviation
        else:
            centre, (below, above) = band[1], np.diff(band, axis=0) / self.reach()

        def drawn(numbers: range) -> Floats:
            errors = self.errors(numbers)
            return centre + errors * np.where(errors < 0, below, above)

        return drawn

    def fill(self) -> Floats:
        seen = np.flatnonzero(np.isfinite(self.residuals))
        after, known = np.searchsorted(seen, self.gaps.stop), self.residuals[seen]
        ends = known[after - 1], known.take(after, mode="clip")
        levels = flank_means(Sums(known), after - 1, after, self.width)
        return self.explained + self._bridge(ends, levels)

    def errors(self, numbers: range) -> Floats:
        """Draws × cells, in units of `deviation`. Gaps from one day move alike in all columns."""
        day, phase = np.divmod(self.gaps.start, self.day)
        donor, sign = self._donors(day, numbers)
        size = len(self.donors)
        start = (donor * self.day + phase) % size
        stop = (start + self.gaps.length) % size
        before, after = self._margin + start - 1, self._margin + stop
        left, right = flank_means(self._donor_sums, before, after, self.width)
        levels = np.where(self.has_left, left, right), np.where(self.has_right, right, left)
        truth = self.donors[(self._by_cell(start) + self.offset) % size]
        errors = truth - self._bridge((self.donors[start - 1], self.donors[stop]), levels)
        return self._by_cell(sign) * errors / self.deviation

    def _by_cell(self, by_gap: NDArray[Any]) -> NDArray[Any]:
        return by_gap.take(self.owner, axis=-1)

    def _donors(self, day: Ints, numbers: range) -> tuple[Ints, Floats]:
        """By draw, for gaps that begin on these days: a place among `days`, and a sign."""
        move, sign = _chances(numbers, len(self.residuals) // self.day + 1).take(day, axis=-1)
        reach = np.maximum(NEARBY_DAYS, 4 * self.gaps.length / self.day)
        donor = np.searchsorted(self.days, day) + np.floor(move * reach).astype(np.int64)
        return donor, np.sign(sign)

    def reach(self) -> float:
        """How many of `deviation` hold 90% of the errors."""
        errors = np.vstack([self.errors(each) for each in _batches(PILOT_DRAWS, len(self.owner))])
        return float(np.quantile(np.abs(errors), 0.9)) or 1.0

    def _bridge(self, ends: tuple[Floats, Floats], levels: tuple[Floats, Floats]) -> Floats:
        first, last = map(self._by_cell, levels)
        left, right = (self._by_cell(end - level) for end, level in zip(ends, levels, strict=True))
        return first + (last - first) * self.progress + self.left * left + self.right * right

    def _kriging(self, slow_rows: int) -> tuple[Floats, Floats, Floats]:
        """Each cell's weights on its gap's two ends, and the standard deviation that they leave."""
        fast = self.donors - moving_mean(self.donors, slow_rows)
        lags = min(int(self.gaps.length.max()) + 1, len(fast))
        unit = 2 ** max(len(fast).bit_length() - 3, 1)  # Other lengths can take ten times as long.
        padded = unit * -(-(len(fast) + lags) // unit)
        covariance = np.fft.irfft(np.abs(np.fft.rfft(fast, padded)) ** 2)[: lags + 1]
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


@lru_cache(maxsize=8)
def _chances(numbers: range, days: int) -> Floats:
    """2 × draws × days, from −1 to 1. All columns share them, and seeding is slow."""
    each = [np.random.default_rng(number).uniform(-1, 1, (days, 2)) for number in numbers]
    return np.moveaxis(np.array(each), -1, 0)


class SeasonalStandIn(StandIn):
    """Knows the yearly cycle too, and borrows its errors from the same season of any year.

    Without that cycle, a long gap's errors would mostly be the season itself, and its draws would
    differ too much from each other and too little from day to day.
    """

    @staticmethod
    def cycle(column: Floats, step_s: int) -> Floats:
        """The year's harmonics, for each time of day."""
        rows_a_day = DAY_S // step_s
        days = np.append(column, np.full(-len(column) % rows_a_day, np.nan)).reshape(-1, rows_a_day)
        turns = np.outer(np.arange(len(days)) * DAY_S / YEAR_S, np.arange(1, YEARLY_HARMONICS + 1))
        basis = np.c_[np.ones(len(days)), np.sin(2 * np.pi * turns), np.cos(2 * np.pi * turns)]
        grams = np.einsum("ds,di,dj->sij", np.isfinite(days), basis, basis)
        ridge = np.diag([1e-6] + [5.0] * 2 * YEARLY_HARMONICS)
        weights = np.linalg.solve(grams + ridge, (np.nan_to_num(days).T @ basis)[..., None])
        return (basis @ weights[..., 0].T).ravel()[: len(column)]

    def around(self, band: Floats | None) -> Callable[[range], Floats]:
        """The errors are real weather, so they shrink to the model's bounds but never grow.

        Where the model knows no more than this filler, either may have the season right, and each
        draw lies somewhere between the two.
        """
        if band is None:
            return super().around(band)
        width = (band[2] - band[0]) / 2
        scale = min(width.mean() / (self.reach() * self.deviation.mean()), 1)
        apart = (self.fill() - band[1]) * scale**4

        def drawn(numbers: range) -> Floats:
            share = np.array(numbers)[:, None] * GOLDEN_RATIO % 1
            return band[1] + share * apart + scale * self.deviation * self.errors(numbers)

        return drawn

    def _donors(self, day: Ints, numbers: range) -> tuple[Ints, Floats]:
        drawn = (self._donor(day, np.random.default_rng(number)) for number in numbers)
        donor, sign = zip(*drawn, strict=True)
        return np.array(donor), np.array(sign)

    def _donor(self, day: Ints, rng: np.random.Generator) -> tuple[Ints, Floats]:
        year, size = YEAR_S / DAY_S, len(self.residuals) // self.day + 1
        years, move, sign = rng.random((3, size, TRIES))[:, day]
        first, last = self.days[0], self.days[-1]
        window = np.clip(SEASONAL_DONORS * year / len(self.days), FEWEST_SEASONAL_DAYS, year)
        then = first + (day[:, None] - first + (move - 0.5) * window) % year
        then = (then + year * np.floor(years * np.ceil((last - first) / year))).astype(np.int64)
        # The first of the tries that falls on an observed day.
        then = then[np.arange(len(day)), np.isin(then, self.days).argmax(axis=1)]
        # Many years show whether warm or cold spells go further. A few show only their own luck.
        keeps_sign = (sign[:, 0] < 0.5) | (len(self.days) >= SKEW_FROM_DAYS)
        return np.searchsorted(self.days, then), np.where(keeps_sign, 1.0, -1.0)


def _explainer(
    column: Floats, clues: Floats, step_s: int, cycle_of: Callable[[Floats, int], Floats]
) -> Callable[[Bools, Bools], Floats]:
    """From some of the clues to the column's cycle, plus a ridge regression on their anomalies."""
    cycle, seen = cycle_of(column, step_s), np.flatnonzero(np.isfinite(column))

    @cache
    def anomaly(source: int) -> Floats:
        return interpolate(clues[:, source] - cycle_of(clues[:, source], step_s))

    def explained(sources: Bools, helped: Bools) -> Floats:
        if not sources.any():
            return cycle
        anomalies, rows = list(map(anomaly, np.flatnonzero(sources))), seen[helped[seen]]
        rows = rows[:: len(rows) // FITTED_ROWS + 1]
        fitted = np.column_stack([each[rows] for each in anomalies])
        gram = fitted.T @ fitted + (1 + len(rows) / 1000) * np.eye(len(anomalies))
        slopes = np.linalg.solve(gram, fitted.T @ (column[rows] - cycle[rows]))
        return cycle + sum(slope * each for slope, each in zip(slopes, anomalies, strict=True))

    return explained


def _whole_days(column: Floats, day: int) -> tuple[Ints, Floats]:
    """The days that are about as well observed as most, and their rows, without holes."""
    padded = np.append(column, np.full(-len(column) % day, np.nan))
    counts = np.isfinite(padded).reshape(-1, day).sum(axis=1)
    days = np.flatnonzero(counts >= 0.8 * np.median(counts[counts > 0]))
    return days, interpolate(padded).reshape(-1, day)[days].ravel()


# Wind speeds with the distribution of their draws, in the order of their closest values.

WIND_DRAWS = 40
SHORT_WIND_GAP_S = 12 * HOUR_S


def wind_speeds(closest: Floats, drawn: Floats, missing: Bools, visible: Series) -> Floats:
    """The course of the `missing` cells, from their closest values and draws × cells.

    Of all courses with one distribution, that in the order of the closest values errs least. Long
    gaps are mapped month by month. Short ones need little change, and are mapped all together.
    """
    gaps, course = Stretches.where(missing), closest.copy()
    is_short = (gaps.length * visible.step_s <= SHORT_WIND_GAP_S)[gaps.owner]
    months = days_of(visible, gaps.rows).astype("datetime64[D]").astype("datetime64[M]")
    for month in np.unique(months[~is_short]):
        cells = ~is_short & (months == month)
        # All the draws as one sample: the doubt about a gap's level is part of its energy.
        quantiles = np.sort(drawn[:, cells], axis=None).reshape(-1, len(drawn)).mean(axis=1)
        course[cells] = _in_order(quantiles, closest[cells], drawn[:, cells])
    if is_short.any():
        quantiles = np.sqrt(np.mean(np.sort(drawn[:, is_short]) ** 2, axis=0))
        course[is_short] = _in_order(quantiles, closest[is_short], drawn[:, is_short])
    return course


def _in_order(quantiles: Floats, closest: Floats, drawn: Floats) -> Floats:
    spread, centre = drawn.std(axis=0), np.median(drawn, axis=0)
    # Where little is known, the closest values repeat one day, which would peak as sharply every
    # day. A little of one draw varies the order. It also breaks ties, as in a level fill.
    error = drawn[0] - centre
    unknown = error.var() / (error.var() + closest.var() + 1e-12)
    stir = 0.8 * unknown**2 * closest.std() / (error.std() + 1e-9)
    mapped = np.empty_like(closest)
    mapped[np.lexsort((error, closest + stir * error))] = quantiles
    # Beside an observation the draws hardly differ, and the course must meet it without a jump.
    freedom = np.minimum(spread / (0.6 * np.median(spread) + 1e-9), 1)
    return centre + (mapped - centre) * freedom
