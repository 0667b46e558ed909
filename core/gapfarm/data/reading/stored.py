"""Changes a record that was read before, as a stored station was, to what is now asked of it."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gapfarm.data.read_options import ReadOptions
from gapfarm.data.reading import earlier_fills, metadata, sun_and_soil
from gapfarm.data.reading.clock import in_zone
from gapfarm.data.reading.columns import stated_unit
from gapfarm.data.reading.merge import UNIT_UNKNOWN
from gapfarm.data.reading.names import Meaning, own_name, written_unit
from gapfarm.data.reading.plausibility import Values, fits
from gapfarm.data.record import Column, Flag, Original, Record
from gapfarm.data.units import find_unit, fitting, units_of
from gapfarm.data.variables import STANDARD, SUN_AND_SOIL, kind_of
from gapfarm.errors import InputError, unknown


def as_stated(record: Record, options: ReadOptions) -> Record:
    """The record that its files would have given with these options."""
    record = _with_sun_and_soil(_without_earlier_fills(record))
    columns, options = dict(record.columns), options.for_each_depth(record.columns)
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
            columns[name] = _in_unit(columns[name], name, text, record.step_s)
    site, about_site = metadata.settled_site(record.site, options)
    record = replace(record, columns=columns, site=site, notes=(*record.notes, *about_site))
    if options.time_zone and (options.overrules("time_zone") or not record.time_zone):
        return in_zone(record, options.time_zone)
    return record


def variable_headed(record: Record, heading: str) -> str | None:
    """The variable of radiation or soil that was read from the column of this heading."""
    names = () if heading in record.columns else record.columns
    ours = (name for name in names if kind_of(name) in SUN_AND_SOIL)
    return next((name for name in ours if own_name(record.columns[name].source) == heading), None)


def under_headings(record: Record, wanted: Iterable[str]) -> Record:
    """Whoever asks for a column of radiation or soil by its heading gets it as the file has it.

    It is then no standard variable. Sweeps, bundles and growing files may all ask so.
    """
    for heading in wanted:
        if (name := variable_headed(record, heading)) is None:
            continue
        column = record.columns[name]
        fields = (field for each in record.originals for field in each.cells.schema)
        stated = next((f.metadata[b"unit"] for f in fields if f.name == column.source), b"")
        unit = stated.decode() or written_unit(column.source)
        columns = {other: each for other, each in record.columns.items() if other != name}
        columns[heading] = replace(column, source_unit=unit, conversion=None)
        originals = tuple(_read_as(each, name, heading) for each in record.originals)
        record = replace(record, columns=columns, originals=originals)
    return record


def as_learnt(record: Record, learnt: Iterable[tuple[str, str | None]]) -> Record:
    """With radiation and soil under the names, and in the units, in which they were once learnt.

    A model or an output that knows them only as the file's own numbers gets those again.
    """
    units = dict(learnt)
    record = under_headings(record, units)
    columns = dict(record.columns)
    for name, unit in units.items():
        column = columns.get(name)
        if not (column and column.conversion and kind_of(name) in SUN_AND_SOIL):
            continue
        known, standard = fitting(name, find_unit(unit or "")), units_of(name)[0]
        is_same = known is None or known.over(record.step_s) == column.conversion
        # Numbers of no stated unit that are in the standard one need no change.
        unchanged = (column.unit, column.source_unit, *[None] * (column.conversion == standard))
        if is_same and unit not in unchanged:
            columns[name] = replace(column, source_unit=unit, conversion=None)
    return replace(record, columns=columns)


def _read_as(original: Original, name: str, new_name: str) -> Original:
    fields = [
        field.with_metadata(field.metadata | {b"variable": new_name.encode()})
        if field.metadata[b"variable"].decode() == name
        else field
        for field in original.cells.schema
    ]
    cells = pa.Table.from_arrays(original.cells.columns, schema=pa.schema(fields))
    return replace(original, cells=cells)


def _in_unit(column: Column, name: str, text: str, step_s: int) -> Column:
    unit = stated_unit(name, text) if name in STANDARD else None
    unit = unit and unit.over(step_s)
    return replace(column, source_unit=unit.name if unit else text, conversion=unit)


def _with_sun_and_soil(record: Record) -> Record:
    """Databases of schema 0002 hold columns such as shortwave as plain numbers, with no unit."""
    columns = dict(record.columns)
    asked = " ".join(note for note in record.notes if note.startswith(UNIT_UNKNOWN))
    for name, column in record.columns.items():
        if column.conversion or kind_of(name) not in SUN_AND_SOIL or name in asked:
            continue
        found: Meaning | str | None = sun_and_soil.meaning(name, column.source_unit or "")
        values = Values(column.raw, record.times)
        if isinstance(found, Meaning) and kind_of(name) != "soil_temp":
            found = sun_and_soil.checked(name, found, values)
        elif isinstance(found, Meaning) and found.unit and not fits(found, found.unit, values):
            continue
        if isinstance(found, Meaning) and found.unit and column.source.strip() == name:
            columns[name] = _in_unit(column, name, found.unit.name, record.step_s)
    return replace(record, columns=columns)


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
