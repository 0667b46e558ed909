"""Finding a column's gaps, and what is known around them. Several models build on this.

First come the plain ways across a gap: a straight line, and the usual daily cycle.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data.series import Series
from gapfarm.data.timing import ranks
from gapfarm.durations import DAY_S

HARMONICS = 4


@dataclass(frozen=True, eq=False)
class Brackets:
    """For each row, the nearest observed rows at or before it and at or after it.

    Where there is none, `before` is −1 and `after` is the number of rows.
    """

    before: Ints
    after: Ints

    @classmethod
    def of(cls, seen: Bools) -> "Brackets":
        rows = np.arange(len(seen))
        before = np.maximum.accumulate(np.where(seen, rows, -1))
        after = np.minimum.accumulate(np.where(seen, rows, len(seen))[::-1])[::-1]
        return cls(before, after)

    @property
    def closed(self) -> Bools:
        return (self.before >= 0) & (self.after < len(self.after))

    @property
    def length(self) -> Floats:
        """The rows of each row's gap: 0 where it is observed, and infinite where it is open."""
        return np.where(self.closed, np.maximum(self.after - self.before - 1, 0), np.inf)

    @property
    def distance(self) -> Floats:
        """Rows to the nearest observation; infinite in an empty column."""
        rows = np.arange(len(self.before))
        back = np.where(self.before >= 0, rows - self.before, np.inf)
        return np.minimum(back, np.where(self.after < len(rows), self.after - rows, np.inf))


def interpolate(column: Floats) -> Floats:
    """Straight lines across gaps, level beyond the ends, and zero if nothing is observed."""
    seen = np.flatnonzero(np.isfinite(column))
    if not len(seen):
        return np.zeros(len(column))
    return np.interp(np.arange(len(column)), seen, column[seen])


def daily_cycle(column: Floats, step_s: int) -> Floats:
    """The column's mean and daily harmonics at every row, shrunk where few cells inform them."""
    period = DAY_S // np.gcd(DAY_S, step_s)
    angles = np.outer(np.arange(period) * step_s / DAY_S, 2 * np.pi * np.arange(1, HARMONICS + 1))
    basis = np.column_stack([np.ones(period), np.sin(angles), np.cos(angles)])
    seen = np.flatnonzero(np.isfinite(column))
    counts = np.bincount(seen % period, minlength=period)
    sums = np.bincount(seen % period, column[seen], minlength=period)
    gram = (basis.T * counts) @ basis + np.diag([1e-6] + [5.0] * 2 * HARMONICS)
    return np.resize(basis @ np.linalg.solve(gram, basis.T @ sums), len(column))


def block_means(columns: Floats, size: int) -> Floats:
    """The mean of the observed cells in each block of `size` rows; NaN where there is none."""
    if size == 1:
        return columns
    starts, seen = np.arange(0, len(columns), size), np.isfinite(columns)
    counts = np.add.reduceat(seen, starts, dtype=np.int64)
    return np.add.reduceat(np.where(seen, columns, 0), starts) / np.where(counts, counts, np.nan)


def group_rows(flags: NDArray[Any]) -> list[tuple[NDArray[Any], Ints]]:
    """Each distinct row of `flags` with the places where it occurs, commonest first."""
    order = np.lexsort(flags.T)
    changes = np.flatnonzero(np.diff(flags[order], axis=0).any(axis=1)) + 1
    groups = sorted(np.split(order, changes), key=len, reverse=True)
    return [(flags[rows[0]], rows) for rows in groups if len(rows)]


def cases(present: Bools, most: int, fewest: float = 1) -> list[tuple[Bools, Ints]]:
    """The commonest rows of `present`, which is rows × sources, each with the places it serves.

    A set of sources that occurs under `fewest` times, or is not among the `most` commonest, joins
    the nearest that is kept.
    """
    groups = group_rows(present)[:most]
    common = [sources for i, (sources, rows) in enumerate(groups) if not i or len(rows) >= fewest]
    if not common:
        return []
    # Leaning on a source that is absent is worse than ignoring one that is there.
    misfit = [(3 * (sources & ~present) + (present & ~sources)).sum(axis=1) for sources in common]
    nearest = np.argmin(misfit, axis=0)
    return [(sources, np.flatnonzero(nearest == i)) for i, sources in enumerate(common)]


