"""What the worker, the fork server and the job tell each other."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Stage:
    """Job to worker: a new part of the work has begun, with a time limit of its own."""

    name: str
    began: float
    """On the monotonic clock, which all processes share."""
    limit_s: float


@dataclass(frozen=True)
class Raised:
    """Job to worker: an exception, as text, since unpickling it could import torch."""

    summary: str
    traceback: str


@dataclass(frozen=True)
class Exit:
    """Server to worker: the job, and all that it started, are gone."""

    code: int
    """Negative for a signal."""
    log: str
    over_limit: bool
    """The server killed the job for its memory."""
    kernel_ran_out: bool
    """The kernel killed some process for memory meanwhile."""
    descendants_mb: float
    """The peak private memory of the processes that the job started."""
    stalled: bool
    """The server itself was held up, as in a paused container, and so presumably was the job."""
