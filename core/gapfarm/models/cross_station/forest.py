"""A scikit-learn forest as plain arrays, which any later version can read without pickles."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestRegressor

from gapfarm.arrays import Floats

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
