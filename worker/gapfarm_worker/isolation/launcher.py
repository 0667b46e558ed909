"""The worker's end of a fork server."""

import os
import re
import socket
import subprocess
import sys
import tempfile
from multiprocessing.connection import wait
from pathlib import Path

from gapfarm.states import Cause
from gapfarm_worker.isolation import server
from gapfarm_worker.isolation.child import Task
from gapfarm_worker.isolation.job import Ending, Job
from gapfarm_worker.outcomes import Failure, Stopped
from gapfarm_worker.waiting import POLL_S, KeepGoing

_SECRET = re.compile(r"GAPFARM_\w*URL|CELERY_\w+|PG[A-Z]+|(POSTGRES|REDIS)\w+")
_THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
)


class ForkServer:
    """Starts when first needed, and again if it has died."""

    def __init__(self, runtime: str, threads: int) -> None:
        self._runtime = runtime
        self._threads = threads
        self._process: subprocess.Popen[bytes] | None = None
        self._control: socket.socket

    def start(self, keep_going: KeepGoing) -> Failure | Stopped | None:
        """None once the server is ready."""
        if self._process is not None and self._process.poll() is None:
            return None
        self.close()
        self._control, theirs = socket.socketpair()
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            with theirs:
                self._process = subprocess.Popen(
                    [sys.executable, "-m", server.__name__, self._runtime, str(theirs.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    pass_fds=[theirs.fileno()],
                    env=_environment(self._threads),
                    start_new_session=True,  # out of reach of a Ctrl-C meant for the worker
                )
            while not wait([self._control], POLL_S):
                if not keep_going():
                    self.close()
                    return Stopped()
            if self._control.recv(1):
                return None
            self.close()
            output.seek(0)
            log = output.read()[-20_000:].replace("\0", "")
        last_line = log.strip().rpartition("\n")[2] or "it was killed"
        return Failure(Cause.LOST, f"the {self._runtime} runtime did not start: {last_line}", log)

    def run(self, task: Task, timeout_s: float, limit_mb: float, keep_going: KeepGoing) -> Ending:
        if problem := self.start(keep_going):
            return Ending(problem)
        with Job(self._control, timeout_s, limit_mb) as job:
            ending = job.follow(task, keep_going)
        if not job.cleared_up:
            self.close()
        return ending

    def close(self) -> None:
        if self._process is not None:
            self._control.close()
            self._process.kill()
            self._process.wait()
            self._process = None


def _environment(threads: int) -> dict[str, str]:
    return {
        **{name: value for name, value in os.environ.items() if not _SECRET.fullmatch(name)},
        **dict.fromkeys(_THREAD_COUNTS, str(threads)),
        "PYTHONPATH": os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path),
        "PYTHONSAFEPATH": "1",
        "PYTHONHASHSEED": "0",  # the order of a set may decide a result
        "PYTHONUNBUFFERED": "1",  # the last words before a crash reach the log
    }
