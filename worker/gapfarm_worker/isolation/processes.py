"""Linux's means of tying processes together, and of finding those that slipped away."""

import ctypes
import os
import signal
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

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


def descendants() -> list["psutil.Process"]:
    import psutil  # The fork server first imports it where it can leave it out of jobs' memory.

    return psutil.Process().children(recursive=True)


class Family:
    """The descendants of an adopter of orphans. It asks each for its parent only once."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._members = {os.getpid()}

    def now(self) -> set[int]:
        living = {int(name) for name in os.listdir("/proc") if name.isdigit()}  # noqa: PTH208
        parents = {pid: _parent(pid) for pid in living - self._seen}
        self._seen, self._members = living, self._members & living
        while born := [pid for pid, parent in parents.items() if parent in self._members]:
            self._members.update(born)
            parents = {pid: parents[pid] for pid in parents.keys() - born}
        return self._members - {os.getpid()}


def _parent(pid: int) -> int | None:
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as stat:  # noqa: PTH123
            return int(stat.read(512).rpartition(b")")[2].split()[1])
    except (OSError, IndexError):  # It has ended.
        return None


def descendants_cpu_s() -> float:
    """The CPU time of all the processes that this one has started, ended or not."""
    import psutil

    times = os.times()
    total_s = times.children_user + times.children_system
    with suppress(ChildProcessError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # No child, no search.
        for process in descendants():
            with suppress(psutil.NoSuchProcess):
                total_s += sum(process.cpu_times()[:4])  # This includes its own ended children.
    return total_s


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def kill_descendants() -> None:
    """Return once this process has no child left. It must have called `adopt_orphans`."""
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for process in descendants():
                    with suppress(ProcessLookupError):
                        os.kill(process.pid, signal.SIGKILL)
                os.waitpid(-1, 0)
