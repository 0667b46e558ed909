"""Files that wait to be filled or to become a sweep. A browser knows them by a key, not a path."""

import itertools
import re
import shutil
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fastapi import UploadFile

from gapfarm.errors import InputError

MAX_FILES, MAX_MB = 100, 256
_MOST_KEPT = 8
_KEY = re.compile(r"[0-9a-f]{24}")


@dataclass(frozen=True)
class Upload:
    path: Path
    serial: int
    """A file that replaces another has its path, but not its serial, so it is read afresh."""


class Uploads:
    """Sets of files, each in a folder of its own. Those that were used last are kept."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch / "uploads"
        self._sets: dict[str, dict[str, Upload]] = {}
        self._serials = itertools.count()
        self._lock = threading.Lock()

    def files(self, key: str) -> list[Upload]:
        """In the order in which they came. None, if they are no longer kept."""
        with self._lock:
            if key in self._sets:
                self._sets[key] = self._sets.pop(key)
            return list(self._sets.get(key, {}).values())

    def add(self, key: str, files: Sequence[UploadFile]) -> list[str]:
        """Returns their names. Each replaces any earlier file of its name."""
        if not _KEY.fullmatch(key):
            raise InputError("this address is not whole; start again")
        named = {_plain_name(file.filename or ""): file for file in files}
        with self._lock:
            held = self._sets.get(key, {})
            sizes = {name: each.path.stat().st_size for name, each in held.items()}
            sizes |= {name: file.size or 0 for name, file in named.items()}
            if len(named) < len(files) or len({name.casefold() for name in sizes}) < len(sizes):
                raise InputError("two of the files have the same name; rename one")
            if len(sizes) > MAX_FILES or sum(sizes.values()) > MAX_MB * 2**20:
                raise InputError(f"the limit is {MAX_FILES} files and {MAX_MB} MB in all")
            (folder := self._scratch / key).mkdir(parents=True, exist_ok=True)
            for name, file in named.items():
                with (folder / name).open("wb") as copy:
                    shutil.copyfileobj(file.file, copy)
                held[name] = Upload(folder / name, next(self._serials))
            self._sets[key] = self._sets.pop(key, held)
            for old in list(self._sets)[:-_MOST_KEPT]:
                del self._sets[old]
                shutil.rmtree(self._scratch / old, ignore_errors=True)
        return list(named)

    def remove(self, key: str, name: str) -> None:
        with self._lock:
            if upload := self._sets.get(key, {}).pop(name, None):
                upload.path.unlink()


def _plain_name(name: str) -> str:
    """It names the station, so it is kept as far as it can mean no folder, home or pattern.

    Files of our own beside it start with a dot, as this never does.
    """
    last = re.split(r"[/\\]", name)[-1][-60:]
    return re.sub(r"[^\w .()+,-]", "_", last).strip(". ") or "station"
