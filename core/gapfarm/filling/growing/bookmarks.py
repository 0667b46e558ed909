"""How far a file has been read, and whether it is still that file."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from gapfarm.forms import Form

_HEAD_BYTES, _TAIL_BYTES = 2**12, 2**18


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

    def rest_of_rotated(self, path: Path) -> bytes:
        """What the file gained before it was renamed or copied within its folder."""
        for other in sorted(path.parent.glob("*")):
            with suppress(OSError):
                if other.is_file() and other.stat().st_size > self.offset:
                    with other.open("rb") as file:
                        if self.fits(file):
                            return file.read()
        return b""
