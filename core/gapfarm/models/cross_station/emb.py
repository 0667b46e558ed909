"""EMB: expectation-maximisation with bootstrapping, as in Amelia II (Honaker, King, Blackwell).

It treats each row as a draw from one multivariate normal distribution. A missing cell is then drawn
from that distribution, given the observed cells of its row.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gapfarm.arrays import Floats, Ints
from gapfarm.data.features import Shape
from gapfarm.models.cross_station import identity, table
from gapfarm.models.interface import NORMAL_90, Imputation, Inputs, Model

# The mathematics: conditioning a normal on the observed cells of a row, and fitting one by EM.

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


def fit_normal(table: Floats, weights: Floats, ridge: float) -> Normal:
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


# The model.


class EMB(Model):
    """Each imputation fits a normal to a bootstrap sample, and draws the missing cells from it."""

    _fitted: str
    _normals: list[Normal]

    def fit(self, train: Inputs) -> None:
        rows = table(train, self.params)
        self._fitted = identity(rows)
        rows = rows[np.isfinite(train.values).any(axis=1)]
        rng = np.random.default_rng([self.setup.seed, 0])
        self._normals = []
        for _ in range(self.params["imputations"]):
            drawn = np.bincount(rng.integers(len(rows), size=len(rows)), minlength=len(rows))
            sample, weights = rows[drawn > 0], drawn[drawn > 0].astype(float)
            self._normals.append(fit_normal(sample, weights, self.params["ridge"]))

    def impute(self, target: Inputs) -> Imputation:
        rows = table(target, self.params)
        if identity(rows) != self._fitted:
            self.fit(target)
        rng, holes = np.random.default_rng([self.setup.seed, 1]), Holes.of(rows)
        draws, means, squares = np.zeros((3, *rows.shape))
        for each in self._normals:
            for part, mean, spread in each.given(rows, holes):
                roots = np.linalg.cholesky(spread)[part.pattern]
                noise = np.einsum("rij,rj->ri", roots, rng.standard_normal(mean.shape))
                draws[part.cells] += mean + noise
                means[part.cells] += mean
                squares[part.cells] += mean**2 + np.einsum("pii->pi", spread)[part.pattern]

        width, count = target.values.shape[1], len(self._normals)
        value, centre, square = (total[:, :width] / count for total in (draws, means, squares))
        reach = NORMAL_90 * np.sqrt(np.maximum(square - centre**2, 0))
        bounds = np.minimum(centre - reach, value), np.maximum(centre + reach, value)
        answer = Imputation(value, *bounds, notes=_far_from_normal(target))
        return answer.mapped(lambda part: np.where(np.isnan(target.values), part, target.values))


def _far_from_normal(inputs: Inputs) -> tuple[str, ...]:
    shapes = zip(inputs.variables, map(Shape.of, inputs.values.T), strict=True)
    return tuple(
        f"{name} is far from normal, which EMB assumes "
        f"(skewness {shape.skewness:.1f}, kurtosis {shape.kurtosis:.1f})."
        for name, shape in shapes
        if shape and not shape.near_normal
    )
