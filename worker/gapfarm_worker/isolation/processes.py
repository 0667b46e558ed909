"""Linux's means of tying processes together, and of finding those that slipped away."""

import ctypes
import os
import signal
from contextlib import suppress

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_libc = ctypes.CDLL(None)


def die_with_parent(wanted: bool = True) -> None:
    _libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL if wanted else 0))


def adopt_orphans() -> None:
    """Become the parent of any descendant whose own parent ends, even in another session."""
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))


def return_freed_memory() -> None:
    """Hand the allocator's free pages back to the kernel. Only glibc hoards them."""
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)


def descendants() -> list[int]:
    import psutil  # The fork server first imports it where it can leave it out of jobs' memory.

    return [process.pid for process in psutil.Process().children(recursive=True)]


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def kill_descendants() -> None:
    """Return once this process has no child left. It must have called `adopt_orphans`."""
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for pid in descendants():
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                os.waitpid(-1, 0)
