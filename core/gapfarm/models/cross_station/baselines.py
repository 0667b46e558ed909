"""Two simple models that a meteorologist would try first.

One fills with the mean for that time of day. The other is a regression on neighbouring stations.
"""

from pathlib import Path

import numpy as np

from gapfarm.arrays import Floats, Ints, pack, unpack
from gapfarm.durations import DAY_S, MINUTE_S
from gapfarm.errors import InputError
from gapfarm.models.interface import Imputation, Inputs, Model

_FILE = "baseline.npz"
_ROWS_A_NEIGHBOUR = 10


class TimeOfDayMean(Model):
    """Each variable's mean at that time of day; where that was never seen, its overall mean."""

    _means: Floats

    def fit(self, train: Inputs) -> None:
        self._means = _daily_means(train, self.params["slot_minutes"])

    def impute(self, target: Inputs) -> Imputation:
        usual = self._means[_slots(target, self.params["slot_minutes"])]
        return Imputation(np.where(np.isnan(target.values), usual, target.values))

    def save(self, folder: Path) -> bool:
        (folder / _FILE).write_bytes(pack(means=self._means))
        return True

    def load(self, folder: Path) -> None:
        self._means = unpack((folder / _FILE).read_bytes())["means"]


class NeighbourRegression(Model):
    """Least squares on the same variable at the neighbours that have it at that moment.

    Each set of neighbours has its own regression, so the training rows are what is kept. With no
    neighbour to go by, the fill is the hourly mean.
    """

    _kept: dict[str, Floats]

    def fit(self, train: Inputs) -> None:
        if not train.neighbour_variables:
            raise InputError("NeighbourRegression needs a neighbouring station")
        means = _daily_means(train, 60)
        self._kept = {"values": train.values, "neighbours": train.neighbours, "means": means}

    def impute(self, target: Inputs) -> Imputation:
        missing = np.isnan(target.values)
        filled = np.where(missing, self._kept["means"][_slots(target, 60)], target.values)
        for column, name in enumerate(target.variables):
            rows = np.flatnonzero(missing[:, column])
            alike = np.flatnonzero(np.array(target.neighbour_variables) == name)
            present = np.isfinite(target.neighbours[np.ix_(rows, alike)])
            sets, which = np.unique(present, axis=0, return_inverse=True)
            for index, there in enumerate(sets):
                sources, weights = self._regression(column, alike[there])
                if len(sources):
                    wanted = rows[which.ravel() == index]
                    known = target.neighbours[np.ix_(wanted, sources)]
                    filled[wanted, column] = weights[0] + known @ weights[1:]
        return Imputation(filled)

    def _regression(self, column: int, sources: Ints) -> tuple[Ints, Floats]:
        """The neighbours used, and the intercept and slopes. One seldom seen is left out."""
        own = self._kept["values"][:, column]
        while len(sources):
            others = self._kept["neighbours"][:, sources]
            together = np.isfinite(others) & np.isfinite(own)[:, None]
            rows = together.all(axis=1)
            if rows.sum() >= _ROWS_A_NEIGHBOUR * (len(sources) + 1):
                design = np.column_stack([np.ones(rows.sum()), others[rows]])
                ridge = np.diag([0] + [self.params["ridge"] * rows.sum()] * len(sources))
                gram = design.T @ design + ridge
                return sources, np.linalg.lstsq(gram, design.T @ own[rows], rcond=None)[0]
            sources = np.delete(sources, together.sum(axis=0).argmin())
        return sources, np.zeros(1)

    def save(self, folder: Path) -> bool:
        (folder / _FILE).write_bytes(pack(**self._kept))
        return True

    def load(self, folder: Path) -> None:
        self._kept = unpack((folder / _FILE).read_bytes())


def _slots(inputs: Inputs, minutes: int) -> Ints:
    first_s = np.datetime64(inputs.start, "s").astype(np.int64)
    seconds = (first_s + np.arange(len(inputs.values)) * inputs.step_s) % DAY_S
    return seconds // (minutes * MINUTE_S)


def _daily_means(inputs: Inputs, minutes: int) -> Floats:
    sums, counts = np.zeros((2, DAY_S // (minutes * MINUTE_S) + 1, inputs.values.shape[1]))
    np.add.at(sums, _slots(inputs, minutes), np.nan_to_num(inputs.values))
    np.add.at(counts, _slots(inputs, minutes), np.isfinite(inputs.values))
    return sums / np.maximum(counts, 1)
