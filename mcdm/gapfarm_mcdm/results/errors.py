"""One case's fills, summed by gap: all that a ranking needs of them, in far less memory."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from gapfarm.arrays import Floats, unpack_vector
from gapfarm.data.features import Scaling
from gapfarm.data.series import Series
from gapfarm.gaps.mask import Mask
from gapfarm.scoring.delivered import Delivered
from gapfarm_mcdm.results.gaps import Gaps, split_each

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
