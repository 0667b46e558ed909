"""What processes that run for days have in common, such as a worker and the planner.

They log without passwords, wait for a farm that does not answer, and hold file locks.
"""

import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import IO, TypeVar

from gapfarm.errors import InputError, Unreachable
from gapfarm.files import make_folder
from gapfarm.settings import Settings

T = TypeVar("T")

log = logging.getLogger(__name__)

_RETRY_S = 1.0


def log_to_stderr(settings: Settings) -> None:
    """Our own progress and libraries' warnings, with no password in either."""

    class Redacting(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return settings.redact(super().format(record))

    handler = logging.StreamHandler()
    handler.setFormatter(Redacting("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    for package in ("gapfarm", "gapfarm_orchestrator", "gapfarm_worker"):
        logging.getLogger(package).setLevel(logging.INFO)


def _log_outage(error: Unreachable) -> None:
    log.warning("%s. Trying again until it answers.", error)


def until_reachable(
    attempt: Callable[[], T],
    stopping: threading.Event | None = None,
    on_outage: Callable[[Unreachable], None] = _log_outage,
) -> T:
    """Call `attempt` until the farm answers, and report an outage once. Raises if `stopping`."""
    stopping, reported = stopping or threading.Event(), False
    while True:
        try:
            return attempt()
        except Unreachable as error:
            if not reported:
                on_outage(error)
            reported = True
            if stopping.wait(_RETRY_S):
                raise


# File locks that processes can share and inherit, for the embedded farm. They need Linux.
#
# A lock is held until every process that has its file open has closed it, or died.


def open_lock(path: Path) -> IO[bytes]:
    """A lock's file, not yet locked."""
    make_folder(path.parent)
    try:
        return path.open("ab+")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def share_lock(path: Path) -> IO[bytes]:
    """Hold a lock beside any others who share it, once nobody has it alone."""
    import fcntl

    lock = open_lock(path)
    fcntl.flock(lock, fcntl.LOCK_SH)
    return lock


def lock_alone(lock: IO[bytes], *, wait: bool = False) -> bool:
    """False if another holds it, in which case any share of it is given up too."""
    import fcntl

    try:
        fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return True
