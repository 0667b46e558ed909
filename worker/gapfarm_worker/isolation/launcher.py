"""The worker's side of a job's subprocess: it starts one, waits for it and takes its answer."""

import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, TypeAlias

from gapfarm.states import Cause
from gapfarm.wording import storable
from gapfarm_worker.isolation import fork_server
from gapfarm_worker.isolation.child import (
    FORK_REQUEST,
    JobFunction,
    ProcessResult,
    Raised,
    Returned,
    Stage,
)
from gapfarm_worker.isolation.kernel import kill_group

# Waiting for one job's subprocess, and finding out how it ended.

KeepGoing: TypeAlias = Callable[[], bool]
"""Every wait asks this each `POLL_S`, which lets the caller renew its lease. False stops it."""

POLL_S = 0.1
_EXIT_WAIT_S = 10
_SHUTDOWN_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
_OUT_OF_MEMORY = re.compile(
    r"MemoryError|out of memory|can't allocate memory|bad_alloc|CU\w+_STATUS_ALLOC_FAILED"
    # A Jetson that runs out says so in neither of the usual ways.
    r"|NvMapMemAllocInternalTagged.*error 12|NVML_SUCCESS == r INTERNAL ASSERT FAILED"
)


def always() -> bool:
    return True


class JobStopped(Exception):
    """`keep_going` said that the job is no longer wanted."""


class JobFailed(Exception):
    """This is final unless the cause is `LOST`, for which the job is not to blame."""

    def __init__(self, cause: Cause, message: str, *, log: str = "", stage: str = "") -> None:
        super().__init__(message)
        self.cause, self.log, self.stage = cause, log, stage


class JobProcess:
    """Asks the server for a subprocess. Leaving the `with` block ends it, if it still runs."""

    def __init__(self, server: socket.socket, *, timeout_s: float, limit_mb: float) -> None:
        self._limit_mb = limit_mb
        self._stage = Stage("job", time.monotonic(), timeout_s)
        self._pid: int | None = None
        self._answer: Returned | Raised | None = None
        self._result: ProcessResult | None = None
        channel, their_channel = socket.socketpair()
        control, their_control = socket.socketpair()
        with their_channel, their_control, suppress(ConnectionError):  # `run` will notice.
            ends = [their_channel.fileno(), their_control.fileno()]
            socket.send_fds(server, [FORK_REQUEST.pack(limit_mb)], ends)
        self._channel, self._control = Connection(channel.detach()), Connection(control.detach())

    def __enter__(self) -> "JobProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self._collect()
        if self._pid is not None and not self.cleared_up:
            kill_group(self._pid)
        self._channel.close()

    @property
    def cleared_up(self) -> bool:
        return self._result is not None

    def run(self, function: JobFunction, keep_going: KeepGoing) -> ProcessResult:
        with suppress(EOFError, ConnectionError):  # The job or its server is gone already.
            self._pid = self._control.recv()
            self._channel.send(function)
        next_question = time.monotonic() + POLL_S
        while self._listen(max(0, next_question - time.monotonic())):
            # A worker that was held up must hear the job out before it calls time.
            if time.monotonic() > self._stage.began + self._stage.limit_s and not self._ready(0):
                self._collect()
                message = f"the {self._stage.name} took longer than {self._stage.limit_s:g} s"
                raise self._failure(Cause.TIMEOUT, message)
            if time.monotonic() >= next_question:
                if not keep_going():
                    raise JobStopped
                next_question = time.monotonic() + POLL_S
        self._collect()
        if self._result is None or not isinstance(self._answer, Returned):
            raise self._failure(*self._diagnose())
        return replace(self._result, value=self._answer.value)

    def _ready(self, timeout_s: float) -> list[Any]:
        return wait([end for end in (self._channel, self._control) if not end.closed], timeout_s)

    def _listen(self, timeout_s: float) -> bool:
        """Take one message from the job. Return False once it has answered or ended."""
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
        """Have the server end the job, if it has not ended, and take the server's result."""
        if self._control.closed:
            return
        with socket.fromfd(self._control.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as control:
            control.shutdown(socket.SHUT_WR)
        with self._control, suppress(EOFError, OSError):
            if self._control.poll(_EXIT_WAIT_S):
                self._result = self._control.recv()

    def _diagnose(self) -> tuple[Cause, str]:
        if self._result is None:
            return Cause.LOST, "the fork server was killed"
        if self._result.over_limit:
            return Cause.OUT_OF_MEMORY, over_limit(self._limit_mb)
        if isinstance(self._answer, Raised):
            cause, message = Cause.ERROR, self._answer.summary
        else:
            cause, message = _cause_of_death(self._result)
        if cause != Cause.LOST and _OUT_OF_MEMORY.search(self._log()):
            cause = Cause.OUT_OF_MEMORY
        return cause, message

    def _log(self) -> str:
        output = self._result.log if self._result else ""
        return output + (self._answer.traceback if isinstance(self._answer, Raised) else "")

    def _failure(self, cause: Cause, message: str) -> JobFailed:
        stage = self._stage.name if self.cleared_up else ""
        return JobFailed(cause, message, log=self._log(), stage=stage)


def over_limit(limit_mb: float) -> str:
    return f"the job needed more than its {limit_mb:.0f} MiB of memory"


def _cause_of_death(result: ProcessResult) -> tuple[Cause, str]:
    if result.code >= 0:
        return Cause.CRASH, f"the job exited with status {result.code} and no result"
    number = -result.code
    if number == signal.SIGKILL and result.kernel_ran_out:
        return Cause.OUT_OF_MEMORY, "the kernel killed the job for want of memory"
    cause = Cause.LOST if number in _SHUTDOWN_SIGNALS else Cause.CRASH
    return cause, f"the job died of signal {number} ({signal.strsignal(number)})"


# Starting a fork server, and asking it for subprocesses.

_SECRET = re.compile(
    r"(GAP)?FARM_\w*(URL|TOKEN|PASSWORD|METER)|CELERY_\w+|PG[A-Z]+|(POSTGRES|REDIS)\w+"
)
_THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
)


