"""Gaps like a station's own: copies of its real gaps or, where it has too few, a usual mix.

A fill's error depends on how long a gap is, and on which other sensors are down with it. So a copy
keeps both, and where it can its time of day and its season too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data.series import Series
from gapfarm.data.variables import WIND
from gapfarm.durations import DAY_S, HOUR_S

FEWEST_GAPS = 5
"""A station with fewer real gaps gets the usual mix."""
MIX_LENGTHS_S = (HOUR_S, 6 * HOUR_S, 2 * DAY_S)
"""Each length has a third of the usual mix's cells."""
MIX_WHOLE_LOGGER = 0.75
"""The share of the usual mix's rows in which every sensor is down. In the rest, one is."""

_MOST_COPIES = 50
_SAME_GAP = 0.2
"""Two variables share a gap if its ends differ by no more than this share of its length."""
_SEASON_DAYS = 30
_PLACES_TRIED = 20
_OVERLAP = 0.2
"""A copy may lie on other gaps for this share of its length, or long ones would find no room."""


@dataclass(frozen=True)
class GapProfile:
    """What a record's gaps, or a mask's, are like."""

    count: int
    """Of the stretches in which any variable is missing, or one variable's if it has more."""
    cells: dict[str, int]
    """How many each variable lacks."""
    whole_logger: float
    """The share of the missing readings that lie in rows where every variable is missing."""
    typical_s: int
    """Half of the missing readings lie in gaps of this length or more."""

    @classmethod
    def of(cls, series: Series, counted: Bools | None = None) -> "GapProfile":
        """Of all the missing cells of the series, or only of those that are `counted`."""
        missing = np.isnan(series.values)
        counted = missing if counted is None else counted
        cells = dict(zip(series.variables, counted.sum(axis=0).tolist(), strict=True))
        if not counted.any():
            return cls(0, cells, 0.0, 0)
        readings = counted.copy()
        if set(WIND) <= set(series.variables):  # two columns hold one reading of direction
            east, north = map(series.variables.index, WIND)
            readings[:, north] &= ~readings[:, east]
        lengths = []
        for column, wanted in zip(missing.T, readings.T, strict=True):
            sizes = np.diff(_runs(column)).ravel()
            lengths.append(np.repeat(sizes, sizes)[wanted[column]])
        return cls(
            count=max(len(_runs(each)) for each in (counted.sum(axis=1) > 0, *counted.T)),
            cells=cells,
            whole_logger=float(readings[missing.all(axis=1)].sum() / readings.sum()),
            typical_s=int(np.quantile(np.hstack(lengths), 0.5, method="higher")) * series.step_s,
        )

    @property
    def is_copied(self) -> bool:
        """Whether these are enough gaps to draw from."""
        return self.count >= FEWEST_GAPS

    def is_unlike(self, other: "GapProfile") -> bool:
        """Whether errors in gaps of the one kind say little of errors in the other."""
        shorter_s, longer_s = sorted((self.typical_s, other.typical_s))
        return abs(self.whole_logger - other.whole_logger) > 0.4 or longer_s > 5 * shorter_s


@dataclass(frozen=True, eq=False)
class _Gap:
    """One gap that is to be laid on a series."""

    down: Bools
    """Rows × variables: all that is missing while it lasts."""
    scored: list[int]
    """The variables whose gap it is. Any others are down in longer or shorter gaps of their own."""
    origin: int | None = None
    """The row of the series at which the real gap began, which may lie outside it."""


def draw(
    series: Series,
    history: Series,
    free: Bools,
    sensors: Sequence[list[int]],
    rate: float,
    rng: np.random.Generator,
) -> tuple[Bools, Bools]:
    """The cells to score, and all that are to be hidden. Only `free` cells can be either.

    `history` is the station's whole record, with the variables of `series`.
    """
    quotas = rate * np.isfinite(series.values).sum(axis=0)
    if GapProfile.of(history).is_copied:
        first = round((history.start - series.start).total_seconds() / series.step_s)
        gaps = list(_copies(np.isnan(history.values), first, quotas, rng))
    else:
        gaps = list(_usual_mix(series, sensors, round(quotas.max()), rng))
    scored, left = np.zeros_like(free), free.copy()
    for gap in sorted(gaps, key=lambda gap: -len(gap.down)):  # long ones are the hardest to place
        start = _clear_start(gap, left, series.steps(DAY_S), rng)
        rows = slice(start, start + len(gap.down))
        scored[rows, gap.scored] |= (gap.down & left[rows])[:, gap.scored]
        left[rows] &= ~gap.down
    return scored, free & ~left


