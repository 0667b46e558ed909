"""The job's own process, from the fork to its exit, and the messages that it sends."""

import faulthandler
import os
import signal
import struct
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
from gapfarm_worker.isolation.kernel import Footprint, die_with_parent

# What the worker, the fork server and the job tell each other.

FORK_REQUEST = struct.Struct("d")
"""The worker sends a memory limit in MiB, with the job's channel and its control socket."""


@dataclass(frozen=True)
class Stage:
    """The job has begun a new part of its work, with a time limit of its own."""

    name: str
    began: float
    """The time on the monotonic clock, which all processes share."""
    limit_s: float


@dataclass(frozen=True)
class Returned:
    """The job's function has returned this value."""

    value: Any


@dataclass(frozen=True)
class Raised:
    """The job's function has raised. This is text, since unpickling an error could import torch."""

    summary: str
    traceback: str


@dataclass(frozen=True, kw_only=True)
class ProcessResult:
    """The server sends this once the job, and all that it started, are gone."""

    code: int
    """The exit status, or a signal's number with a minus sign."""
    log: str = ""
    over_limit: bool = False
    """Whether the server killed the job for its memory."""
    kernel_ran_out: bool = False
    """Whether the kernel killed any process for want of memory meanwhile."""
    descendants_mb: float = 0.0
    """The peak private memory of the processes that the job started."""
    swapped_out_mb: float = 0.0
    """The most that the job's share of the swap space grew."""
    stalled: bool = False
    """Whether the job was suspended, or the server was held up, as in a paused container."""
    value: Any = None
    """What the job's function returned. The worker adds it, as the server never sees it."""


# The process itself.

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