class ForkServer:
    """Starts when first needed, and again if it has died. Several threads may run jobs on it."""

    def __init__(self, runtime: str, *, threads: int, also_import: Sequence[str]) -> None:
        """`also_import` names modules that every job would otherwise import for itself."""
        self._runtime = runtime
        self._command = [sys.executable, "-m", fork_server.__name__, runtime, ",".join(also_import)]
        self._threads = threads
        self._process: subprocess.Popen[bytes] | None = None
        self._socket: socket.socket
        self._lock = threading.RLock()

    def start(self, keep_going: KeepGoing) -> None:
        """Return once the server is ready."""
        with self._turn(keep_going):
            self._start(keep_going)

    @contextmanager
    def _turn(self, keep_going: KeepGoing) -> Iterator[None]:
        """A job that waits for another's imports must keep its lease meanwhile."""
        while not self._lock.acquire(timeout=POLL_S):
            if not keep_going():
                raise JobStopped
        try:
            yield
        finally:
            self._lock.release()

    def _start(self, keep_going: KeepGoing) -> None:
        if self._process is not None and self._process.poll() is None:
            return
        self.close()
        self._socket, theirs = socket.socketpair()
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            with theirs:
                self._process = subprocess.Popen(
                    [*self._command, str(theirs.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    pass_fds=[theirs.fileno()],
                    env=_environment(self._threads),
                    start_new_session=True,  # A Ctrl-C meant for the worker must not reach it.
                )
            while not wait([self._socket], POLL_S):
                if not keep_going():
                    self.close()
                    raise JobStopped
            if self._socket.recv(1):
                return
            self.close()
            output.seek(0)
            log = storable(output.read())[-20_000:]
        last_line = log.strip().rpartition("\n")[2] or "it was killed"
        message = f"the {self._runtime} runtime did not start: {last_line}"
        raise JobFailed(Cause.LOST, message, log=log)

    def run(
        self, function: JobFunction, *, timeout_s: float, limit_mb: float, keep_going: KeepGoing
    ) -> ProcessResult:
        """Call the function in a new subprocess, or raise JobFailed or JobStopped."""
        with self._turn(keep_going):
            self._start(keep_going)
            process = self._process
            job = JobProcess(self._socket, timeout_s=timeout_s, limit_mb=limit_mb)
        try:
            with job:
                return job.run(function, keep_going)
        finally:
            if process and not job.cleared_up:
                process.kill()  # Its supervisors die with it, even one that hangs.
                process.wait()

    def close(self) -> None:
        with self._lock:
            if self._process is not None:
                self._socket.close()
                self._process.kill()
                self._process.wait()
                self._process = None


def without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    """Without the farm's passwords: under their own names, or in a copy of one of its URLs."""
    secrets = {name: value for name, value in environment.items() if _SECRET.fullmatch(name)}
    urls = [value for value in secrets.values() if "://" in value]
    return {
        name: value
        for name, value in environment.items()
        if name not in secrets and not any(url in value for url in urls)
    }


def _environment(threads: int) -> dict[str, str]:
    return {
        **without_secrets(os.environ),
        **dict.fromkeys(_THREAD_COUNTS, str(threads)),
        "PYTHONPATH": os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path),
        "PYTHONSAFEPATH": "1",
        "PYTHONHASHSEED": "0",  # The order of a set may decide a result.
        "PYTHONUNBUFFERED": "1",  # The last words before a crash must reach the log.
    }
