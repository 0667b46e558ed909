"""Runs a model file: the only place where its text is executed.

Whatever goes wrong in it is told as one message, which names the user's own line.
"""

import linecache
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import signature
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from gapfarm.arrays import Floats
from gapfarm.data.features import Scaling
from gapfarm.errors import FarmError, GapfarmError, InputError
from gapfarm.models.entry import LACKS_LIBRARY, Entry
from gapfarm.models.interface import Imputation, Inputs, Model, Params, Setup
from gapfarm.models.own.file import ModelFile
from gapfarm.models.saving import Exportable, NoGraph

_DECIMALS = 9
"""The way to z-units and back leaves 1e-17 where no rain fell, which would pass `rain > 0`."""
_FLOAT32 = 1e-6
_AS_PLANNED = ("params", "space", "runtime", "uses_gpu", "transfers", "checkpoints")


def load(file: ModelFile) -> Any:
    """What the file defines.

    It is run afresh for each model, or a generator or a cache at its top level would carry a
    warm-up's work over into the measured run. The libraries that it imports stay imported.
    """
    module, label = ModuleType(f"gapfarm_own_{file.entry.source_hash}"), _label(file)
    # With no time stamp, the lines stay for tracebacks although no such file exists.
    linecache.cache[label] = (len(file.source), None, file.source.splitlines(True), label)
    sys.modules[module.__name__] = module  # A dataclass looks its module up.
    try:
        exec(compile(file.source, label, "exec", dont_inherit=True), vars(module))
    finally:
        sys.modules.pop(module.__name__, None)  # joblib then sends its functions by value.
    return getattr(module, file.kind)


def download(file: ModelFile, params: Params) -> None:
    with blamed_on(file):
        load(file).download(params)


def _label(file: ModelFile) -> str:
    return f"{file.entry.source_hash}/{file.file_name}"


@contextmanager
def blamed_on(file: ModelFile) -> Iterator[None]:
    """A library that is missing is the machine's fault, and anything else the file's."""
    try:
        yield
    except NoGraph:
        raise
    except (Exception, SystemExit) as error:  # someone else's code: it may raise anything
        line, cause = _own_line(file, error)
        if line is None and isinstance(error, FarmError):
            raise
        place = f"{file.file_name}, line {line or file.definition.lineno}"
        if isinstance(cause, ModuleNotFoundError) and cause.name:
            raise FarmError(f"{place}: it needs {cause.name}, {LACKS_LIBRARY}") from error
        kind = "" if isinstance(cause, GapfarmError) else f"{type(cause).__name__}: "
        raise (FarmError if isinstance(cause, ImportError) else InputError)(
            f"{place}: {kind}{cause}".removesuffix(": ")
        ) from error


def _own_line(file: ModelFile, error: BaseException) -> tuple[int | None, BaseException]:
    """The file's innermost line on the way to the error, or to one that the error wraps."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, SyntaxError) and cause.filename == _label(file):
            return cause.lineno, InputError(cause.msg)
        frames = traceback.walk_tb(cause.__traceback__)
        if lines := [line for frame, line in frames if frame.f_code.co_filename == _label(file)]:
            return lines[-1], cause
        cause = cause.__cause__
    return None, error


class FromFile(Model):
    """The adapter for the file's kind, with its errors traced and its answer checked."""

    to_fill = False

    def __init__(self, file: ModelFile, params: Params, setup: Setup) -> None:
        super().__init__(params, setup)
        self._file = file
        with blamed_on(file):
            setup.seed_generators()
            self._model = self._adapter(load(file))

    def _adapter(self, defined: Any) -> Model:
        file, params, setup = self._file, self.params, self.setup
        if file.kind == "ENTRY":
            _check_as_planned(file, defined)
            return defined.build(params, setup, to_fill=self.to_fill)
        if file.kind == "Network":
            from gapfarm.models.own.network import OwnNetwork

            return OwnNetwork(file, defined, params, setup)
        # The file's own defaults stand for the rest. JSON would have made a tuple a list.
        changed = {key: each for key, each in params.items() if each != file.entry.params.get(key)}
        if file.kind == "estimator":
            from gapfarm.models.own.estimator import adapter

            return adapter(defined, file.entry.params, changed, setup)
        return _Function(defined, file.entry.accepts, changed, setup)

    def fit(self, train: Inputs) -> None:
        with blamed_on(self._file):
            self.setup.seed_generators()
            self._model.fit(train)

    def impute(self, target: Inputs) -> Imputation:
        given = target.values.copy()
        with blamed_on(self._file):
            answer = self._model.impute(target)
        if problem := _fault_in(answer, given, target.variables):
            line = self._file.definition.lineno
            raise InputError(f"{self._file.file_name}, line {line}: {self._file.kind} {problem}")
        return answer

    def impute_earlier(self, target: Inputs) -> dict[int, Floats]:
        with blamed_on(self._file):
            return self._model.impute_earlier(target)

    @property
    def n_parameters(self) -> int | None:
        with blamed_on(self._file):
            return self._model.n_parameters

    def save(self, folder: Path) -> bool:
        with blamed_on(self._file):
            return self._model.save(folder)

    def load(self, folder: Path) -> None:
        with blamed_on(self._file):
            self._model.load(folder)

    def onnx_graph(self) -> bytes:
        if not isinstance(self._model, Exportable):
            raise NoGraph("only a Network is exported")
        with blamed_on(self._file):
            return self._model.onnx_graph()


