"""Makes a table's numeric columns into a record's: named, with units, and without sentinels."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from gapfarm.arrays import Bools, Floats
from gapfarm.data.options import ReadOptions
from gapfarm.data.reading.matching import Match, match_variables
from gapfarm.data.reading.names import bare, own_name, time_role, written_unit
from gapfarm.data.reading.numbers import Numbers, decimal_mark, read_numbers
from gapfarm.data.reading.table import Field, TextTable, fold
from gapfarm.data.reading.vendors import RainTotal, Vendor
from gapfarm.data.reading.vocabulary import COUNTER_NAMES
from gapfarm.data.record import Column, Flag
from gapfarm.data.units import FRACTION, UNITS, Unit, find_unit, units_of
from gapfarm.data.variables import STANDARD
from gapfarm.errors import InputError
from gapfarm.wording import count

_SENTINELS = (-999, -999.9, -999.99, -6999, -7999, -9999, -9999.9, -99999, -999999)
_PERHAPS_SENTINELS = (
    *(-99, -99.9, -99.99, 99, 99.9, 99.99, 990, 999, 999.9, 999.99),
    *(6999, 7999, 9999, 9999.9, 99999, 999999),
)


def read_columns(
    table: TextTable, vendor: Vendor, options: ReadOptions, step_s: float
) -> tuple[dict[str, Column], RainTotal, list[str]]:
    """The standard variables and then the other columns; how rain is totalled; and any notes."""
    table = _with_unit_columns(table)
    mark = decimal_mark(table)
    numbers = {field: read_numbers(field, mark) for field in table.fields}
    matches, notes = match_variables(table, numbers, vendor, options, step_s)
    columns, fields = {}, {}
    for name in [name for name in STANDARD if name in matches]:
        match = matches[name]
        columns[name] = _standard(name, match, numbers[match.field].values, vendor, options)
        fields[name] = match.field
    for name, field in _other_fields(numbers, matches).items():
        columns[name] = _other(field, numbers[field], vendor, options.units.get(name))
        fields[name] = field
    for name, field in fields.items():
        columns[name] = columns[name].flagged(_failed_qc(table, field, vendor), Flag.FAILED_QC)
        if len(rows := np.flatnonzero(numbers[field].unreadable)):
            notes.append(
                f'column "{field.name.strip()}": {count(len(rows), "cell")} with no number, such '
                f'as "{field.cells[rows[0]][:40]}" on line {table.lines[rows[0]]}, read as missing'
            )
    return columns, _rain_total(matches.get("rain"), columns.get("rain"), vendor), notes


def _with_unit_columns(table: TextTable) -> TextTable:
    """A column X_unit that holds one text throughout, as `fill` writes it, gives the unit of X."""
    units = {
        fold(field.name).removesuffix("_unit"): field.cells[0]
        for field in table.fields
        if fold(field.name).endswith("_unit") and len(field.cells.texts) == 1
    }
    fields = (replace(f, unit=units.get(fold(f.name), f.unit)) for f in table.fields)
    return replace(table, fields=tuple(fields))


def _other_fields(numbers: dict[Field, Numbers], matches: dict[str, Match]) -> dict[str, Field]:
    fields = {name: match.field for name, match in matches.items() if name not in STANDARD}
    used = {match.field for match in matches.values()}
    for field, found in numbers.items():
        name = own_name(field.name)
        bookkeeping = bare(name) in COUNTER_NAMES or (time_role(name) and " " not in name)
        if not (field in used or bookkeeping or found.mostly_text or np.isnan(found.values).all()):
            taken = name in STANDARD or name in fields
            fields[
                f"{field.name.strip()} (unused)"
                if name in STANDARD
                else field.name
                if taken
                else name
            ] = field
    return fields


def _column(field: Field, raw: Floats, unit: str | None, conversion: Unit | None) -> Column:
    flags = np.where(np.isnan(raw), Flag.MISSING, Flag.OBSERVED).astype(np.uint8)
    return Column(field.name, unit, conversion, raw, flags)


def _other(field: Field, numbers: Numbers, vendor: Vendor, stated_unit: str | None) -> Column:
    unit = stated_unit or field.unit or numbers.unit or written_unit(field.name)
    is_angle = find_unit(unit or "") is UNITS["deg"]
    sentinels = [*_SENTINELS, *(s for s in vendor.sentinels if s > 360 or not is_angle)]
    raw = np.where(np.isin(numbers.values, sentinels), np.nan, numbers.values)
    return _column(field, raw, unit, None)


def _standard(name: str, match: Match, raw: Floats, vendor: Vendor, options: ReadOptions) -> Column:
    raw = np.where(np.isin(raw, _SENTINELS), np.nan, raw)
    if name == "rain" and vendor.trace is not None:
        raw = np.where(raw == vendor.trace, 0.0, raw)
    unit = match.meaning.unit
    if name in options.units:
        unit = _stated_unit(name, options.units[name])
    elif name == "wind_dir":
        unit = unit or UNITS["deg"]
    elif name == "rel_humidity":
        readings = raw[np.isfinite(raw) & ~np.isin(raw, _PERHAPS_SENTINELS)]
        # No air stays under 1.1% for long, whatever the heading says.
        fraction = (
            len(readings) and np.median(readings) > 0.05 and np.quantile(readings, 0.99) <= 1.1
        )
        unit = FRACTION if fraction else unit or UNITS["%"]
    raw = np.where(_sentinels(name, raw, unit), np.nan, raw)
    return _column(match.field, raw, unit.name if unit else None, unit)


def _stated_unit(variable: str, text: str) -> Unit:
    if (unit := find_unit(text)) and unit in units_of(variable):
        return unit
    choices = ", ".join(unit.name for unit in units_of(variable))
    raise InputError(f'"{text}" is not a unit of {variable}; choose from {choices}')


def _sentinels(name: str, raw: Floats, unit: Unit | None) -> Bools:
    """The cells that hold a number such as 99 or 999 where the variable could not reach it.

    A wind speed of 99 means "missing", but a direction of 99 and a pressure of 999 are readings.
    """
    suspect, variable = np.isin(raw, _PERHAPS_SENTINELS), STANDARD[name]
    far_out = np.abs(raw) > 2 * np.nanmax(np.abs(raw[~suspect]), initial=0)
    if unit is None:
        return suspect & (far_out | (raw < 0))
    values = unit.to_standard(raw)
    high = 900 if variable.accumulates else variable.high + variable.slack
    return suspect & (
        (values < variable.low) | (values > high) | (far_out & (variable.unit == "m/s"))
    )


def _failed_qc(table: TextTable, field: Field, vendor: Vendor) -> Bools:
    flags = table.find(f"F_{field.name}") if vendor.rejected else None
    if flags is None:
        return np.zeros(len(table.lines), dtype=bool)
    rejects = pc.match_substring_regex(flags.cells.texts, vendor.rejected)
    return rejects.to_numpy(zero_copy_only=False)[flags.cells.codes]


def _rain_total(match: Match | None, column: Column | None, vendor: Vendor) -> RainTotal:
    """Whether the rain column holds each step's amount or a running total."""
    if match is None or column is None or vendor.rain != "step":
        return vendor.rain
    amounts = column.raw[column.observed]
    after_rain = np.diff(amounts)[amounts[:-1] > 0]
    falls = (after_rain < 0).mean() if len(after_rain) else 1.0
    if "running" in match.meaning.tags:
        return "running" if falls < 0.2 else "step"
    climbs = len(after_rain) >= 100 and falls < 0.01 and (after_rain > 0).sum() > 2
    return "running" if climbs and match.meaning.tags else "step"
