"""Applies reading options to a record that was read before, as a stored station was."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gapfarm.data.options import ReadOptions
from gapfarm.data.reading import earlier_fills
from gapfarm.data.reading.clock import in_zone
from gapfarm.data.reading.columns import stated_unit
from gapfarm.data.record import Column, Flag, Record
from gapfarm.data.variables import STANDARD
from gapfarm.errors import InputError, unknown


def as_stated(record: Record, options: ReadOptions) -> Record:
    """The record that its files would have given with these options."""
    record = _without_earlier_fills(record)
    columns = dict(record.columns)
    for name, heading in options.columns.items():
        is_another = name in columns and columns[name].source.strip() != heading.strip()
        if is_another and options.overrules("columns", name):
            raise InputError(
                f'the stored station has {name} from "{columns[name].source}"; '
                "to use another column, add the station again"
            )
    for name, text in options.units.items():
        overrules = options.overrules("units", name)
        if name not in columns and overrules:
            raise InputError(f"a unit is stated, but there is {unknown('variable', name, columns)}")
        if name in columns and (overrules or columns[name].source_unit is None):
            columns[name] = _in_unit(columns[name], name, text)
    record = replace(record, columns=columns)
    if options.time_zone and (options.overrules("time_zone") or not record.time_zone):
        return in_zone(record, options.time_zone)
    return record


def _in_unit(column: Column, name: str, text: str) -> Column:
    unit = stated_unit(name, text) if name in STANDARD else None
    return replace(column, source_unit=unit.name if unit else text, conversion=unit)


def _without_earlier_fills(record: Record) -> Record:
    """Databases of schema 0002 may hold a filled file whose fills were stored as readings."""
    if any(note.endswith(earlier_fills.NOTE) for note in record.notes):
        return record
    columns, notes = dict(record.columns), record.notes
    for original in record.originals:
        for name, column in columns.items():
            if (place := original.cells.schema.get_field_index(f"{column.source}_flag")) >= 0:
                flags = original.cells[place].cast(pa.string())
                is_fill = pc.is_in(flags, pa.array(["filled", "rejected"])).to_numpy()
                fills = np.isin(record.times, original.times[is_fill])
                columns[name] = column.flagged(fills, Flag.MISSING)
                notes = (*record.notes, earlier_fills.NOTE) if fills.any() else notes
    return replace(record, columns=columns, notes=notes)
