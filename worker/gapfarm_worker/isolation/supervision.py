"""A supervisor's watch over one job: its log, its memory and its end.

This is not left to the worker, which may be waiting for the database while a job fills the memory.
"""

import math
import os
import time
from ctypes import c_double
from multiprocessing.connection import Connection, wait

from gapfarm.wording import storable
from gapfarm_worker.isolation import memory, processes
from gapfarm_worker.isolation.messages import ProcessResult

_SHORTEST_PERIOD_S, _LONGEST_PERIOD_S = 0.05, 0.25
_FASTEST_MB_PER_S = 10_000
"""A job with memory to spare cannot use it all up at once, and so is looked at less often."""
_DESCENDANTS_PERIOD_S = 1.0  # Finding them means listing all of /proc.
_STALL_S = 2.0
_LOG_HEAD = 16_000
_LOG_TAIL = 48_000


class JobLog:
    """The beginning and the end of a job's output."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._kept = bytearray()
        self._dropped = 0

    def read(self) -> bool:
        """Take what has been written. Return False once no writer is left."""
        data = os.read(self._fd, 65_536)
        self._kept += data
        if (excess := len(self._kept) - _LOG_HEAD - _LOG_TAIL) > 0:
            del self._kept[_LOG_HEAD : _LOG_HEAD + excess]
            self._dropped += excess
        return bool(data)

    def text(self) -> str:
        cut = f"\n[{self._dropped} bytes left out]\n".encode() if self._dropped else b""
        data = self._kept[:_LOG_HEAD] + cut + self._kept[_LOG_HEAD:]
        return storable(data.decode(errors="replace"))


class ProcessWatch:
    """What the server has seen of a job and of the processes that it started."""

    def __init__(self, pid: int, gpu_mb: c_double) -> None:
        self._pid = pid
        self._gpu_mb = gpu_mb
        self._ticked_at = self._searched_at = time.monotonic()
        self._family = processes.Family()
        self._descendants_mb = 0.0
        self._least_swapped_mb = math.inf
        self.memory_mb = 0.0
        self.descendants_peak_mb = 0.0
        self.swapped_out_mb = 0.0
        self.stalled = False

    def has_ended(self) -> bool:
        changes = os.WEXITED | os.WSTOPPED | os.WCONTINUED
        change = os.waitid(os.P_PID, self._pid, changes | os.WNOHANG | os.WNOWAIT)
        suspended = change is not None and change.si_code in (os.CLD_STOPPED, os.CLD_CONTINUED)
        self.stalled |= suspended
        return change is not None and not suspended

    def tick(self) -> float:
        """Return the time. A long silence since the last tick means that the machine stalled."""
        now = time.monotonic()
        self.stalled |= now - self._ticked_at > _STALL_S
        self._ticked_at = now
        return now

    def look(self) -> None:
        now = self.tick()
        if now - self._searched_at >= _DESCENDANTS_PERIOD_S:
            self._searched_at = now
            others = self._family.now() - {self._pid}
            self._descendants_mb = sum(map(memory.private_mb, others))
            self.descendants_peak_mb = max(self.descendants_peak_mb, self._descendants_mb)
        resident_mb, swapped_mb = memory.resident_mb(self._pid), memory.swapped_mb(self._pid)
        self._least_swapped_mb = min(self._least_swapped_mb, swapped_mb)
        self.swapped_out_mb = max(self.swapped_out_mb, swapped_mb - self._least_swapped_mb)
        self.memory_mb = resident_mb + swapped_mb + self._descendants_mb + self._gpu_mb.value


def supervise(
    pid: int, *, log_fd: int, control: Connection, limit_mb: float, gpu_mb: c_double
) -> ProcessResult:
    """Wait until the job ends, outgrows its limit, or the worker closes the control socket."""
    log, watch, kills = JobLog(log_fd), ProcessWatch(pid, gpu_mb), memory.kernel_kills()
    while watch.memory_mb <= limit_mb and not watch.has_ended():
        safe_s = (limit_mb - watch.memory_mb) / _FASTEST_MB_PER_S
        ready = wait([log_fd, control], min(max(safe_s, _SHORTEST_PERIOD_S), _LONGEST_PERIOD_S))
        watch.look()
        # The job keeps a spare handle on its log, so the log closes only as the job exits.
        if control in ready or (log_fd in ready and not log.read()):
            break
    watch.tick()  # A stall may have begun during the last look, and outlasted the job.
    processes.kill_group(pid)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    processes.kill_descendants()
    while log.read():
        pass
    return ProcessResult(
        code=code,
        log=log.text(),
        over_limit=watch.memory_mb > limit_mb,
        kernel_ran_out=memory.kernel_kills() > kills,
        descendants_mb=watch.descendants_peak_mb,
        swapped_out_mb=watch.swapped_out_mb,
        stalled=watch.stalled,
    )
