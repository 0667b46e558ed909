"""Expectation-maximisation with bootstrapping, as in Amelia II (Honaker, King and Blackwell)."""

import numpy as np

from gapfarm.data.features import Shape
from gapfarm.models.cross_station import normal
from gapfarm.models.cross_station.table import identity, table
from gapfarm.models.interface import NORMAL_90, Imputation, Inputs, Model


class EMB(Model):
    """Each imputation fits a normal to a bootstrap sample, and draws the missing cells from it."""

    _fitted: str
    _normals: list[normal.Normal]

    def fit(self, train: Inputs) -> None:
        rows = table(train, self.params)
        self._fitted = identity(rows)
        rows = rows[np.isfinite(train.values).any(axis=1)]
        rng = np.random.default_rng([self.setup.seed, 0])
        self._normals = []
        for _ in range(self.params["imputations"]):
            drawn = np.bincount(rng.integers(len(rows), size=len(rows)), minlength=len(rows))
            sample, weights = rows[drawn > 0], drawn[drawn > 0].astype(float)
            self._normals.append(normal.fit(sample, weights, self.params["ridge"]))

    def impute(self, target: Inputs) -> Imputation:
        rows = table(target, self.params)
        if identity(rows) != self._fitted:
            self.fit(target)
        rng, holes = np.random.default_rng([self.setup.seed, 1]), normal.Holes.of(rows)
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
