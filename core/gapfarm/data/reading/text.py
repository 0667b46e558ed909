"""Cuts a text file into rows of cells, whatever separates them."""

import csv
import io
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from statistics import mode

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gapfarm.data import limits
from gapfarm.data.reading import smet
from gapfarm.data.reading.cells import is_stamp
from gapfarm.data.reading.layout import (
    HEAD_ROWS,
    NO_READINGS,
    SPACES,
    Body,
    Layout,
    Row,
    as_table,
    collect_rows,
    find_body,
    find_layout,
)
from gapfarm.data.reading.table import TextTable
from gapfarm.errors import InputError

_SEPARATORS = ("\t", ";", ",", "|", SPACES)
_WORD = re.compile(r"\S+(?: [AaPp][Mm]\b(?<=:\d\d ..))?")  # Keeps "1:30 PM" in one piece.
_TAIL_BYTES = 2**16
_ACCENTED_LINE = re.compile(rb"[\x80-\xff][^\n]*\n?")


def encoding_of(content: bytes) -> str:
    """Told from the top of a file, so that a damaged byte below the header costs only its cell."""
    accent = None if content.isascii() else _ACCENTED_LINE.search(content)
    top = content[: accent.end() + accent.end() % 2] if accent else content[:_TAIL_BYTES]
    encodings = ["utf_8", "cp1252", "utf_16"]
    matches = charset_normalizer.from_bytes(top, cp_isolation=encodings, threshold=10)
    # Bytes are never UTF-8 by chance, though a lone "−" may look less like prose than its garbling.
    if accent and any("utf_8" in each.could_be_from_charset for each in matches):
        return "utf_8"
    match = matches.best()
    if match is None and accent and b"\n" in content[: accent.start()]:
        return "utf_8"
    if match is None:
        raise InputError("the file is not text in UTF-8, UTF-16 or Windows-1252")
    return match.encoding


def read_header(content: bytes, encoding: str) -> tuple[str, Layout]:
    """The separator and the layout of a table of readings, whatever is wrong with its rows."""
    separator, rows = _split(_lines(content, encoding), timed=True)
    head = [[cell.strip() for cell in row] for row in rows]
    return separator, smet.layout_of(head) or find_layout(head, timed=True)


def read_text(
    content: bytes, timed: bool, encoding: str | None = None, room: int | None = None
) -> TextTable:
    """`room` is that of the compressed file which held `content`, if one did."""
    encoding = encoding or encoding_of(content)
    line_ends = content.count(b"\n") or content.count(b"\r")
    limits.check(line_ends, limits.MAX_ROWS, "rows")
    room = room or limits.room_to_unpack(len(content))
    limits.check_cells(max(content.count(each.encode()) for each in _SEPARATORS), room)
    separator, rows = _split(_lines(content, encoding), timed)
    head = [[cell.strip() for cell in row] for row in islice(rows, HEAD_ROWS)]
    smet_layout = smet.layout_of(head)
    layout = smet_layout or find_layout(head, timed)
    limits.check_table(line_ends, len(layout.names), room)
    if columns := _regular_columns(content, encoding, separator, layout, line_ends):
        return as_table(layout, head, columns, separator)
    half_written: list[Row] = []
    rows = chain(head[layout.first_row :], rows)
    if separator != SPACES and not content[-_TAIL_BYTES:].rstrip(b"\0").endswith((b"\n", b"\r")):
        rows = _whole_rows(rows, half_written)
    table = collect_rows(layout, head[: layout.first_row], rows, separator)
    table = smet.with_header(table) if smet_layout else table
    notes = ["the last line is only half written, and was left out"] if half_written else []
    return replace(table, notes=(*table.notes, *notes))


def _lines(content: bytes, encoding: str) -> Iterator[str]:
    """A logger that loses power leaves NULs, and joined files keep their byte-order marks."""
    for line in io.TextIOWrapper(io.BytesIO(content), encoding, errors="replace"):
        yield line.replace("\0", "").lstrip("\ufeff")