class FromFileToFill(FromFile):
    """For an `ENTRY` that has a `fill_factory`."""

    to_fill = True


def _check_as_planned(file: ModelFile, defined: object) -> None:
    """The jobs were planned from the file's syntax, which later lines may have overruled."""
    if not isinstance(defined, Entry):
        raise InputError(f"ENTRY must be an Entry, not {type(defined).__name__}")
    real = vars(defined) | {"space": {key: tuple(axis) for key, axis in defined.space.items()}}
    for name in _AS_PLANNED:
        if real[name] != getattr(file.entry, name):
            raise InputError(
                f"sweeps are planned without running this file, so state ENTRY's `{name}` once, "
                "as plain values"
            )


def _fault_in(answer: object, given: Floats, variables: tuple[str, ...]) -> str | None:
    """What the model did wrong, as the end of a sentence."""
    if not isinstance(answer, Imputation):
        return f"gave {type(answer).__name__}, not an Imputation"
    if (values := np.asarray(answer.values, dtype=float)).shape != given.shape:
        return f"gave values of shape {values.shape}, not {given.shape}"
    is_read = np.isfinite(given)
    is_kept = np.isclose(values, given, rtol=_FLOAT32, atol=_FLOAT32)
    for verb, noun, cells in (
        ("changed", "readings", is_read & ~is_kept),
        ("left", "cells empty", ~np.isfinite(values)),
    ):
        if cells.any():
            names = ", ".join(np.array(variables)[cells.any(axis=0)])
            return f"{verb} {noun}: {cells.sum():,} of {names}"
    return None


class _Function(Model):
    """A function on a DataFrame in standard units. It has no fit apart from its call."""

    def __init__(
        self, function: Callable[..., Any], parameters: frozenset[str], params: Params, setup: Setup
    ) -> None:
        super().__init__(params, setup)
        self._function = function
        self._takes_neighbours = "neighbours" in set(signature(function).parameters) - parameters

    def fit(self, train: Inputs) -> None:
        """There is nothing to learn."""

    def impute(self, target: Inputs) -> Imputation:
        import pandas as pd

        scaling, index = target.scaling, _index(target)
        frame = pd.DataFrame(_in_units(target.values, scaling), index, list(target.variables))
        keywords, given = dict(self.params), frame.to_numpy(copy=True)
        if self._takes_neighbours:
            around = _in_units(target.neighbours, target.neighbour_scaling)
            keywords["neighbours"] = pd.DataFrame(around, index, _numbered(target))
        self.setup.seed_generators()
        answer = self._function(frame, **keywords)

        if isinstance(answer, pd.DataFrame) and set(answer.columns) >= set(target.variables):
            if isinstance(answer.index, pd.DatetimeIndex):
                answer = answer.reindex(index)
            answer = answer[list(target.variables)]
        elif not isinstance(answer, np.ndarray):
            found = "other columns" if isinstance(answer, pd.DataFrame) else type(answer).__name__
            raise InputError(f"fill must return the filled DataFrame, and gave {found}")
        if (values := np.asarray(answer, dtype=float)).shape != given.shape:
            return Imputation(values)
        # A pressure that has been through single precision has not been changed.
        is_kept = np.isclose(values, given, rtol=_FLOAT32, atol=_FLOAT32)
        return Imputation(np.where(is_kept, target.values, scaling.to_z(values)))


def _index(inputs: Inputs) -> Any:
    import pandas as pd

    step = pd.Timedelta(seconds=inputs.step_s)
    return pd.date_range(inputs.start, periods=len(inputs.values), freq=step, name="timestamp")


def _in_units(z: Floats, scaling: Scaling) -> Floats:
    return scaling.to_units(z).round(_DECIMALS) + 0.0  # The sum makes −0 a plain zero.


def _numbered(inputs: Inputs) -> list[str]:
    """Such as "air_temp_1" and "air_temp_2", for the first two that lend that variable."""
    names = inputs.neighbour_variables
    return [f"{name}_{names[: index + 1].count(name)}" for index, name in enumerate(names)]
