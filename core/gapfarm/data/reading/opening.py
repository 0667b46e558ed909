"""Opens a station file, and hands it to the reader of its format.

The format is told from the content, whatever the file's name. A compressed file is unpacked first.
"""

import gzip
import re
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from io import BytesIO
from itertools import islice, repeat
from pathlib import Path
from typing import Any

from gapfarm.data import limits
from gapfarm.data.reading.layout import HEAD_ROWS, Row, collect_rows, find_body, find_layout
from gapfarm.data.reading.names import time_role
from gapfarm.data.reading.netcdf import read_netcdf, read_netcdf_grid
from gapfarm.data.reading.table import TextTable, read_parquet
from gapfarm.data.reading.text import read_text
from gapfarm.errors import InputError

_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
_NETCDF = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
_NOT_READ = {
    rb"\xd0\xcf\x11\xe0": "an old Excel workbook (.xls); save it as .xlsx or CSV",
    rb"(?s)PK.{28}mimetypeapplication/vnd.oasis": "an OpenDocument file; save it as .xlsx or CSV",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!|(?s:.{257})ustar[\0 ]": (
        "an archive of a kind that is not read; unpack it first"
    ),
    rb"%PDF": "a PDF document; export the readings as CSV",
    rb"GRIB(?s:...)[\1\2]": "in GRIB format; download it as NetCDF or CSV",
    rb'"TOB': "a binary Campbell file; convert it to TOA5",
    rb'(?i)\W{0,4}LOCATION"?[,;].*\s+"?DESIGN CONDITIONS': (
        "an EnergyPlus weather file (EPW), which is made for simulations and has its gaps "
        "filled already; download the station's observations as CSV"
    ),
}
_NO_TABLE = re.compile(
    r"/$|(^|/)(__MACOSX/|\.|(metadat|read_?me|leeme|licen[cs]e)[^/]*$)|\.(html?|pdf|xml|json|md)$",
    re.IGNORECASE,
)
"""What portals and desktops put into a zip beside the table."""


def read_table(path: Path, timed: bool = True) -> TextTable:
    """The header and the cells of a table of numbers, which has no time column unless `timed`.

    The separator, title rows and a row of units are found here; `cells` parses them.
    """
    [(content, room)] = _contents(path, only_one=True)
    return _table(content, room, timed)


def read_gridded_tables(path: Path) -> list[TextTable]:
    """Every table of a model's output, with a row for each point of a grid at each time."""
    tables = []
    for content, room in _contents(path, only_one=False):
        if content.startswith(_NETCDF):
            with _damaged("NetCDF file"):
                tables.append(read_netcdf_grid(content, room))
        else:
            tables.append(_table(content, room, timed=True))
    return tables


def _contents(path: Path, *, only_one: bool) -> list[tuple[bytes, int]]:
    """The file, or each that it packs, with its share of the room that `limits` gives the file."""
    try:
        limits.check(path.stat().st_size, limits.MAX_FILE_BYTES, "bytes")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(error.strerror or str(error)) from None
    room, contents = limits.room_to_unpack(len(content)), [content]
    if content.startswith(_GZIP):
        contents = [_from_gzip(content, room)]
    elif content.startswith(_ZIP) and not _is_workbook(content):
        _refuse_by_kind(content)
        contents = _from_zip(content, room, only_one)
    for each in contents:
        _refuse_by_kind(each)
    return [(each, room // len(contents)) for each in contents]


def _refuse_by_kind(content: bytes) -> None:
    for start, reason in _NOT_READ.items():
        if re.match(start, content[:4096]):
            raise InputError(f"the file is {reason}")


def _table(content: bytes, room: int, timed: bool) -> TextTable:
    if content.startswith(b"PAR1"):
        with _damaged("Parquet file"):
            return read_parquet(content, room)
    if content.startswith(_NETCDF):
        with _damaged("NetCDF file"):
            return read_netcdf(content, room)
    if content.startswith(_ZIP) and _is_workbook(content):
        with _damaged(".xlsx workbook"):
            return read_workbook(content, room, timed)
    if content.startswith((_GZIP, _ZIP)):
        raise InputError("the file is an archive inside an archive; unpack it first")
    return read_text(content, timed, room=room)


@contextmanager
def _damaged(kind: str) -> Iterator[None]:
    """Given damaged bytes, these libraries raise almost any type of error."""
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:
        cause = "".join(filter(str.isprintable, str(error).partition("\n")[0]))[:120]
        raise InputError(
            f"not a readable {kind} ({cause or type(error).__name__}); "
            "if it is damaged or incomplete, download or save it again"
        ) from None


def _is_workbook(content: bytes) -> bool:
    with _damaged(".xlsx workbook or zip archive"), zipfile.ZipFile(BytesIO(content)) as archive:
        return "[Content_Types].xml" in archive.namelist()


def _from_gzip(content: bytes, room: int) -> bytes:
    """A gzip file does not state its size reliably, so it is measured before it is kept."""
    with _damaged("gzip file"), gzip.open(BytesIO(content)) as file:
        limits.check_unpacked(file.seek(min(room, limits.MAX_FILE_BYTES) + 1), room)
        file.seek(0)
        return file.read()


def _from_zip(content: bytes, room: int, only_one: bool) -> list[bytes]:
    with _damaged("zip archive"), zipfile.ZipFile(BytesIO(content)) as archive:
        names = [name for name in archive.namelist() if not _NO_TABLE.search(name)]
        if not names:
            raise InputError("the zip archive holds no table")
        if only_one and len(names) > 1:
            listed = ", ".join(map(repr, names[:3])) + (", ..." if names[3:] else "")
            raise InputError(
                f"the zip archive holds {len(names)} files ({listed}); "
                "unpack it, and name those that you want"
            )
        limits.check_unpacked(limits.zip_size(archive), room)
        contents = []
        for name in names:
            with archive.open(name) as member:
                contents.append(member.read(archive.getinfo(name).file_size))
        return contents


# --- Excel workbooks.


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
    table = collect_rows(
        find_layout(heads[title], timed), heads[title], sheets[title], separator=None
    )
    unread = [
        other for other in doubts if other != title and doubts[other][:2] == doubts[title][:2]
    ]
    about = [row for other, head in heads.items() if other not in (title, *unread) for row in head]
    notes = [f'only sheet "{title}" was read, not {", ".join(unread)}'] if unread else []
    return replace(table, preamble=(*table.preamble, (), *about), notes=(*table.notes, *notes))
