"""The worker's end of a fork server."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from multiprocessing.connection import wait
from pathlib import Path

from gapfarm.states import Cause
from gapfarm.wording import storable
from gapfarm_worker.isolation import server
from gapfarm_worker.isolation.child import JobFunction
from gapfarm_worker.isolation.job_process import (
    POLL_S,
    JobFailed,
    JobProcess,
    JobStopped,
    KeepGoing,
)
from gapfarm_worker.isolation.messages import ProcessResult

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
        self._command = [sys.executable, "-m", server.__name__, runtime, ",".join(also_import)]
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
