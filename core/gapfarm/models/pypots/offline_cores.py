"""The releases of ONNX Runtime that abort on an Arm board with cores offline.

An Orin Nano at 7 W has two of its six offline. pyproject.toml keeps those releases off such boards,
so this is for one that has been installed since. Their abort would name no cause.
"""

import platform
import sys
from pathlib import Path

from gapfarm.errors import FarmError

_ABORTING = ((1, 19), (1, 26))


def cores() -> tuple[str, str]:
    """Those that Linux has, and those that are online, such as "0-5" and "0-3"."""
    folder = Path("/sys/devices/system/cpu")
    try:
        return (folder / "present").read_text().strip(), (folder / "online").read_text().strip()
    except OSError:
        return "", ""


def check_runtime() -> None:
    """Raise FarmError where ONNX Runtime would abort."""
    present, online = cores()
    if present != online and (fault := offline_core_fault()):
        raise FarmError(fault)


def offline_core_fault() -> str | None:
    """What is wrong with the installed release, if it is one of those, and the way out."""
    from importlib import metadata

    if platform.machine() != "aarch64":
        return None
    try:
        version = metadata.version("onnxruntime")
    except metadata.PackageNotFoundError:  # It is a build under another name.
        return None
    if not _ABORTING[0] <= tuple(map(int, version.split(".")[:2])) <= _ABORTING[1]:
        return None
    sound = "==1.18.1" if sys.version_info < (3, 11) else ">=1.27"
    return (
        f"ONNX Runtime {version} aborts in a power mode that takes cores offline; "
        f'run pip install "onnxruntime{sound}"'
    )
