"""How large a record may be. Twenty years at one minute are 10.5 million rows."""

from gapfarm.errors import InputError

MAX_FILE_BYTES = 2 * 2**30
MAX_ROWS = 12_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 250_000_000
MAX_STEPS = 12_000_000
"""From the first stamp to the last, gaps included."""
MAX_PACKING = 500
"""How many times larger a file may become when unpacked. Real tables grow 5 to 50 times."""
ALWAYS_UNPACKED_BYTES = 64 * 2**20


def check(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise InputError(f"over the limit of {limit:,} {what}; read a part of the record")


def room_to_unpack(packed_bytes: int) -> int:
    """The most bytes that a compressed file of this size may hold."""
    return min(max(MAX_PACKING * packed_bytes, ALWAYS_UNPACKED_BYTES), MAX_FILE_BYTES)


def check_unpacked(size: int, room: int) -> None:
    check(size, room, "bytes when unpacked, for a file of this size")
