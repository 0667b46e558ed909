"""Finds the readings in an Excel workbook."""

import zipfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from io import BytesIO
from itertools import islice
from typing import Any

from gapfarm.data import limits
from gapfarm.data.reading.layout import HEAD_ROWS, Row, find_body, find_layout
from gapfarm.data.reading.names import time_role
from gapfarm.data.reading.rows import collect
from gapfarm.data.reading.table import TextTable


def read_workbook(content: bytes, room: int, timed: bool) -> TextTable:
    import openpyxl

    with zipfile.ZipFile(BytesIO(content)) as archive:
        limits.check_unpacked(sum(member.file_size for member in archive.infolist()), room)
    with closing(openpyxl.load_workbook(BytesIO(content), read_only=True, data_only=True)) as book:
        return _best_sheet({sheet.title: _sheet_rows(sheet) for sheet in book.worksheets}, timed)


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs state a wrong size.
    for row in sheet.iter_rows(values_only=True):
        yield ["" if cell is None else str(cell) for cell in row]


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
