"""What every model implements (`Model`), what it is given (`Inputs`) and what it answers.

Models work in z-units: a variable's value less its mean, divided by its standard deviation.
"""

import random
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from gapfarm.arrays import Floats, pack_uncompressed, unpack
from gapfarm.data.features import Scaling, calendar_features
from gapfarm.data.series import Series
from gapfarm.data.variables import SHORTWAVE

Params: TypeAlias = Mapping[str, Any]
"""A model's settings, as JSON values."""

NORMAL_90 = 1.645
"""How many standard deviations either side of the mean hold 90% of a normal distribution."""

_CALENDAR_REACH = 2.5
"""In z-units. A few weeks' scaling would put another season's day of the year at 100."""
_UNSCALED = Scaling(np.zeros(1), np.ones(1))


@dataclass(frozen=True, eq=False)
class Inputs:
    """The visible part of a series, in z-units, with NaN where a value is missing or hidden."""

    values: Floats
    """Rows × variables: the columns to fill."""
    calendar: Floats
    """Rows × 4, never missing: see `gapfarm.data.features.CALENDAR`."""
    neighbours: Floats
    """Rows × any number, maybe none: other stations' values. They have gaps, and are not filled."""
    variables: tuple[str, ...]
    neighbour_variables: tuple[str, ...]
    """The variable that each column of `neighbours` measures."""
    start: datetime
    step_s: int
    scaling: Scaling = _UNSCALED
    neighbour_scaling: Scaling = _UNSCALED
    """What takes `values` and `neighbours` back to their standard units."""
    sunlight: Floats = field(default_factory=lambda: np.empty((0, 2)))
    """Rows × 2, or no rows where the sun is unknown: the W/m² at the top of the atmosphere, and
    what shortwave reads in the dark, in z-units."""

    @property
    def features(self) -> Floats:
        """All columns side by side, the variables first."""
        return np.hstack([self.values, self.neighbours, self.calendar])


@dataclass(frozen=True, eq=False)
class Encoder:
    """Turns series into inputs, with the scaling of the series that a model is fitted on."""

    values: Scaling
    calendar: Scaling
    neighbours: Scaling

    @classmethod
    def of(cls, visible: Series, neighbours: Series | None = None) -> "Encoder":
        return cls(
            Scaling.of(visible.values),
            Scaling.of(calendar_features(visible.stamps)),
            Scaling.of(_columns(visible, neighbours)),
        )

    def inputs(self, visible: Series, neighbours: Series | None = None) -> Inputs:
        """`neighbours` has the rows of `visible`, and a column a neighbour and variable."""
        calendar = self.calendar.to_z(calendar_features(visible.stamps))
        return Inputs(
            values=self.values.to_z(visible.values),
            calendar=calendar.clip(-_CALENDAR_REACH, _CALENDAR_REACH),
            neighbours=self.neighbours.to_z(_columns(visible, neighbours)),
            variables=visible.variables,
            neighbour_variables=() if neighbours is None else neighbours.variables,
            start=visible.start,
            step_s=visible.step_s,
            scaling=self.values,
            neighbour_scaling=self.neighbours,
            sunlight=self._sunlight(visible),
        )

    def _sunlight(self, visible: Series) -> Floats:
        if visible.above_air is None:
            return np.empty((0, 2))
        zeros = self.values.to_z(np.zeros(len(visible.variables)))
        dark = zeros[visible.variables.index(SHORTWAVE)]
        return np.column_stack([visible.above_air, np.full(len(visible), dark)])


def _columns(visible: Series, neighbours: Series | None) -> Floats:
    return np.empty((len(visible), 0)) if neighbours is None else neighbours.values


@dataclass(frozen=True, eq=False)
class Imputation:
    """Rows × variables in z-units: observed cells as given, and the others filled."""

    values: Floats
    lower: Floats | None = None
    upper: Floats | None = None
    """With `lower`, a 90% interval, from the models that have one."""
    notes: tuple[str, ...] = ()
    """What a reader of these fills should know about them, a sentence each."""
    earlier: Mapping[int, Floats] = field(default_factory=dict)
    """In a trial, what `Model.impute_earlier` gave. It is scored, and not stored."""

    def mapped(self, change: Callable[[Floats], Floats]) -> "Imputation":
        """With the values and the bounds changed alike."""
        lower, upper = (None if part is None else change(part) for part in (self.lower, self.upper))
        earlier = {epochs: change(values) for epochs, values in self.earlier.items()}
        return replace(self, values=change(self.values), lower=lower, upper=upper, earlier=earlier)

    def to_bytes(self) -> bytes:
        bounds = {} if self.lower is None else {"lower": self.lower, "upper": self.upper}
        return pack_uncompressed(z=self.values, notes=np.array(self.notes, dtype=str), **bounds)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Imputation":
        arrays = unpack(data)
        notes = tuple(arrays["notes"].tolist())
        found = cls(arrays["z"], arrays.get("lower"), arrays.get("upper"), notes)
        return found.mapped(lambda part: part.astype(float))


@dataclass(frozen=True)
class Setup:
    """What the sweep and the board decide for a model."""

    seed: int
    window_s: int
    stride_s: int
    device: str = "cpu"
    checkpoints: tuple[int, ...] = ()
    """The counts of epochs for which `Model.impute_earlier` will be asked."""

    def seed_generators(self) -> None:
        """A model may draw from a global generator, which a warm-up or another fit has moved on."""
        random.seed(self.seed)
        np.random.seed(self.seed % 2**32)
        if torch := sys.modules.get("torch"):
            torch.manual_seed(self.seed)


class Model(ABC):
    """A gap filler. Building one is cheap: the work belongs in `fit` and `impute`."""

    def __init__(self, params: Params, setup: Setup) -> None:
        self.params = params
        self.setup = setup

    @abstractmethod
    def fit(self, train: Inputs) -> None:
        """Learn from the visible cells, or raise: a fit that stopped early is not a fit."""

    @abstractmethod
    def impute(self, target: Inputs) -> Imputation:
        """Fill every NaN of `target.values` with its closest value.

        On the CPU, the same seed gives the same first answer.
        """

    def impute_earlier(self, target: Inputs) -> dict[int, Floats]:
        """For each of `setup.checkpoints`, the values that a fit of so many epochs would give."""
        return {}

    @property
    def n_parameters(self) -> int | None:
        """The number of trained weights, once fitted, where that has a meaning."""
        return None

    def save(self, folder: Path) -> bool:
        """Write what was learnt, without pickles. False if there is nothing to keep."""
        return False

    def load(self, folder: Path) -> None:
        """Take the place of `fit`, from a folder for which `save` returned true."""
        raise NotImplementedError(f"{type(self).__name__} saves nothing")
