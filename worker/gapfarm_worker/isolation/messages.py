"""What the worker, the fork server and the job tell each other."""

import struct
from dataclasses import dataclass
from typing import Any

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