def _copies(missing: Bools, first: int, quotas: Floats, rng: np.random.Generator) -> Iterator[_Gap]:
    """The real gaps in their real proportions, as often as hides about `quotas` of the variables.

    Each gap is copied equally often, so that every repeat has as many long ones. Where there are
    too many for that, every second is taken, or every fourth, in order of length.
    """
    times = _times_copied(missing.sum(axis=0), quotas)
    longest = np.where(times >= 1, 2, 0.7) * quotas
    pieces = []
    for columns, start, stop in _real_gaps(missing):
        count = int(np.ceil((stop - start) / max(longest[columns].min(), 1)))
        ends = np.linspace(start, stop, count + 1).round().astype(int).tolist()
        pieces += [(columns, high - low, low) for low, high in pairwise(ends)]

    offset = int(rng.integers(2**30))
    for place, (columns, length, start) in enumerate(sorted(pieces), start=offset):
        copies = np.floor((place + 1) * times) - np.floor(place * times)
        for copy in range(int(copies[columns].max())):
            due = [column for column in columns if copy < copies[column]]
            yield _Gap(missing[start : start + length], due, first + start)


def _times_copied(lacking: Ints, quotas: Floats) -> Floats:
    """For each variable's gaps: a whole number, or a half, a quarter and so on.

    It is the same for all, unless one lacks far more than the others. A sensor that is dead for
    most of the record must not decide how few of the others' gaps are scored.
    """
    fitting = (quotas / np.maximum(lacking, 1)).clip(1e-9, _MOST_COPIES)
    alike = (lacking > 0) & (fitting >= min(fitting[lacking > 0].max(), 1) / 2)
    wanted = np.where(alike, fitting[alike].min(), fitting)
    return np.where(wanted >= 0.5, np.round(wanted).clip(1), 2 ** np.round(np.log2(wanted)))


def _real_gaps(missing: Bools) -> list[tuple[list[int], int, int]]:
    """Each gap's variables, its first row, and the row after its last."""
    runs = [(*ends, column) for column, cells in enumerate(missing.T) for ends in _runs(cells)]
    gaps: list[tuple[list[int], int, int]] = []
    for start, stop, column in sorted(runs):
        for place in range(max(len(gaps) - missing.shape[1], 0), len(gaps)):
            columns, first, last = gaps[place]
            if start - first + abs(stop - last) <= _SAME_GAP * (last - first):
                gaps[place] = sorted({*columns, column}), first, max(stop, last)
                break
        else:
            gaps.append(([column], start, stop))
    return gaps


def _usual_mix(
    series: Series, sensors: Sequence[list[int]], quota: int, rng: np.random.Generator
) -> Iterator[_Gap]:
    """Gaps that take `quota` rows of each variable. In a short record, the long ones are cut."""
    width = len(series.variables)
    alone = (1 - MIX_WHOLE_LOGGER) / len(sensors)
    kinds = [(list(range(width)), MIX_WHOLE_LOGGER), *((columns, alone) for columns in sensors)]
    rows_each = quota / (MIX_WHOLE_LOGGER + alone) / len(MIX_LENGTHS_S)
    for length_s in MIX_LENGTHS_S:
        for columns, share in kinds:
            # Rounded by chance, so that a short record's repeats have each kind in turn.
            rows = int(share * rows_each + rng.random())
            for first in range(0, rows, series.steps(length_s)):
                down = np.zeros((min(series.steps(length_s), rows - first), width), dtype=bool)
                down[:, columns] = True
                yield _Gap(down, columns)


def _clear_start(gap: _Gap, free: Bools, day: int, rng: np.random.Generator) -> int:
    """A start at which the gap meets no other, real or drawn, or else the least of them."""
    length = len(gap.down)
    best = (np.inf, np.inf, 0)
    for start in _starts(gap, len(free) - length, day, rng):
        taken = ~free[max(start - 1, 0) : start + length + 1]
        own, others = (
            max(int(cells.any(axis=1).sum()) - int(_OVERLAP * length), 0)
            for cells in (taken[:, gap.scored], taken)
        )
        if not others:
            return start
        if (own, others) < best[:2]:
            best = own, others, start
    return best[2]


def _starts(gap: _Gap, last: int, day: int, rng: np.random.Generator) -> Iterator[int]:
    """First whole days away from the real gap, in its season if the series has that; then any."""
    if gap.origin is not None:
        days = range(gap.origin % day, last + 1, day)
        if 0 <= gap.origin <= last:
            here, reach = gap.origin // day, max(_SEASON_DAYS, 3 * len(gap.down) // day)
            days = days[max(here - reach, 0) : here + reach + 1]
        if days:
            yield from (days[each] for each in rng.integers(len(days), size=_PLACES_TRIED))
    yield from rng.integers(last, size=_PLACES_TRIED, endpoint=True).tolist()


def _runs(cells: Bools) -> Ints:
    """For each stretch of true cells, its first row and the row after its last."""
    return np.flatnonzero(np.diff(cells, prepend=False, append=False)).reshape(-1, 2)
