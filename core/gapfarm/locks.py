"""File locks that processes can share and inherit, for the embedded farm. They need Linux.

A lock is held until every process that has its file open has closed it, or died.
"""

from pathlib import Path
from typing import IO

from gapfarm.errors import InputError
from gapfarm.files import make_folder


def opened(path: Path) -> IO[bytes]:
    """A lock's file, not yet locked."""
    make_folder(path.parent)
    try:
        return path.open("ab+")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def shared(path: Path) -> IO[bytes]:
    """Hold a lock beside any others who share it, once nobody has it alone."""
    import fcntl

    lock = opened(path)
    fcntl.flock(lock, fcntl.LOCK_SH)
    return lock


def take_alone(lock: IO[bytes], *, wait: bool = False) -> bool:
    """False if another holds it, in which case any share of it is given up too."""
    import fcntl

    try:
        fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return True
