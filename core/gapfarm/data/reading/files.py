"""Opens a file by what it holds, whatever its name, and unpacks it if it is compressed."""

import gzip
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

from gapfarm.data import limits
from gapfarm.data.reading.arrow import read_parquet
from gapfarm.data.reading.netcdf import read_netcdf, read_netcdf_grid
from gapfarm.data.reading.table import TextTable
from gapfarm.data.reading.text import read_text
from gapfarm.data.reading.workbooks import read_workbook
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

    The separator, title rows and a row of units are found here; `numbers` parses the cells.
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
