"""A file's cells as text, column by column, before anything is made of them.

Every format is first read into a `TextTable`, so the later steps need not know whether a station
came as CSV, a workbook, Parquet or NetCDF.
"""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gapfarm.arrays import Bools, Ints
from gapfarm.data import limits
from gapfarm.errors import InputError, unknown
from gapfarm.imports import refused
from gapfarm.wording import storable


def fold(text: str) -> str:
    """Text without its case, accents and spare spaces."""
    if text.isascii():
        return " ".join(text.lower().split())
    letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return " ".join("".join(letters).casefold().split())


def composed(text: str) -> str:
    """Text with one way to write each accent, space and bracket."""
    return unicodedata.normalize("NFKC", text.replace("º", "°"))


def _loosely(name: str) -> str:
    return fold(name).replace(" ", "").replace("_", "")


@dataclass(frozen=True, eq=False)
class TextColumn:
    """A column. Loggers repeat themselves, so each distinct text is kept, and parsed, once."""

    texts: pa.Array
    codes: Ints

    @classmethod
    def of(cls, strings: pa.Array | pa.ChunkedArray) -> "TextColumn":
        strings = pc.utf8_trim_whitespace(strings.fill_null(""))
        encoded = strings.dictionary_encode()
        if isinstance(encoded, pa.ChunkedArray):
            encoded = encoded.combine_chunks()
        return cls(encoded.dictionary, encoded.indices.to_numpy())

    def __getitem__(self, row: int) -> str:
        return self.texts[int(self.codes[row])].as_py()

    def take(self, rows: Ints) -> "TextColumn":
        """The cells of these rows; row -1 gives an empty cell."""
        codes = pa.array(self.codes[rows], mask=rows < 0)
        return TextColumn.of(self.texts.take(codes))

    def matches(self, pattern: str) -> Bools:
        """The cells in which a regular expression finds something, in whatever case."""
        found = pc.match_substring_regex(self.texts, pattern, ignore_case=True)
        return found.to_numpy(zero_copy_only=False)[self.codes]

    def to_list(self) -> list[str]:
        return self.texts.take(self.codes).to_pylist()

    def sample(self) -> list[str]:
        """Up to 100 cells from all over the column."""
        rows = np.unique(np.linspace(0, len(self.codes) - 1, 100).astype(np.int64))
        return self.texts.take(self.codes[rows]).to_pylist()


@dataclass(frozen=True, eq=False)
class Field:
    """One column of a file: its heading and its cells."""

    name: str
    unit: str
    """What the file states apart from the name; empty where it states none."""
    cells: TextColumn
    description: str = ""
    """What the file says that the column is, as a NetCDF variable's standard name does."""
    typed: pa.ChunkedArray | None = None
    """The column itself, where the file states types."""
    is_unpacked: bool = False
    """Whether it is only a part of one of the file's columns."""

    def __post_init__(self) -> None:
        # Names and units go on into messages, reports and databases.
        object.__setattr__(self, "name", storable(self.name))
        object.__setattr__(self, "unit", storable(self.unit))

    @property
    def first_values(self) -> str:
        """Such as "12.1, 12.4, 12.9", by which a user can tell it from the other columns."""
        rows = np.flatnonzero(self.cells.matches("."))[:3]
        return ", ".join(self.cells[row][:30] for row in rows) or "empty"

    def take(self, rows: Ints) -> "Field":
        """The cells of these rows; row -1 gives an empty cell."""
        typed = None if self.typed is None else self.typed.take(pa.array(rows, mask=rows < 0))
        return replace(self, cells=self.cells.take(rows), typed=typed)


@dataclass(frozen=True, eq=False)
class TextTable:
    """A file's columns, and the rows above them."""

    fields: tuple[Field, ...]
    lines: Ints
    """Each row's line in the file."""
    preamble: tuple[Sequence[str], ...] = ()
    """The rows outside the table, in which the file describes itself."""
    separator: str | None = None
    notes: tuple[str, ...] = ()
    aside: tuple[Field, ...] = ()
    """Columns that nothing is read from, but that a fill gives back."""

    def take(self, rows: Ints) -> "TextTable":
        fields, aside = (tuple(f.take(rows) for f in each) for each in (self.fields, self.aside))
        return replace(self, fields=fields, lines=self.lines[rows], aside=aside)

    def set_aside(self, field: Field) -> "TextTable":
        return replace(self.without([field]), aside=(*self.aside, field))

    def without(self, fields: Sequence[Field]) -> "TextTable":
        return replace(self, fields=tuple(field for field in self.fields if field not in fields))

    def find(self, name: str) -> Field | None:
        """The column of this name, in whatever case, and with or without its spaces."""
        exact = [field for field in self.fields if field.name.strip() == name.strip()]
        loose = [field for field in self.fields if _loosely(field.name) == _loosely(name)]
        return next(iter(exact + loose), None)

    def named(self, name: str) -> Field:
        if field := self.find(name):
            return field
        raise InputError(unknown("column", name, (field.name.strip() for field in self.fields)))


# --- Typed columns: a Parquet file, a DataFrame, or the variables of a NetCDF file.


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
