"""The fork server's watch over one job: its log, its memory and its end.

This is not left to the worker, which may be waiting for the database while a job fills the memory.
"""

import os
import time
from multiprocessing.connection import Connection, wait

from gapfarm_worker.isolation import memory, processes
from gapfarm_worker.isolation.messages import Exit

_MEMORY_PERIOD_S = 0.05
_DESCENDANTS_PERIOD_S = 1.0  # finding them means reading all of /proc
_LOG_HEAD = 16_000
_LOG_TAIL = 48_000


class Log:
    """The beginning and the end of a job's output."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._kept = bytearray()
        self._dropped = 0

    def read(self) -> bool:
        """Take what has been written. False once no writer is left."""
        data = os.read(self._fd, 65_536)
        self._kept += data
        if (excess := len(self._kept) - _LOG_HEAD - _LOG_TAIL) > 0:
            del self._kept[_LOG_HEAD : _LOG_HEAD + excess]
            self._dropped += excess
        return bool(data)

    def text(self) -> str:
        cut = f"\n[{self._dropped} bytes left out]\n".encode() if self._dropped else b""
        data = self._kept[:_LOG_HEAD] + cut + self._kept[_LOG_HEAD:]
        return data.replace(b"\0", b"").decode(errors="replace")


class Usage:
    """The memory of a job and of the processes that it started."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._next_search = time.monotonic() + _DESCENDANTS_PERIOD_S
        self._descendants_mb = 0.0
        self.descendants_peak_mb = 0.0

    def now_mb(self) -> float:
        if time.monotonic() >= self._next_search:
            self._next_search = time.monotonic() + _DESCENDANTS_PERIOD_S
            others = set(processes.descendants(os.getpid())) - {self._pid}
            self._descendants_mb = sum(map(memory.private_mb, others))
            self.descendants_peak_mb = max(self.descendants_peak_mb, self._descendants_mb)
        return memory.resident_mb(self._pid) + self._descendants_mb


def supervise(pid: int, log_fd: int, leash: Connection, limit_mb: float) -> Exit:
    """Wait until the job ends, outgrows its limit, or the worker lets go of the leash."""
    log, usage, kills = Log(log_fd), Usage(pid), memory.kernel_kills()
    while not (over_limit := usage.now_mb() > limit_mb) and not _has_ended(pid):
        ready = wait([log_fd, leash], _MEMORY_PERIOD_S)
        # The job keeps a spare handle on its log, so the log closes only as the job exits.
        if leash in ready or (log_fd in ready and not log.read()):
            break
    processes.kill_group(pid)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    processes.kill_descendants()
    while log.read():
        pass
    ran_out = memory.kernel_kills() > kills
    return Exit(code, log.text(), over_limit, ran_out, usage.descendants_peak_mb)


def _has_ended(pid: int) -> bool:
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
