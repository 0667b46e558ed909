"""Tries a model file on two weeks of a real station, as scikit-learn's `check_estimator` would.

Every model must keep the same few laws, and a sweep would take far longer to find one broken.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gapfarm.data.demo import DEMO
from gapfarm.data.grid import to_series
from gapfarm.data.loading import Loader, Station
from gapfarm.data.series import Series
from gapfarm.durations import DAY_S, HOUR_S
from gapfarm.errors import GapfarmError, InputError
from gapfarm.models import saving
from gapfarm.models.entry import Entry
from gapfarm.models.interface import Encoder, Inputs, Model, Setup
from gapfarm.models.pypots.graph import Graph

_VARIABLES = ("air_temp", "rel_humidity", "wind_speed", "wind_sin", "wind_cos")
_DEAD = "rel_humidity"
_ROWS = 14 * 24


@dataclass(frozen=True)
class Check:
    law: str
    problem: str | None
    """How the file breaks it, or None."""
    needed: bool = True
    """Otherwise the model is sound without it."""


def check(entry: Entry) -> list[Check]:
    """The file is run in this process. If it cannot fill at all, that is the only finding."""
    trial = _Trial(entry)
    first = _tried("fills every gap, and changes no reading", lambda: trial.answer)
    if first.problem:
        return [first]
    checks = [
        first,
        _tried("gives the same answer for the same seed", trial.repeats),
        _tried("survives a column with no reading", trial.survives_a_dead_column),
        _tried("fills beside a neighbour that has gaps", trial.takes_a_neighbour),
    ]
    if entry.transfers:
        checks.append(_tried("gives the same answer once saved and loaded", trial.reloads))
    if entry.transfers and trial.is_a_network:
        checks.append(replace(_tried("exports to ONNX", trial.exports), needed=False))
    return checks


def _tried(law: str, attempt: Callable[[], object]) -> Check:
    before = logging.root.manager.disable
    logging.disable(logging.INFO)  # Each epoch's loss would bury the findings.
    try:
        attempt()
    except (GapfarmError, saving.NoGraph) as error:
        return Check(law, str(error))
    finally:
        logging.disable(before)
    return Check(law, None)


class _Trial:
    """Each method raises where the model breaks its law. Its adapter checks every answer."""

    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self.is_a_network = "gap_training" in entry.further_space
        self._station, self._neighbour = _with_gaps("ewr", seed=0), _with_gaps("jfk", seed=1)
        self._around = self._neighbour if entry.needs_neighbours else None
        self._encoder = Encoder.of(self._station, self._around)

    def _inputs(self, station: Series | None = None) -> Inputs:
        """New ones each time, since a model may write to them."""
        return self._encoder.inputs(station or self._station, self._around)

    def _built(self) -> Model:
        window_s = max(DAY_S, self._entry.min_window_steps * HOUR_S)
        setup = Setup(seed=42, window_s=window_s, stride_s=window_s // 4)
        return self._entry.build(self._entry.warm_up_params({}), setup)

    def _fitted(self, train: Inputs) -> Model:
        model = self._built()
        model.fit(train)
        return model

    @cached_property
    def _model(self) -> Model:
        return self._fitted(self._inputs())

    @cached_property
    def answer(self) -> object:
        return self._model.impute(self._inputs()).values

    def _compare(self, model: Model | Graph, advice: str) -> None:
        values = model.impute(self._inputs()).values
        if not np.allclose(values, np.asarray(self.answer), rtol=1e-4, atol=1e-4):
            raise InputError(f"{self._entry.name}.py: its fills differ; {advice}")

    def repeats(self) -> None:
        advice = "give each random generator a seed, or draw from np.random, which gapfarm seeds"
        self._compare(self._fitted(self._inputs()), advice)

    def survives_a_dead_column(self) -> None:
        values = self._station.values.copy()
        values[:, _VARIABLES.index(_DEAD)] = np.nan
        dead = replace(self._station, values=values)
        model = self._model if self._entry.transfers else self._fitted(self._inputs(dead))
        model.impute(self._inputs(dead))

    def takes_a_neighbour(self) -> None:
        both = self._station, self._neighbour
        encoder = Encoder.of(*both)
        self._fitted(encoder.inputs(*both)).impute(encoder.inputs(*both))

    def reloads(self) -> None:
        if (saved := saving.to_bytes(self._model)) is None:
            raise InputError(f"{self._entry.name}.py: it says that it transfers, but saved nothing")
        saving.restore(model := self._built(), saved)
        self._compare(model, "save and load all that it has learnt")

    def exports(self) -> None:
        assert isinstance(self._model, saving.Exportable)
        self._compare(Graph(self._model.onnx_graph()), "its graph does not give torch's answers")


def _with_gaps(name: str, seed: int) -> Series:
    """Scattered cells, both ends, a day of one sensor, and half a day of them all."""
    [record] = Loader.of(Station(DEMO.with_name(f"{name}.csv"))).read().values()
    series = to_series(record, HOUR_S).select(_VARIABLES).rows(0, _ROWS)
    values = series.values.copy()
    values[np.random.default_rng(seed).random(values.shape) < 0.05] = np.nan
    values[:2] = values[-2:] = values[100:124, 0] = np.nan
    values[200 + 30 * seed :][:12] = np.nan
    return replace(series, values=values)
