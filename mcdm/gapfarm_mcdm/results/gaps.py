"""Each model's errors in each whole gap of one case: the smallest thing that may be resampled."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data.series import Series
from gapfarm.durations import DAY_S, HOUR_S

LENGTHS_S = {
    "up to 3 h": 3 * HOUR_S,
    "3 h to 1 d": DAY_S,
    "1 to 3 d": 3 * DAY_S,
    "over 3 d": np.inf,
}

_STRETCHES = 32
"""Short gaps are bundled by stretch of the record, so that thousands cost no more than a few."""


@dataclass(frozen=True, eq=False)
class Gaps:
    """A row per long gap of a variable, or per bundle of its short gaps of one length class."""

    variable: Ints
    """The column of the series."""
    length: Ints
    """The position in `LENGTHS_S`."""
    bundled: Bools
    start_s: Ints
    stop_s: Ints
    count: Ints
    """How many gaps the row holds."""
    cells: Ints
    errors: Floats
    """The sum of absolute errors, with a column per model."""

    @classmethod
    def none(cls, models: int) -> "Gaps":
        no = np.empty(0, dtype=np.int64)
        return cls(no, no, no.astype(bool), no, no, no, no, np.empty((0, models)))

    def where(self, rows: Bools) -> "Gaps":
        kept = np.flatnonzero(rows)
        return Gaps(*(column.take(kept, axis=0) for column in vars(self).values()))

    def scaled(self, factor: float) -> "Gaps":
        return self if factor == 1 else replace(self, errors=self.errors * factor)


def split(series: Series, hidden: Bools, errors: Floats) -> Gaps:
    """Sum `errors`, a row per cell of `series.values[hidden]` and a column per model, by gap."""
    return split_each(series, hidden, [errors.T])


def split_each(series: Series, hidden: Bools, errors: Iterable[Floats]) -> Gaps:
    """The same, from the errors of a few models at a time, as models × cells."""
    rows, variable = np.divmod(np.flatnonzero(hidden), hidden.shape[1])
    # A gap is what the model faced: hidden cells, and the record's own holes among or beside them.
    run, run_lengths = _runs(hidden | np.isnan(series.values), rows, variable)
    runs, first, gap = np.unique(run, return_index=True, return_inverse=True)
    start, stop = rows[first], np.zeros(len(first), dtype=np.int64)
    np.maximum.at(stop, gap, rows + 1)
    length = np.searchsorted(list(LENGTHS_S.values()), run_lengths[runs] * series.step_s)

    stretch = max(len(series) // _STRETCHES, 1)
    bundled = stop - start <= max(stretch // 4, 1)
    start = np.where(bundled, start // stretch * stretch, start)
    stop = np.where(bundled, start + stretch, stop)
    shape = (hidden.shape[1], len(LENGTHS_S), 2, len(series))
    keys = np.ravel_multi_index((variable[first], length, bundled, start), shape)
    _, kept, row, count = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )

    row_of_cell = row[gap]
    origin_s = np.datetime64(series.start, "s").astype(np.int64) - (series.utc_offset_s or 0)
    return Gaps(
        variable=variable[first][kept],
        length=length[kept],
        bundled=bundled[kept],
        start_s=origin_s + start[kept] * series.step_s,
        stop_s=origin_s + stop[kept] * series.step_s,
        count=count,
        cells=np.bincount(row_of_cell),
        errors=np.concatenate([_summed(row_of_cell, len(kept), each) for each in errors]).T,
    )


def _summed(row_of_cell: Ints, rows: int, errors: Floats) -> Floats:
    """Models × rows, from models × cells."""
    places = row_of_cell + rows * np.arange(len(errors))[:, None]
    sums = np.bincount(places.ravel(), errors.ravel(), rows * len(errors))
    return sums.astype(float).reshape(len(errors), rows)


def _runs(unseen: Bools, rows: Ints, columns: Ints) -> tuple[Ints, Ints]:
    """Which run of unseen cells down a column holds each given cell, and each run's length."""
    edges = np.flatnonzero(np.diff(unseen.T, prepend=False, append=False))
    starts, stops = edges[::2], edges[1::2]
    return np.searchsorted(starts, columns * (len(unseen) + 1) + rows, "right") - 1, stops - starts
