"""Reads what is new in a logger's files, and in those that they were before a rotation."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gapfarm.data import limits
from gapfarm.errors import InputError, at
from gapfarm.filling.growing import rotation
from gapfarm.filling.growing.lines import Batch, Lines
from gapfarm.filling.growing.rotation import Bookmark
from gapfarm.wording import argument

_NOT_LINES = (b"\x1f\x8b", b"PK\x03\x04", b"PAR1", b"CDF", b"\x89HDF", b"\xff\xfe", b"\xfe\xff")

Place = tuple[Bookmark, str]
"""How far a file has been read, and the table that it goes on with."""


@dataclass
class Followed:
    """All its fields are stored between runs."""

    bookmarks: dict[str, Place] = field(default_factory=dict)
    """By path, the oldest file first."""
    done: dict[str, str] = field(default_factory=dict)
    """The paths of the files that have nothing left to read, by their `rotation.signature`."""
    modified_ns: int = 0
    """When the newest file was last written to."""

    def news(
        self, named: Sequence[Path], tables: dict[str, Lines], foreign: Collection[Path]
    ) -> dict[Path, Batch]:
        """What each file has gained, the oldest first. No `foreign` file is the logger's."""
        paths, former, done = self._files(named, foreign), self.bookmarks, self.done
        places, self.bookmarks, self.done, batches = list(former.values()), {}, {}, {}
        for path in paths:
            signature = rotation.signature(path)
            if (was := done.get(signature)) is not None:
                self.bookmarks |= {str(path): former[was]} if was in former else {}
            else:
                is_live = path == paths[-1] and path in named
                try:
                    batches[path] = batch = self._read(path, places, tables, is_live)
                except (*rotation.UNREADABLE, InputError) as error:
                    if path not in named:
                        continue
                    with at(path):
                        raise InputError(getattr(error, "strerror", None) or str(error)) from None
                if is_live and batch.unfinished:
                    continue
            self.done[signature] = str(path)
        self.modified_ns = max(map(rotation.modified_ns, paths))
        return batches

    def all_again(self, tables: dict[str, Lines]) -> Iterator[Batch]:
        """The files that are still there, each from its start."""
        for path, (mark, table) in self.bookmarks.items():
            with suppress(*rotation.UNREADABLE), rotation.opened(Path(path)) as file:
                batch = Batch(tables, table, is_live=path not in self.done.values())
                if mark.fits(file):
                    file.seek(0)
                    batch.take(file.read(limits.MAX_FILE_BYTES))
                    yield batch

    def _files(self, named: Sequence[Path], foreign: Collection[Path]) -> list[Path]:
        """The oldest first, and the named ones last."""
        beside = set(rotation.files_beside([*named, *map(Path, self.bookmarks)])) - set(foreign)
        unchanged = {p: self.done.get(rotation.signature(p)) for p in beside}
        found = rotation.rotated_by_name(named, beside) | set(filter(unchanged.get, beside))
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
            found |= renamed | rotation.rotated_since(self.modified_ns, named, renamed, changed)
        # Between a rename and the logger's next line, there may be no file under the name.
        there = [path for path in named if path.exists() or not (self.bookmarks and found)]
        parts = (found - set(named), there)
        return [path for part in parts for path in sorted(part, key=_age)]

    def _read(
        self, path: Path, places: list[Place], tables: dict[str, Lines], is_live: bool
    ) -> Batch:
        """From the furthest of the `places` that fits it, to which it adds its own."""
        with path.open("rb") if is_live else rotation.opened(path) as file:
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
    return rotation.modified_ns(path), path.name
