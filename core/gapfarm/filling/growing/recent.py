"""The last weeks of a station's lines, kept as its files had them.

They are the context of each fill, and outlast a rotation. The ordinary reader makes the record of
them, so a rain counter or a repeated hour is read across runs as it is within one file.
"""

import io
import json
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gapfarm.arrays import Floats
from gapfarm.data import limits, timing
from gapfarm.data.options import DateOrder, ReadOptions
from gapfarm.data.reading import only_station
from gapfarm.data.reading.layout import HEAD_ROWS
from gapfarm.data.reading.merge import merge
from gapfarm.data.reading.parts import FileReadings, read_parts
from gapfarm.data.reading.preamble import stated_zone
from gapfarm.data.reading.stamps import read_stamps
from gapfarm.data.reading.text import read_text
from gapfarm.data.reading.vendors import RainTotal, recognise
from gapfarm.data.record import Record
from gapfarm.durations import DAY_S
from gapfarm.errors import InputError, at
from gapfarm.filling.growing.bookmarks import Bookmark
from gapfarm.wording import argument, count

BYTES = "latin-1"
"""Lines are held as text with a character for each byte, whatever their own encoding."""
FEWEST_ROWS = 500
"""So many are kept however old they are, for a daily record or a neighbour that has stopped."""

_LEAP_S = 7 * DAY_S
_ROWS_AFTER_A_LEAP = 3
_NOT_LINES = (b"\x1f\x8b", b"PK\x03\x04", b"PAR1", b"CDF", b"\x89HDF", b"\xff\xfe", b"\xfe\xff")
_FIRST_CELL = re.compile(r"[^,;\t|]*")


@dataclass
class Lines:
    """Those under one header."""

    header: list[str]
    header_starts: list[str]
    """The first cells by which the header's lines are told from readings."""
    readings: list[str] = field(default_factory=list)


