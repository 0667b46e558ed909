"""Reads typed columns: a Parquet file, a DataFrame, or the variables of a NetCDF file."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gapfarm.data import limits
from gapfarm.data.reading.table import Field, TextColumn, TextTable
from gapfarm.errors import InputError
from gapfarm.imports import refused


def keep_pandas_out() -> None:
    """For a process that will be given no DataFrame, to save a third of its time and memory.

    Arrow imports pandas at its first conversion, only to learn its types. If that fails it does not
    try again, until it is asked for one of pandas's objects.
    """
    with refused("pandas"):
        pa.array([0]).to_numpy()


def from_arrow(columns: pa.Table) -> TextTable:
    """Typed columns go through text too, so that there is one reader. No digit is lost."""
    if not columns.num_rows:
        raise InputError("no readings found: the table is empty")
    fields = tuple(
        Field(name, "", TextColumn.of(column.cast(pa.string())), typed=column)
        for name, column in zip(columns.column_names, columns.columns, strict=True)
        if _holds_cells(column.type)
    )
    if not fields:
        raise InputError("no readings found: no column holds numbers, times or text")
    return TextTable(fields, np.arange(columns.num_rows) + 1)


def _holds_cells(kind: pa.DataType) -> bool:
    types = pa.types
    others = (types.is_nested, types.is_binary, types.is_large_binary, types.is_fixed_size_binary)
    return not any(test(kind) for test in others)


def read_parquet(content: bytes, room: int) -> TextTable:
    """A text that repeats is stored once, so the size that the file states is only a first test."""
    import pyarrow.parquet as pq

    stated = pq.read_metadata(pa.BufferReader(content))
    limits.check_table(stated.num_rows, stated.num_columns, room)
    groups = map(stated.row_group, range(stated.num_row_groups))
    chunks = [group.column(index) for group in groups for index in range(stated.num_columns)]
    limits.check_unpacked(sum(chunk.total_uncompressed_size for chunk in chunks), room)
    types = {f.name: f.type for f in stated.schema.to_arrow_schema() if _holds_cells(f.type)}
    names = list(types)
    # Arrow can keep repeated texts as a dictionary in every encoding but this one.
    expands = any("DELTA_BYTE_ARRAY" in chunk.encodings for chunk in chunks)
    batches, size = [], 0
    with pq.ParquetFile(
        pa.BufferReader(content), read_dictionary=None if expands else names
    ) as file:
        for batch in file.iter_batches(64 if expands else 2**16, columns=names):
            size += sum(map(_unpacked_size, batch.columns))
            limits.check_unpacked(size, room)
            batches.append(batch)
    table = pa.Table.from_batches(batches) if batches else pa.table({})
    return from_arrow(table.cast(pa.schema([(name, types[name]) for name in table.column_names])))


def _unpacked_size(column: pa.Array) -> int:
    if pa.types.is_dictionary(column.type) and pa.types.is_string(column.type.value_type):
        return pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0
    return column.nbytes
