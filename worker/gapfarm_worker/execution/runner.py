"""Runs functions and models in subprocesses, on this machine's hardware."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, get_args

import numpy as np

from gapfarm.gaps.drawing import draw_mask
from gapfarm.gaps.mask import Mask
from gapfarm.jobs import ModelConfig
from gapfarm.measurement import PADDING_S, Costs
from gapfarm.models import catalogue
from gapfarm.models.entry import Entry, Operation, Runtime
from gapfarm.models.interface import Imputation, Inputs
from gapfarm.models.saving import write_temporary_file
from gapfarm.states import Cause
from gapfarm_worker.hardware.external import ExternalMeter
from gapfarm_worker.hardware.gpu import DeviceChoice, find_gpu, prove_on_gpu
from gapfarm_worker.hardware.machine import Machine
from gapfarm_worker.isolation.child import call_without_context
from gapfarm_worker.isolation.launcher import ForkServer, JobFailed, JobStopped, KeepGoing, always
from gapfarm_worker.measurement.command import Command, FillRun
from gapfarm_worker.measurement.observer import IDLE_S, Measurement, Observer, perform
from gapfarm_worker.measurement.reference_job import reference_run
from gapfarm_worker.measurement.run import WARM_UP, ModelRun, RunOutput, build_from_catalogue
from gapfarm_worker.measurement.work import OutputT, Work

T = TypeVar("T")

_PROOF_S = 300
_FLOAT32 = 1e-6  # An observed cell may come back rounded to single precision.
_OF_AN_EXPORT = ("typer", "rich.console", "gapfarm.data.reading.table", "gapfarm.filling.fill")
"""These take longer to import than most exports to run. A job's memory must not include them."""