def _regular_columns(
    content: bytes, encoding: str, separator: str, layout: Layout, line_ends: int
) -> list[pa.ChunkedArray]:
    """Arrow's reading, many times quicker, of a file that has one whole row on every line.

    Any other file gives no columns, and is left to be read row by row.
    """
    if separator == SPACES or b"\0" in content or f'{separator} "'.encode() in content:
        return []
    names = [str(index) for index in range(len(layout.names))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                skip_rows=layout.first_row, column_names=names, encoding=encoding, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, ignore_empty_lines=False, newlines_in_values=True
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except (pa.ArrowInvalid, UnicodeError):
        return []
    lines = line_ends + (not content.endswith((b"\n", b"\r")))
    stamps, heading = table.column(layout.stamp_column), layout.header[layout.stamp_column]
    header_again = heading and pc.any(pc.ends_with(stamps, heading)).as_py()
    return table.columns if layout.first_row + len(table) == lines and not header_again else []


def _whole_rows(rows: Iterator[Row], half_written: list[Row]) -> Iterator[Row]:
    """All the rows, except that a last one with fewer cells than any other is set aside."""
    shortest, last = limits.MAX_COLUMNS + 1, next(rows)
    for row in rows:
        yield last
        shortest, last = min(shortest, len(last) or shortest), row
    if any(last) and len(last) < shortest <= limits.MAX_COLUMNS:
        half_written.append(last)
    else:
        yield last


def _split(lines: Iterator[str], timed: bool) -> tuple[str, Iterator[Row]]:
    """The separator, and every row."""
    head = list(islice(lines, HEAD_ROWS))
    if smet.SIGNATURE.match(next(filter(str.strip, head), "")):
        return SPACES, map(smet.cells, chain(head, lines))
    bodies = {
        separator: body
        for separator in _SEPARATORS
        if (body := find_body([cells_of(line, separator) for line in head], timed))
    }
    if not bodies:
        raise InputError(NO_READINGS)
    most = max(len(body.rows) for body in bodies.values())
    likely = [separator for separator, body in bodies.items() if 2 * len(body.rows) > most]
    separator = min(likely, key=lambda separator: bodies[separator].doubt)
    if separator == SPACES:
        return separator, chain(_aligned(head, bodies[SPACES]), map(_WORD.findall, lines))
    return separator, _delimited(chain(head, lines), separator)


def cells_of(line: str, separator: str) -> Row:
    if separator == SPACES:
        return _WORD.findall(line)
    cells = csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
    return [cell.strip(' "\n') for cell in next(cells, [])]


def _delimited(lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 0
    try:
        for row in reader:
            line += 1
            if reader.line_num > line:
                # Text may hold a line break, but not the rows that follow it.
                if any(
                    map(is_stamp, re.split(f"[\n{separator}]", "".join(row).partition("\n")[2]))
                ):
                    raise csv.Error
                yield from [()] * (reader.line_num - line)
                line = reader.line_num
            yield row
    except csv.Error:
        raise InputError(f"a quotation mark near line {max(line, 1)} is never closed") from None


def _aligned(head: Sequence[str], body: Body) -> Iterator[Row]:
    """Rows cut at spaces. A name may hold spaces or be absent, so names go by their position."""
    words = [list(_WORD.finditer(line)) for line in head]
    width = mode(len(words[row]) for row in body.rows)
    first = next(row for row in body.rows if len(words[row]) == width)
    edges = [word.end() for word in words[first]]
    fixed_width = len({words[row][-1].end() for row in body.rows}) == 1 and "  " in head[first]
    for index, line in enumerate(words):
        cells = [word[0] for word in line]
        if index >= first or len(cells) == width or index in body.rows:
            yield cells
        elif fixed_width:
            cells = [""] * width
            for word in line:
                column = min(bisect_left(edges, (word.start() + word.end()) / 2), width - 1)
                cells[column] = f"{cells[column]} {word[0]}".strip()
            yield cells
        elif len(cells) == width - 1 and ":" in "".join(
            w[0] for w in words[first][body.column + 1 :][:1]
        ):
            yield [*cells[: body.column + 1], "time", *cells[body.column + 1 :]]
        else:
            yield cells
