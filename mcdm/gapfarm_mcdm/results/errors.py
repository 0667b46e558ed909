"""One case's fills, summed by gap: all that a ranking needs of them, in far less memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gapfarm.arrays import Floats
from gapfarm.data.features import Scaling
from gapfarm.data.series import Series
from gapfarm.gaps.mask import Mask
from gapfarm_mcdm.results.gaps import Gaps, split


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
    def of(cls, series: Series, mask: Mask, fills: Mapping[int, Floats]) -> "CaseErrors":
        """`fills` are the z-scores of `series.values[mask.scored]`, by job id."""
        # Sums down a column are several times as quick if the columns are contiguous.
        scaling = Scaling.of(np.asfortranarray(mask.hide(series).values))
        rows, columns = np.divmod(np.flatnonzero(mask.scored), len(series.variables))
        truth = Scaling(scaling.mean[columns], scaling.std[columns]).to_z(
            series.values[rows, columns]
        )
        errors = np.stack([*fills.values(), np.full(len(truth), np.nan)]) - truth
        return cls(
            gaps=split(series, mask.scored, np.abs(errors, out=errors).T),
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
