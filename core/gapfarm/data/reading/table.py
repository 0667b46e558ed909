"""A file's cells as text, column by column, before anything is made of them."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gapfarm.arrays import Bools, Ints
from gapfarm.errors import InputError, unknown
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
