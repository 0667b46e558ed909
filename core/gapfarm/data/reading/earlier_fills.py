"""Reads an output of `fill` as the station that it was made from.

Its fills are gaps again, and its flagged readings come back with their flags. The columns in which
it describes its variables and its clock are used up here, so they are not carried into the next
output as if they were the user's own. docs/filling.md describes those columns.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from gapfarm.arrays import Bools
from gapfarm.data import timing
from gapfarm.data.read_options import ReadOptions, find_zone
from gapfarm.data.reading.cells import utc_offset
from gapfarm.data.reading.stamps import Stamps
from gapfarm.data.reading.table import Field, TextColumn, TextTable
from gapfarm.data.record import Column, Flag
from gapfarm.data.variables import STANDARD

OFFSET_COLUMN = "timestamp_offset"
"""In a format whose times have no zone, each stamp's UTC offset."""
ENDS_COLUMN = "timestamp_ends"
"""Names the variables whose values cover the step that ends at the stamp."""
SITE_COLUMN = "station_site"
"""Where the station is, if that is known."""
RECORD_COLUMNS = (OFFSET_COLUMN, ENDS_COLUMN, SITE_COLUMN)
SUFFIXES = ("_flag", "_lower", "_upper", "_reason", "_original", "_unit")
"""Of the columns about a variable."""
NO_VARIABLE = "none"
"""In a column `X_variable`, that X is no standard variable, whatever its heading suggests."""
NOTE = (
    "This file was filled before. Its fills are taken as gaps, so name any neighbours or reference "
    "again."
)

_FLAGS = "^(observed|suspect|shared|filled|rejected|empty|provisional|)$"


def written_by_fill(table: TextTable) -> dict[Field, dict[str, Field]]:
    """Each column that has flags like ours beside it, with the columns about it by suffix."""
    by_name, found = {field.name: field for field in table.fields}, {}
    for field in table.fields:
        about = {s: by_name[field.name + s] for s in SUFFIXES if field.name + s in by_name}
        # Agencies call their readings provisional too, but they have no column of originals.
        words = "observed|filled|rejected" + ("|provisional" if "_original" in about else "")
        if "_flag" in about and about["_flag"].cells.matches(f"^({words})$").any():
            found[field] = about
    return found


def with_own_clock(table: TextTable, stamps: Stamps, options: ReadOptions) -> Stamps:
    """The stamps with their offsets, and without those that only a fill made up.

    Filled with no time zone, the hour that spring skips was a gap. In the zone it does not exist.
    """
    if offsets := table.find(OFFSET_COLUMN):
        offsets_s = np.array(list(map(utc_offset, offsets.cells.texts.to_pylist())), float)
        offset_s = offsets_s[offsets.cells.codes]
        wall_s = stamps.wall_s + np.nan_to_num(offset_s - stamps.offset_s)  # They may be in UTC.
        stamps = replace(stamps, wall_s=wall_s, offset_s=offset_s)
    filled = written_by_fill(table)
    if not (filled and options.time_zone) or np.isfinite(stamps.offset_s).any():
        return stamps
    no_reading = np.all([_holds_no_reading(about) for about in filled.values()], axis=0)
    rows = np.flatnonzero(no_reading & np.isfinite(stamps.wall_s))
    wall_s = stamps.wall_s.copy()
    before, after = timing.offsets_of_stamps(
        wall_s[rows].astype(np.int64), find_zone(options.time_zone)
    )
    wall_s[rows[before < after]] = np.nan
    return replace(stamps, wall_s=wall_s)


def readings_only(table: TextTable) -> TextTable:
    """Each filled column holds the logger's readings again, and nothing in place of a fill."""
    changed: dict[Field, Field | None] = {}
    for field, about in written_by_fill(table).items():
        cells = field.cells
        originals = about["_original"].cells if "_original" in about else None
        texts = pa.concat_arrays([cells.texts, originals.texts if originals else pa.array([""])])
        instead = len(cells.texts) + (originals.codes if originals else 0)
        codes = np.where(_holds_no_reading(about), instead, cells.codes)
        unit = about["_unit"].cells[0] if "_unit" in about else field.unit
        changed[field] = replace(
            field, cells=TextColumn.of(texts.take(codes)), unit=unit, typed=None
        )
        changed |= {about[s]: None for s in ("_lower", "_upper", "_original") if s in about}
    fields = (changed.get(field, field) for field in table.fields)
    return replace(table, fields=tuple(field for field in fields if field))


def with_meanings(table: TextTable, options: ReadOptions) -> tuple[TextTable, ReadOptions]:
    """The columns that were only carried along are the variables that they were in the input."""
    columns, named = dict(options.columns), set(options.columns.values())
    for field, said in _meanings(table).items():
        table = table.without([said])
        if field.name not in named and said.cells[0] == NO_VARIABLE:
            table = table.set_aside(field)
        elif field.name not in named:
            columns.setdefault(said.cells[0], field.name)
    return table, options.model_copy(update={"columns": columns})


def _meanings(table: TextTable) -> dict[Field, Field]:
    by_name = {field.name: field for field in table.fields}
    pairs = ((field, by_name.get(f"{field.name}_variable")) for field in table.fields)
    return {
        field: said
        for field, said in pairs
        if said and (said.cells[0] == NO_VARIABLE or said.cells[0] in STANDARD)
    }


def notes(table: TextTable) -> list[str]:
    has_fills = any(_holds_no_reading(about).any() for about in written_by_fill(table).values())
    return [NOTE] if has_fills else []


def with_earlier_flags(columns: Mapping[str, Column], table: TextTable) -> dict[str, Column]:
    """What was rejected or suspect stays so, though the marks and neighbours that told are gone."""
    abouts = {field.name: about for field, about in written_by_fill(table).items()}
    flagged = dict(columns)
    for name, column in columns.items():
        if about := abouts.get(column.source):
            flags = _earlier_flags(about)
            if (cells := column.observed & (flags != Flag.OBSERVED)).any():
                flags = np.where(cells, flags, column.flags).astype(np.uint8)
                flagged[name] = replace(column, flags=flags, inherited=cells)
    return flagged


def own_columns(table: TextTable) -> list[Field]:
    """Those that `fill` added. A column of flags is the user's once it holds words of theirs."""
    own = [field for field in table.fields if field.name in RECORD_COLUMNS]
    for about in written_by_fill(table).values():
        own += about.values() if about["_flag"].cells.matches(_FLAGS).all() else []
    return own


def _holds_no_reading(about: Mapping[str, Field]) -> Bools:
    """A provisional cell may hold a reading, but then that is its original too."""
    words = "filled|rejected|empty" + ("|provisional" if "_original" in about else "")
    return about["_flag"].cells.matches(f"^({words})$")


def _earlier_flags(about: Mapping[str, Field]) -> np.ndarray:
    flags = np.zeros(len(about["_flag"].cells.codes), np.uint8)
    if reasons := about.get("_reason"):
        known = {flag.reason: flag for flag in Flag if flag > Flag.MISSING}
        texts = reasons.cells.texts.to_pylist()
        flags = np.array([known.get(text, Flag.OBSERVED) for text in texts])[reasons.cells.codes]
    # A suspect reading that the user had replaced is not given back to them.
    not_rejected = [flag for flag in Flag if flag == Flag.OBSERVED or flag.verdict == "suspect"]
    replaced = about["_flag"].cells.matches("^rejected$") & np.isin(flags, not_rejected)
    flags = np.where(about["_flag"].cells.matches("^shared$"), Flag.SHARED, flags)
    return np.where(replaced, Flag.FAILED_QC, flags)
