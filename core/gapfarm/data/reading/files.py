"""Opens text files, workbooks and Parquet files as a `TextTable`."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pyarrow as pa

from gapfarm.data import limits
from gapfarm.data.reading import text
from gapfarm.data.reading.layout import Layout, Row, find_body, find_layout
from gapfarm.data.reading.table import Field, TextColumn, TextTable
from gapfarm.errors import InputError
from gapfarm.wording import count

_CHUNK_ROWS = 4096
_NOT_READ = {
    b"\xd0\xcf\x11\xe0": "an old Excel workbook (.xls); save it as .xlsx or CSV",
    b"\x1f\x8b": "compressed; unpack it first",
    b"%PDF": "a PDF document; export the readings as CSV",
    b'"TOB': "a binary Campbell file; convert it to TOA5",
}


def read_table(path: Path) -> TextTable:
    """The header and the cells of any table of numbers, whether or not it has a time column.

    The separator, title rows and a row of units are found here; `numbers` parses the cells.
    """
    try:
        limits.check(path.stat().st_size, limits.MAX_FILE_BYTES, "bytes")
        with path.open("rb") as file:
            magic = file.read(4)
        for start, reason in _NOT_READ.items():
            if magic.startswith(start):
                raise InputError(f"the file is {reason}")
        return {b"PAR1": _parquet, b"PK\x03\x04": _workbook}.get(magic, _text)(path)
    except OSError as error:
        raise InputError(error.strerror or str(error)) from None


def _text(path: Path) -> TextTable:
    encodings = ["utf_8", "cp1252", "utf_16"]
    match = charset_normalizer.from_path(path, cp_isolation=encodings, threshold=10).best()
    if match is None:
        raise InputError("the file is not text in UTF-8, UTF-16 or Windows-1252")
    encoding, match = match.encoding, None  # The match holds the whole file in memory.
    with path.open(encoding=encoding, errors="replace") as file:
        limits.check(sum(1 for _ in file), limits.MAX_ROWS, "rows")
        file.seek(0)
        # A logger that loses power leaves NULs, and joined files keep their byte-order marks.
        lines = (line.replace("\0", "").lstrip("\ufeff") for line in file)
        separator, rows = text.split(lines)
        head = [[cell.strip() for cell in row] for row in islice(rows, text.HEAD_ROWS)]
        return _collect(_layout(head), head, rows, separator)


def _layout(head: Sequence[Row]) -> Layout:
    limits.check(max(map(len, head), default=0), limits.MAX_COLUMNS, "columns")
    if (body := find_body(head)) is None:
        raise InputError("no readings found: expected a header row, then a row for each time")
    return find_layout(head, body)


def _workbook(path: Path) -> TextTable:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        limits.check(unpacked, limits.MAX_FILE_BYTES, "bytes when unpacked")
        with (
            path.open("rb") as file,  # Given a path, openpyxl insists on its extension.
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
        ):
            return _best_sheet({sheet.title: _sheet_rows(sheet) for sheet in book.worksheets})
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError):
        raise InputError("not a readable .xlsx workbook; if it is an archive, unpack it") from None


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs state a wrong size.
    for row in sheet.iter_rows(values_only=True):
        yield ["" if cell is None else str(cell) for cell in row]


def _best_sheet(sheets: dict[str, Iterator[Row]]) -> TextTable:
    """The first sheet with weather readings, or else with any readings."""
    heads = {title: list(islice(rows, text.HEAD_ROWS)) for title, rows in sheets.items()}
    layouts, doubts = {}, {}
    for title, head in heads.items():
        if (body := find_body(head)) and body.rows[0] > 0:
            layouts[title] = _layout(head)
            doubts[title] = (not layouts[title].variables, body.doubt, len(body.rows) < 2)
    title = min(doubts, key=doubts.__getitem__, default=next(iter(heads)))
    table = _collect(layouts.get(title) or _layout(heads[title]), heads[title], sheets[title], None)
    unread = [
        other for other in layouts if other != title and doubts[other][:2] == doubts[title][:2]
    ]
    about = [
        " ".join(row)
        for other, head in heads.items()
        if other not in (title, *unread)
        for row in head
    ]
    notes = [f'only sheet "{title}" was read, not {", ".join(unread)}'] if unread else []
    return replace(
        table, preamble="\n".join([table.preamble, *about]), notes=(*table.notes, *notes)
    )


def _collect(
    layout: Layout, head: Sequence[Row], rest: Iterator[Row], separator: str | None
) -> TextTable:
    """Gathers the rows into columns, a chunk at a time, so that few cells are Python objects."""
    width, rows = len(layout.names), chain(head[layout.first_row :], rest)
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    misfits, length = [], 0
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        if set(map(len, chunk)) != {width}:
            for index, row in enumerate(chunk):
                # Where spaces separate the cells, we cannot tell which one a short row lacks.
                if any(map(str.strip, row[width:])) or (
                    separator == text.SPACES and 0 < len(row) < width
                ):
                    misfits.append(layout.first_row + length + index + 1)
                    chunk[index] = ()
        columns = zip_longest(*chunk, [""] * width, fillvalue="")
        for parts, cells in zip(chunks, columns, strict=False):
            parts.append(pa.array(cells[:-1], pa.string()))
        length += len(chunk)
        limits.check(length * width, limits.MAX_CELLS, "cells")
    fields = tuple(
        Field(name, unit, TextColumn.of(pa.chunked_array(chunks.pop(0))))
        for name, unit in zip(layout.names, layout.units, strict=True)
    )
    preamble = "\n".join(" ".join(row) for row in head[: layout.first_row])
    lines = np.arange(length) + layout.first_row + 1
    return TextTable(fields, lines, preamble, separator, _misfit_notes(misfits, length, width))


def _misfit_notes(lines: list[int], rows: int, width: int) -> tuple[str, ...]:
    if not lines:
        return ()
    place = f"first on line {lines[0]}"
    problem = f"{count(len(lines), 'row')}, {place}, without the header's {width} columns"
    if len(lines) > max(3, rows / 20) or 2 * len(lines) >= rows:
        raise InputError(f"{problem}; is the separator also used inside cells, as a decimal comma?")
    return (f"skipped {problem}",)


def _parquet(path: Path) -> TextTable:
    import pyarrow.parquet as pq

    try:
        size = pq.read_metadata(path)
        limits.check(size.num_rows, limits.MAX_ROWS, "rows")
        limits.check(size.num_rows * size.num_columns, limits.MAX_CELLS, "cells")
        with pq.ParquetFile(path) as file:
            return from_arrow(file.read())
    except pa.ArrowException as error:
        raise InputError(f"not a readable Parquet file: {error}") from None


def from_arrow(columns: pa.Table) -> TextTable:
    """Typed columns go through text too, so that there is one reader. No digit is lost."""
    if not columns.num_rows:
        raise InputError("no readings found: the table is empty")
    fields = tuple(
        Field(name, "", TextColumn.of(column.cast(pa.string())))
        for name, column in zip(columns.column_names, columns.columns, strict=True)
        if not (pa.types.is_nested(column.type) or pa.types.is_binary(column.type))
    )
    return TextTable(fields, np.arange(columns.num_rows) + 1)