# Stretches of rows, such as a column's gaps, and what is known in and beside them.


@dataclass(frozen=True, eq=False)
class Stretches:
    """Each holds the rows `start:stop`."""

    start: Ints
    stop: Ints

    @classmethod
    def where(cls, flags: Bools) -> "Stretches":
        edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
        return cls(edges[::2], edges[1::2])

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, which: Ints | Bools) -> "Stretches":
        return Stretches(self.start[which], self.stop[which])

    @property
    def length(self) -> Ints:
        return self.stop - self.start

    @property
    def owner(self) -> Ints:
        """For each of `rows`, the stretch that holds it."""
        return np.repeat(np.arange(len(self)), self.length)

    @property
    def rows(self) -> Ints:
        return np.repeat(self.start, self.length) + ranks(self.length)


class Sums:
    """A column's running sums, which give its sum or mean over any stretch at once."""

    def __init__(self, column: Floats) -> None:
        self._sums = np.concatenate([[0], np.nancumsum(column)])
        self._counts = np.cumsum(np.concatenate([[False], np.isfinite(column)]), dtype=np.int32)

    def total(self, stretches: Stretches) -> Floats:
        return self._across(self._sums, stretches)

    def count(self, stretches: Stretches) -> Floats:
        return self._across(self._counts, stretches)

    def mean(self, stretches: Stretches) -> Floats:
        """NaN where nothing is observed."""
        count = self.count(stretches)
        return self.total(stretches) / np.where(count, count, np.nan)

    @staticmethod
    def _across(running: NDArray[Any], stretches: Stretches) -> Floats:
        ends = running.take(stretches.start, mode="clip"), running.take(stretches.stop, mode="clip")
        return ends[1] - ends[0]


def flank_means(sums: Sums, before: Ints, after: Ints, width: Ints | int) -> tuple[Floats, Floats]:
    """The means of `width` rows up to `before` and from `after`. One stands in for the other."""
    left = sums.mean(Stretches(before + 1 - width, before + 1))
    right = sums.mean(Stretches(after, after + width))
    return np.where(np.isnan(left), right, left), np.where(np.isnan(right), left, right)


def clues_for(name: str, visible: Series, neighbours: Series | None) -> Floats:
    """Rows × sources, in z-units: the other variables, and the neighbours' mean of each."""
    own = [
        each
        for other, each in zip(visible.variables, visible.values.T, strict=True)
        if other != name
    ]
    around = list(dict.fromkeys(neighbours.variables if neighbours else ()))
    # The last is never present, so that there is a source even in a record of one column.
    clues = np.full((len(own) + len(around) + 1, len(visible)), np.nan)
    for clue, column in zip(clues, own, strict=False):
        clue[:] = _standardised(column)
    for clue, other in zip(clues[len(own) :], around, strict=False):
        clue[:] = mean_of_present(list(map(_standardised, columns_of(other, neighbours))))
    return clues.T


def columns_of(name: str, series: Series | None) -> list[Floats]:
    if series is None:
        return []
    return [series.values[:, i] for i, other in enumerate(series.variables) if other == name]


def mean_of_present(columns: list[Floats]) -> Floats:
    count = np.isfinite(columns).sum(axis=0)
    return np.nansum(columns, axis=0) / np.where(count, count, np.nan)


def _standardised(column: Floats) -> Floats:
    seen = column[np.isfinite(column)]
    return (column - seen.mean()) / (seen.std() or 1) if len(seen) else column


def days_of(series: Series, rows: Ints) -> Ints:
    """The calendar day of each row, counted from 1970. A stamp ends the step that it stands for."""
    start_s = np.datetime64(series.start, "s").astype(np.int64)
    return (start_s + rows * series.step_s - 1) // DAY_S
