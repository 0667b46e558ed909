"""A model's run, inside its subprocess: warm up, fit, impute, and repeat for the meter."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import deepcopy
from ctypes import c_double
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from gapfarm.errors import FarmError
from gapfarm.models import catalogue, saving
from gapfarm.models.entry import Factory
from gapfarm.models.interface import Imputation, Inputs, Model, Params, Setup
from gapfarm.wording import storable
from gapfarm_worker.isolation import kernel
from gapfarm_worker.isolation.child import JobContext, ProcessResult
from gapfarm_worker.isolation.kernel import MIB, resident_mb
from gapfarm_worker.measurement.contention import CpuWatch
from gapfarm_worker.measurement.power import Span
from gapfarm_worker.measurement.work import Phase, Usage, Work

# What a run needs of the device that it computes on.

_REPORT_PERIOD_S = 0.1


class Cpu:
    def limit(self, limit_mb: float) -> None:
        """The fork server watches resident memory."""

    def reporting(self, gpu_mb: c_double) -> AbstractContextManager[None]:
        return nullcontext()

    def finish(self) -> None:
        """Nothing runs on after a call returns."""

    def forget_peak(self) -> None:
        """It has no memory of its own."""

    def peak_mb(self) -> float | None:
        return None


class Cuda:
    def limit(self, limit_mb: float) -> None:
        """Refuse what does not fit beside the resident memory: on a Jetson they are the same."""
        import torch

        total_mb = torch.cuda.get_device_properties(0).total_memory / MIB
        spare_mb = max(0.0, limit_mb - resident_mb())
        torch.cuda.set_per_process_memory_fraction(min(1.0, spare_mb / total_mb))

    @contextmanager
    def reporting(self, gpu_mb: c_double) -> Iterator[None]:
        """Keep the fork server told of the GPU's memory, since resident memory may grow too."""
        done = threading.Event()

        def report() -> None:
            while not done.wait(_REPORT_PERIOD_S):
                gpu_mb.value = self.peak_mb()

        threading.Thread(target=report, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def finish(self) -> None:
        import torch

        torch.cuda.synchronize()

    def forget_peak(self) -> None:
        import torch

        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()

    def peak_mb(self) -> float:
        import torch

        return torch.cuda.max_memory_reserved() / MIB


DEVICES: dict[str, Cpu | Cuda] = {"cpu": Cpu(), "cuda": Cuda()}


# The warm-up pays for first calls off the clock: lazy imports, the CUDA context, kernels and thread
# pools.

_MIN_ROWS = 48
_HOLE_EVERY = 11


def warm_up(
    factory: Factory, *, params: Params, setup: Setup, train: Inputs, target: Inputs
) -> bool:
    """Run a throwaway model on a short slice or, if it needs more, on the whole series.

    A failure here is not the model's: if it cannot work, the measured run will say so.
    """
    short = short_slice(train, setup.window_s)
    tries = [("a short slice", short, short), ("the whole series", train, target)]
    for name, to_fit, to_impute in tries:
        try:
            model = factory(params, setup)
            model.fit(deepcopy(to_fit))
            model.impute(deepcopy(to_impute))
        except Exception as error:
            print(f"The warm-up on {name} failed: {error!r}")
        else:
            return True
    return False


def short_slice(inputs: Inputs, window_s: int) -> Inputs:
    """The fullest two windows, with a few holes so that a model has something to fill."""
    rows = min(len(inputs.values), max(_MIN_ROWS, 2 * window_s // inputs.step_s))
    seen = np.concatenate([[0], np.isfinite(inputs.values).sum(axis=1).cumsum()])
    first = int(np.argmax(seen[rows:] - seen[:-rows]))
    part = slice(first, first + rows)
    values = inputs.values[part].copy()
    values[np.indices(values.shape).sum(axis=0) % _HOLE_EVERY == _HOLE_EVERY - 1] = np.nan
    return replace(
        inputs,
        values=values,
        calendar=inputs.calendar[part],
        neighbours=inputs.neighbours[part],
        sunlight=inputs.sunlight[part],
        start=inputs.start + timedelta(seconds=first * inputs.step_s),
    )


# The run itself.
#
# Whatever this module imports counts as every job's memory. That is why a `ModelRun` holds the
# plain parts of a `ModelConfig`, which would bring pydantic with it.

WARM_UP = "warm-up"
_MAX_WARM_UP_S = 600
_MAX_EXPORT_S = 3600

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class RunOutput:
    """What the subprocess knows of its own run."""

    imputation: Imputation
    n_parameters: int | None
    fit: Phase
    impute: Phase
    rss_mb: float
    """This includes what was in swap as the fit began, such as the fork server's idle pages."""
    swap_change_mb: float
    gpu_reserved_mb: float | None
    memory_drop_mb: float
    warmed_up: bool
    loaded: bool
    """Whether `fit` only loaded a saved model. That is no cost: the job that fitted it has that."""
    saved: bytes | None

    def usage(self, process: ProcessResult, *, gpu_in_rss: bool) -> Usage:
        from gapfarm.measurement import Costs  # This runs in the worker, so no job pays for it.

        swapped_out_mb = max(process.swapped_out_mb, self.swap_change_mb)
        swapped_mb = swapped_out_mb + max(0, -self.swap_change_mb)
        rss_mb = self.rss_mb + swapped_out_mb + process.descendants_mb
        ram_mb = rss_mb + (0 if gpu_in_rss else self.gpu_reserved_mb or 0)
        return Usage(
            costs=Costs(
                fit_s=self.fit.call_s,
                impute_s=self.impute.call_s,
                ram_mb=ram_mb,
                rss_mb=rss_mb,
                gpu_reserved_mb=self.gpu_reserved_mb,
                fit_calls=self.fit.calls,
                impute_calls=self.impute.calls,
            ),
            phases=({} if self.loaded else {"fit": self.fit}) | {"impute": self.impute},
            swapped_mb=swapped_mb,
            least_ram_mb=ram_mb - swapped_mb,
            warmed_up=self.warmed_up,
            kept_gpu_busy=bool(self.gpu_reserved_mb),
            memory_drop_mb=self.memory_drop_mb,
            traced=(self.fit.span, self.impute.span),
        )


def build_from_catalogue(
    name: str,
    revision: int | str,
    params: Params,
    setup: Setup,
    *,
    to_fill: bool = False,
    source: str | None = None,
    plug_in: catalogue.PlugIn | None = None,
) -> Model:
    """An entry's own factory cannot be pickled, so the subprocess looks it up by name.

    The subprocess reads a plug-in afresh, and may find it changed since the worker started.
    """
    try:
        entry = plug_in.entry if plug_in else catalogue.entry(name, source)
    except (Exception, SystemExit) as error:  # a plug-in's code may raise anything
        raise FarmError(f"{name} cannot be used: {type(error).__name__}: {error}") from None
    if (installed := entry.full_revision) != revision:
        raise FarmError(f"revision {installed} has since been installed; restart the worker")
    return entry.build(params, setup, to_fill=to_fill)


@dataclass(frozen=True, kw_only=True)
class ModelRun(Work[RunOutput]):
    factory: Factory
    params: Params
    warm_up_params: Params | None
    """With None, there is no warm-up."""
    setup: Setup
    train: Inputs
    target: Inputs
    saved: bytes | None = None
    """A fitted model, which is loaded in place of the fit."""
    keep: bool = False
    """Whether the fitted model is wanted back."""
    with_graph: bool = False
    """Whether its ONNX graph is wanted with it."""

    def perform(self, context: JobContext, *, stat_file: Path, gpu_in_rss: bool) -> RunOutput:
        available_mb = kernel.available_mb()
        device = DEVICES[self.setup.device]
        device.limit(self.limit_mb)
        with nullcontext() if gpu_in_rss else device.reporting(context.gpu_mb):
            warmed_up = self._warm_up(context)
            context.footprint.forget_peak()
            device.forget_peak()
            swapped_mb = kernel.swapped_mb()
            self.setup.seed_generators()

            # The answer and the memory come from one plain run, which no repeat can change.
            context.begin("job", self.timeout_s)
            fits = _Calls(self._fit, self.train, finish=device.finish, stat_file=stat_file)
            fit = fits.run(at_least_s=0)
            imputes = _Calls(
                lambda target: fits.result.impute(target),
                self.target,
                finish=device.finish,
                stat_file=stat_file,
            )
            impute = imputes.run(at_least_s=0)
        rss_mb, reserved_mb = context.footprint.peak_mb(), device.peak_mb()
        swap_change_mb = kernel.swapped_mb() - swapped_mb
        drop_mb = available_mb - kernel.available_mb()
        imputation, n_parameters = _plain(imputes.result), fits.result.n_parameters
        if self.setup.checkpoints:
            imputation = replace(imputation, earlier=fits.result.impute_earlier(self.target))
        if self.with_graph:
            context.begin("export to ONNX", _MAX_EXPORT_S)
        saved = saving.to_bytes(fits.result, with_graph=self.with_graph) if self.keep else None

        context.begin("job's repetition for the meter", self.timeout_s + 10 * self.padding_s)
        if fit.call_s < self.padding_s and self.saved is None:
            fit = fits.run(at_least_s=self.padding_s)
        if impute.call_s < self.padding_s:
            impute = imputes.run(at_least_s=self.padding_s)
        return RunOutput(
            imputation=imputation,
            n_parameters=None if n_parameters is None else int(n_parameters),
            fit=fit,
            impute=impute,
            rss_mb=rss_mb + swapped_mb,
            swap_change_mb=swap_change_mb,
            gpu_reserved_mb=reserved_mb,
            memory_drop_mb=drop_mb,
            warmed_up=warmed_up,
            loaded=self.saved is not None,
            saved=saved,
        )

    def _warm_up(self, context: JobContext) -> bool:
        if self.warm_up_params is None:
            return False
        context.begin(WARM_UP, min(self.timeout_s, _MAX_WARM_UP_S))
        return warm_up(
            self.factory,
            params=self.warm_up_params,
            setup=self.setup,
            train=self.train,
            target=self.target,
        )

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

    def __init__(
        self,
        call: Callable[[Inputs], T],
        inputs: Inputs,
        *,
        finish: Callable[[], None],
        stat_file: Path,
    ) -> None:
        self._call, self._inputs, self._finish = call, inputs, finish
        self._stat_file = stat_file

    def run(self, at_least_s: float) -> Phase:
        watch = CpuWatch(self._stat_file)
        first, end = self._once()
        calls, busy_s = 1, end - first
        while end - first < at_least_s:
            start, end = self._once()
            calls, busy_s = calls + 1, busy_s + end - start
        return Phase(span=(first, end), calls=calls, call_s=busy_s / calls, cpu=watch.use())

    def _once(self) -> Span:
        vars(self).pop("result", None)  # Two models at once might not fit in memory.
        inputs = deepcopy(self._inputs)
        start = time.monotonic()
        self.result = self._call(inputs)
        self._finish()
        return start, time.monotonic()


def _plain(answer: object) -> Imputation:
    """Copy the answer into NumPy arrays, whatever kind the model returned or goes on using."""
    if not isinstance(answer, Imputation):
        raise TypeError(f"impute returned {type(answer).__name__}, not an Imputation")
    notes = tuple(storable(str(note)) for note in answer.notes)
    own = Imputation(values=answer.values, lower=answer.lower, upper=answer.upper, notes=notes)
    return own.mapped(lambda part: np.array(part, dtype=np.float64))