@dataclass
class RecentLines:
    """All its fields are stored between runs."""

    tables: dict[str, Lines] = field(default_factory=dict)
    """By their columns, since a logger's program can change."""
    bookmarks: dict[str, tuple[Bookmark, str]] = field(default_factory=dict)
    """By path, each with the table that the file continues."""
    since_s: int | None = None
    """Earlier rows are forgotten. This is on the files' clock."""
    date_order: DateOrder | None = None
    rain: RainTotal = "step"
    """With the order, what a few weeks may not show: a dry month hides a running total."""

    def __post_init__(self) -> None:
        self.notes: list[str] = []
        self.arrived_s: Floats = np.empty(0)
        """The stamps of this run's new lines, once `record` has read them."""
        self._known = {line for table in self.tables.values() for line in table.readings}
        self._new: set[str] = set()
        self._read_again = False
        self._stamps: dict[str, Floats] = {}

    @property
    def has_news(self) -> bool:
        return bool(self._new)

    def read_files(self, paths: Sequence[Path]) -> None:
        """A file that is no longer named, such as yesterday's, is first read to its end."""
        for name in sorted(self.bookmarks.keys() - set(map(str, paths))):
            mark, table = self.bookmarks.pop(name)
            self._take(mark.rest_of_rotated(Path(name)), table)
        for path in paths:
            with at(path):
                try:
                    with path.open("rb") as file:
                        self._read(file, path)
                except OSError as error:
                    raise InputError(error.strerror or str(error)) from None

    def read_csv(self, text: str) -> None:
        self._read_again = True
        self._take(text.encode(), None)

    def _read(self, file: BinaryIO, path: Path) -> None:
        mark, table = self.bookmarks.get(str(path), (None, None))
        start = mark.offset if mark and mark.fits(file) else 0
        if mark and not start:
            self.notes.append(f"{path.name} was rotated or rewritten, so it is read from its start")
            self._take(mark.rest_of_rotated(path), table)
        self._read_again |= not start
        limits.check(file.seek(0, io.SEEK_END) - start, limits.MAX_FILE_BYTES, "bytes")
        file.seek(start)
        content = file.read()
        if not start and content.startswith(_NOT_LINES):
            raise InputError(
                f"{argument('append')} follows lines of plain text, in UTF-8 or Windows-1252, "
                "and this is another kind of file"
            )
        size, table = self._take(content, table, is_whole=not start)
        if size and table:
            self.bookmarks[str(path)] = Bookmark.at(file, start + size), table
        elif not start:
            self.notes.append(f"{path.name} has no readings yet")

    def _take(
        self, content: bytes, table: str | None, *, is_whole: bool = False
    ) -> tuple[int, str | None]:
        """How many bytes were taken, and the table that they end in.

        A line that has no end yet is left for the next run, and so is a header with no readings.
        """
        lines = [line.decode(BYTES) for line in content.splitlines(keepends=True)]
        if lines and not lines[-1].endswith(("\n", "\r")):
            lines.pop()
        first = 0
        while first < len(lines):
            head = lines[first : first + HEAD_ROWS]
            if table is None or (is_whole and not first) or self._heads(table, head[0]):
                if (found := self._table_of(head, table)) is not None:
                    table, first = found[0], first + found[1]
                elif table is None or (is_whole and not first) or len(head) < HEAD_ROWS:
                    break
            later = range(first + 1, len(lines))
            stop = next((i for i in later if self._heads(table, lines[i])), len(lines))
            self._add(self.tables[table], lines[first:stop])
            first = stop
        return sum(map(len, lines[:first])), table

    def _heads(self, table: str, line: str) -> bool:
        return line.lstrip("\0").startswith(tuple(self.tables[table].header_starts))

    def _table_of(self, lines: list[str], former: str | None) -> tuple[str, int] | None:
        """The table that begins here, and how many lines its header takes."""
        try:
            columns, length = _header_of(lines)
        except InputError:
            if former is None and not self.tables:
                raise
            header = self.tables[former].header if former else []
            try:  # Some loggers write no header into the file that they start after a rotation.
                goes_on = _header_of(header + lines) == (former, len(header))
            except InputError:
                return None
            return (former, 0) if former and goes_on else None
        starts = {_FIRST_CELL.findall(line)[0].rstrip() for line in lines[:length]}
        telling = [each for each in sorted(starts) if re.search("[A-Za-z]{2}", each)]
        telling = [each for each in telling if not lines[length].startswith(each)]
        self.tables.setdefault(columns, Lines(lines[:length], telling))
        return columns, length

    def _add(self, table: Lines, lines: list[str]) -> None:
        for line in lines:
            line = line.replace("\0", "").rstrip("\r\n")
            if line.strip() and line not in self._known:
                table.readings.append(line)
                self._known.add(line)
                self._new.add(line)

    def record(self, options: ReadOptions) -> Record:
        if not self._known:
            raise InputError("there are no readings yet")
        options = options.model_copy(update={"date_order": options.date_order or self.date_order})
        stations: dict[str, list[FileReadings]] = {}
        for name, part in self._parts(options):
            if "rain" in part.columns and self.rain == "step":
                self.rain = part.rain
            stations.setdefault(name or "", []).append(part)
        parts = only_station(stations) if len(stations.keys() - {""}) > 1 else _joined(stations)
        record = merge([replace(part, rain=self.rain) for part in parts], options)
        return replace(record, notes=(*self.notes, *record.notes))

    def _parts(self, options: ReadOptions) -> Iterator[tuple[str | None, FileReadings]]:
        read, arrived = {}, []
        for columns, lines in self.tables.items():
            # Power that failed within a quoted cell would join all later lines to it.
            whole = ["" if line.count('"') % 2 else line for line in lines.readings]
            if any(whole):
                table = read_text(_as_bytes(lines.header, "\n".join([*whole, ""])), timed=True)
                stamps = read_stamps(table, recognise(table), options)
                self.date_order = self.date_order or stamps.order
                self._stamps[columns] = np.full(len(whole), np.nan)
                self._stamps[columns][table.lines - len(lines.header) - 1] = stamps.wall_s
                arrived.append(self._stamps[columns][[line in self._new for line in whole]])
                self.notes += _damage_notes(lines.readings, self._stamps[columns])
                read[columns] = table, stamps.wall_s
        if not read:
            raise InputError("every line has a quotation mark that is never closed")
        since_s = -np.inf if self.since_s is None else self.since_s
        until_s = self._believed_until(np.concatenate([*self._stamps.values()]), since_s)
        arrived_s = np.concatenate(arrived)
        # What a file that is read again has of forgotten weeks is no news.
        earliest_s = since_s if self._read_again else -np.inf
        self.arrived_s = arrived_s[(earliest_s <= arrived_s) & (arrived_s <= until_s)]
        for table, wall_s in read.values():
            if len(rows := np.flatnonzero((since_s <= wall_s) & (wall_s <= until_s))):
                recent = replace(table.take(rows), notes=())
                # A timer cannot ask for the time zone. The hour's first pass is settled by now.
                yield from read_parts(recent, options, refuses_repeated_hour=False).items()

    def _believed_until(self, wall_s: Floats, since_s: float) -> float:
        """A wrong stamp far ahead would settle every row up to it, so it waits for others."""
        times = np.unique(wall_s[wall_s >= since_s]).astype(np.int64)
        if not len(times):
            raise InputError("no line has a time that can be read; write it like 2024-01-31 13:00")
        leaps = np.flatnonzero(np.diff(times) > max(_LEAP_S, 3 * timing.median_step(times))) + 1
        for first in leaps[::-1]:
            after = times[first:]
            is_to_come = after[0] > time.time() + DAY_S and np.ptp(after) < DAY_S
            if len(after) >= _ROWS_AFTER_A_LEAP and not is_to_come:
                break
            self.notes.append(
                f"the clock leaps to {as_stamp(after[0])}; such rows wait until more bear it out"
            )
            times = times[:first]
        return float(times[-1])

    def forget_before(self, wall_s: int, record: Record) -> None:
        """`record` is what these lines were just read as."""
        stamps = record.file_stamps.astype(np.int64)
        self.since_s = int(max(stamps[0], min(wall_s, stamps[-FEWEST_ROWS:][0])))
        for columns, lines in self.tables.items():
            kept = np.flatnonzero(self._stamps.get(columns, np.empty(0)) >= self.since_s)
            lines.readings = [lines.readings[row] for row in kept]


def as_stamp(wall_s: float) -> str:
    return str(np.datetime64(int(wall_s), "s")).replace("T", " ")


def _joined(stations: dict[str, list[FileReadings]]) -> list[FileReadings]:
    return [part for parts in stations.values() for part in parts]


def _header_of(lines: list[str]) -> tuple[str, int]:
    """What tells the table at the start of `lines` from others, and its header's lines."""
    table = read_text(_as_bytes(lines), timed=True)
    columns = [(each.name, each.unit) for each in table.fields]
    about = [columns, table.separator, str(stated_zone(table.preamble))]
    return json.dumps(about), int(table.lines[0]) - 1


def _as_bytes(lines: list[str], more: str = "") -> bytes:
    return "".join([*(line.rstrip("\r\n") + "\n" for line in lines), more]).encode(BYTES)


def _damage_notes(lines: list[str], wall_s: Floats) -> list[str]:
    if not len(rows := np.flatnonzero(np.isnan(wall_s))):
        return []
    example = "".join(filter(str.isprintable, lines[rows[0]][:60]))
    return [f"skipped {count(len(rows), 'line')} that cannot be read, such as: {example}"]
