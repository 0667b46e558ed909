"""The worker's bench: runs one job at a time in a subprocess, and measures what it costs."""

import time
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from gapfarm.errors import InputError
from gapfarm.measurement import Costs, HardwareFacts
from gapfarm.models import catalogue
from gapfarm.models.entry import Entry, Factory, Runtime
from gapfarm.models.interface import Setup
from gapfarm.states import Cause
from gapfarm_worker import hardware
from gapfarm_worker.board import identity, state
from gapfarm_worker.board.watch import MAX_COOLING_S, Watch
from gapfarm_worker.isolation.child import call_plainly
from gapfarm_worker.isolation.launcher import ForkServer
from gapfarm_worker.isolation.memory import default_limit_mb
from gapfarm_worker.meters import ina3221
from gapfarm_worker.meters.meter import Meter, Sampler
from gapfarm_worker.observation import Observer
from gapfarm_worker.outcomes import Assignment, Failure, Measured, Returned, Stopped
from gapfarm_worker.trial import reference
from gapfarm_worker.trial.devices import Gpu
from gapfarm_worker.trial.procedure import Catalogued, Trial
from gapfarm_worker.waiting import KeepGoing, always, wait_while

__all__ = ["Assignment", "Failure", "Lab", "Measured", "Returned", "Stopped"]

IDLE_S = 20.0
PADDING_S = 3.0


class Lab:
    """Entering finds the GPU and the meter, or raises FarmError, and measures idle power."""

    def __init__(
        self,
        sysfs_root: Path,
        *,
        threads: int = 1,
        device: hardware.Device = "auto",
        cool_to_c: float | None = None,
        idle_s: float = IDLE_S,
        padding_s: float = PADDING_S,
    ) -> None:
        self.host = identity.host()
        self.gpu: Gpu | None = None
        self.meter: Meter | None = None
        self.idle_power_w: float | None = None
        self._sysfs = sysfs_root.absolute()
        self._threads = threads
        self._device = device
        self._cool_to_c = cool_to_c
        self._idle_s = idle_s
        self._padding_s = padding_s
        self._default_limit_mb = default_limit_mb()
        self._versions = hardware.versions()
        self._board = identity.model(self._sysfs)
        self._idle_mode: str | None = None
        self._servers = {runtime: ForkServer(runtime, threads) for runtime in get_args(Runtime)}

    def __enter__(self) -> "Lab":
        try:
            self.gpu = hardware.find_gpu(self._sysfs, self._device, self._servers["torch"])
            self.meter = hardware.find_meter(self._sysfs, self.gpu)
            self._know_idle_power(identity.power_mode(self._sysfs), always)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for server in self._servers.values():
            server.close()

    def facts(self) -> HardwareFacts:
        return HardwareFacts(
            board=self._board,
            power_mode=identity.power_mode(self._sysfs),
            device=self.gpu.name if self.gpu else "cpu",
            threads=self._threads,
            meter=self.meter.label if self.meter else None,
            torch=self._versions.get("torch"),
            pypots=self._versions.get("pypots"),
        )

    def versions(self) -> dict[str, str]:
        return dict(self._versions)

    def board(self) -> dict[str, Any]:
        return {
            "l4t": identity.l4t(self._sysfs),
            "jetpack": identity.jetpack(self._sysfs),
            "rails": [rail.label for rail in ina3221.rails(self._sysfs)],
            "meter_lag_s": self.meter.lag_s if self.meter else None,
            "gpu": asdict(self.gpu) if self.gpu else None,
            "clock_caps_mhz": state.clock_caps_mhz(self._sysfs),
            "memory_limit_mb": self._default_limit_mb,
        }

    def call(
        self,
        runtime: str,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        *,
        timeout_s: float,
        keep_going: KeepGoing,
    ) -> Returned | Failure | Stopped:
        """Run an importable function in a subprocess, under the same limits but unmeasured."""
        task = partial(call_plainly, function, args)
        server = self._servers[runtime]
        return server.run(task, timeout_s, self._default_limit_mb, keep_going).outcome

    def measure(
        self, assignment: Assignment, keep_going: KeepGoing
    ) -> Measured | Failure | Stopped:
        try:
            entry = catalogue.entry(assignment.model)
        except InputError as error:
            return Failure(Cause.ERROR, f"on this worker, {error}", "")
        return self._measure(entry, Catalogued(entry.name), assignment, keep_going)

    def reference(self, keep_going: KeepGoing) -> Costs | None:
        """None if it was stopped or failed."""
        entry = replace(reference.ENTRY, runtime="torch") if self.gpu else reference.ENTRY
        outcome = self._measure(entry, entry.factory, reference.ASSIGNMENT, keep_going)
        self._servers["torch"].close()  # few jobs want it, and it holds memory that others do
        return outcome.costs if isinstance(outcome, Measured) else None

    def _measure(
        self, entry: Entry, factory: Factory, job: Assignment, keep_going: KeepGoing
    ) -> Measured | Failure | Stopped:
        mode = identity.power_mode(self._sysfs)  # the one for which the job was taken
        server = self._servers[entry.runtime]
        if problem := server.start(keep_going):
            return problem
        cooled_s = wait_while(self._too_hot, MAX_COOLING_S, keep_going)
        if cooled_s is None or not self._know_idle_power(mode, keep_going):
            return Stopped()
        device = "cuda" if self.gpu and entry.uses_gpu else "cpu"
        trial = Trial(
            factory=factory,
            params={**entry.params, **job.params},
            warm_up_params=entry.warm_up_params(job.params),
            setup=Setup(job.seed, job.window_s, job.stride_s, device),
            train=job.train,
            target=job.target,
            timeout_s=job.timeout_s,
            limit_mb=job.memory_limit_mb or self._default_limit_mb,
            padding_s=self._padding_s if self.meter else 0,
            saved=job.saved,
            keep=job.keep,
        )
        gpu_in_rss = self.gpu is not None and self.gpu.in_rss
        watch = Watch(self._sysfs, mode, cooled_s)
        observer = Observer(self.meter, self.idle_power_w, gpu_in_rss, watch)
        return observer.observe(trial, server, keep_going)

    def _too_hot(self) -> bool:
        return self._cool_to_c is not None and any(
            value > self._cool_to_c for value in state.temperatures_c(self._sysfs).values()
        )

    def _know_idle_power(self, mode: str | None, keep_going: KeepGoing) -> bool:
        """Measure it, unless it is known for this power mode. False if called off."""
        if self.meter is None or (self.idle_power_w is not None and mode == self._idle_mode):
            return True
        with Sampler(self.meter) as sampler:
            start = time.monotonic()
            if wait_while(always, self._idle_s, keep_going) is None:
                return False
        self.idle_power_w = sampler.samples().typical_w((start, start + self._idle_s))
        self._idle_mode = mode
        return True
