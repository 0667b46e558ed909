"""Which machine this is, with which libraries, and in which power mode.

Files outside /sys are looked up beside the sysfs root: with /host/sys, in /host/etc and /host/var.
"""

import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from gapfarm_worker.hardware.files import read_int, read_text
from gapfarm_worker.hardware.state import clocks

MODE_STATUS = "var/lib/nvpmodel/status"
_LIBRARIES = ("gapfarm", "numpy", "scipy", "scikit-learn", "torch", "pypots", "pygrinder")

# This is the first L4T release of each JetPack, newest first.
_JETPACKS = (
    ((39, 2), "7.2"),
    ((38,), "7.0 or 7.1"),
    ((36, 5), "6.2.2"),
    ((36, 4, 4), "6.2.1"),
    ((36, 4, 3), "6.2"),
    ((36, 4), "6.1"),
    ((36,), "6.0"),
    ((35,), "5"),
    ((32,), "4"),
)


def host() -> str:
    """All containers of a machine share this. Unlike machine-id, no disk image clones it."""
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    return found


def model(sysfs: Path) -> str:
    """The board's name, or else the processor's."""
    if name := _device_tree(sysfs, "model"):
        return name
    found = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return " ".join(found[1].split()) if found else platform.machine()


def is_jetson(sysfs: Path) -> bool:
    described = f"{_device_tree(sysfs, 'model')} {_device_tree(sysfs, 'compatible')}"
    return "Jetson" in described or "nvidia,tegra" in described or l4t(sysfs) is not None


def module(sysfs: Path) -> str | None:
    """A Jetson's part number. The device tree names the carrier board's first, and then this."""
    if not is_jetson(sysfs):
        return None
    compatible = (_device_tree(sysfs, "compatible") or "").replace("\0", " ")
    numbers = re.findall(r"\bp\d{4}-\d{4}\b", compatible)
    return numbers[-1] if numbers else compatible or None


def l4t(sysfs: Path) -> str | None:
    release = read_text(sysfs.parent / "etc/nv_tegra_release") or ""
    found = re.search(r"R(\d+).*?REVISION: (\d+(?:\.\d+)*)", release)
    return f"{found[1]}.{found[2]}" if found else None


def jetpack(sysfs: Path) -> str | None:
    release = tuple(map(int, re.findall(r"\d+", l4t(sysfs) or "")))
    return next(
        (name for first, name in _JETPACKS if first[:1] == release[:1] and first <= release), None
    )


def power_mode(sysfs: Path) -> str | None:
    """The nvpmodel mode's name, and whether `jetson_clocks` has pinned the clocks within it."""
    status = re.search(r"pmode:(\d+)", read_text(sysfs.parent / MODE_STATUS) or "")
    if status is None:
        return None
    number = int(status[1])
    modes = read_text(sysfs.parent / "etc/nvpmodel.conf") or ""
    named = re.search(rf"^\s*<\s*POWER_MODEL\s+ID={number}\s+NAME=([^\s>]+)", modes, re.MULTILINE)
    name = named[1] if named else f"mode {number}"
    return f"{name}, pinned clocks" if _clocks_are_pinned(sysfs) else name


def _clocks_are_pinned(sysfs: Path) -> bool:
    ranges = [(read_int(clock.floor), read_int(clock.cap)) for clock in clocks(sysfs)]
    return bool(ranges) and all(floor is not None and floor == cap for floor, cap in ranges)


def _device_tree(sysfs: Path, name: str) -> str | None:
    folders = (sysfs / "firmware/devicetree/base", sysfs.parent / "proc/device-tree")
    return next(filter(None, (read_text(folder / name) for folder in folders)), None)
