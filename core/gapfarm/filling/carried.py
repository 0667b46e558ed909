"""The input's other columns, which come through a fill unchanged."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gapfarm.arrays import Ints
from gapfarm.data.reading import sun_and_soil
from gapfarm.data.reading.earlier_fills import NO_VARIABLE
from gapfarm.data.reading.names import meaning, written_unit
from gapfarm.data.record import Column, Record
from gapfarm.data.units import COMPASS, units_of
from gapfarm.data.variables import STANDARD

if TYPE_CHECKING:
    import pandas as pd

_INTEGER = r"^-?(0|[1-9]\d{0,14})$"
_NUMBER = r"^[-+]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)(e[-+]?\d+)?$|^[-+]?inf$"
"""Neither 007 nor a serial of twenty digits: they are names, which a number would spoil."""
_NOT_A_NUMBER = r"^(nan|na|#?n/a|null|-{2,}\.?-*)$"


@dataclass(frozen=True, eq=False)
class CarriedColumn:
    source: str
    """Its name in the input."""
    unit: str
    cells: pa.Array
    """One for each row of the record; null where the input has none."""
    is_text: bool
    """Whether the input states no types, as CSV does not. `cells` is then a dictionary array."""

    @classmethod
    def of_texts(cls, texts: Sequence[str]) -> "CarriedColumn":
        cells = pa.array([text or None for text in texts], pa.string()).dictionary_encode()
        return cls("", "", cells, is_text=True)

    @classmethod
    def throughout(cls, text: str, length: int) -> "CarriedColumn":
        """One of ours, about another. It has no `source`."""
        return cls("", "", pa.repeat(text, length).dictionary_encode(), is_text=True)

    def as_written(self) -> "pa.Array | pd.Series":
        """For CSV, where 1.50 and NAN stay just that."""
        return self.cells if self.is_text else self.typed()

    def typed(self) -> "pd.Series":
        """Numbers if every cell is a number or says that there is none, and else text."""
        import pandas as pd

        cells = self.cells
        if self.is_text:
            cells = _typed(cells.dictionary).take(cells.indices)
        whole = pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type)
        if whole and cells.null_count:
            kind = pd.BooleanDtype() if pa.types.is_boolean(cells.type) else pd.Int64Dtype()
            return cells.to_pandas(types_mapper=lambda _: kind)
        return cells.to_pandas()


def carried_columns(
    record: Record, filled: Collection[str], taken: Collection[str]
) -> dict[str, CarriedColumn]:
    """Every column but those of the `filled` variables, under a name that is not `taken`."""
    pieces = defaultdict(list)
    for original in record.originals:
        rows = np.searchsorted(record.times, original.times).clip(max=len(record) - 1)
        rows[record.times[rows] != original.times] = -1
        repeats: Counter[str] = Counter()
        for field, cells in zip(original.cells.schema, original.cells.columns, strict=True):
            if field.metadata[b"variable"].decode() not in filled:
                repeats[field.name] += 1
                pieces[field.name, repeats[field.name]].append((field, cells, rows))
    columns, used = {}, {name.casefold() for name in taken}
    for (source, _), found in pieces.items():
        column = _joined(source, found, len(record))
        if source or column.cells.null_count < len(record):  # a comma that ends each line is none
            name = source or "unnamed"
            while name.casefold() in used:
                name += "_input"
            used.add(name.casefold())
            columns[name] = column
            variable = found[0][0].metadata[b"variable"].decode()
            for suffix, text in _meaning(name, variable, record, filled).items():
                if (name + suffix).casefold() not in {source.casefold() for source, _ in pieces}:
                    columns[name + suffix] = CarriedColumn.throughout(text, len(record))
    return columns


def _meaning(name: str, variable: str, record: Record, filled: Collection[str]) -> dict[str, str]:
    """By suffix, what must be said of a column for it to be read back as the `variable` it was.

    Without its vendor's other columns, its heading alone may suggest another, or another unit.
    """
    words = meaning(name) or sun_and_soil.meaning(name)
    if variable not in STANDARD or variable not in record.columns:
        misleads = words and words.sure and words.variable not in filled
        return {"_variable": NO_VARIABLE} if misleads else {}
    column = record.columns[variable]
    if name == variable:
        return {"_unit": unit} if (unit := stated_unit(name, column)) else {}
    agrees = words and words.sure and (words.variable, words.unit) == (variable, column.conversion)
    if agrees or np.isnan(column.raw).all():
        return {}
    if column.increments is not None:  # How it counts may be known only from its vendor.
        return {"_variable": NO_VARIABLE}
    return {"_variable": variable, "_unit": column.source_unit or "unknown"}


def stated_unit(name: str, column: Column) -> str | None:
    """Under our own names, numbers would otherwise be read as being in standard units."""
    if name not in STANDARD:
        return column.source_unit if column.source_unit != written_unit(name) else None
    if column.conversion not in (units_of(name)[0], COMPASS):
        return column.source_unit or "unknown"
    return None


def _joined(source: str, pieces: Sequence[tuple[Any, Any, Ints]], length: int) -> CarriedColumn:
    """Where rows share a time, the first that has something in this column stands."""
    fields, arrays, rows = zip(*pieces, strict=True)
    is_text = any(field.metadata[b"kind"] == b"text" for field in fields)
    is_text = is_text or len({field.type for field in fields}) > 1
    if is_text:
        cells = pa.concat_arrays([each.cast(pa.string()).combine_chunks() for each in arrays])
        cells = pc.if_else(pc.equal(cells, ""), None, cells).dictionary_encode()
    else:
        cells = pa.concat_arrays([each.combine_chunks() for each in arrays])
    row = np.concatenate(rows)
    usable = np.flatnonzero(cells.is_valid().to_numpy(zero_copy_only=False) & (row >= 0))
    first = np.full(length, len(row))
    np.minimum.at(first, row[usable], usable)
    unit = fields[0].metadata[b"unit"].decode()
    return CarriedColumn(source, unit, cells.take(pa.array(first, mask=first == len(row))), is_text)


def _typed(texts: pa.Array) -> pa.Array:
    def all_match(cells: pa.Array, pattern: str) -> bool:
        return not pc.match_substring_regex(cells, pattern, ignore_case=True).false_count

    blank = pc.match_substring_regex(texts, _NOT_A_NUMBER, ignore_case=True)
    numbers = pc.if_else(blank, None, texts)
    if not all_match(numbers, _NUMBER):
        return texts
    whole = len(numbers.drop_null()) and all_match(numbers, _INTEGER)
    return numbers.cast(pa.int64() if whole else pa.float64())
