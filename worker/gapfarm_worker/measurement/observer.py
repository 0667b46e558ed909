"""Measures a job from outside its process.

A measurement joins the job's own timings, the meter's readings and the board's state.
"""

import logging
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Generic

from gapfarm.measurement import Conditions, Costs, Disturbance
from gapfarm.states import Cause
from gapfarm_worker.hardware import board
from gapfarm_worker.hardware.machine import Machine
from gapfarm_worker.isolation.child import ProcessResult
from gapfarm_worker.isolation.launcher import (
    POLL_S,
    ForkServer,
    JobFailed,
    JobStopped,
    KeepGoing,
    always,
    over_limit,
)
from gapfarm_worker.measurement.contention import CpuUse, CpuWatch
from gapfarm_worker.measurement.metering import PowerJudge, PowerPoller
from gapfarm_worker.measurement.power import PowerSamples, PowerTrace
from gapfarm_worker.measurement.work import Output, OutputT, Usage, Work

log = logging.getLogger(__name__)

# The board's state from before a job to its end, and what in it spoils a measurement.

_LOOK_PERIOD_S = 1.0


class BoardWatch:
    def __init__(self, sysfs: Path, *, power_mode: str | None) -> None:
        self._sysfs = sysfs
        self._mode = power_mode
        self._events = board.over_current_events(sysfs)
        self._start_c = board.temperatures_c(sysfs)
        self._peak_c = dict(self._start_c)
        self._start_caps = board.clock_caps_mhz(sysfs)
        self._lowest_caps = dict(self._start_caps)
        self._throttled = board.throttled(sysfs)
        self._changes: set[Disturbance] = set()
        self._looked_at = time.monotonic()

    def glance(self) -> None:
        """Look, unless the last look was recent: reading the files draws power too."""
        if time.monotonic() - self._looked_at >= _LOOK_PERIOD_S:
            self._look()

    def conditions(self) -> Conditions:
        self._look()
        now = board.over_current_events(self._sysfs)
        events = None if now is None or self._events is None else now - self._events
        signs = {Disturbance.THERMAL_THROTTLING: self._throttled, Disturbance.OVER_CURRENT: events}
        return Conditions(
            temperatures_start_c=self._start_c,
            temperatures_peak_c=self._peak_c,
            clock_caps_mhz=self._lowest_caps,
            over_current_events=events,
            throttled=self._throttled,
            disturbances=(*filter(signs.get, signs), *sorted(self._changes)),
        )

    def _look(self) -> None:
        self._looked_at = time.monotonic()
        for zone, value in board.temperatures_c(self._sysfs).items():
            self._peak_c[zone] = max(value, self._peak_c.get(zone, value))
        for clock, cap in board.clock_caps_mhz(self._sysfs).items():
            self._lowest_caps[clock] = min(cap, self._lowest_caps.get(clock, cap))
            if cap != self._start_caps.get(clock, cap):
                self._changes.add(Disturbance.CLOCK_CAP_CHANGED)
        if board.power_mode(self._sysfs) != self._mode:
            self._changes.add(Disturbance.POWER_MODE_CHANGED)
        self._throttled = self._throttled or board.throttled(self._sysfs)


# One measurement, put together from all three.

IDLE_S = 20.0
MAX_COOLING_S = 600.0
_MAX_SWAPPED_SHARE = 0.02
_MAX_ATTEMPTS = 3
_GLANCE_S = 0.2
_PADDING_UPDATES = 15
"""A phase lasts for at least so many of a slow meter's readings, since they are all it gets."""
_IDLE_UPDATES = 5
_PART_UPDATES = 5
"""A part of a call has a power of its own only if it lasts for so many."""


@dataclass(frozen=True, kw_only=True)
class Measurement(Generic[OutputT]):
    """What came of a piece of work. Where it was not measured, that is its output and log alone."""

    output: OutputT
    log: str
    costs: Costs | None = None
    conditions: Conditions = field(default_factory=Conditions)
    trace: PowerTrace | None = None


