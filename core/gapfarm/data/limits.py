"""How large a record may be, and how much a small file may make gapfarm hold in memory.

Twenty years at one minute are 10.5 million rows. A file of a few kilobytes can describe as many, by
compression or by leaving things out, so each file also has its *room*: the most bytes that it may
stand for, which follows from its own size.
"""

import zipfile
from io import BytesIO

from gapfarm.errors import InputError

MAX_FILE_BYTES = 2 * 2**30
MAX_ROWS = 12_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 250_000_000
MAX_STATIONS = 5_000
"""Of one file at once. One station can be chosen from any number."""
MAX_STEPS = 12_000_000
"""From the first stamp to the last, gaps included."""
MAX_PACKING = 500
"""How many times larger a file may become when unpacked. Real tables grow 5 to 50 times."""
MAX_OWN_PACKING = 100
"""The same, for gapfarm's own bundles and archives."""
ALWAYS_UNPACKED_BYTES = 64 * 2**20
MAX_STEPS_FOR_A_ROW = 100
"""A long record must have a row for one step in so many."""

_CELL_BYTES, _ROW_BYTES = 8, 32
"""What a table takes of its file's room, however short or empty its cells are."""
_SHORT_STEPS, _SHORT_CELLS = 1_100_000, 5_000_000
"""A record within these is laid out in under 500 MB, however few its rows."""
_FEWEST_COLUMNS_COUNTED = 6
"""To fill two columns together, such as the wind's, takes nearly the memory of so many."""
_NPY_HEADER_BYTES = 2**14
"""NumPy reads no longer header."""
_ZIP_STARTS = (b"PK\3\4", b"PK\5\6")


def check(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise InputError(f"over the limit of {limit:,} {what}; read a part of the record")


def room_to_unpack(packed_bytes: int, packing: int = MAX_PACKING) -> int:
    """The most bytes that a file of this size may stand for."""
    return max(packing * packed_bytes, ALWAYS_UNPACKED_BYTES)


def check_unpacked(size: int, room: int) -> None:
    check(size, min(room, MAX_FILE_BYTES), "bytes when unpacked, for a file of this size")


def check_table(rows: int, columns: int, room: int) -> None:
    """Call it before the cells are read."""
    check(rows, MAX_ROWS, "rows")
    check(columns, MAX_COLUMNS, "columns")
    check(rows * columns, MAX_CELLS, "cells")
    most_rows = room // (_ROW_BYTES + columns * _CELL_BYTES)
    check(rows, most_rows, f"rows of {columns:,} columns, for a file of this size")


def check_cells(cells: int, room: int) -> None:
    """For text, where one line may hold any number of them, each a string of Python's."""
    check(cells, room // (2 * _CELL_BYTES), "cells, for a file of this size")


def check_gaps(steps: int, rows: int, columns: int, *, modelled: bool = False) -> None:
    """A step costs as much memory as a row, so a few rows may not stretch over millions.

    A cell that a model fills costs about 300 bytes, and one that is only laid out under 50.
    """
    is_short = steps <= _SHORT_STEPS and steps * columns <= _SHORT_CELLS
    if modelled and columns > 1:
        is_short = steps * max(columns, _FEWEST_COLUMNS_COUNTED) <= _SHORT_STEPS
    if not is_short and steps > MAX_STEPS_FOR_A_ROW * rows:
        raise InputError(
            f"the record has {rows:,} rows in {steps:,} steps, and one so long needs a row for at "
            f"least 1 step in {MAX_STEPS_FOR_A_ROW}; correct any wrong stamp, or use each stretch "
            "of readings by itself"
        )


def zip_size(archive: zipfile.ZipFile) -> int:
    """What its members unpack to."""
    members = archive.infolist()
    # Python unpacks bzip2 and LZMA without bound, whatever size a member states.
    if any(
        each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in members
    ):
        raise InputError("the zip is not compressed in the usual way (Deflate); unpack it first")
    return sum(each.file_size for each in members)


def room_left(data: bytes, room: int) -> int:
    """What is left of `room` once `data` is unpacked, if it is a zip. Negative if it does not fit.

    A saved model is an `.npz` whose arrays are the bytes of more `.npz` files, so these count too.
    """
    if not zipfile.is_zipfile(BytesIO(data)):
        return room
    with zipfile.ZipFile(BytesIO(data)) as archive:
        room -= zip_size(archive)
        for member in archive.infolist():
            if room < 0:
                break
            with archive.open(member) as file:
                start = file.read(_NPY_HEADER_BYTES)
                if any(signature in start for signature in _ZIP_STARTS):
                    room = room_left(start + file.read(member.file_size), room)
    return room
