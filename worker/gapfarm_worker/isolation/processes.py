"""Linux's means of tying processes together, and of finding those that slipped away."""

import ctypes
import os
import signal
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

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


def descendants(ancestor: int) -> list[int]:
    children = defaultdict(list)
    for process in Path("/proc").iterdir():
        if process.name.isdigit():
            with suppress(OSError, IndexError):  # it ended meanwhile
                after_name = (process / "stat").read_bytes().rpartition(b")")[2]
                children[int(after_name.split()[1])].append(int(process.name))
    found = list(children[ancestor])
    for pid in found:
        found.extend(children[pid])
    return found


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def kill_descendants() -> None:
    """Return once this process has no child left. It must have called `adopt_orphans`."""
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for pid in descendants(os.getpid()):
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                os.waitpid(-1, 0)
