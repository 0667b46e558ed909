"""The states of sweeps, jobs and attempts. Each value is the word that the views and JSON show."""

from enum import Enum


class _Word(str, Enum):
    """Prints as its value, as Python 3.11's `StrEnum` does."""

    __str__ = str.__str__


class SweepState(_Word):
    RUNNING = "running"
    WAITING = "waiting"
    """It has jobs to run, and no worker within reach for any of them."""
    PLANNING = "planning"
    """Its jobs have ended, and nobody has planned the next ones yet."""
    PAUSED = "paused"
    CANCELLED = "cancelled"
    FINISHED = "finished"


class JobState(_Word):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


UNFINISHED = (JobState.QUEUED, JobState.RUNNING)
ENDED = (JobState.DONE, JobState.FAILED)


class AttemptOutcome(_Word):
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    LOST = "lost"
    """Its worker vanished, and the job runs again."""
    STOPPED = "stopped"
    """It was called off, which does not count against the job."""


class Departure(_Word):
    """How a worker went."""

    LEFT = "left"
    """It was stopped, and said goodbye."""
    DRAINED = "drained"
    VANISHED = "vanished"
    """It fell silent, as when it crashes or loses its power or its network."""


class Cause(_Word):
    """Why an attempt failed."""

    ERROR = "error"
    NON_FINITE = "non_finite"
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out_of_memory"
    CRASH = "crash"
    LOST = "lost"
