"""Array types, and their form as bytes."""

import io
import zipfile
from functools import lru_cache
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


def unpack_vector(data: bytes, name: str) -> NDArray[Any]:
    """One flat, read-only array. For thousands of like files, in a third of `unpack`'s time."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        member = archive.read(f"{name}.npy")
    start = 10 + int.from_bytes(member[8:10], "little")  # version 1.0, which `np.savez` writes
    return np.frombuffer(member, _dtype(member[8:start]), offset=start)


@lru_cache
def _dtype(header: bytes) -> np.dtype[Any]:
    return np.lib.format.read_array_header_1_0(io.BytesIO(header))[2]
