"""SMET, the format of MeteoIO and SNOWPACK, whose header names its columns and gives their units.

A value times its column's multiplier, plus its offset, is in SI units.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from math import isclose

import pyarrow.compute as pc

from gapfarm.data.reading.layout import NO_READINGS, Layout, Row
from gapfarm.data.reading.table import Field, TextColumn, TextTable
from gapfarm.data.units import UNITS, units_of
from gapfarm.errors import InputError

SIGNATURE = re.compile(r"\W*SMET\W+\d\.\d+\W+(\w+)")
_FIELDS = {
    "TA": ("air_temp", "air temperature", "K"),
    "TD": ("dew_point", "dew point", "K"),
    "RH": ("rel_humidity", "relative humidity", "fraction"),
    "VW": ("wind_speed", "wind speed", "m/s"),
    "VW_MAX": ("wind_gust", "wind gust", "m/s"),
    "DW": ("wind_dir", "wind direction", "deg"),
    "PSUM": ("rain", "precipitation", "mm"),
    "P": ("pressure", "station pressure", "Pa"),
    "ISWR": ("shortwave", "incoming shortwave radiation", "W/m2"),
}
"""Each field's variable, the words for it, and the unit that SMET prescribes."""
_OTHER = "other_quantity"
"""A description that keeps the name of a field such as TSG from being read as words."""


def cells(line: str) -> Row:
    """Without any comment, or the quotes and commas that a spreadsheet adds."""
    return re.findall(r'[^\s,"]+', re.split("[#;]", line)[0])


def layout_of(head: Sequence[Row]) -> Layout | None:
    """Of a file whose first rows these are, or None if it is no SMET file."""
    lines = [" ".join(filter(None, row)) for row in head]
    if not (signature := SIGNATURE.match(next(filter(None, lines), ""))):
        return None
    if signature[1] != "ASCII":
        raise InputError("the file is binary SMET; convert it to ASCII")
    start = next((index for index, line in enumerate(lines) if line.startswith("[DATA]")), None)
    names = _keys(head[:start]).get("fields")
    if start is None or not names:
        raise InputError("this SMET file lacks its line of fields, or [DATA]")
    rows = [index for index in range(start + 1, len(lines)) if lines[index][:1].isdigit()]
    if not rows:
        raise InputError(NO_READINGS)
    stamp_column = names.index("timestamp") if "timestamp" in names else 0
    return Layout(names, [""] * len(names), names, start, rows[0], stamp_column, 0, ())


def with_header(table: TextTable) -> TextTable:
    """The table of a SMET file with its units, time zone and site, and no cell for "nodata"."""
    keys, width = _keys(table.preamble), len(table.fields)
    multipliers, offsets = (
        _numbers(keys, key, [default] * width)
        for key, default in (("units_multiplier", 1.0), ("units_offset", 0.0))
    )
    [nodata], [hours] = _numbers(keys, "nodata", [-999.0]), _numbers(keys, "tz", [0.0])
    fields = tuple(
        _described(_without(field, nodata), multiplier, offset)
        for field, multiplier, offset in zip(table.fields, multipliers, offsets, strict=True)
    )
    site = [(key, *keys[key]) for key in ("latitude", "longitude", "altitude") if key in keys]
    return replace(table, fields=fields, preamble=((f"time zone: {hours:g}",), *site))


def _keys(rows: Sequence[Row]) -> dict[str, list[str]]:
    lines = (" ".join(row).partition("=") for row in rows)
    return {key.strip(): words.split() for key, equals, words in lines if equals}


def _numbers(keys: dict[str, list[str]], key: str, default: list[float]) -> list[float]:
    try:
        numbers = [float(word) for word in keys.get(key, [])] or default
    except ValueError:
        numbers = []
    if len(numbers) != len(default):
        raise InputError(f'"{key}" in this SMET header must have {len(default)} number(s)')
    return numbers


def _without(field: Field, nodata: float) -> Field:
    texts = field.cells.texts
    pattern = "^" + re.escape(f"{nodata:.10g}") + ("0*$" if nodata % 1 else r"(\.0*)?$")
    kept = TextColumn.of(pc.if_else(pc.match_substring_regex(texts, pattern), "", texts))
    return replace(field, cells=TextColumn(kept.texts, kept.codes[field.cells.codes]))


def _described(field: Field, multiplier: float, offset: float) -> Field:
    if field.name not in _FIELDS:
        return replace(field, description=_OTHER)
    variable, words, prescribed = _FIELDS[field.name]
    si = UNITS[prescribed]
    scale, at_zero = multiplier * si.scale, (offset - si.zero) * si.scale
    for unit in units_of(variable):
        if isclose(unit.scale, scale, rel_tol=2e-3) and abs(at_zero + unit.zero * unit.scale) < 0.2:
            return replace(field, unit=unit.name, description=words)
    raise InputError(
        f"in this SMET header, the multiplier {multiplier:g} and the offset {offset:g} of "
        f"{field.name} make no known unit; apply them to the values"
    )
