"""Airport reports: cells that pack a value with its quality code, and rows that are summaries."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from gapfarm.data.reading.stamps import Stamps
from gapfarm.data.reading.table import Field, TextColumn, TextTable
from gapfarm.data.reading.vendors import Vendor, is_named

_SPECIAL = "^(FM-?16|SAOSP|SPECI)$"
"""The kinds of report that are made between the routine ones."""


def unpacked(table: TextTable, vendor: Vendor) -> TextTable:
    """A column for each thing that the vendor packs into one cell."""
    fields = tuple(new for field in table.fields for new in _parts(field, vendor))
    return replace(table, fields=fields, aside=table.without(fields).fields)


def _parts(field: Field, vendor: Vendor) -> Iterator[Field]:
    patterns = [p for name, p in vendor.packed.items() if is_named(field.name, name)]
    if not patterns:
        yield field
        return
    for group in re.compile(patterns[0]).groupindex:
        parts = TextColumn.of(pc.extract_regex(field.cells.texts, patterns[0]).field(group))
        part = group.removesuffix("flag").removesuffix("value").strip("_")
        name = f"{'F_' if group.endswith('flag') else ''}{field.name} {part}".strip()
        cells = TextColumn(parts.texts, parts.codes[field.cells.codes])
        yield replace(field, name=name, cells=cells, is_unpacked=True)


def observations(table: TextTable, stamps: Stamps) -> tuple[TextTable, Stamps]:
    """Leaves out the summaries of days and months that NOAA lists among one station's reports.

    Where reports of two kinds share a stamp the routine one stands, or else the first.
    """
    kind = next((f for f in table.fields if is_named(f.name, "report_type.*")), None)
    if kind is None:
        return table, stamps
    keep = ~kind.cells.matches("^SO[DM]$")
    if not keep.any():  # A download of summaries alone is a daily record.
        keep = kind.cells.matches("^SOD$") if kind.cells.matches("^SOD$").any() else ~keep
    rows = np.flatnonzero(keep)
    rows = rows[np.argsort(kind.cells.matches(_SPECIAL)[rows], kind="stable")]
    kinds = kind.cells.codes[rows]
    _, firsts, stamp = np.unique(stamps.wall_s[rows], return_index=True, return_inverse=True)
    rows = np.sort(rows[kinds == kinds[firsts][stamp]])
    table = table.take(rows)
    unused = [f for f in table.fields if not f.cells.matches(".").any()]
    return table.without([f for f in unused if re.match("(?i)daily|monthly", f.name)]), stamps.take(
        rows
    )
