"""The names of NumPy array types, and arrays as `.npz` bytes for the database and for bundles."""

import io
import struct
import zlib
from functools import lru_cache
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Bools: TypeAlias = NDArray[np.bool_]
Ints: TypeAlias = NDArray[np.int64]

_ZIP_MEMBER = struct.Struct("<8xH16xHH")
"""Of the header before a member of a zip: its compression, and the lengths of two texts."""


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
    """One flat, read-only array, of one of many thousands of like files.

    If it is the file's first, it is read where it lies. Opening a zip takes ten times as long.
    """
    is_deflated, name_length, extra_length = _ZIP_MEMBER.unpack_from(data)
    if data[_ZIP_MEMBER.size :][:name_length] != f"{name}.npy".encode():
        return unpack(data, name)[name]
    member = data[_ZIP_MEMBER.size + name_length + extra_length :]
    if is_deflated:
        member = zlib.decompressobj(-zlib.MAX_WBITS).decompress(member)
    start = 10 + int.from_bytes(member[8:10], "little")  # version 1.0, which `np.savez` writes
    return np.frombuffer(member, *_type_and_length(member[8:start]), start)


@lru_cache(maxsize=1024)
def _type_and_length(header: bytes) -> tuple[np.dtype[Any], int]:
    shape, _, dtype = np.lib.format.read_array_header_1_0(io.BytesIO(header))
    return dtype, prod(shape)
