"""Temperatures, clock caps, throttling and over-current events, as they are now."""

import re
from dataclasses import dataclass
from pathlib import Path

from gapfarm_worker.hardware.files import monitors, read_int, read_text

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
