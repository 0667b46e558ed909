"""MissForest (Stekhoven and Bühlmann): forests predict each column from the others, in rounds."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestRegressor

from gapfarm.arrays import Floats, pack, unpack
from gapfarm.models.cross_station import identity, table
from gapfarm.models.interface import Imputation, Inputs, Model

# A scikit-learn forest as plain arrays, which any later version can read without pickles.

_BATCH = 2000


@dataclass(frozen=True, eq=False)
class Forest:
    """The nodes of all trees, end to end."""

    roots: NDArray[np.int32]
    children: NDArray[np.int32]
    """Nodes × (left, right), counted from the node itself."""
    feature: NDArray[np.int16]
    """Negative at a leaf."""
    value: Floats
    """A leaf's prediction, or a split's threshold."""

    @classmethod
    def grow(cls, features: Floats, target: Floats, **options: Any) -> "Forest":
        return cls.of(RandomForestRegressor(max_features="sqrt", **options).fit(features, target))

    @classmethod
    def of(cls, fitted: RandomForestRegressor) -> "Forest":
        trees = [estimator.tree_ for estimator in fitted.estimators_]
        children = [
            np.column_stack([tree.children_left, tree.children_right])
            - np.arange(tree.node_count)[:, None]
            for tree in trees
        ]
        values = [np.where(t.feature < 0, t.value.ravel(), t.threshold) for t in trees]
        return cls(
            roots=np.cumsum([0, *(tree.node_count for tree in trees[:-1])], dtype=np.int32),
            children=np.vstack(children).clip(0).astype(np.int32),
            feature=np.concatenate([tree.feature for tree in trees]).astype(np.int16),
            value=np.concatenate(values),
        )

    def predict(self, features: Floats) -> Floats:
        # scikit-learn chose its thresholds for single precision.
        batches = np.array_split(features.astype(np.float32), 1 + len(features) // _BATCH)
        return np.concatenate([self._mean_leaf(batch) for batch in batches])

    def _mean_leaf(self, features: NDArray[np.float32]) -> Floats:
        nodes = np.repeat(self.roots, len(features))
        moving = np.arange(len(nodes))
        while len(moving := moving[self.feature[nodes[moving]] >= 0]):
            at = nodes[moving]
            right = features[moving % len(features), self.feature[at]] > self.value[at]
            nodes[moving] += self.children[at, right.astype(np.int8)]
        return self.value[nodes].reshape(len(self.roots), -1).mean(axis=0)


# The model.

_FILE = "missforest.npz"

Forests = dict[int, Forest]


class MissForest(Model):
    """The fitted series gets the algorithm's own answer; another, rounds of the same forests."""

    _forests: Forests
    _fitted: str
    _answer: Floats

    def fit(self, train: Inputs) -> None:
        rows = table(train, self.params)
        seen = np.isfinite(rows)

        def grow(completed: Floats, column: int) -> Forest:
            # A column never seen stays at zero, which in z-units is the mean.
            known = completed[seen[:, column]] if seen[:, column].any() else completed[:1]
            return Forest.grow(
                _others(known, column),
                known[:, column],
                n_estimators=self.params["trees"],
                min_samples_leaf=self.params["min_leaf"],
                random_state=self.setup.seed,
            )

        completed, forests = iterate(rows, grow, self.params["max_rounds"])
        columns = range(train.values.shape[1] + train.neighbours.shape[1])
        self._forests = {c: forests.get(c) or grow(completed, c) for c in columns}
        self._fitted, self._answer = identity(rows), completed[:, : train.values.shape[1]]

    def impute(self, target: Inputs) -> Imputation:
        rows = table(target, self.params)
        if identity(rows) == self._fitted:
            return Imputation(self._answer.copy())
        completed, _ = iterate(rows, lambda _, c: self._forests[c], self.params["max_rounds"])
        return Imputation(completed[:, : target.values.shape[1]])

    def save(self, folder: Path) -> bool:
        arrays = {
            f"{column}.{name}": array
            for column, forest in self._forests.items()
            for name, array in vars(forest).items()
        }
        own = {"columns": len(self._forests), "fitted": self._fitted, "answer": self._answer}
        (folder / _FILE).write_bytes(pack(**own, **arrays))
        return True

    def load(self, folder: Path) -> None:
        arrays = unpack((folder / _FILE).read_bytes())
        self._fitted, self._answer = str(arrays["fitted"]), arrays["answer"]
        self._forests = {
            column: Forest(*(arrays[f"{column}.{field.name}"] for field in fields(Forest)))
            for column in range(int(arrays["columns"]))
        }


def iterate(
    rows: Floats, forest_for: Callable[[Floats, int], Forest], max_rounds: int
) -> tuple[Floats, Forests]:
    """Start from the means, and stop before the first round that changes more than the last did."""
    missing = np.isnan(rows)
    order = [
        c for c in np.argsort(missing.sum(axis=0), kind="stable").tolist() if missing[:, c].any()
    ]
    best, forests, last_change = np.nan_to_num(rows), {}, np.inf
    for _ in range(max_rounds):
        completed, used = best.copy(), {}
        for column in order:
            used[column] = forest_for(completed, column)
            wanted = missing[:, column]
            completed[wanted, column] = used[column].predict(_others(completed[wanted], column))
        change = np.sum((completed - best) ** 2) / max(np.sum(completed**2), 1e-300)
        if change >= last_change:
            break
        best, forests, last_change = completed, used, change
    return best, forests


def _others(rows: Floats, column: int) -> Floats:
    """A lone column has nothing to go by but a constant."""
    return np.delete(rows, column, axis=1) if rows.shape[1] > 1 else np.zeros_like(rows)
