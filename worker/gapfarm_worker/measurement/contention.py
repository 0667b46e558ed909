"""How much a job was held up by other programs, from the kernel's accounts of processor time."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gapfarm.arrays import Floats
from gapfarm_worker.isolation.kernel import descendants_cpu_s

_MAX_LOST_SHARE = 0.1
_MAX_LOST_S = 0.05  # The kernel counts each core's time in hundredths of a second.
_MAX_OTHER_CORES = 0.5  # The worker, its meter and `gapfarm run` together need less.
_MAX_WAIT_PER_CPU_S = 3
_QUIET_SHARE = 0.3
"""Of a core. A short look errs by a few hundredths of a second, and may catch a passing task."""


@dataclass(frozen=True, kw_only=True)
class CpuUse:
    """Where the processors' time went during a span. "Its cores" are those that a job may use."""

    wall_s: float
    own_s: float
    """The CPU time of the job's threads, and of the processes that it started."""
    queued_s: float = 0.0
    """How long its threads were ready to run, but had no core. Not every kernel says."""
    busy_s: float = 0.0
    """The CPU time of all programs on its cores."""
    idle_s: float = 0.0
    stolen_s: float = 0.0
    """How long a hypervisor withheld its cores."""
    machine_busy_s: float = 0.0
    """The CPU time of all programs on all cores."""

    @property
    def lost_s(self) -> float:
        """By how much other programs and virtual machines lengthened the span."""
        # A job that sleeps or waits for a GPU leaves a core idle, or has little to compute.
        unexplained_s = min(
            self.wall_s - self.own_s - self.idle_s, _MAX_WAIT_PER_CPU_S * self.own_s
        )
        # The job's threads may wait for each other too, which is part of its true cost.
        others_s = max(0, self.busy_s - self.own_s)
        waited_s = min(max(self.queued_s, unexplained_s), others_s)
        if self.own_s:
            waited_s += self.stolen_s * self.own_s / (self.own_s + others_s)
        threads = max(1, (self.own_s + waited_s) / self.wall_s)
        return waited_s / threads

    @property
    def held_up(self) -> bool:
        return self.lost_s > max(_MAX_LOST_S, _MAX_LOST_SHARE * self.wall_s)

    def left_room_for(self, threads: int) -> bool:
        """Whether other programs left enough cores for a job of so many threads."""
        spare_cores = max(0, len(os.sched_getaffinity(0)) - threads)
        others_s = self.busy_s + self.stolen_s - self.own_s
        return others_s <= (spare_cores + _QUIET_SHARE) * self.wall_s

    @property
    def had_company(self) -> bool:
        """Whether other programs, on any core, worked enough to show in the board's power."""
        return self.machine_busy_s - self.own_s > max(_MAX_LOST_S, _MAX_OTHER_CORES * self.wall_s)


class CpuWatch:
    """Accounts for the calling process from now on. `stat_file` is the machine's /proc/stat."""

    def __init__(self, stat_file: Path) -> None:
        self._stat_file = stat_file
        self._cores = _core_times_s(stat_file)
        self._queued_s = _queued_s()
        self._own_s = _own_s()
        self._began = time.monotonic()

    def use(self) -> CpuUse:
        wall_s, own_s = time.monotonic() - self._began, _own_s() - self._own_s
        queued_s = sum(now - self._queued_s.get(thread, 0) for thread, now in _queued_s().items())
        machine, its_cores, allowed = np.zeros(3), np.zeros(3), os.sched_getaffinity(0)
        for core, now in _core_times_s(self._stat_file).items():
            spent = now - self._cores.get(core, now)
            machine += spent
            if core in allowed:
                its_cores += spent
        busy_s, idle_s, stolen_s = its_cores.tolist()
        return CpuUse(
            wall_s=wall_s,
            own_s=own_s,
            queued_s=queued_s,
            busy_s=busy_s,
            idle_s=idle_s,
            stolen_s=stolen_s,
            machine_busy_s=float(machine[0]),
        )


def _own_s() -> float:
    return time.process_time() + descendants_cpu_s()


def _queued_s() -> dict[str, float]:
    """The run-queue delay of each living thread."""
    delays = {}
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # It has ended, or the kernel keeps no such account.
            delays[thread.name] = int((thread / "schedstat").read_bytes().split()[1]) / 1e9
    return delays


def _core_times_s(stat_file: Path) -> dict[int, Floats]:
    """How long each core has been busy, idle and stolen."""
    times = {}
    for line in stat_file.read_bytes().splitlines():
        if line.startswith(b"cpu") and line[3:4].isdigit():
            name, *fields = line.split()
            user, nice, system, idle, iowait, irq, softirq, steal = map(int, fields[:8])
            ticks = np.array([user + nice + system + irq + softirq, idle + iowait, steal])
            times[int(name[3:])] = ticks / os.sysconf("SC_CLK_TCK")
    return times
