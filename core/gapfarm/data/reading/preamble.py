"""What a file says above its header: the units of its columns, and its time zone."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta, timezone, tzinfo
from itertools import takewhile

from gapfarm.data.options import find_zone
from gapfarm.data.reading.table import Field, TextTable, fold
from gapfarm.data.units import find_unit, rain_rate
from gapfarm.durations import HOUR_S

_ZONE_KEY = r"(time[ _]?zone|zeitzone|zona horaria|fuso horario|utc[ _]offset)(?: ?\(h\w*\))?"
_ZONE = r"(?:utc|gmt) ?[+-]\d\d?(?::?\d\d)?|utc\b(?! ?[+-])|gmt$|[a-z]+(?:/[a-z_-]+)+"
_ZONE_IN_TEXT = re.compile(rf"(?<!local ){_ZONE_KEY}\W+({_ZONE})|^dates .* (in) (utc)$")
_TMY3 = re.compile(r"\d{6} .* [a-z]{2} (-?\d\d?\.\d)( -?[\d.]+){3}")
"""A first line of station, name, state, hours from UTC, latitude, longitude and height."""
_ASIDES = re.compile(r" (in|to|for|during|over|above|from|measured|at) .*|\bsurface(?= air)")
"""What follows the name of a quantity in a legend, whose words would be taken for other sensors."""


def with_stated_units(table: TextTable) -> TextTable:
    """Gives each column the unit, and the description, that the rows above the header state."""
    entries = _entries(table.preamble)
    lines = [row for row in ([cell for cell in row if cell] for row in table.preamble) if row]
    legend = [(fold(" ".join(row)).lstrip("# "), row) for row in lines]
    names = [fold(field.name) for field in table.fields] if legend else []

    def described(field: Field) -> Field:
        name = fold(field.name)
        # The line of "Pressure Tendency" is not that of "Pressure".
        longer = tuple(other for other in names if other.startswith(f"{name} "))
        own = [(text, row) for text, row in legend if name and not text.startswith(longer)]
        rows = [row for text, row in own if re.match(rf"{re.escape(name)}[ :=]", text)]
        candidates = [entries.get(name, ""), *(text for row in rows for text in _last_words(row))]
        known = next((text for text in candidates if find_unit(text) or rain_rate(text)), "")
        unit = field.unit or entries.get(f"{name} units") or entries.get(f"{name} unit") or known
        # SMHI heads a day's minimum like the temperature itself, and says "min" in its legend.
        extremes = [cell[:3] for row in rows for cell in row[1:2] if re.match(r"m(in|ax),", cell)]
        description = f"{field.name} {extremes[0]}" if extremes else field.description
        description = description or next((_told(field.name, row) for row in rows), "")
        return replace(field, unit="" if unit == "N/A" else unit, description=description)

    return replace(table, fields=tuple(map(described, table.fields)))


def _told(name: str, row: Sequence[str]) -> str:
    """What a line of a legend says that a column is, less its unit and its remarks."""
    text = " ".join(row).lstrip("# ")[len(name.strip()) :]
    text = re.split(r"[(\[;,]|\. | / ", text.lstrip(" :=-–"))[0]
    return _ASIDES.sub(" ", text).strip() if re.search(r"[^\W\d]{4}", text) else ""


def _last_words(row: Sequence[str]) -> Iterator[str]:
    """Where a line of a legend has its unit: in its last cell, in brackets, or after "in"."""
    yield from row[1:][-1:]
    line = ", ".join(row)
    yield from reversed(re.findall(r"[(\[](?:in )?([^()\[\]]+)[)\]]", line))
    yield from re.findall(r" in ([^,;()]+?)\.?(?:[,;(]|$)", line)


def _entries(rows: Sequence[Sequence[str]]) -> dict[str, str]:
    """The values of small tables above the header, each under the name that stands over it."""
    entries: dict[str, str] = {}
    for index, names in enumerate(rows):
        if len(names) < 3 or (index and any(rows[index - 1][1:])):
            continue
        below = [row for row in takewhile(any, rows[index + 1 :]) if len(row) >= len(names)]
        for name, *values in zip(names, *below, strict=False):
            if len(set(values)) == 1:
                entries.setdefault(fold(name), values[0])
    return entries


def stated_zone(rows: Sequence[Sequence[str]]) -> tzinfo | None:
    entries = _entries(rows)
    lines = [fold(" ".join(row)).lstrip("# ") for row in rows]
    # Open-Meteo names a zone too, but keeps this one offset through summer and winter.
    if (seconds := entries.get("utc_offset_seconds")) is not None:
        return _zone_of_hours(seconds, 1 / HOUR_S)
    values = [value for key, value in entries.items() if re.fullmatch(_ZONE_KEY, key)]
    values += [m[2] for line in lines if (m := re.fullmatch(rf"{_ZONE_KEY}[ :=]+(\S+)", line))]
    values += [m[2] or m[4] for line in lines if (m := _ZONE_IN_TEXT.search(line))]
    values += [m[1] for line in lines[:1] if (m := _TMY3.fullmatch(line))]
    for value in values:
        if zone := _zone_of_hours(value, 1):
            return zone
        if re.fullmatch(rf"{_ZONE}|[+-]\d\d:?\d\d", fold(value)):
            with suppress(ValueError):
                return find_zone(value)
    return None


def _zone_of_hours(text: str, scale: float) -> tzinfo | None:
    if not re.fullmatch(r"[-+]?(0|[1-9]\d*)([.,]\d+)?", text):
        return None
    hours = float(text.replace(",", ".")) * scale
    return timezone(timedelta(minutes=round(60 * hours))) if abs(hours) <= 14 else None
