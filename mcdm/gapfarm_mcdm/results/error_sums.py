"""Each model's errors in one case, summed by gap and by variable.

A ranking needs only these sums, which take far less memory than the fills. A whole gap is the
smallest thing that may be resampled. The criteria of a variable, such as its ratio of totals, are
pooled over cases as sums, and never as a mean of ratios.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints, unpack_vector
from gapfarm.data.features import Scaling
from gapfarm.data.series import Series
from gapfarm.durations import DAY_S, HOUR_S
from gapfarm.gaps.mask import Mask
from gapfarm.scoring.delivered import Delivered

if TYPE_CHECKING:
    import pandas as pd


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


VARIABLE_COLUMNS = (
    *("hidden_cells", "bias", "fill_total", "truth_total", "fill_spread", "truth_spread"),
    *("extremes_mae", "extremes_days"),
)
"""Those of the view `variable_results` that `fractions` reads."""


def fractions(rows: "pd.DataFrame") -> dict[str, Floats]:
    """By the name in `BY_VARIABLE`, a numerator and a denominator for each row of the view.

    Both are zero where a job has nothing to add, and NaN where it predates these scores.
    """

    def column(name: str) -> Floats:
        return rows[name].to_numpy(dtype=float)

    cells, days = column("hidden_cells"), column("extremes_days")
    pairs = {
        "bias": (column("bias") * cells, cells),
        "total_ratio": (column("fill_total"), column("truth_total")),
        "spread_ratio": (column("fill_spread") ** 2 * cells, column("truth_spread") ** 2 * cells),
        "extremes_mae": (column("extremes_mae") * days, days),
    }
    unscored = np.isnan(column("bias"))[:, None]
    return {
        name: np.where(unscored, np.nan, np.nan_to_num(np.column_stack(pair)))
        for name, pair in pairs.items()
    }


def pooled(name: str, parts: Floats) -> Floats:
    """Over the cases, which are the last axis but one. NaN where the denominators are all zero."""
    over, under = np.moveaxis(parts.sum(axis=-2), -1, 0)
    quotient = over / np.where(under > 0, under, np.nan)
    # Models can share a total but for its last bits, which a ranking would stretch to a lead.
    return (np.sqrt(quotient) if name == "spread_ratio" else quotient).round(9)


_CELLS_AT_ONCE = 20_000
"""Short jobs are summed together, and a long one's cells alone fill the processor's cache."""


@dataclass(frozen=True, eq=False)
class CaseErrors:
    gaps: Gaps
    """With a column for each job, and a last one that is unknown."""
    columns: dict[int, int]
    """By job id."""
    scales: dict[str, float]
    """For each variable of the series, in order: what one z-unit is in its own unit."""
    units: dict[str, str | None]
    """Of the variables that are scored."""
    delivered: Gaps
    """As `gaps`, for what `fill` writes in another form than it models it, and in its own unit."""
    delivered_units: dict[str, str | None]

    @classmethod
    def of(
        cls, series: Series, mask: Mask, fills: Mapping[int, bytes], courses: Mapping[int, bytes]
    ) -> "CaseErrors":
        """From the jobs' artifacts, by job id. A job that kept no course has its fills judged."""
        rows, columns = np.divmod(np.flatnonzero(mask.scored), len(series.variables))
        scaling = _scaling(series, mask)
        truth = (series.values[rows, columns] - scaling.mean[columns]) / scaling.std[columns]
        ids, size = list(fills), max(_CELLS_AT_ONCE // max(len(truth), 1), 1)
        groups = [ids[first : first + size] for first in range(0, len(ids), size)]
        errors = (
            np.abs(np.array([unpack_vector(fills[job_id], "z") for job_id in group]) - truth)
            for group in groups
        )
        delivered = Delivered.of(series, mask.scored)

        def written(job_id: int) -> Floats:
            if job_id in courses:
                return unpack_vector(courses[job_id], "values")
            return unpack_vector(fills[job_id], "z") * scaling.std[columns] + scaling.mean[columns]

        as_written = (np.array(list(map(written, group)), dtype=float) for group in groups)
        return cls(
            gaps=split_each(series, mask.scored, chain(errors, [np.full((1, len(truth)), np.nan)])),
            columns={job_id: column for column, job_id in enumerate(fills)},
            scales=dict(zip(series.variables, scaling.std.tolist(), strict=True)),
            units={series.variables[each]: series.units[each] for each in np.unique(columns)},
            delivered=_delivered_gaps(delivered, as_written, len(fills)),
            delivered_units=dict(
                zip(delivered.truth.variables, delivered.truth.units, strict=True)
            ),
        )

    def of_jobs(self, job_ids: Sequence[int | None], variables: list[str]) -> Gaps:
        """With a column for each of these jobs, and `Gaps.variable` counting along `variables`."""
        return self._part(self.gaps, self.scales, job_ids, variables)

    def delivered_by(self, job_ids: Sequence[int | None], variables: list[str]) -> Gaps:
        """The same, of `delivered`."""
        return self._part(self.delivered, self.delivered_units, job_ids, variables)

    def _part(
        self, gaps: Gaps, own: Iterable[str], job_ids: Sequence[int | None], variables: list[str]
    ) -> Gaps:
        columns = [-1 if job_id is None else self.columns[job_id] for job_id in job_ids]
        places = np.array([variables.index(n) if n in variables else -1 for n in own], dtype=int)
        return replace(gaps, variable=places[gaps.variable], errors=gaps.errors[:, columns])


def _delivered_gaps(delivered: Delivered, written: Iterable[Floats], jobs: int) -> Gaps:
    if not (cells := int(delivered.scored.sum())):
        return Gaps.none(jobs + 1)
    errors = chain(map(delivered.errors, written), [np.full((1, cells), np.nan)])
    return split_each(delivered.truth, delivered.scored, errors)


def _scaling(series: Series, mask: Mask) -> Scaling:
    """A column at a time, which on a long record is several times as quick."""
    columns = zip(series.values.T, mask.hidden.T, strict=True)
    parts = [Scaling.of(values[~hidden][:, None]) for values, hidden in columns]
    return Scaling(np.hstack([p.mean for p in parts]), np.hstack([p.std for p in parts]))
