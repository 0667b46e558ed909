"""The files from which a board can be rebuilt, for a bug report.

They are chosen by name, and none holds a serial number, an address or a secret.
"""

from collections.abc import Iterator
from pathlib import Path

from gapfarm_worker.hardware import identity
from gapfarm_worker.hardware.files import read_text

_MONITORS = ("bus/i2c/drivers/ina*/*/hwmon/hwmon*", "class/hwmon/*")
_MONITOR_NAMES = ("ina", "soctherm_oc")  # Others may be named after a device's address.
_OF_A_MONITOR = (
    "name",
    "samples",
    "update_interval",
    "*_label",
    "*_input",
    "shunt*_resistor",
    "oc*_event_cnt",
)
_IN_SYSFS = {
    "firmware/devicetree/base": ("model", "compatible"),
    "class/thermal/thermal_zone*": ("type", "temp"),
    "class/thermal/cooling_device*": ("type", "cur_state"),
    "class/devfreq/*": ("min_freq", "max_freq"),
    "devices/system/cpu/cpufreq/policy*": ("scaling_min_freq", "scaling_max_freq"),
}
_BESIDE_SYSFS = (
    "proc/device-tree/model",
    "proc/device-tree/compatible",
    "etc/nv_tegra_release",
    "etc/nvpmodel.conf",
    identity.MODE_STATUS,
)


def board_files(sysfs: Path) -> dict[str, str | None]:
    """Each file's text by its path from the board's root. None is a file that gives no answer."""
    paths = {
        f"sys/{path.relative_to(sysfs)}": path
        for path in sorted([*_monitor_files(sysfs), *_other_files(sysfs)])
    }
    paths |= {name: path for name in _BESIDE_SYSFS if (path := sysfs.parent / name).exists()}
    return {name: read_text(path) for name, path in paths.items()}


def _monitor_files(sysfs: Path) -> Iterator[Path]:
    """A monitor shows in two places, and would be rebuilt as two."""
    folders: dict[Path, Path] = {}
    for pattern in _MONITORS:
        for folder in sysfs.glob(pattern):
            folders.setdefault(folder.resolve(), folder)
    for folder in folders.values():
        if (read_text(folder / "name") or "").startswith(_MONITOR_NAMES):
            yield from (path for name in _OF_A_MONITOR for path in folder.glob(name))


def _other_files(sysfs: Path) -> Iterator[Path]:
    for folder, names in _IN_SYSFS.items():
        yield from (path for name in names for path in sysfs.glob(f"{folder}/{name}"))
