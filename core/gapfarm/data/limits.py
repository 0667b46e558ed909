"""How large a record may be. Twenty years at one minute are 10.5 million rows."""

from gapfarm.errors import InputError

MAX_FILE_BYTES = 2 * 2**30
MAX_ROWS = 12_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 250_000_000
MAX_STEPS = 12_000_000
"""From the first stamp to the last, gaps included."""


def check(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise InputError(f"over the limit of {limit:,} {what}; read a part of the record")
