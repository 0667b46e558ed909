"""A model's run as seen from outside: its own timings, the meter's samples, the board's state."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gapfarm.measurement import Conditions, Costs, Disturbance
from gapfarm.models.interface import Imputation
from gapfarm.states import Cause
from gapfarm_worker.hardware import identity, state
from gapfarm_worker.hardware.machine import Machine
from gapfarm_worker.isolation.child import JobFunction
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
from gapfarm_worker.measurement.command import Command, FillTimes, time_fills
from gapfarm_worker.measurement.conditions import BoardWatch
from gapfarm_worker.measurement.contention import CpuUse, CpuWatch
from gapfarm_worker.measurement.metering import PowerJudge, PowerPoller
from gapfarm_worker.measurement.power import PowerSamples, PowerTrace
from gapfarm_worker.measurement.run import WARM_UP, ModelRun, Phase, RunOutput

IDLE_S = 20.0
MAX_COOLING_S = 600.0
_MAX_SWAPPED_SHARE = 0.02
_MAX_ATTEMPTS = 3


@dataclass(frozen=True, kw_only=True)
class Measurement:
    imputation: Imputation
    n_parameters: int | None
    saved: bytes | None
    costs: Costs
    conditions: Conditions
    trace: PowerTrace | None
    log: str


@dataclass(frozen=True, kw_only=True)
class DeployedMeasurement:
    metrics: dict[str, float | None]
    """By column of `attempts`."""
    conditions: Conditions
    log: str


class Observer:
    """Measures the machine's idle power at once, and then one run at a time."""

    def __init__(self, machine: Machine, *, cool_to_c: float | None, idle_s: float) -> None:
        self._power = PowerJudge()
        self._machine = machine
        self._cool_to_c = cool_to_c
        self._idle_s = idle_s
        self._idle_mode: str | None = None
        self._know_idle_power(identity.power_mode(machine.sysfs), always)

    @property
    def idle_power_w(self) -> float | None:
        return self._power.idle_w

    def measure_cleanly(
        self, run: ModelRun, server: ForkServer, keep_going: KeepGoing
    ) -> Costs | None:
        """The costs of the first of a few attempts that nothing disturbs."""
        for _ in range(_MAX_ATTEMPTS):
            measurement = self.measure(run, server, keep_going)
            if not measurement.conditions.disturbances:
                return measurement.costs
            if not measurement.conditions.passing:
                break
        return None

    def measure(self, run: ModelRun, server: ForkServer, keep_going: KeepGoing) -> Measurement:
        machine = self._machine
        perform = partial(run.perform, stat_file=machine.stat_file, gpu_in_rss=machine.gpu_in_rss)
        try:
            watched = self._watched(perform, server, run.timeout_s, run.limit_mb, keep_going)
        except JobFailed as failure:
            if failure.stage != WARM_UP or failure.cause == Cause.LOST:
                raise
            # Only the measured fit and impute can fail a model.
            return self.measure(replace(run, warm_up_params=None), server, keep_going)
        return self._judge(run, *watched)

    def measure_fill(
        self,
        fill: Command,
        server: ForkServer,
        keep_going: KeepGoing,
        *,
        timeout_s: float,
        limit_mb: float,
        padding_s: float,
    ) -> DeployedMeasurement:
        """Power is judged over all of the runs, and then shared out between their two phases."""
        machine = self._machine
        perform = partial(
            time_fills, fill, timeout_s=timeout_s, padding_s=padding_s, stat_file=machine.stat_file
        )
        result, board, readings = self._watched(perform, server, timeout_s, limit_mb, keep_going)
        times: FillTimes = result.value
        if times.ram_mb(machine.gpu_in_rss) > limit_mb:
            raise JobFailed(Cause.OUT_OF_MEMORY, over_limit(limit_mb), log=result.log)
        metrics = times.metrics(machine.gpu_in_rss)
        signs = {
            Disturbance.NOT_COOLED: board.cooled_s >= MAX_COOLING_S,
            Disturbance.STALLED: result.stalled,
            Disturbance.CONTENTION: times.cpu.held_up,
            Disturbance.SWAPPING: times.swapped_share > _MAX_SWAPPED_SHARE,
        }
        if readings is not None:
            idle_w, samples = self._power.idle_w, readings.without_glitches()
            worked_s = times.cpu.own_s if machine.meter_sees_cpu else 0
            verdict = self._power.mean_w(readings, times.span, worked_s=worked_s)
            signs[Disturbance.IDLE_UNKNOWN] = idle_w is None
            signs[Disturbance.SHARED_POWER] = self._shared_the_meter(times.cpu)
            metrics |= {"idle_power_w": idle_w, "power_samples": samples.count(times.span)}
            if isinstance(verdict, Disturbance):
                signs[verdict] = True
            elif powers := times.mean_powers_w(samples):
                for name, mean_w in powers.items():
                    metrics |= _energy(name, mean_w, times.seconds[name], idle_w)
            else:
                signs[Disturbance.SAMPLES_MISSING] = True
            if verdict == Disturbance.BELOW_IDLE:
                self._power.idle_w = None
        conditions = replace(
            board,
            held_up_s=times.cpu.lost_s / len(times.runs),
            disturbances=(*board.disturbances, *filter(signs.get, signs)),
        )
        return DeployedMeasurement(metrics=metrics, conditions=conditions, log=result.log)

    def _watched(
        self,
        perform: JobFunction,
        server: ForkServer,
        timeout_s: float,
        limit_mb: float,
        keep_going: KeepGoing,
    ) -> tuple[ProcessResult, Conditions, PowerSamples | None]:
        """Run it on a board that has cooled, with the meter's readings if there is one."""
        machine = self._machine
        mode = identity.power_mode(machine.sysfs)  # The job was taken for this mode.
        server.start(keep_going)
        cooled_s = _wait_while(self._too_hot, MAX_COOLING_S, keep_going)
        self._know_idle_power(mode, keep_going)
        watch = BoardWatch(machine.sysfs, power_mode=mode)

        def watching() -> bool:
            watch.glance()
            return keep_going()

        with PowerPoller(machine.meter) if machine.meter else nullcontext() as poller:
            result = server.run(
                perform, timeout_s=timeout_s, limit_mb=limit_mb, keep_going=watching
            )
        board = replace(watch.conditions(), cooled_s=cooled_s)
        return result, board, poller.samples() if poller else None

    def _judge(
        self, run: ModelRun, result: ProcessResult, board: Conditions, readings: PowerSamples | None
    ) -> Measurement:
        output: RunOutput = result.value
        fit, impute = output.fit, output.impute
        # Loading a saved model is not a cost: the job that fitted it has the fit's.
        phases = [impute] if run.saved else [fit, impute]
        swapped_out_mb = max(result.swapped_out_mb, output.swap_change_mb)
        swapped_in_mb = max(0, -output.swap_change_mb)
        rss_mb = output.rss_mb + swapped_out_mb + result.descendants_mb
        gpu_mb = 0 if self._machine.gpu_in_rss else output.gpu_reserved_mb or 0
        # A peak can be over before the server's next look. Pages that went to swap meanwhile may
        # have been counted twice, so they fail no job here.
        if rss_mb - swapped_out_mb - swapped_in_mb + gpu_mb > run.limit_mb:
            raise JobFailed(Cause.OUT_OF_MEMORY, over_limit(run.limit_mb), log=result.log)
        costs = Costs(
            fit_s=fit.call_s,
            impute_s=impute.call_s,
            ram_mb=rss_mb + gpu_mb,
            rss_mb=rss_mb,
            gpu_reserved_mb=output.gpu_reserved_mb,
            fit_calls=fit.calls,
            impute_calls=impute.calls,
        )
        signs = {
            Disturbance.NOT_COOLED: board.cooled_s >= MAX_COOLING_S,
            Disturbance.NOT_WARMED_UP: not output.warmed_up,
            Disturbance.STALLED: result.stalled,
            Disturbance.CONTENTION: any(phase.cpu.held_up for phase in phases),
            Disturbance.SWAPPING: swapped_out_mb + swapped_in_mb > _MAX_SWAPPED_SHARE * rss_mb,
        }
        disturbances = [*board.disturbances, *filter(signs.get, signs)]
        trace = None
        if readings is not None:
            costs, doubts = self._with_power(costs, output, phases, readings)
            disturbances += doubts
            trace = readings.without_glitches().trace(fit.span, impute.span)
        return Measurement(
            imputation=output.imputation,
            n_parameters=output.n_parameters,
            saved=output.saved,
            costs=costs,
            conditions=replace(
                board,
                available_memory_drop_mb=output.memory_drop_mb,
                held_up_s=sum(phase.cpu.lost_s / phase.calls for phase in phases),
                disturbances=tuple(disturbances),
            ),
            trace=trace,
            log=result.log,
        )

    def _with_power(
        self, costs: Costs, output: RunOutput, phases: list[Phase], readings: PowerSamples
    ) -> tuple[Costs, list[Disturbance]]:
        """Add the metrics that can be believed, and say what is wrong with the others."""
        idle_w, samples = self._power.idle_w, readings.without_glitches()
        # A GPU's own meter need not notice a job that works on the CPU.
        metered = self._machine.meter_sees_cpu or output.gpu_reserved_mb
        worked_s = sum(phase.cpu.own_s for phase in phases) if metered else 0
        doubts = {Disturbance.IDLE_UNKNOWN} if idle_w is None else set()
        metrics: dict[str, Any] = {}
        for name, phase in (("fit", output.fit), ("impute", output.impute)):
            if phase not in phases:
                continue
            if self._shared_the_meter(phase.cpu):
                doubts.add(Disturbance.SHARED_POWER)
            mean_w = self._power.mean_w(readings, phase.span, worked_s=worked_s)
            if isinstance(mean_w, Disturbance):
                doubts.add(mean_w)
                continue
            metrics |= _energy(name, mean_w, phase.call_s, idle_w)
        if Disturbance.BELOW_IDLE in doubts:
            self._power.idle_w = None  # It may be out of date, so the next job measures it again.
        count = sum(samples.count(phase.span) for phase in phases)
        return replace(costs, idle_power_w=idle_w, power_samples=count, **metrics), sorted(doubts)

    def _shared_the_meter(self, cpu: CpuUse) -> bool:
        return self._machine.meter_sees_cpu and self._machine.stat_is_the_boards and cpu.had_company

    def _too_hot(self) -> bool:
        return self._cool_to_c is not None and any(
            value > self._cool_to_c for value in state.temperatures_c(self._machine.sysfs).values()
        )

    def _know_idle_power(self, mode: str | None, keep_going: KeepGoing) -> None:
        """Measure it, unless it is known for this power mode."""
        meter = self._machine.meter
        if meter is None or (self.idle_power_w is not None and mode == self._idle_mode):
            return
        self._power.idle_w, self._idle_mode = None, mode
        with PowerPoller(meter) as poller:
            start, watch = time.monotonic(), CpuWatch(self._machine.stat_file)
            _wait_while(always, self._idle_s, keep_going)
        if not self._shared_the_meter(watch.use()):
            self._power.learn_idle(poller.samples(), (start, start + self._idle_s))


def _energy(phase: str, mean_w: float, seconds: float, idle_w: float | None) -> dict[str, float]:
    metrics = {f"{phase}_power_w": mean_w, f"{phase}_energy_j": mean_w * seconds}
    if idle_w is not None:  # Within the drift of idle power, a job may read below it.
        metrics[f"{phase}_net_energy_j"] = max(0.0, mean_w - idle_w) * seconds
    return metrics


def _wait_while(needed: Callable[[], bool], limit_s: float, keep_going: KeepGoing) -> float:
    """Return the seconds waited."""
    began, waited_s = time.monotonic(), 0.0
    while waited_s < limit_s and needed():
        if not keep_going():
            raise JobStopped
        time.sleep(POLL_S)
        waited_s = time.monotonic() - began
    return waited_s
