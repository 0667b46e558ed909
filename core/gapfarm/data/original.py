"""A file's columns as the file had them, which a fill gives back."""

from dataclasses import dataclass
from typing import Any

from gapfarm.arrays import Ints


@dataclass(frozen=True, eq=False)
class Original:
    times: Ints
    """Each row's, on the clock of `Record.times`. They may repeat, and come in any order."""
    cells: Any
    """An Arrow table of every column but the stamps.

    Each field's metadata has its `unit`, the `variable` that it was read as, and its `kind`:
    "typed" where the file states types, and else "text".
    """

    def cells_to_bytes(self) -> bytes:
        import pyarrow as pa  # slow, and the store imports this module for every command

        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, self.cells.schema) as writer:
            writer.write_table(self.cells)
        return sink.getvalue().to_pybytes()

    @classmethod
    def from_bytes(cls, times: Ints, cells: bytes) -> "Original":
        import pyarrow as pa

        return cls(times, pa.ipc.open_stream(cells).read_all())