class Observer:
    """Measures the machine's idle power at once, and then one run at a time."""

    def __init__(self, machine: Machine, *, cool_to_c: float | None, idle_s: float) -> None:
        self._power = PowerJudge(machine.meter.period_s if machine.meter else 0)
        self._machine = machine
        self._cool_to_c = cool_to_c
        self._idle_s = max(idle_s, _IDLE_UPDATES * self._power.update_s)
        self._idle_mode: str | None = None
        self._know_idle_power(board.power_mode(machine.sysfs), always)

    @property
    def idle_power_w(self) -> float | None:
        return self._power.idle_w

    @property
    def least_padding_s(self) -> float:
        """What a slow meter needs."""
        return _PADDING_UPDATES * self._power.update_s

    def is_quiet(self, for_s: float = _GLANCE_S) -> bool:
        """Watch the machine at rest, and say whether a job could now be measured undisturbed."""
        machine = self._machine
        watch = CpuWatch(machine.stat_file)
        time.sleep(for_s)
        cpu = watch.use()
        has_room = cpu.left_room_for(machine.threads) and not self._shared_the_meter(cpu)
        return has_room and not board.throttled(machine.sysfs) and not machine.meter_is_down

    def measure_cleanly(
        self, work: Work[Output], server: ForkServer, keep_going: KeepGoing
    ) -> Costs | None:
        """The costs of the first of a few attempts that nothing disturbs."""
        for _ in range(_MAX_ATTEMPTS):
            measurement = self.measure(work, server, keep_going)
            if not measurement.conditions.disturbances:
                return measurement.costs
            if not (measurement.conditions.passing and self.is_quiet()):
                break
        return None

    def measure(
        self, work: Work[OutputT], server: ForkServer, keep_going: KeepGoing
    ) -> Measurement[OutputT]:
        """Run it on a board that has cooled, with the meter's readings if there is one."""
        machine = self._machine
        mode = board.power_mode(machine.sysfs)  # The job was taken for this mode.
        server.start(keep_going)
        cooled_s = _wait_while(self._too_hot, MAX_COOLING_S, keep_going)
        self._know_idle_power(mode, keep_going)
        watch = BoardWatch(machine.sysfs, power_mode=mode)

        def watching() -> bool:
            watch.glance()
            return keep_going()

        with PowerPoller(machine.meter, keep_going) if machine.meter else nullcontext() as poller:
            result = perform(work, server, machine, watching)
        conditions = replace(watch.conditions(), cooled_s=cooled_s)
        return self._judge(work, result, conditions, poller.samples() if poller else None)

    def _judge(
        self,
        work: Work[OutputT],
        result: ProcessResult,
        conditions: Conditions,
        readings: PowerSamples | None,
    ) -> Measurement[OutputT]:
        usage: Usage = result.value.usage(result, gpu_in_rss=self._machine.gpu_in_rss)
        costs, phases = usage.costs, usage.phases.values()
        if usage.least_ram_mb > work.limit_mb:  # A peak can be over before the server's next look.
            raise JobFailed(Cause.OUT_OF_MEMORY, over_limit(work.limit_mb), log=result.log)
        signs = {
            Disturbance.NOT_COOLED: conditions.cooled_s >= MAX_COOLING_S,
            Disturbance.NOT_WARMED_UP: not usage.warmed_up,
            Disturbance.STALLED: result.stalled,
            Disturbance.CONTENTION: any(phase.cpu.held_up for phase in phases),
            Disturbance.SWAPPING: usage.swapped_mb > _MAX_SWAPPED_SHARE * costs.rss_mb,
        }
        disturbances = [*conditions.disturbances, *filter(signs.get, signs)]
        trace = None
        if readings is not None:
            costs, doubts = self._with_power(usage, readings)
            disturbances += doubts
            trace = readings.without_glitches().trace(*usage.traced) if usage.traced else None
        conditions = replace(
            conditions,
            available_memory_drop_mb=usage.memory_drop_mb,
            held_up_s=sum(phase.cpu.lost_s / phase.calls for phase in phases),
            disturbances=tuple(disturbances),
        )
        return Measurement(
            output=result.value, log=result.log, costs=costs, conditions=conditions, trace=trace
        )

    def _with_power(self, usage: Usage, readings: PowerSamples) -> tuple[Costs, list[Disturbance]]:
        """Add the metrics that can be believed, and say what is wrong with the others."""
        idle_w, samples = self._power.idle_w, readings.without_glitches()
        phases = usage.phases.values()
        # A GPU's own meter need not notice a job that works on the CPU.
        metered = self._machine.meter_sees_cpu or usage.kept_gpu_busy
        worked_s = sum(phase.cpu.own_s for phase in phases) if metered else 0
        doubts = {Disturbance.IDLE_UNKNOWN} if idle_w is None else set()
        powers_w: dict[str, float] = {}
        for name, phase in usage.phases.items():
            if self._shared_the_meter(phase.cpu):
                doubts.add(Disturbance.SHARED_POWER)
            mean_w = self._power.mean_w(readings, phase.span, worked_s=worked_s)
            if isinstance(mean_w, Disturbance):
                doubts.add(mean_w)
            elif phase.parts and phase.shortest_part_s < _PART_UPDATES * self._power.update_s:
                powers_w |= dict.fromkeys(phase.parts, mean_w)
            elif (of_parts := phase.powers_of_parts_w(samples)) is None:
                doubts.add(Disturbance.SAMPLES_MISSING)
            else:
                powers_w |= of_parts or {name: mean_w}
        if Disturbance.BELOW_IDLE in doubts:
            self._power.idle_w = None  # It may be out of date, so the next job measures it again.
        count = sum(samples.count(phase.span) for phase in phases)
        metrics: dict[str, Any] = {"idle_power_w": idle_w, "power_samples": count}
        for name, power_w in powers_w.items():
            metrics |= _energy(name, power_w, getattr(usage.costs, f"{name}_s"), idle_w)
        return replace(usage.costs, **metrics), sorted(doubts)

    def _shared_the_meter(self, cpu: CpuUse) -> bool:
        return self._machine.meter_sees_cpu and self._machine.stat_is_the_boards and cpu.had_company

    def _too_hot(self) -> bool:
        return self._cool_to_c is not None and any(
            value > self._cool_to_c for value in board.temperatures_c(self._machine.sysfs).values()
        )

    def _know_idle_power(self, mode: str | None, keep_going: KeepGoing) -> None:
        """Measure it, unless it is known for this power mode."""
        meter = self._machine.meter
        if meter is None or (self.idle_power_w is not None and mode == self._idle_mode):
            return
        self._power.idle_w, self._idle_mode = None, mode
        log.info("measuring idle power for %.0f s: leave this machine alone", self._idle_s)
        with PowerPoller(meter, keep_going) as poller:
            start, watch = time.monotonic(), CpuWatch(self._machine.stat_file)
            _wait_while(always, self._idle_s, keep_going)
        if not self._shared_the_meter(watch.use()):
            self._power.learn_idle(poller.samples(), (start, start + self._idle_s))
        if self.idle_power_w is None:
            log.info(
                "idle power is unknown: other programs were busy, or the readings were unsound"
            )


def perform(
    work: Work[Output], server: ForkServer, machine: Machine, keep_going: KeepGoing
) -> ProcessResult:
    """In a subprocess, under the work's limits."""
    function = partial(work.perform, stat_file=machine.stat_file, gpu_in_rss=machine.gpu_in_rss)
    return server.run(
        function, timeout_s=work.timeout_s, limit_mb=work.limit_mb, keep_going=keep_going
    )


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
