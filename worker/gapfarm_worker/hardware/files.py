"""Reading the kernel's one-value files, any of which may be absent or refuse to answer."""

import os
from pathlib import Path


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
