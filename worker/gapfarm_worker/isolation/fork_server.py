"""The fork server: imports one runtime's libraries, then forks for each job.

The fork is the job's supervisor, and forks the job. So several jobs can run at once, and each
supervisor has only its own job's processes beneath it.

It never builds a model or touches CUDA, which does not survive a fork.
"""

import gc
import math
import mmap
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from ctypes import c_double, sizeof
from importlib import import_module
from multiprocessing.connection import Connection, wait
from typing import NoReturn

from gapfarm.models.runtimes import preload
from gapfarm.wording import storable
from gapfarm_worker.isolation import child, kernel
from gapfarm_worker.isolation.child import FORK_REQUEST, ProcessResult
from gapfarm_worker.isolation.kernel import Footprint, resident_mb


def serve(runtime: str, also_import: list[str], worker: socket.socket) -> None:
    kernel.die_with_parent()
    _import(runtime, also_import)
    footprint = _footprint()
    # From here a closed socket tells of the worker's death, in time to clear up after the job.
    kernel.die_with_parent(False)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Supervisors then leave no zombies.
    worker.sendall(b"!")
    while True:
        request, sockets, _, _ = socket.recv_fds(worker, FORK_REQUEST.size, 2)
        if not request:
            break
        with Connection(sockets[0]) as channel, Connection(sockets[1]) as control:
            if os.fork() == 0:
                worker.close()
                [limit_mb] = FORK_REQUEST.unpack(request)
                _be_supervisor(channel, control, footprint, limit_mb)
    with suppress(ChildProcessError):
        os.wait()  # This lasts until the last supervisor has cleared up.


def _be_supervisor(
    channel: Connection, control: Connection, footprint: Footprint, limit_mb: float
) -> NoReturn:
    try:
        kernel.die_with_parent()
        kernel.adopt_orphans()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        gpu_mb = c_double.from_buffer(mmap.mmap(-1, sizeof(c_double)))  # A fork shares this page.
        log_reader, log_writer = os.pipe()
        supervisor = os.getpid()
        if (pid := os.fork()) == 0:
            control.close()
            os.close(log_reader)
            child.run(child.JobContext(channel, footprint, gpu_mb), log_writer, supervisor)
        with suppress(ProcessLookupError):  # The child does the same, and either may be first.
            os.setpgid(pid, pid)
        channel.close()
        os.close(log_writer)
        _tell(control, pid)
        result = supervise(
            pid, log_fd=log_reader, control=control, limit_mb=limit_mb, gpu_mb=gpu_mb
        )
        _tell(control, result)
    finally:
        os._exit(0)


def _import(runtime: str, also_import: list[str]) -> None:
    usual = gc.get_threshold()
    gc.set_threshold(100_000)  # Frequent searches for garbage would add a third to the time.
    preload(runtime)
    for module in also_import:
        import_module(module)
    gc.freeze()  # A job's first collection would otherwise walk, and so copy, every object.
    gc.set_threshold(*usual)


def _footprint() -> Footprint:
    """The server needs psutil, and jobs inherit it, but no model is to be charged for it."""
    before_mb = resident_mb()
    import_module("psutil")
    return Footprint.of_this_process(surplus_mb=resident_mb() - before_mb)


def _tell(control: Connection, message: object) -> None:
    with suppress(ConnectionError):
        control.send(message)


# A supervisor's watch over one job: its log, its memory and its end.
#
# This is not left to the worker, which may be waiting for the database while a job fills the
# memory.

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
        self._family = kernel.Family()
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
            self._descendants_mb = sum(map(kernel.private_mb, others))
            self.descendants_peak_mb = max(self.descendants_peak_mb, self._descendants_mb)
        resident_mb, swapped_mb = kernel.resident_mb(self._pid), kernel.swapped_mb(self._pid)
        self._least_swapped_mb = min(self._least_swapped_mb, swapped_mb)
        self.swapped_out_mb = max(self.swapped_out_mb, swapped_mb - self._least_swapped_mb)
        self.memory_mb = resident_mb + swapped_mb + self._descendants_mb + self._gpu_mb.value


def supervise(
    pid: int, *, log_fd: int, control: Connection, limit_mb: float, gpu_mb: c_double
) -> ProcessResult:
    """Wait until the job ends, outgrows its limit, or the worker closes the control socket."""
    log, watch, kills = JobLog(log_fd), ProcessWatch(pid, gpu_mb), kernel.kernel_kills()
    while watch.memory_mb <= limit_mb and not watch.has_ended():
        safe_s = (limit_mb - watch.memory_mb) / _FASTEST_MB_PER_S
        ready = wait([log_fd, control], min(max(safe_s, _SHORTEST_PERIOD_S), _LONGEST_PERIOD_S))
        watch.look()
        # The job keeps a spare handle on its log, so the log closes only as the job exits.
        if control in ready or (log_fd in ready and not log.read()):
            break
    watch.tick()  # A stall may have begun during the last look, and outlasted the job.
    kernel.kill_group(pid)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    kernel.kill_descendants()
    while log.read():
        pass
    return ProcessResult(
        code=code,
        log=log.text(),
        over_limit=watch.memory_mb > limit_mb,
        kernel_ran_out=kernel.kernel_kills() > kills,
        descendants_mb=watch.descendants_peak_mb,
        swapped_out_mb=watch.swapped_out_mb,
        stalled=watch.stalled,
    )


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2].split(","), worker=socket.socket(fileno=int(sys.argv[3])))
