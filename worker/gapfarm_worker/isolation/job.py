"""The worker's wait for one job, and its verdict on how the job ended."""

import re
import signal
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

from gapfarm.states import Cause
from gapfarm_worker.isolation.child import Task
from gapfarm_worker.isolation.messages import Exit, Raised, Stage
from gapfarm_worker.isolation.processes import kill_group
from gapfarm_worker.isolation.server import ORDER
from gapfarm_worker.outcomes import Failure, Returned, Stopped
from gapfarm_worker.waiting import POLL_S, KeepGoing

_EXIT_WAIT_S = 10
_SHUTDOWN_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
_OUT_OF_MEMORY = re.compile(
    r"MemoryError|out of memory|can't allocate memory|bad_alloc|CU\w+_STATUS_ALLOC_FAILED"
    # A Jetson that runs out says so in neither of the usual ways.
    r"|NvMapMemAllocInternalTagged.*error 12|NVML_SUCCESS == r INTERNAL ASSERT FAILED"
)


@dataclass(frozen=True)
class Ending:
    outcome: Returned | Failure | Stopped
    stage: str = ""
    log: str = ""
    descendants_mb: float = 0.0
    stalled: bool = False


class Job:
    """The channel leads to the job. The leash leads to the server, which kills the job once
    the leash goes slack, be it on purpose or because the worker has died."""

    def __init__(self, control: socket.socket, timeout_s: float, limit_mb: float) -> None:
        self._limit_mb = limit_mb
        self._stage = Stage("job", time.monotonic(), timeout_s)
        self._pid: int | None = None
        self._answer: Returned | Raised | None = None
        self._exit: Exit | None = None
        channel, their_channel = socket.socketpair()
        leash, their_leash = socket.socketpair()
        with their_channel, their_leash, suppress(ConnectionError):  # `follow` will notice
            ends = [their_channel.fileno(), their_leash.fileno()]
            socket.send_fds(control, [ORDER.pack(limit_mb)], ends)
        self._channel, self._leash = Connection(channel.detach()), Connection(leash.detach())

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        self._collect()
        if self._pid is not None and not self.cleared_up:
            kill_group(self._pid)
        self._channel.close()

    @property
    def cleared_up(self) -> bool:
        return self._exit is not None

    def follow(self, task: Task, keep_going: KeepGoing) -> Ending:
        with suppress(EOFError, ConnectionError):  # the job or its server is gone already
            self._pid = self._leash.recv()
            self._channel.send(task)
        next_question = time.monotonic() + POLL_S
        while self._listen(max(0, next_question - time.monotonic())):
            # A worker that was held up must hear the job out before it calls time.
            if time.monotonic() > self._stage.began + self._stage.limit_s and not self._ready(0):
                self._collect()
                message = f"the {self._stage.name} took longer than {self._stage.limit_s:g} s"
                return self._ending(self._failure(Cause.TIMEOUT, message))
            if time.monotonic() >= next_question:
                if not keep_going():
                    return Ending(Stopped())
                next_question = time.monotonic() + POLL_S
        self._collect()
        return self._ending(self._verdict())

    def _ready(self, timeout_s: float) -> list[Any]:
        return wait([end for end in (self._channel, self._leash) if not end.closed], timeout_s)

    def _listen(self, timeout_s: float) -> bool:
        """Take one message from the job. False once it has answered or ended."""
        ready = self._ready(timeout_s)
        if self._channel not in ready:
            return not ready
        try:
            message = self._channel.recv()
        except (EOFError, OSError):
            self._channel.close()
            return True
        if isinstance(message, Stage):
            self._stage = message
        else:
            self._answer = message
        return self._answer is None

    def _collect(self) -> None:
        """Have the server end the job, if it has not ended, and take the server's report."""
        if self._leash.closed:
            return
        with socket.fromfd(self._leash.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as leash:
            leash.shutdown(socket.SHUT_WR)
        with self._leash, suppress(EOFError, OSError):
            if self._leash.poll(_EXIT_WAIT_S):
                self._exit = self._leash.recv()

    def _verdict(self) -> Returned | Failure:
        if self._exit is None:
            return self._failure(Cause.LOST, "the fork server was killed")
        if isinstance(self._answer, Returned):
            return self._answer
        if self._exit.over_limit:
            return self._failure(Cause.OUT_OF_MEMORY, over_limit(self._limit_mb))
        cause: Cause
        if self._answer is not None:
            cause, message = Cause.ERROR, self._answer.summary
        else:
            cause, message = _death(self._exit)
        if cause != Cause.LOST and _OUT_OF_MEMORY.search(self._log()):
            cause = Cause.OUT_OF_MEMORY
        return self._failure(cause, message)

    def _log(self) -> str:
        output = self._exit.log if self._exit else ""
        return output + (self._answer.traceback if isinstance(self._answer, Raised) else "")

    def _failure(self, cause: Cause, message: str) -> Failure:
        return Failure(cause, message, self._log())

    def _ending(self, outcome: Returned | Failure) -> Ending:
        if (report := self._exit) is None:
            return Ending(outcome)
        return Ending(outcome, self._stage.name, self._log(), report.descendants_mb, report.stalled)


def over_limit(limit_mb: float) -> str:
    return f"the job needed more than its {limit_mb:.0f} MiB of memory"


def _death(report: Exit) -> tuple[Cause, str]:
    if report.code >= 0:
        return Cause.CRASH, f"the job exited with status {report.code} and no result"
    if -report.code == signal.SIGKILL and report.kernel_ran_out:
        return Cause.OUT_OF_MEMORY, "the kernel killed the job for want of memory"
    message = f"the job died of signal {-report.code} ({signal.strsignal(-report.code)})"
    return Cause.LOST if -report.code in _SHUTDOWN_SIGNALS else Cause.CRASH, message
