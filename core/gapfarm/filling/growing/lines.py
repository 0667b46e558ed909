"""Sorts the bytes of a logger's file into headers, readings and damaged lines.

Lines are held as text with a character for each byte, whatever their own encoding, so that no
byte can be refused here.
"""

import csv
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TypeAlias

import numpy as np

from gapfarm.arrays import Ints
from gapfarm.data.reading.cells import is_number, is_stamp
from gapfarm.data.reading.layout import HEAD_ROWS, is_cut_from
from gapfarm.data.reading.metadata import stated_zone
from gapfarm.data.reading.names import time_role
from gapfarm.data.reading.table import TextTable
from gapfarm.data.reading.text import cells_of, encoding_of, read_header, read_text
from gapfarm.data.reading.vendors import RainTotal
from gapfarm.errors import InputError

BYTES = "latin-1"

Line: TypeAlias = tuple[str, str]
"""The key of a table, and one of its readings."""

_FIRST_CELL = re.compile(r"[^,;\t|]*")
_OPEN_QUOTE = re.compile(r'(^|[,;\t|]) *"([^"]|"")*$')
_MOST_LINES_IN_A_CELL = 20


@dataclass
class Lines:
    """Those under one header."""

    header: list[str]
    header_starts: list[str]
    """The first cells by which the header's lines are told from readings."""
    readings: list[str] = field(default_factory=list)
    encoding: str | None = None
    """Fixed by the header and the first readings, if any of them is more than ASCII."""
    rain: RainTotal = "step"
    """A dry month hides a running total, so one that has shown itself is remembered."""
    headings: dict[str, str] = field(default_factory=dict)
    """Each standard variable's column. A sensor that later fails for weeks still is that sensor."""

    def table(self, readings: Sequence[str]) -> tuple[TextTable, Ints]:
        """With each reading's row in it, or -1."""
        lines = [line.rstrip("\r\n") for line in (*self.header, *readings)]
        table = read_text(_as_bytes(lines), timed=True, encoding=self.encoding)
        rows = (
            np.cumsum([1 + line.count("\n") for line in lines])[len(self.header) :] - table.lines[0]
        )
        return table, np.where((rows >= 0) & (rows < len(table.lines)), rows, -1)


@dataclass
class Batch:
    """What was taken from one file."""

    tables: dict[str, Lines]
    """Those known so far, by their columns. It gains any that begin in this file."""
    current: str | None
    """The table that the next line belongs to."""
    from_start: bool = True
    is_live: bool = False
    """Whether the logger may still be writing the file's last line."""
    readings: list[Line] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    size: int = 0
    """Of the bytes that are done with. A header waits for a reading, and a line for its end."""
    unfinished: str = ""
    """The last line, if it has no end."""

    def take(self, content: bytes) -> None:
        whole = content[: max(content.rfind(b"\n"), content.rfind(b"\r")) + 1]
        self.unfinished = _without_nuls(content[len(whole) :].decode(BYTES))
        ends, rows = zip((0, ""), *_rows(whole), strict=True)
        at = 1
        while at < len(rows):
            if self.current is None or (self.from_start and at == 1) or self._heads(rows[at]):
                length = self._header_length(rows[at : at + HEAD_ROWS])
                if length is None:
                    break
                at += length
            if self.is_reading(rows[at]):
                self.readings.append((str(self.current), rows[at]))
            elif rows[at].strip():
                self.damaged.append(rows[at])
            self.size, at = ends[at], at + 1

    @property
    def last_line(self) -> Line | None:
        """One that has all its cells, and will never get its end."""
        if self.is_live or not self.current or not self.is_reading(self.unfinished, whole=True):
            return None
        return self.current, self.unfinished

    def is_reading(self, row: str, *, whole: bool = False) -> bool:
        """Whether a row has the cells of the current table or, unless `whole`, some of them."""
        width, separator = _shape(str(self.current))
        if _is_unreadable(row) or self._heads(row):
            return False
        if row.count(separator) == width - 1 and separator != " ":
            return True
        cells = cells_of(row.replace("\n", " "), separator)
        return (width if whole else 2) <= len(cells) and not any(cells[width:])

    def _heads(self, row: str) -> bool:
        return row.startswith(tuple(self.tables[str(self.current)].header_starts))

    def _header_length(self, rows: Sequence[str]) -> int | None:
        """How many of these rows are a header, which makes its table current. None is too soon."""
        if self.current is None:
            return self._begin(rows)
        separator = _shape(self.current)[1]
        dated = (
            at
            for at, row in enumerate(rows)
            if self.is_reading(row, whole=True) and _has_a_time(cells_of(row, separator))
        )
        if (before := next(dated, None)) is not None:
            rows = [
                *self._without_remains(rows[:before]),
                rows[before],
                *(rows[at] for at in dated),
            ]
            if not any(rows[:before]):
                return 0
        try:
            return self._begin(rows)
        except InputError:
            return None if before is None and len(rows) < HEAD_ROWS else 0

    def _without_remains(self, rows: Sequence[str]) -> list[str]:
        """What is left of a header that was being written is no new header, and is made blank."""
        header = [line.rstrip("\r\n") for line in self.tables[str(self.current)].header]
        is_known = [any(is_cut_from(row, line) for line in header if line) for row in rows]
        # Whole lines stay if they are all there, or if they head new ones.
        stay = set(header) <= set(rows) or any(
            self._heads(row) and not known for row, known in zip(rows, is_known, strict=True)
        )
        return [
            row if not known or (stay and row in header) else ""
            for row, known in zip(rows, is_known, strict=True)
        ]

    def _begin(self, rows: Sequence[str]) -> int:
        rows = ["" if _is_unreadable(row) else row for row in rows]
        content = _as_bytes(rows)
        encoding = encoding_of(content)
        separator, layout = read_header(content, encoding)
        # The reader counts the lines within a cell as rows.
        starts = [0]
        for row in rows:
            starts.append(starts[-1] + 1 + row.count("\n"))
        length = sum(start <= layout.first_row for start in starts) - 1
        header = list(rows[:length])
        below = (cells_of(row, separator) for row in rows[length:])
        width = len(layout.names)
        heads_readings = any(_has_a_time(cells) and not any(cells[width:]) for cells in below)
        # A reading whose stamp is garbled is no header, whatever its letters spell.
        is_words = 2 * sum(map(is_number, layout.header)) < len(layout.header)
        if self.current and not (heads_readings and is_words and any(map(time_role, layout.names))):
            raise InputError("no header")
        preamble = [cells_of(line, separator) for line in header[: layout.header_row]]
        columns = list(zip(layout.names, layout.units, strict=True))
        self.current = json.dumps([columns, separator, str(stated_zone(preamble))])
        firsts = {_FIRST_CELL.findall(line)[0].rstrip() for line in header}
        telling = [each for each in sorted(firsts) if re.search("[A-Za-z]{2}", each)]
        telling = [each for each in telling if not rows[length].startswith(each)]
        fixed = None if content.isascii() else encoding
        self.tables.setdefault(self.current, Lines(header, telling, encoding=fixed))
        return length


