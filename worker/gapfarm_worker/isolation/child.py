"""The job's process, from the fork to its exit."""

import faulthandler
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from ctypes import c_double
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

from gapfarm.wording import storable
from gapfarm_worker.isolation.memory import Footprint
from gapfarm_worker.isolation.messages import Raised, Returned, Stage
from gapfarm_worker.isolation.processes import die_with_parent

_MAX_SUMMARY = 500
_MAX_TRACEBACK = 20_000


@dataclass(frozen=True)
class JobContext:
    """What a job's function may ask of the process in which it runs."""

    channel: Connection
    footprint: Footprint
    gpu_mb: c_double
    """The job keeps this at its GPU memory outside RSS, and the server counts it to the limit."""

    def begin(self, stage: str, limit_s: float) -> None:
        """Start the clock again, with a new limit."""
        self.channel.send(Stage(stage, time.monotonic(), limit_s))


JobFunction: TypeAlias = Callable[[JobContext], Any]


def call_without_context(function: Callable[[], Any], _: JobContext) -> Any:
    return function()


def run(context: JobContext, log_fd: int, server: int) -> NoReturn:
    try:
        _detach(log_fd, server)
        function: JobFunction = context.channel.recv()
        if torch := sys.modules.get("torch"):  # Left alone, it stops at the physical cores.
            torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
        context.channel.send(Returned(function(context)))
    except BaseException as error:
        summary = storable(f"{type(error).__name__}: {error}".removesuffix(": "))
        details = storable(traceback.format_exc())
        context.channel.send(Raised(summary[:_MAX_SUMMARY], details[-_MAX_TRACEBACK:]))
    finally:
        os._exit(0)


def _detach(log_fd: int, server: int) -> None:
    os.setpgid(0, 0)
    die_with_parent()
    if os.getppid() != server:  # It died before the kernel was asked to watch it.
        os._exit(1)
    os.dup2(log_fd, 1)
    os.dup2(log_fd, 2)
    faulthandler.enable()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # PyPOTS would swallow KeyboardInterrupt.
    with suppress(OSError):  # When memory runs out, the kernel should take the job first.
        Path("/proc/self/oom_score_adj").write_text("1000")
