"""The fork server's watch over one job: its log, its memory and its end.

This is not left to the worker, which may be waiting for the database while a job fills the memory.
"""

import os
import time
from multiprocessing.connection import Connection, wait

from gapfarm_worker.isolation import memory, processes
from gapfarm_worker.isolation.child import storable
from gapfarm_worker.isolation.messages import ProcessResult

_MEMORY_PERIOD_S = 0.05
_DESCENDANTS_PERIOD_S = 1.0  # Finding them means reading all of /proc.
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

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._ticked_at = self._searched_at = time.monotonic()
        self._descendants_mb = 0.0
        self.memory_mb = 0.0
        self.descendants_peak_mb = 0.0
        self.stalled = False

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
            others = set(processes.descendants()) - {self._pid}
            self._descendants_mb = sum(map(memory.private_mb, others))
            self.descendants_peak_mb = max(self.descendants_peak_mb, self._descendants_mb)
        self.memory_mb = memory.resident_mb(self._pid) + self._descendants_mb


def supervise(pid: int, *, log_fd: int, control: Connection, limit_mb: float) -> ProcessResult:
    """Wait until the job ends, outgrows its limit, or the worker closes the control socket."""
    log, watch, kills = JobLog(log_fd), ProcessWatch(pid), memory.kernel_kills()
    while watch.memory_mb <= limit_mb and not _has_ended(pid):
        ready = wait([log_fd, control], _MEMORY_PERIOD_S)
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
        stalled=watch.stalled,
    )


def _has_ended(pid: int) -> bool:
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