@cache
def _shape(table: str) -> tuple[int, str]:
    """A table's width and separator, from the key that `Batch` gave it."""
    columns, separator, _ = json.loads(table)
    return len(columns), separator


def _is_unreadable(row: str) -> bool:
    """Whether it would keep a CSV reader from the rows after it."""
    return len(row) >= csv.field_size_limit() or _ends_in_quotes(row)


def _ends_in_quotes(row: str) -> bool:
    return bool(row.count('"') % 2 and _OPEN_QUOTE.search(row))


def _has_a_time(cells: Sequence[str]) -> bool:
    return any(map(is_stamp, cells[:16])) or "".join(cells[:1]).isdigit()


def _rows(content: bytes) -> Iterator[tuple[int, str]]:
    """Each row, after the offset of its end. A quoted note may take several lines.

    A line that was cut within quotes stays alone. At the end, which it is cannot yet be told.
    """
    lines = content.splitlines(keepends=True)
    texts = [_without_nuls(line.decode(BYTES).rstrip("\r\n")) for line in lines]
    at = end = 0
    while at < len(lines):
        stop = at + 1
        if _ends_in_quotes(texts[at]):
            closing = _closing_line(texts[stop : stop + _MOST_LINES_IN_A_CELL])
            if closing is None:
                return
            stop += closing
        end += sum(map(len, lines[at:stop]))
        yield end, "\n".join(texts[at:stop])
        at = stop


def _closing_line(following: Sequence[str]) -> int | None:
    """How many more lines a quoted cell takes: 0 if a row comes first, and None if nothing does."""
    for count, line in enumerate(following, start=1):
        if re.match(r'"?\d+[,;\t|]', line) or any(map(is_stamp, re.split(r'"?[,;\t|]"?|"', line))):
            return 0
        if line.count('"') % 2:
            return count if re.match(r'([^"]|"")*"($|[,;\t|])', line) else 0
    return None if len(following) < _MOST_LINES_IN_A_CELL else 0


def _without_nuls(line: str) -> str:
    """A power cut leaves a run of them, and what stands before it is a line that it cut short."""
    return line.rstrip("\0").rpartition("\0\0")[2].replace("\0", "")


def _as_bytes(lines: Sequence[str]) -> bytes:
    return "".join(line.rstrip("\r\n") + "\n" for line in lines).encode(BYTES)
