"""Stretches of rows, such as a column's gaps, and what is known in and beside them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data.series import Series
from gapfarm.data.timing import ranks
from gapfarm.durations import DAY_S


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
