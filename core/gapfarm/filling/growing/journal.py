"""What is kept between runs, and the order of writes that lets the power fail at any moment.

A run replaces the end of the output in place. First it stores the new end in the state file, which
is replaced whole, and only then does it touch the output. So an end that was torn is put right by
the next run, and the bookmarks never get ahead of the rows.
"""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from glob import escape
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from gapfarm.data.series import Series
from gapfarm.errors import InputError
from gapfarm.files import replacing
from gapfarm.filling.growing.following import Bookmark
from gapfarm.filling.growing.recent import RecentLines
from gapfarm.filling.growing.rows import OutputLayout
from gapfarm.filling.inputs import Training

FORMAT = 2
LOCK_WAIT_S = 600

_STATE, _SERIES, _NEIGHBOURS = "state.json", "series.npz", "neighbours.npz"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError)


@dataclass(frozen=True)
class OutputEnd:
    """The output's last rows, as the latest run wrote them."""

    start: Bookmark
    text: str
    settled_until: float | None
    """The key of the last row before the first that is provisional."""
    former_size: int
    """The output's, before that run."""

    @property
    def content(self) -> bytes:
        return self.text.encode()

    def belongs_to(self, output: Path) -> bool:
        with output.open("rb") as file:
            longest = max(self.former_size, self.start.offset + len(self.content))
            return self.start.fits(file) and file.seek(0, os.SEEK_END) <= longest

    def write_to(self, output: Path) -> None:
        with output.open("r+b") as file:
            file.seek(self.start.offset)
            if (found := file.read()) != self.content:
                file.seek(self.start.offset)
                # Until the file is cut, blank lines cover what is left of a longer end.
                file.write(self.content.ljust(len(found), b"\n"))
                file.truncate(self.start.offset + len(self.content))
            os.fsync(file.fileno())  # A run that was killed may have left it unsynced.


@dataclass
class State:
    """What one run leaves for the next."""

    lines: dict[str, RecentLines] = field(default_factory=dict)
    """The station's under "", and each neighbour's under its name."""
    layout: OutputLayout | None = None
    end: OutputEnd | None = None
    most_readings: list[int] = field(default_factory=list)
    """For each column that a model sees, the most that the recent weeks have ever held."""
    format: int = FORMAT

    def __post_init__(self) -> None:
        self.training: Training | None = None
        """The weeks that a model learns from. They are stored beside the fields."""


_STATE_JSON = TypeAdapter(State)


class Journal:
    """Keeps the state file and the output in step."""

    def __init__(self, output: Path) -> None:
        self.output = output
        self.path = output.with_name(f"{output.name}.state")
        self._lock = output.with_name(f".{output.name}.lock")
        self.revisions = output.with_suffix(".revisions.csv")
        self.files = [output, self.path, output.with_name(f"{output.name}.json"), self.revisions]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """A second run waits its turn. The system frees the lock of a run that dies."""
        try:
            with FileLock(self._lock, timeout=LOCK_WAIT_S):
                for name in (path.name for path in self.files):
                    for draft in self.output.parent.glob(f".[0-9]*.{escape(name)}"):
                        if draft.name.removesuffix(name).strip(".").isdigit():
                            draft.unlink()
                yield
        except Timeout:
            raise InputError(
                f"another run has held {self.output} for {LOCK_WAIT_S // 60} minutes; "
                "let it end, or stop it"
            ) from None

    def recover(self) -> State:
        """Finish the latest run's writing. With no state that fits the output, start afresh."""
        try:
            with zipfile.ZipFile(self.path) as archive:
                stored = json.loads(archive.read(_STATE))
                series, neighbours = (
                    Series.from_bytes(archive.read(name)) if name in archive.namelist() else None
                    for name in (_SERIES, _NEIGHBOURS)
                )
            if stored["format"] > FORMAT:
                raise InputError(f"{self.path} was written by a later gapfarm; upgrade this one")
            state = _STATE_JSON.validate_python(_upgraded(stored))
            if state.end and state.end.belongs_to(self.output):
                state.end.write_to(self.output)
                state.training = Training(series, neighbours) if series else None
                return state
        except (FileNotFoundError, *_DAMAGE):
            pass
        return State()

    def begin(self, content: str) -> None:
        """Write the output whole. Until the first commit, it is as any other filled file."""
        self.path.unlink(missing_ok=True)
        with replacing(self.output) as draft:
            draft.write_bytes(content.encode())

    def commit(self, state: State) -> None:
        assert state.end is not None
        state.format, training = FORMAT, state.training
        with (
            replacing(self.path) as draft,
            zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            archive.writestr(_STATE, _STATE_JSON.dump_json(state))
            if training:
                archive.writestr(_SERIES, training.series.to_bytes())
            if training and training.neighbours:
                archive.writestr(_NEIGHBOURS, training.neighbours.to_bytes())
        state.end.write_to(self.output)

    def end(self, offset: int, text: str, settled_until: float | None) -> OutputEnd:
        """One that takes the place of all that the output has from `offset` on."""
        with self.output.open("rb") as file:
            return OutputEnd(
                Bookmark.at(file, offset), text, settled_until, file.seek(0, os.SEEK_END)
            )


def _upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """From format 1. It keeps its number, so that the next run writes its open rows anew."""
    if state["format"] == 1:
        state["end"]["text"] = state["end"]["settled"] + state["end"]["open"]
        for lines in state["lines"].values():
            lines["files"] = {"bookmarks": lines["bookmarks"]}
            for table in lines["tables"].values():
                table["rain"] = lines["rain"]
    return state
