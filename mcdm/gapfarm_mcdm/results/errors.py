"""One case's fills, summed by gap: all that a ranking needs of them, in far less memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from gapfarm.arrays import unpack_vector
from gapfarm.data.features import Scaling
from gapfarm.data.series import Series
from gapfarm.gaps.mask import Mask
from gapfarm_mcdm.results.gaps import Gaps, split_each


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

    @classmethod
    def of(cls, series: Series, mask: Mask, fills: Mapping[int, bytes]) -> "CaseErrors":
        """`fills` are the stored ones, by job id."""
        rows, columns = np.divmod(np.flatnonzero(mask.scored), len(series.variables))
        scaling = _scaling(series, mask)
        truth = (series.values[rows, columns] - scaling.mean[columns]) / scaling.std[columns]
        errors = (np.abs(unpack_vector(data, "z") - truth) for data in fills.values())
        return cls(
            gaps=split_each(series, mask.scored, chain(errors, [np.full(len(truth), np.nan)])),
            columns={job_id: column for column, job_id in enumerate(fills)},
            scales=dict(zip(series.variables, scaling.std.tolist(), strict=True)),
            units={series.variables[each]: series.units[each] for each in np.unique(columns)},
        )

    def of_jobs(self, job_ids: Sequence[int | None], variables: list[str]) -> Gaps:
        """With a column for each of these jobs, and `Gaps.variable` counting along `variables`."""
        columns = [-1 if job_id is None else self.columns[job_id] for job_id in job_ids]
        places = np.array([variables.index(n) if n in variables else -1 for n in self.scales])
        gaps = self.gaps
        return replace(gaps, variable=places[gaps.variable], errors=gaps.errors[:, columns])


def _scaling(series: Series, mask: Mask) -> Scaling:
    """A column at a time, which on a long record is several times as quick."""
    columns = zip(series.values.T, mask.hidden.T, strict=True)
    parts = [Scaling.of(values[~hidden][:, None]) for values, hidden in columns]
    return Scaling(np.hstack([p.mean for p in parts]), np.hstack([p.std for p in parts]))
