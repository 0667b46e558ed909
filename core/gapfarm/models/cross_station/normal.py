"""A multivariate normal with missing cells: conditioning on a row, and fitting by EM."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gapfarm.arrays import Floats, Ints

TOLERANCE = 1e-4
"""EM stops once no parameter moves further than this, in z-units, as in Amelia II."""
_PATIENCE = 300
"""After so many rounds the ridge grows tenfold: with too few rows, the likelihood has no top."""
_BATCH_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class Holes:
    """Rows that lack equally many cells, so that they can be solved together."""

    rows: Ints
    columns: Ints
    """Rows × missing cells."""
    patterns: Ints
    """The distinct rows of `columns`."""
    pattern: Ints

    @classmethod
    def of(cls, table: Floats) -> list["Holes"]:
        missing = np.isnan(table)
        counts, found = missing.sum(axis=1), []
        for count in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == count)
            for rows in np.array_split(alike, 1 + len(alike) * count**2 // _BATCH_CELLS):
                columns = np.nonzero(missing[rows])[1].reshape(-1, count)
                patterns, pattern = np.unique(columns, axis=0, return_inverse=True)
                found.append(cls(rows, columns, patterns, pattern.ravel()))
        return found

    @property
    def cells(self) -> tuple[Ints, Ints]:
        return self.rows[:, None], self.columns


@dataclass(frozen=True, eq=False)
class Normal:
    mean: Floats
    covariance: Floats

    def given(self, table: Floats, holes: list[Holes]) -> Iterator[tuple[Holes, Floats, Floats]]:
        """The missing cells' means by row, and their covariances by pattern.

        With precision P and deviations d, zero where missing, these are μₘ − C·(Pd)ₘ and C = Pₘₘ⁻¹.
        """
        precision = np.linalg.inv(self.covariance)
        pull = np.nan_to_num(table - self.mean) @ precision
        for part in holes:
            spread = np.linalg.inv(precision[part.patterns[:, :, None], part.patterns[:, None, :]])
            shift = np.einsum("rij,rj->ri", spread[part.pattern], pull[part.cells])
            yield part, self.mean[part.columns] - shift, spread


def fit(table: Floats, weights: Floats, ridge: float) -> Normal:
    """The most likely normal for weighted rows. `ridge` keeps collinear columns solvable."""
    identity, holes = np.eye(table.shape[1]), Holes.of(table)
    normal, weights = Normal(np.zeros(len(identity)), identity), weights / weights.sum()
    for done in range(12 * _PATIENCE):
        prior = max(ridge, 1e-10) * 10 ** (done // _PATIENCE)
        completed, doubt = table.copy(), prior * identity
        for part, means, spread in normal.given(table, holes):
            completed[part.cells] = means
            share = np.bincount(part.pattern, weights[part.rows])[:, None, None]
            np.add.at(doubt, (part.patterns[:, :, None], part.patterns[:, None, :]), share * spread)
        mean = weights @ completed
        deviations = completed - mean
        covariance = (deviations.T * weights) @ deviations + doubt
        moved = max(np.abs(mean - normal.mean).max(), np.abs(covariance - normal.covariance).max())
        normal = Normal(mean, covariance)
        if moved < TOLERANCE + prior:  # an empty column's variance creeps up by the ridge
            return normal
    raise RuntimeError("EM did not converge")