class JobRunner:
    """Making one finds the GPU and the meter, or raises FarmError, and measures idle power.

    `call` and `run` raise JobFailed or JobStopped where they have no result. Several threads may
    use them at once, for work that is not measured.
    """

    def __init__(
        self,
        sysfs_root: Path,
        *,
        threads: int = 1,
        device: DeviceChoice = DeviceChoice.AUTO,
        cool_to_c: float | None = None,
        meter: ExternalMeter | None = None,
        idle_s: float = IDLE_S,
        padding_s: float = PADDING_S,
    ) -> None:
        sysfs = sysfs_root.absolute()
        self._servers = {
            runtime: ForkServer(runtime, threads=threads, also_import=[ModelRun.__module__])
            for runtime in get_args(Runtime)
        }
        self._exporter = ForkServer("numpy", threads=threads, also_import=_OF_AN_EXPORT)
        self._drawer = ForkServer("numpy", threads=threads, also_import=[draw_mask.__module__])
        try:
            gpu = find_gpu(sysfs, device, self._servers["torch"])
            self.machine = Machine(sysfs, threads=threads, gpu=gpu, meter=meter)
            self.observer = Observer(self.machine, cool_to_c=cool_to_c, idle_s=idle_s)
        except BaseException:
            self.__exit__()
            raise
        self._padding_s = padding_s

    @property
    def padding_s(self) -> float:
        """A measured phase that is shorter is repeated for this long."""
        return max(self._padding_s, self.observer.least_padding_s) if self.machine.meter else 0

    def __enter__(self) -> "JobRunner":
        return self

    def __exit__(self, *_: object) -> None:
        for server in (*self._servers.values(), self._exporter, self._drawer):
            server.close()

    def call(
        self,
        runtime: Runtime,
        function: Callable[[], T],
        *,
        timeout_s: float,
        keep_going: KeepGoing = always,
    ) -> T:
        """Run a function that can be pickled, under a job's limits but unmeasured."""
        return self._call(self._servers[runtime], function, timeout_s, keep_going)

    def draw(
        self,
        runtime: Runtime,
        drawing: Callable[[], Mask],
        *,
        timeout_s: float,
        keep_going: KeepGoing = always,
    ) -> Mask:
        """Draw a mask. A model's server lacks the imports, which take far longer than the draw."""
        server = self._drawer if runtime == "numpy" else self._servers[runtime]
        return self._call(server, drawing, timeout_s, keep_going)

    def export(
        self, entry: Entry, command: Command, *, timeout_s: float, keep_going: KeepGoing = always
    ) -> None:
        """Run `gapfarm export`. It is not measured, so it starts with its libraries imported."""
        server = self._servers[entry.runtime] if entry.fills_with_torch else self._exporter
        self._call(server, command.run_here, timeout_s, keep_going)

    def _call(
        self, server: ForkServer, function: Callable[[], T], timeout_s: float, keep_going: KeepGoing
    ) -> T:
        result = server.run(
            partial(call_without_context, function),
            timeout_s=timeout_s,
            limit_mb=self.machine.memory_limit_mb,
            keep_going=keep_going,
        )
        return result.value

    def prove(self, runtime: Runtime, keep_going: KeepGoing = always) -> None:
        """Raise JobFailed unless the runtime imports, and its jobs can write temporary files."""
        self.call(runtime, write_temporary_file, timeout_s=_PROOF_S, keep_going=keep_going)

    def prove_operation(
        self, operation: Operation, runtime: Runtime, keep_going: KeepGoing = always
    ) -> None:
        """Raise JobFailed unless the GPU can do it. Each has a process, since CUDA errors stick."""
        proof = partial(prove_on_gpu, operation)
        self.call(runtime, proof, timeout_s=_PROOF_S, keep_going=keep_going)

    def close_runtime(self, runtime: Runtime) -> None:
        """Free its memory until a job next needs it."""
        self._servers[runtime].close()

    def run(
        self, work: Work[OutputT], *, measured: bool = True, keep_going: KeepGoing = always
    ) -> Measurement[OutputT]:
        """Perform a `model_run` or a `fill_run`, and take its costs if it is `measured`."""
        server = self._servers[work.runtime]
        if measured:  # Masks are drawn first, so its memory is better left to the models.
            self._drawer.close()

        def attempt(**changes: Any) -> Measurement[OutputT]:
            if measured:
                return self.observer.measure(replace(work, **changes), server, keep_going)
            # A model still warms up, since that could leave its mark on the answer.
            unpadded = replace(work, padding_s=0, **changes)
            result = perform(unpadded, server, self.machine, keep_going)
            return Measurement(output=result.value, log=result.log)

        try:
            found = attempt()
        except JobFailed as failure:
            if failure.stage != WARM_UP or failure.cause == Cause.LOST:
                raise
            found = attempt(warm_up_params=None)  # Only its fit and its impute can fail a model.
        if isinstance(work, ModelRun) and isinstance(found.output, RunOutput):
            check_answer(found.output.imputation, work.target, log=found.log)
        return found

    def model_run(
        self,
        config: ModelConfig,
        *,
        train: Inputs,
        target: Inputs,
        timeout_s: float,
        memory_limit_mb: float | None = None,
        saved: bytes | None = None,
        keep: bool = False,
        with_graph: bool = False,
        keep_going: KeepGoing = always,
    ) -> ModelRun:
        """Its weights are downloaded now. Without a limit, it may take what the board can spare."""
        entry = config.entry
        device = "cuda" if self.machine.gpu and entry.uses_gpu else "cpu"
        params = {**entry.params, **config.params}
        if entry.download:
            download = partial(entry.download, params)
            self.call(entry.runtime, download, timeout_s=math.inf, keep_going=keep_going)
        return ModelRun(
            runtime=config.runtime,
            factory=partial(
                build_from_catalogue,
                entry.name,
                entry.full_revision,
                to_fill=config.to_fill,
                source=config.source,
                plug_in=catalogue.plug_in(entry.name) if config.source is None else None,
            ),
            params=params,
            warm_up_params=entry.warm_up_params(config.params),
            setup=config.setup(device),
            train=train,
            target=target,
            timeout_s=timeout_s,
            limit_mb=memory_limit_mb or self.machine.memory_limit_mb,
            padding_s=self.padding_s,
            saved=saved,
            keep=keep,
            with_graph=with_graph,
        )

    def command(self, arguments: Sequence[str], folder: Path) -> Command:
        """The `gapfarm` command, on this worker's device."""
        return Command(arguments=arguments, folder=folder, use_gpu=self.machine.gpu is not None)

    def fill_run(
        self, fill: Command, *, timeout_s: float, memory_limit_mb: float | None = None
    ) -> FillRun:
        return FillRun(
            runtime="numpy",
            command=fill,
            timeout_s=timeout_s,
            limit_mb=memory_limit_mb or self.machine.memory_limit_mb,
            padding_s=self.padding_s,
        )

    def measure_reference(self, keep_going: KeepGoing = always) -> Costs | None:
        """Return None if it was stopped or failed."""
        run = reference_run(self.machine, padding_s=self.padding_s)
        costs = None
        with suppress(JobFailed, JobStopped, OSError):
            costs = self.observer.measure_cleanly(run, self._servers[run.runtime], keep_going)
        self.close_runtime("torch")  # Few jobs need it, and others need its memory.
        return costs


def check_answer(answer: Imputation, target: Inputs, log: str = "") -> None:
    """Raise JobFailed unless the answer is fit to be scored."""
    parts = {"values": answer.values, "lower bounds": answer.lower, "upper bounds": answer.upper}
    for name, part in parts.items():
        if part is None:
            continue
        if part.shape != target.values.shape:
            message = f"the model's {name} have shape {part.shape}, not {target.values.shape}"
            raise JobFailed(Cause.ERROR, message, log=log)
        if count := np.count_nonzero(~np.isfinite(part)):
            message = f"{count} of the model's {name} are not finite"
            raise JobFailed(Cause.NON_FINITE, message, log=log)
    if (answer.lower is None) != (answer.upper is None):
        raise JobFailed(Cause.ERROR, "the model gave only one end of its intervals", log=log)
    kept = np.isclose(answer.values, target.values, rtol=_FLOAT32, atol=_FLOAT32)
    if count := np.count_nonzero(~kept & ~np.isnan(target.values)):
        raise JobFailed(Cause.ERROR, f"the model changed {count} observed cells", log=log)
