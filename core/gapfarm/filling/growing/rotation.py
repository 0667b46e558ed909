"""Finds a logger's files, however they have been renamed, and how far each has been read."""

import gzip
import hashlib
import re
import zlib
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import BinaryIO, cast

from gapfarm.forms import Form

UNREADABLE = (OSError, EOFError, zlib.error)
"""As when a file is removed, or is still being compressed."""

_HEAD_BYTES, _TAIL_BYTES = 2**12, 2**18
_MARK = r"[-_. (]+(\d[\dT:]*|old|bak|backup|prev|previous)\)?"
"""What a rotation adds to a name: a number, a part of a date, or a word."""


class Bookmark(Form):
    """A file is known by its content: a copy or a rename keeps that, and a rotation does not."""

    offset: int
    digest: str
    """Of the file's first bytes, and of the last before `offset`."""

    @classmethod
    def at(cls, file: BinaryIO, offset: int) -> "Bookmark":
        digest = hashlib.sha256()
        for start, size in ((0, _HEAD_BYTES), (max(offset - _TAIL_BYTES, 0), _TAIL_BYTES)):
            file.seek(start)
            digest.update(file.read(min(size, offset)))
        return cls(offset=offset, digest=digest.hexdigest())

    def fits(self, file: BinaryIO) -> bool:
        return self == Bookmark.at(file, self.offset)

    def fits_at(self, path: Path) -> bool:
        with suppress(*UNREADABLE), opened(path) as file:
            return self.fits(file)
        return False


def opened(path: Path) -> BinaryIO:
    return cast(BinaryIO, gzip.open(path)) if path.suffix == ".gz" else path.open("rb")


def signature(path: Path) -> str:
    """It stays the same when a file is renamed, and changes when it is written to."""
    with suppress(OSError):
        found = path.stat()
        return f"{found.st_ino} {found.st_size} {found.st_mtime_ns}"
    return ""


def modified_ns(path: Path) -> int:
    return int(signature(path).rpartition(" ")[2] or 0)


def files_beside(paths: Iterable[Path]) -> list[Path]:
    folders = {path.parent for path in paths}
    return [each for folder in folders for each in folder.glob("*") if each.is_file()]


def rotated_by_name(named: Sequence[Path], beside: Collection[Path]) -> set[Path]:
    """Such as ridge.dat.1 and ridge.dat.2.backup, which can only be ridge.dat's."""
    names = "|".join(re.escape(path.name) for path in named)
    return {each for each in beside if re.fullmatch(rf"({names})({_MARK})+(\.gz)?", each.name)}


def rotated_since(
    since_ns: int, named: Sequence[Path], renamed: Collection[Path], beside: Collection[Path]
) -> set[Path]:
    """The files that came and went since the last run, and so were never seen under their name.

    They are called as ridge_2.dat is, or as a file that was `renamed` is but for its digits.
    Those could be other stations' names too, so only the files written since then count.
    """
    patterns = [rf"{re.escape(p.stem)}({_MARK})+{re.escape(p.suffix)}(\.gz)?" for p in named]
    patterns += [_but_for_digits(path.name, named[-1]) for path in renamed]
    similar = (each for each in beside if re.fullmatch("|".join(patterns), each.name))
    return {each for each in similar if modified_ns(each) >= since_ns}


def _but_for_digits(name: str, live: Path) -> str:
    """A pattern. The digits that the name shares with the live file's may name the station."""
    shared = live.stem
    if shared not in name:  # Both are named for a date, as st1_20250301.csv and st1_20250302.csv.
        alike = len(list(takewhile(bool, map(eq, name, live.name))))
        shared = re.sub(r"\d+$", "", re.sub(r"\d{4}[-_\d]*$", "", name[:alike]))
    before, same, after = name.partition(shared) if shared else ("", "", name)
    before, after = (re.sub(r"\d+", r"\\d+", re.escape(part)) for part in (before, after))
    return before + re.escape(same) + after
