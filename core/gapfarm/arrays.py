"""Array types, and their form as bytes."""

import io
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Bools: TypeAlias = NDArray[np.bool_]
Ints: TypeAlias = NDArray[np.int64]


def pack(*numbered: Any, **named: Any) -> bytes:
    """Arrays as the bytes of a compressed `.npz` file, with no pickles inside."""
    buffer = io.BytesIO()
    np.savez_compressed(buffer, *numbered, **named)
    return buffer.getvalue()


def pack_uncompressed(**named: Any) -> bytes:
    """For floats that would shrink by a tenth, and then take several times as long to read."""
    buffer = io.BytesIO()
    np.savez(buffer, **named)
    return buffer.getvalue()


def unpack(data: bytes, *only: str) -> dict[str, NDArray[Any]]:
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        return {name: archive[name] for name in only or archive}
