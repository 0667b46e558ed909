"""The kernel's accounts of memory, in MiB, and what a fork leaves out of them."""

import gc
import mmap
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gapfarm.arrays import Bools
from gapfarm_worker.isolation.processes import return_freed_memory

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
