"""A model's run as seen from outside: its own timings, the meter's samples, the board's state."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace

from gapfarm.measurement import Conditions, Costs
from gapfarm.models.interface import Imputation
from gapfarm.states import Cause
from gapfarm_worker.hardware import identity, state
from gapfarm_worker.hardware.machine import Machine
from gapfarm_worker.isolation.job_process import (
    POLL_S,
    JobFailed,
    JobStopped,
    KeepGoing,
    always,
    over_limit,
)
from gapfarm_worker.isolation.launcher import ForkServer
from gapfarm_worker.isolation.messages import ProcessResult
from gapfarm_worker.measurement.conditions import BoardWatch
from gapfarm_worker.measurement.polling import PowerPoller
from gapfarm_worker.measurement.power import PowerSamples, PowerTrace
from gapfarm_worker.measurement.run import WARM_UP, ModelRun, Phase, RunOutput

IDLE_S = 20.0
MAX_COOLING_S = 600.0


@dataclass(frozen=True, kw_only=True)
class Measurement:
    imputation: Imputation
    n_parameters: int | None
    saved: bytes | None
    costs: Costs
    conditions: Conditions
    trace: PowerTrace | None
    log: str


class Observer:
    """Measures the machine's idle power at once, and then one run at a time."""

    def __init__(self, machine: Machine, *, cool_to_c: float | None, idle_s: float) -> None:
        self.idle_power_w: float | None = None
        self._machine = machine
        self._cool_to_c = cool_to_c
        self._idle_s = idle_s
        self._idle_mode: str | None = None
        self._know_idle_power(identity.power_mode(machine.sysfs), always)

    def measure(self, run: ModelRun, server: ForkServer, keep_going: KeepGoing) -> Measurement:
        sysfs, meter = self._machine.sysfs, self._machine.meter
        mode = identity.power_mode(sysfs)  # The job was taken for this mode.
        server.start(keep_going)
        cooled_s = _wait_while(self._too_hot, MAX_COOLING_S, keep_going)
        self._know_idle_power(mode, keep_going)
        watch = BoardWatch(sysfs, power_mode=mode)

        def watching() -> bool:
            watch.glance()
            return keep_going()

        try:
            with PowerPoller(meter) if meter else nullcontext() as poller:
                result = server.run(
                    run, timeout_s=run.timeout_s, limit_mb=run.limit_mb, keep_going=watching
                )
        except JobFailed as failure:
            if failure.stage != WARM_UP or failure.cause == Cause.LOST:
                raise
            # Only the measured fit and impute can fail a model.
            return self.measure(replace(run, warm_up_params=None), server, keep_going)

        output: RunOutput = result.value
        samples = poller.samples() if poller else None
        costs = self._costs(result, samples)
        if costs.ram_mb > run.limit_mb:  # A peak can be over before the server's next look.
            raise JobFailed(Cause.OUT_OF_MEMORY, over_limit(run.limit_mb), log=result.log)
        unmetered = costs.fit_power_w is None or costs.impute_power_w is None
        signs = {
            "the board did not cool down": cooled_s >= MAX_COOLING_S,
            "not warmed up": not output.warmed_up,
            "the machine stalled": result.stalled,
            "power samples are missing": samples is not None and unmetered,
        }
        return Measurement(
            imputation=output.imputation,
            n_parameters=output.n_parameters,
            saved=output.saved,
            costs=costs,
            conditions=watch.conditions(
                cooled_s=cooled_s, memory_drop_mb=output.memory_drop_mb, other_signs=signs
            ),
            trace=samples.trace(output.fit.span, output.impute.span) if samples else None,
            log=result.log,
        )

    def _costs(self, result: ProcessResult, samples: PowerSamples | None) -> Costs:
        output: RunOutput = result.value
        fit, impute = output.fit, output.impute
        rss_mb = output.rss_mb + result.descendants_mb
        gpu = self._machine.gpu
        gpu_beside_rss_mb = 0 if gpu and gpu.in_rss else output.gpu_reserved_mb or 0
        fit_w = samples.mean_w(fit.span) if samples else None
        impute_w = samples.mean_w(impute.span) if samples else None
        return Costs(
            fit_s=fit.call_s,
            impute_s=impute.call_s,
            ram_mb=rss_mb + gpu_beside_rss_mb,
            rss_mb=rss_mb,
            gpu_reserved_mb=output.gpu_reserved_mb,
            fit_calls=fit.calls,
            impute_calls=impute.calls,
            fit_power_w=fit_w,
            impute_power_w=impute_w,
            fit_energy_j=_energy_j(fit, fit_w, above_w=0),
            impute_energy_j=_energy_j(impute, impute_w, above_w=0),
            fit_net_energy_j=_energy_j(fit, fit_w, above_w=self.idle_power_w),
            impute_net_energy_j=_energy_j(impute, impute_w, above_w=self.idle_power_w),
            idle_power_w=self.idle_power_w,
            power_samples=samples.count(fit.span) + samples.count(impute.span) if samples else None,
        )

    def _too_hot(self) -> bool:
        return self._cool_to_c is not None and any(
            value > self._cool_to_c for value in state.temperatures_c(self._machine.sysfs).values()
        )

    def _know_idle_power(self, mode: str | None, keep_going: KeepGoing) -> None:
        """Measure it, unless it is known for this power mode."""
        meter = self._machine.meter
        if meter is None or (self.idle_power_w is not None and mode == self._idle_mode):
            return
        with PowerPoller(meter) as poller:
            start = time.monotonic()
            _wait_while(always, self._idle_s, keep_going)
        self.idle_power_w = poller.samples().typical_w((start, start + self._idle_s))
        self._idle_mode = mode


def _energy_j(phase: Phase, power_w: float | None, above_w: float | None) -> float | None:
    return None if power_w is None or above_w is None else (power_w - above_w) * phase.call_s


def _wait_while(needed: Callable[[], bool], limit_s: float, keep_going: KeepGoing) -> float:
    """Return the seconds waited."""
    began, waited_s = time.monotonic(), 0.0
    while waited_s < limit_s and needed():
        if not keep_going():
            raise JobStopped
        time.sleep(POLL_S)
        waited_s = time.monotonic() - began
    return waited_s
