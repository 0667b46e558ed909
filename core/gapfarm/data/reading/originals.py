"""Keeps a table's cells as the file had them, so that a fill can give them back."""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gapfarm.data.reading.numbers import decimal_mark
from gapfarm.data.reading.table import Field, TextTable
from gapfarm.data.record import Column

_COMMA_NUMBER = r"^[-+]?(0?|[1-9]\d*|\d{1,3}(\.\d{3})+)(,\d+)?$"


def original_cells(table: TextTable, columns: Mapping[str, Column]) -> pa.Table:
    """`gapfarm.data.original.Original` describes the result."""
    variables = {column.source: name for name, column in columns.items()}
    mark = cache(lambda: None if table.separator == "," else decimal_mark(table))
    described, arrays = [], []
    for field in (*table.aside, *(field for field in table.fields if not field.is_unpacked)):
        cells = _texts(field, mark) if field.typed is None else field.typed
        about = {
            "unit": field.unit,
            "variable": "" if field in table.aside else variables.pop(field.name, ""),
            "kind": "text" if field.typed is None else "typed",
        }
        described.append(pa.field(field.name, cells.type, metadata=about))
        arrays.append(cells)
    return pa.Table.from_arrays(arrays, schema=pa.schema(described))


def _texts(field: Field, mark: Callable[[], str | None]) -> pa.Array:
    """A decimal comma becomes a point, which is the mark of every file that gapfarm writes."""
    texts = field.cells.texts
    if pc.match_substring(texts, ",").true_count and mark() == ",":
        pointed = pc.replace_substring(pc.replace_substring(texts, ".", ""), ",", ".")
        texts = pc.if_else(pc.match_substring_regex(texts, _COMMA_NUMBER), pointed, texts)
    narrowest = np.min_scalar_type(-len(texts))
    return pa.DictionaryArray.from_arrays(field.cells.codes.astype(narrowest), texts)
