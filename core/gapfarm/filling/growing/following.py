"""Reads what is new in a logger's files since the last run.

A logger may rotate its file: rename or compress it, and start a new one. So each file is known by
its content and not by its name, and a bookmark says how far it has been read.
"""

import gzip
import hashlib
import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import BinaryIO, cast

from gapfarm.data import limits
from gapfarm.errors import InputError, at
from gapfarm.filling.growing.lines import Batch, Lines
from gapfarm.forms import Form
from gapfarm.wording import argument

# --- Finding a logger's files, however they have been renamed.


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


def file_signature(path: Path) -> str:
    """It stays the same when a file is renamed, and changes when it is written to."""
    with suppress(OSError):
        found = path.stat()
        return f"{found.st_ino} {found.st_size} {found.st_mtime_ns}"
    return ""


def last_modified_ns(path: Path) -> int:
    return int(file_signature(path).rpartition(" ")[2] or 0)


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
    return {each for each in similar if last_modified_ns(each) >= since_ns}


def _but_for_digits(name: str, live: Path) -> str:
    """A pattern. The digits that the name shares with the live file's may name the station."""
    shared = live.stem
    if shared not in name:  # Both are named for a date, as st1_20250301.csv and st1_20250302.csv.
        alike = len(list(takewhile(bool, map(eq, name, live.name))))
        shared = re.sub(r"\d+$", "", re.sub(r"\d{4}[-_\d]*$", "", name[:alike]))
    before, same, after = name.partition(shared) if shared else ("", "", name)
    before, after = (re.sub(r"\d+", r"\\d+", re.escape(part)) for part in (before, after))
    return before + re.escape(same) + after


# --- Reading what is new in them.


_NOT_LINES = (b"\x1f\x8b", b"PK\x03\x04", b"PAR1", b"CDF", b"\x89HDF", b"\xff\xfe", b"\xfe\xff")

Place = tuple[Bookmark, str]
"""How far a file has been read, and the table that it goes on with."""


@dataclass
class FollowedFiles:
    """All its fields are stored between runs."""

    bookmarks: dict[str, Place] = field(default_factory=dict)
    """By path, the oldest file first."""
    done: dict[str, str] = field(default_factory=dict)
    """The paths of the files that have nothing left to read, by their `file_signature`."""
    modified_ns: int = 0
    """When the newest file was last written to."""

    def news(
        self, named: Sequence[Path], tables: dict[str, Lines], foreign: Collection[Path]
    ) -> dict[Path, Batch]:
        """What each file has gained, the oldest first. No `foreign` file is the logger's."""
        paths, former, done = self._files(named, foreign), self.bookmarks, self.done
        places, self.bookmarks, self.done, batches = list(former.values()), {}, {}, {}
        for path in paths:
            signature = file_signature(path)
            if (was := done.get(signature)) is not None:
                self.bookmarks |= {str(path): former[was]} if was in former else {}
            else:
                is_live = path == paths[-1] and path in named
                try:
                    batches[path] = batch = self._read(path, places, tables, is_live)
                except (*UNREADABLE, InputError) as error:
                    if path not in named:
                        continue
                    with at(path):
                        raise InputError(getattr(error, "strerror", None) or str(error)) from None
                if is_live and batch.unfinished:
                    continue
            self.done[signature] = str(path)
        self.modified_ns = max(map(last_modified_ns, paths))
        return batches

    def all_again(self, tables: dict[str, Lines]) -> Iterator[Batch]:
        """The files that are still there, each from its start."""
        for path, (mark, table) in self.bookmarks.items():
            with suppress(*UNREADABLE), opened(Path(path)) as file:
                batch = Batch(tables, table, is_live=path not in self.done.values())
                if mark.fits(file):
                    file.seek(0)
                    batch.take(file.read(limits.MAX_FILE_BYTES))
                    yield batch

    def _files(self, named: Sequence[Path], foreign: Collection[Path]) -> list[Path]:
        """The oldest first, and the named ones last."""
        beside = set(files_beside([*named, *map(Path, self.bookmarks)])) - set(foreign)
        unchanged = {p: self.done.get(file_signature(p)) for p in beside}
        found = rotated_by_name(named, beside) | set(filter(unchanged.get, beside))
        moved = {
            path: mark
            for path, (mark, _) in self.bookmarks.items()
            if unchanged.get(Path(path)) != path
            and not (Path(path) in named and mark.fits_at(Path(path)))
        }
        if moved or (self.modified_ns and not set(map(str, named)) <= self.bookmarks.keys()):
            lost = [mark for path, mark in moved.items() if path not in unchanged.values()]
            changed = [path for path in beside if not unchanged[path]]
            renamed = {path for path in changed if any(mark.fits_at(path) for mark in lost)}
            renamed |= {path for path in beside if unchanged[path] in moved}
            found |= renamed | rotated_since(self.modified_ns, named, renamed, changed)
        # Between a rename and the logger's next line, there may be no file under the name.
        there = [path for path in named if path.exists() or not (self.bookmarks and found)]
        parts = (found - set(named), there)
        return [path for part in parts for path in sorted(part, key=_age)]

    def _read(
        self, path: Path, places: list[Place], tables: dict[str, Lines], is_live: bool
    ) -> Batch:
        """From the furthest of the `places` that fits it, to which it adds its own."""
        with path.open("rb") if is_live else opened(path) as file:
            furthest = sorted(places, key=lambda place: -place[0].offset)
            mark, table = next((place for place in furthest if place[0].fits(file)), (None, None))
            start = mark.offset if mark else 0
            file.seek(start)
            room = limits.room_to_unpack(path.stat().st_size)
            limits.check(len(content := file.read(room + 1)), room, "bytes")
            if not start and content.startswith(_NOT_LINES):
                raise InputError(
                    f"{argument('append')} follows lines of plain text, in UTF-8 or Windows-1252, "
                    "and this is another kind of file"
                )
            # Some loggers write no header into the file that they start after a rotation.
            table = table or (places[-1][1] if places else None)
            batch = Batch(tables, table, is_live=is_live, from_start=not start)
            batch.take(content)
            if start or batch.readings:
                places.append((Bookmark.at(file, start + batch.size), str(batch.current)))
                self.bookmarks[str(path)] = places[-1]
        return batch


def _age(path: Path) -> tuple[int, str]:
    return last_modified_ns(path), path.name
