"""Gathers the rows below a header into the columns of a `TextTable`."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, takewhile, zip_longest
from operator import eq

import numpy as np
import pyarrow as pa

from gapfarm.data import limits
from gapfarm.data.reading.layout import Layout, Row
from gapfarm.data.reading.table import Field, TextColumn, TextTable
from gapfarm.errors import InputError
from gapfarm.wording import count

SPACES = " "
"""The separator of a file whose cells are set apart by any number of spaces."""

_CHUNK_ROWS = 4096


def collect(
    layout: Layout, head: Sequence[Row], rest: Iterator[Row], separator: str | None
) -> TextTable:
    """Takes the rows a chunk at a time, so that few cells are Python objects at once."""
    width, rows = len(layout.names), chain(head[layout.first_row :], rest)
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    misfits, length = [], 0
    notes: list[str] = []
    while not notes and (chunk := list(islice(rows, _CHUNK_ROWS))):
        first_line = layout.first_row + length + 1
        if separator != SPACES and (end := _another_header(chunk, layout)) is not None:
            chunk = chunk[:end]
            notes.append(
                f"a table with other columns starts on line {first_line + end}, and was not read; "
                "save it as a file of its own"
            )
        if set(map(len, chunk)) != {width}:
            whole = [row for row in chunk if len(row) == width]
            for index, row in enumerate(chunk):
                # Where spaces separate the cells, we cannot tell which one a short row lacks.
                broken = 0 < len(row) < width and (separator == SPACES or _is_cut_off(row, whole))
                if broken or any(map(str.strip, row[width:])):
                    misfits.append(first_line + index)
                    chunk[index] = ()
        columns = zip_longest(*chunk, [""] * width, fillvalue="")
        for parts, cells in zip(chunks, columns, strict=False):
            parts.append(pa.array(cells[:-1], pa.string()))
        length += len(chunk)
        limits.check(length, limits.MAX_ROWS, "rows")
        limits.check(length * width, limits.MAX_CELLS, "cells")
    notes += _misfit_notes(misfits, length, width)
    return as_table(layout, head, list(map(pa.chunked_array, chunks)), separator, notes)


def as_table(
    layout: Layout,
    head: Sequence[Row],
    columns: list[pa.ChunkedArray],
    separator: str | None,
    notes: Sequence[str] = (),
) -> TextTable:
    """Empties `columns` from the end, so the rest are freed before the stamps need their room."""
    lines = np.arange(len(columns[0])) + layout.first_row + 1
    cells = [TextColumn.of(columns.pop()) for _ in layout.names][::-1]
    fields = tuple(map(Field, layout.names, layout.units, cells))
    preamble = (*head[: layout.header_row], (), *head[layout.header_row + 1 : layout.first_row])
    return TextTable(fields, lines, preamble, separator, (*layout.notes, *notes))


def _is_cut_off(row: Row, whole: Sequence[Row]) -> bool:
    """Whether a short row ends in a number that lacks the decimals which its column always has."""
    if len(whole) < 20 or not re.fullmatch(r"-?\d+[.,]?", row[-1].strip()):
        return False
    return all(re.search(r"[.,]\d", other[len(row) - 1]) for other in whole[:200])


def _another_header(chunk: Sequence[Row], layout: Layout) -> int | None:
    """Where the header comes again with other names, as after a change of a logger's program."""
    column, name = layout.stamp_column, layout.header[layout.stamp_column]
    for index in [i for i, row in enumerate(chunk) if name and name in row[column : column + 1]]:
        # A header that was cut off while it was written is only a damaged line.
        again, header = ("\n".join(_filled(row)) for row in (chunk[index], layout.header))
        goes_on = all(len(row) == len(layout.names) for row in chunk[index + 1 :][:1])
        if again != header and not (goes_on and is_cut_from(again, header)):
            return index
    return None


def is_cut_from(line: str, header: str) -> bool:
    """Whether a line is the start of the header, with nothing or a reading after it."""
    alike = len(list(takewhile(bool, map(eq, line, header))))
    return re.match(r'$|"?(\d{4}|\d\d?[-/.]\d)', line[alike:]) is not None


def _filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def _misfit_notes(lines: list[int], rows: int, width: int) -> list[str]:
    if not lines:
        return []
    place = f"first on line {lines[0]}"
    problem = f"{count(len(lines), 'row')}, {place}, without the header's {width} columns"
    if len(lines) > max(3, rows / 20) or 2 * len(lines) >= rows:
        raise InputError(f"{problem}; is the separator also used inside cells, as a decimal comma?")
    return [f"skipped {problem}"]
