"""What Linux tells about processes and their memory, and its means of controlling them."""

import ctypes
import gc
import mmap
import os
import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gapfarm.arrays import Bools

# Tying processes together, and finding those that slipped away.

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


# The kernel's accounts of memory, in MiB, and what a fork leaves out of them.

MIB = 2**20
_JOB_SHARE = 0.75  # The rest is for the system, the worker and its fork servers.
_CGROUP_LIMITS = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # Version 2, then 1.


def resident_mb(pid: int | str = "self") -> float:
    return _sum_mb(f"/proc/{pid}/status", "VmRSS")


def swapped_mb(pid: int | str = "self") -> float:
    return _sum_mb(f"/proc/{pid}/status", "VmSwap")


def private_mb(pid: int) -> float:
    return _sum_mb(f"/proc/{pid}/smaps_rollup", "Private_Clean", "Private_Dirty", "SwapPss")


def available_mb() -> float:
    return _sum_mb("/proc/meminfo", "MemAvailable")


def kernel_kills() -> int:
    """How many processes the kernel has killed for want of memory since it booted."""
    return _sum("/proc/vmstat", "oom_kill")


def default_limit_mb(root: Path = Path("/")) -> float:
    """A share of the physical memory, or of the tightest limit on this control group."""
    limits = [_sum_mb(root / "proc/meminfo", "MemTotal")]
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controller, group = line.split(":", 2)
        if name := _CGROUP_LIMITS.get(controller):
            own = Path(group.lstrip("/"))
            for level in (own, *own.parents):
                with suppress(OSError, ValueError):  # It is not visible from here, or "max".
                    text = (root / "sys/fs/cgroup" / controller / level / name).read_text()
                    limits.append(int(text) / MIB)
    return _JOB_SHARE * min(limits)


def _sum_mb(path: Path | str, *fields: str) -> float:
    return _sum(path, *fields) / 1024


def _sum(path: Path | str, *fields: str) -> int:
    """Without a pattern, which each new process would have to compile."""
    try:
        text = Path(path).read_text(errors="replace")
    except OSError:  # The process has ended, and holds nothing.
        return 0
    starts = tuple(field + end for field in fields for end in ": ")
    return sum(int(line.split()[1]) for line in text.split("\n") if line.startswith(starts))


@dataclass(frozen=True)
class Footprint:
    """The pages of libraries that the fork server touched while it imported them.

    A fresh interpreter would hold them all, but a forked child holds only those that it touches
    again. Counting the others, page by page, gives the child the fresh interpreter's figure.
    """

    mappings: list[range]
    """The numbers of the pages that map files."""
    touched: Bools
    surplus_mb: float
    """What the server holds for its own use, which a fresh interpreter would not."""

    @classmethod
    def of_this_process(cls, surplus_mb: float) -> "Footprint":
        mappings: list[range] = []
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            addresses, _, _, _, inode, *_ = line.split()
            if int(inode):
                start, end = (int(part, 16) // mmap.PAGESIZE for part in addresses.split(b"-"))
                if mappings and mappings[-1].stop == start:  # Fewer are quicker to look up.
                    start = mappings.pop().start
                mappings.append(range(start, end))
        return cls(mappings=mappings, touched=_resident(mappings), surplus_mb=surplus_mb)

    def forget_peak(self) -> None:
        """Free what is no longer used, and count the peak from here on."""
        gc.collect()
        return_freed_memory()
        Path("/proc/self/clear_refs").write_text("5")

    def peak_mb(self) -> float:
        peak_mb = _sum_mb("/proc/self/status", "VmHWM")
        missing = int(np.count_nonzero(self.touched & ~_resident(self.mappings)))
        return peak_mb + missing * mmap.PAGESIZE / MIB - self.surplus_mb


def _resident(mappings: list[range]) -> Bools:
    """The page map has eight bytes a page, whose top bit says that the page is present."""
    with Path("/proc/self/pagemap").open("rb", buffering=0) as pagemap:
        entries = (
            os.pread(pagemap.fileno(), 8 * len(pages), 8 * pages.start) for pages in mappings
        )
        return np.concatenate([np.frombuffer(data, np.int64) < 0 for data in entries])
