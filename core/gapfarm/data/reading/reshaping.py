"""Reshapes tables that lack a row for each time and a column for each variable.

A long table lists its stations or its variables one below another. An airport's reports pack
several values into a cell, and mix summaries in with the observations.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gapfarm.arrays import Floats, Ints
from gapfarm.data import limits
from gapfarm.data.read_options import how_to_state
from gapfarm.data.reading.cells import is_marker, is_number
from gapfarm.data.reading.names import bare, meaning
from gapfarm.data.reading.stamps import Stamps
from gapfarm.data.reading.table import Field, TextColumn, TextTable, composed, fold
from gapfarm.data.reading.vendors import Vendor, is_named
from gapfarm.data.reading.vocabulary import (
    SERIES_NAMES,
    STATION_NAMES,
    UNIT_NAMES,
    VALUE_NAMES,
    VARIABLE_NAMES,
)
from gapfarm.data.units import find_unit
from gapfarm.errors import InputError, unknown
from gapfarm.wording import storable

# --- Long tables, with a row for each station, or for each variable, at each time.


def by_station(
    table: TextTable, stamps: Stamps, wanted: str | None = None
) -> dict[str | None, tuple[TextTable, Stamps]]:
    """Each station's rows, a column for each variable. The key is None where none is named.

    Of several stations, only the `wanted` one is given, if there is one.
    """
    field = _station_field(table, stamps)
    if field is None:
        return {None: _widened(table, stamps)}
    table, groups = table.set_aside(field), _groups(_unified(field, fold))
    if len(groups.keys() - {""}) <= 1:  # some files name the station on the first row only
        return {max(groups) or None: _widened(table, stamps)}
    groups = {storable(name) or "unnamed": rows for name, rows in groups.items()}
    if wanted is not None:
        if (name := {each.casefold(): each for each in groups}.get(wanted.casefold())) is None:
            raise InputError(unknown("station", wanted, groups))
        groups = {name: groups[name]}
    if len(groups) > limits.MAX_STATIONS:
        raise InputError(
            f"there are {len(groups):,} stations, and at most {limits.MAX_STATIONS:,} are read at "
            f"once; choose one with {how_to_state('station', next(iter(groups)))}"
        )
    return {name: _widened(table.take(rows), stamps.take(rows)) for name, rows in groups.items()}


def _unified(field: Field, plain: Callable[[str], str]) -> Field:
    """Texts that are the same once made plain all take the first one's spelling."""
    firsts: dict[str, str] = {}
    texts = [firsts.setdefault(plain(text), text) for text in field.cells.texts.to_pylist()]
    cells = TextColumn.of(pa.array(texts, pa.string()))
    return replace(field, cells=TextColumn(cells.texts, cells.codes[field.cells.codes]))


def _groups(field: Field) -> dict[str, Ints]:
    """The rows that hold each text."""
    order = np.argsort(field.cells.codes, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(field.cells.codes[order])) + 1)
    return {field.cells[rows[0]]: rows for rows in groups if len(rows)}


def _share_repeated(*keys: Floats | Ints) -> float:
    """The share of rows whose keys are all those of an earlier row."""
    order = np.lexsort(keys)
    repeats = np.all([np.diff(key[order]) == 0 for key in keys], axis=0)
    return float(repeats.sum() / max(len(order), 1))


def _is_text(field: Field) -> bool:
    return not any(is_number(text) or is_marker(text) for text in field.cells.sample())


def _station_field(table: TextTable, stamps: Stamps) -> Field | None:
    if named := [field for field in table.fields if bare(field.name) in STATION_NAMES]:
        return named[0]
    # Under any other name, it is the text that tells the rows of one time apart.
    pair = _variable_and_value(table)
    keys: list[Floats | Ints] = [stamps.wall_s, *([pair[0].cells.codes] if pair else [])]
    if _share_repeated(*keys) < 0.3:
        return None
    for field in filter(_is_text, table.fields):
        few = len(field.cells.texts) <= len(stamps.wall_s) / 2
        if few and _share_repeated(*keys, field.cells.codes) < 0.05:
            return field
    return None


def _variable_and_value(table: TextTable) -> tuple[Field, Field] | None:
    value = next((field for field in table.fields if bare(field.name) in VALUE_NAMES), None)
    if value is None:
        return None
    for field in table.fields:
        if bare(field.name) in SERIES_NAMES and any(" " in text for text in field.cells.sample()):
            return field, value
    named = [field for field in table.fields if bare(field.name) in VARIABLE_NAMES]
    texts = [field for field in table.fields if _is_text(field)]
    telling = [field for field in named + texts if any(map(meaning, field.cells.sample()))]
    return next(((field, value) for field in telling + named), None)


def _widened(table: TextTable, stamps: Stamps) -> tuple[TextTable, Stamps]:
    if (pair := _variable_and_value(table)) is None:
        return table, stamps
    import pandas as pd

    variable, value = _unified(pair[0], composed), pair[1]
    # A variable's second reading under one stamp gets a second row, as it would in a wide table.
    keys = pd.DataFrame({"time": stamps.wall_s, "offset": np.nan_to_num(stamps.offset_s)})
    keys["repeat"] = keys.groupby(["time", "offset", variable.cells.codes]).cumcount()
    wide_row = keys.groupby(["time", "offset", "repeat"], sort=False).ngroup().to_numpy()
    firsts = np.unique(wide_row, return_index=True)[1]
    limits.check(len(variable.cells.texts), limits.MAX_COLUMNS, "variables")
    limits.check(len(variable.cells.texts) * len(firsts), limits.MAX_CELLS, "cells")
    units = next((field for field in table.fields if bare(field.name) in UNIT_NAMES), None)
    others = [field for field in (*table.aside, *table.fields) if field not in (*pair, units)]
    # A height holds for every variable of one time, but a quality code for only one of them.
    common = [f for f in others if (f.cells.codes == f.cells.codes[firsts][wide_row]).all()]
    fields, aside = [], [field.take(firsts) for field in common]
    for name, rows in _groups(variable).items():
        source = np.full(len(firsts), -1)
        source[wide_row[rows]] = rows
        fields.append(Field(name, _one_unit(name, units, rows), value.cells.take(source)))
        aside += [
            replace(f.take(source), name=f"{name} {f.name}") for f in others if f not in common
        ]
    table = replace(table, fields=tuple(fields), lines=table.lines[firsts], aside=tuple(aside))
    return table, stamps.take(firsts)


def _one_unit(variable: str, units: Field | None, rows: Ints) -> str:
    found = [text for text in units.cells.take(rows).texts.to_pylist() if text] if units else []
    if len({find_unit(text) or text for text in found}) > 1:
        raise InputError(f'variable "{variable}" mixes the units {" and ".join(found)}')
    return next(iter(found), "")


# --- Airport reports: cells that pack a value with its quality code, and rows that are summaries.


_SPECIAL = "^(FM-?16|SAOSP|SPECI)$"
"""The kinds of report that are made between the routine ones."""


def unpacked_reports(table: TextTable, vendor: Vendor) -> TextTable:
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


def without_summaries(table: TextTable, stamps: Stamps) -> tuple[TextTable, Stamps]:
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
