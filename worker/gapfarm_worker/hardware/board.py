"""What a board says of itself in Linux's /sys folder: what it is, and what state it is in."""

import os
import platform
import re
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

# Reading the kernel's one-value files, any of which may be absent or refuse to answer.


def read_text(path: Path) -> str | None:
    # This is unbuffered, because file objects turn an offline sensor's EAGAIN into a TypeError.
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            data = os.read(fd, 2**16)
        finally:
            os.close(fd)
    except OSError:
        return None
    return data.decode(errors="replace").strip("\0 \n") or None


def read_int(path: Path) -> int | None:
    try:
        return int(read_text(path) or "")
    except ValueError:
        return None


def monitors(sysfs: Path, name: str) -> list[Path]:
    """The folders of one driver's hardware monitors, whose numbers vary from boot to boot."""
    folders = [*sysfs.glob("class/hwmon/*"), *sysfs.glob(f"bus/i2c/drivers/{name}/*/hwmon/hwmon*")]
    return sorted({folder.resolve() for folder in folders if read_text(folder / "name") == name})


# Temperatures, clock caps, throttling and over-current events, as they are now.

_GPU = re.compile(r"\.(gpu|ga10b|gv11b)$")
# Fans and surface alerts are cooling devices too, but slow nothing down.
_THROTTLE = re.compile(r"^(?!.*fan).*(cpu|gpu|devfreq|processor|throttle|powerclamp)", re.I)


@dataclass(frozen=True)
class ClockRange:
    name: str
    floor: Path
    cap: Path
    per_mhz: float


def clocks(sysfs: Path) -> list[ClockRange]:
    cpus = [
        ClockRange(
            name=folder.name.replace("policy", "cpu"),
            floor=folder / "scaling_min_freq",
            cap=folder / "scaling_max_freq",
            per_mhz=1e3,
        )
        for folder in sorted(sysfs.glob("devices/system/cpu/cpufreq/policy*"))
    ]
    gpus = [
        ClockRange(name="gpu", floor=folder / "min_freq", cap=folder / "max_freq", per_mhz=1e6)
        for folder in sysfs.glob("class/devfreq/*")
        if _GPU.search(folder.name)
    ]
    return cpus + gpus


def clock_caps_mhz(sysfs: Path) -> dict[str, float]:
    return {c.name: cap / c.per_mhz for c in clocks(sysfs) if (cap := read_int(c.cap)) is not None}


def temperatures_c(sysfs: Path) -> dict[str, float]:
    found: dict[str, float] = {}
    for zone in sorted(sysfs.glob("class/thermal/thermal_zone*")):
        name = (read_text(zone / "type") or zone.name).lower()
        millidegrees = read_int(zone / "temp")
        # A zone that is switched off reads −256 °C, and the PMIC's a constant.
        if millidegrees is not None and millidegrees > -100_000 and "pmic" not in name:
            found[name] = max(millidegrees / 1000, found.get(name, -100))
    return found


def throttled(sysfs: Path) -> bool | None:
    states = [
        state
        for device in sysfs.glob("class/thermal/cooling_device*")
        if _THROTTLE.match(read_text(device / "type") or "")
        and (state := read_int(device / "cur_state")) is not None
    ]
    return max(states) > 0 if states else None


def over_current_events(sysfs: Path) -> int | None:
    """The count runs from when the board booted."""
    counts = [
        count
        for folder in monitors(sysfs, "soctherm_oc")
        for file in folder.glob("oc*_event_cnt")
        if (count := read_int(file)) is not None
    ]
    return sum(counts) if counts else None


# Which machine this is, with which libraries, and in which power mode.
#
# Files outside /sys are looked up beside the sysfs root: with /host/sys, in /host/etc and
# /host/var.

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
