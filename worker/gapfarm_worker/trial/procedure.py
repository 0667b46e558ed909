"""One model's trial, inside its subprocess: warm up, fit, impute, and repeat for the meter."""

import random
import sys
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from gapfarm.models import catalogue, saving
from gapfarm.models.entry import Factory
from gapfarm.models.interface import Imputation, Inputs, Model, Params, Setup
from gapfarm_worker.isolation import memory
from gapfarm_worker.isolation.child import Context
from gapfarm_worker.meters.trace import Window
from gapfarm_worker.trial.devices import DEVICES
from gapfarm_worker.trial.warm_up import warm_up

WARM_UP = "warm-up"
_MAX_WARM_UP_S = 600

T = TypeVar("T")


@dataclass(frozen=True)
class Phase:
    """One or more calls of fit, or of impute."""

    window: Window
    calls: int
    call_s: float


@dataclass(frozen=True)
class Report:
    imputation: Imputation
    n_parameters: int | None
    fit: Phase
    impute: Phase
    rss_mb: float
    gpu_reserved_mb: float | None
    memory_drop_mb: float
    warmed_up: bool
    saved: bytes | None


@dataclass(frozen=True)
class Catalogued:
    """A factory that crosses to the subprocess by name, as a catalogue entry's cannot."""

    name: str

    def __call__(self, params: Params, setup: Setup) -> Model:
        return catalogue.entry(self.name).build(params, setup)


@dataclass(frozen=True)
class Trial:
    factory: Factory
    params: Params
    warm_up_params: Params | None
    """None for no warm-up."""
    setup: Setup
    train: Inputs
    target: Inputs
    timeout_s: float
    limit_mb: float
    padding_s: float
    """A phase shorter than this is repeated for this long."""
    saved: bytes | None = None
    keep: bool = False

    def __call__(self, context: Context) -> Report:
        available_mb = memory.available_mb()
        device = DEVICES[self.setup.device]
        device.limit(self.limit_mb)
        warm = self._warm_up(context)
        context.footprint.forget_peak()
        device.forget_peak()
        _seed(self.setup.seed)

        # The answer and the memory come from one plain run, so that no repeat can change them.
        context.begin("job", self.timeout_s)
        fits = _Calls(self._fit, self.train, device.finish)
        fit = fits.run(0)
        imputes = _Calls(lambda target: fits.result.impute(target), self.target, device.finish)
        impute = imputes.run(0)
        rss_mb, reserved_mb = context.footprint.peak_mb(), device.peak_mb()
        drop_mb = available_mb - memory.available_mb()
        imputation, n_parameters = _plain(imputes.result), fits.result.n_parameters
        saved = saving.to_bytes(fits.result) if self.keep else None

        context.begin("job's repetition for the meter", self.timeout_s + 10 * self.padding_s)
        if fit.call_s < self.padding_s and self.saved is None:
            fit = fits.run(self.padding_s)
        if impute.call_s < self.padding_s:
            impute = imputes.run(self.padding_s)
        n_parameters = None if n_parameters is None else int(n_parameters)
        memory_mb = rss_mb, reserved_mb, drop_mb
        return Report(imputation, n_parameters, fit, impute, *memory_mb, warm, saved)

    def _warm_up(self, context: Context) -> bool:
        if self.warm_up_params is None:
            return False
        context.begin(WARM_UP, min(self.timeout_s, _MAX_WARM_UP_S))
        return warm_up(self.factory, self.warm_up_params, self.setup, self.train, self.target)

    def _fit(self, train: Inputs) -> Model:
        model = self.factory(self.params, self.setup)
        if self.saved is None:
            model.fit(train)
        else:
            saving.restore(model, self.saved)
        return model


class _Calls(Generic[T]):
    """Each call gets its own copy of the inputs, made off the clock, in case it writes to them."""

    result: T

    def __init__(self, call: Callable[[Inputs], T], inputs: Inputs, finish: Callable[[], None]):
        self._call, self._inputs, self._finish = call, inputs, finish

    def run(self, at_least_s: float) -> Phase:
        first, end = self._once()
        calls, busy_s = 1, end - first
        while end - first < at_least_s:
            start, end = self._once()
            calls, busy_s = calls + 1, busy_s + end - start
        return Phase((first, end), calls, busy_s / calls)

    def _once(self) -> Window:
        vars(self).pop("result", None)  # two models at once might not fit in memory
        inputs = deepcopy(self._inputs)
        start = time.monotonic()
        self.result = self._call(inputs)
        self._finish()
        return start, time.monotonic()


def _seed(seed: int) -> None:
    """For a model that draws from a global generator, which the warm-up has moved on."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def _plain(answer: object) -> Imputation:
    """Arrays of NumPy's and of our own, whatever kind the model returned or goes on using."""
    if not isinstance(answer, Imputation):
        raise TypeError(f"impute returned {type(answer).__name__}, not an Imputation")
    own = Imputation(answer.values, answer.lower, answer.upper, tuple(map(str, answer.notes)))
    return own.mapped(lambda part: np.array(part, dtype=np.float64))
