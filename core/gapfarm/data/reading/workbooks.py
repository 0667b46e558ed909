"""Finds the readings in an Excel workbook."""

import zipfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from io import BytesIO
from itertools import islice, repeat
from typing import Any

from gapfarm.data import limits
from gapfarm.data.reading.layout import HEAD_ROWS, Row, find_body, find_layout
from gapfarm.data.reading.names import time_role
from gapfarm.data.reading.rows import collect
from gapfarm.data.reading.table import TextTable

_TAG_BYTES = 128
"""What an XML tag takes of the file's room. Even the shortest becomes an object of Python's."""
_USUAL_COLUMNS = 100
"""Up to here, an empty cell that was formatted may head a column of remarks."""


def read_workbook(content: bytes, room: int, timed: bool) -> TextTable:
    import openpyxl

    with zipfile.ZipFile(BytesIO(content)) as archive:
        limits.check_unpacked(limits.zip_size(archive), room)
        limits.check(_count_tags(archive), room // _TAG_BYTES, "XML tags, for a file of this size")
    with closing(openpyxl.load_workbook(BytesIO(content), read_only=True, data_only=True)) as book:
        head_room = room // len(book.worksheets)  # The first rows of every sheet are read.
        sheets = {sheet.title: _sheet_rows(sheet, head_room, room) for sheet in book.worksheets}
        return _best_sheet(sheets, timed)


def _count_tags(archive: zipfile.ZipFile) -> int:
    tags = 0
    for member in archive.infolist():
        with archive.open(member) as file:
            while block := file.read(2**20):
                tags += block.count(b"<") - block.count(b"</")
    return tags


def _sheet_rows(sheet: Any, head_room: int, room: int) -> Iterator[Row]:
    """Each row is as wide as the widest so far.

    A sheet also lists empty cells that were only formatted, as far as column XFD and row 1,048,576.
    Those far to the right of all values, or below them, are left out.
    """
    sheet.reset_dimensions()  # Some programs state a wrong size.
    width = blank_rows = 0
    for number, row in enumerate(sheet.iter_rows(values_only=True), start=1):
        if row.count(None) == len(row):
            limits.check(number, limits.MAX_ROWS, "rows")
            blank_rows += 1
            continue
        if len(row) <= _USUAL_COLUMNS:
            width = max(width, len(row))
        elif row[width:].count(None) < len(row) - width:
            width = max(place for place, cell in enumerate(row, start=1) if cell is not None)
        limits.check_table(number, width, head_room if number <= HEAD_ROWS else room)
        yield from repeat((), blank_rows)
        blank_rows = 0
        cells = ["" if cell is None else str(cell) for cell in row[:width]]
        yield cells + [""] * (width - len(cells))


def _best_sheet(sheets: dict[str, Iterator[Row]], timed: bool) -> TextTable:
    """The first sheet with weather readings, or else with any readings."""
    heads = {title: list(islice(rows, HEAD_ROWS)) for title, rows in sheets.items()}
    doubts = {}
    for title, head in heads.items():
        if (body := find_body(head, timed)) and body.rows[0] > 0:
            layout = find_layout(head, timed)
            dated = time_role(layout.names[layout.stamp_column]) == "stamp"
            doubts[title] = (not layout.variables, 0 if dated else body.doubt, len(body.rows) < 2)
    title = min(doubts, key=doubts.__getitem__, default=next(iter(heads)))
    table = collect(find_layout(heads[title], timed), heads[title], sheets[title], separator=None)
    unread = [
        other for other in doubts if other != title and doubts[other][:2] == doubts[title][:2]
    ]
    about = [row for other, head in heads.items() if other not in (title, *unread) for row in head]
    notes = [f'only sheet "{title}" was read, not {", ".join(unread)}'] if unread else []
    return replace(table, preamble=(*table.preamble, (), *about), notes=(*table.notes, *notes))
