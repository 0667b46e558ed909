"""Station files that wait to become a sweep. A browser knows them by a random key, not a path."""

import re
import secrets
import shutil
import threading
from collections.abc import Sequence
from pathlib import Path

from fastapi import UploadFile

from gapfarm.errors import InputError

MAX_FILES = 100
_MOST_KEPT = 8


class Uploads:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._folders: dict[str, Path] = {}
        self._lock = threading.Lock()

    def keep(self, files: Sequence[UploadFile]) -> str:
        """Returns their key. The oldest upload makes room, if need be."""
        named = {_plain_name(file.filename): file for file in files if file.filename}
        if not 1 <= len(named) <= MAX_FILES:
            raise InputError(f"choose from 1 to {MAX_FILES} station files")
        if len({name.casefold() for name in named}) < len(files):
            raise InputError("two of the files have the same name; rename one")
        key = secrets.token_hex(12)
        (folder := self._scratch / key).mkdir()
        with self._lock:
            self._folders[key] = folder
            old = list(self._folders)[:-_MOST_KEPT]
        for each in old:
            self.discard(each)
        for name, file in named.items():
            with (folder / name).open("wb") as copy:
                shutil.copyfileobj(file.file, copy)
        return key

    def folder(self, key: str) -> Path | None:
        return self._folders.get(key)

    def discard(self, key: str) -> None:
        if folder := self._folders.pop(key, None):
            shutil.rmtree(folder, ignore_errors=True)


def station_files(folder: Path) -> list[Path]:
    """Files of our own there start with a dot, as no upload's name does."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _plain_name(name: str) -> str:
    """It names the station, so it is kept as far as it can mean no folder, home or pattern."""
    last = re.split(r"[/\\]", name)[-1][-60:]
    return re.sub(r"[^\w .()+,-]", "_", last).strip(". ") or "station"
