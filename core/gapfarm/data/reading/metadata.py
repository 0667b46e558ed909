"""What a file says about its station: the units of its columns, its time zone and its site.

Most of this stands above the header, in a legend or a small table.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta, timezone, tzinfo
from itertools import takewhile

import numpy as np

from gapfarm.data.read_options import ReadOptions, find_zone
from gapfarm.data.reading.earlier_fills import SITE_COLUMN
from gapfarm.data.reading.names import plain_name
from gapfarm.data.reading.table import Field, TextTable, fold
from gapfarm.data.site import Site
from gapfarm.data.units import find_unit, rain_rate
from gapfarm.durations import HOUR_S

# --- Units and the time zone, from the rows above the header.


_ZONE_KEY = r"(time[ _]?zone|zeitzone|zona horaria|fuso horario|utc[ _]offset)(?: ?\(h\w*\))?"
_ZONE = r"(?:utc|gmt) ?[+-]\d\d?(?::?\d\d)?|utc\b(?! ?[+-])|gmt$|[a-z]+(?:/[a-z_-]+)+"
_ZONE_IN_TEXT = re.compile(rf"(?<!local ){_ZONE_KEY}\W+({_ZONE})|^dates .* (in) (utc)$")
_TMY3_ZONE = re.compile(r"\d{6} .* [a-z]{2} (-?\d\d?\.\d)( -?[\d.]+){3}")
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
    return _ASIDES.sub(" ", plain_name(text)).strip() if re.search(r"[^\W\d]{4}", text) else ""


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
    values += [m[1] for line in lines[:1] if (m := _TMY3_ZONE.fullmatch(line))]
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


# --- The site: from the user's option, above the header, or in the columns.


_SITE_KEYS = {
    "latitude": r"lat(?:itude?)?|geobreite|breite",
    "longitude": r"lon(?:g|gitude?)?|lng|geolaenge|lange",
    "elevation": r"elev(?:ation|acion)?|alt(?:i|itude?)?|stationshoehe|height_masl",
}
_ASIDE = r"(?:_m|_deg)?(?: ?[(\[][^()\[\]]*[)\]])?"
"""Such as the "(decimal degrees)" after a key."""
_NUMBER = r"[-+]?\d+(?:[.,]\d+)?"
_TMY3_SITE = re.compile(rf"\d{{6}} .* [a-z]{{2}} -?\d\d?\.\d ({_NUMBER}) ({_NUMBER}) ({_NUMBER})")
_FEET = re.compile(r"\b(ft|feet)\b")
_SAME_PLACE_KM = 20


def site_of(table: TextTable, options: ReadOptions) -> tuple[Site | None, list[str]]:
    """The site, and a note if the option has overruled a file that says something else."""
    return settled_site(_stated_site(table), options)


def settled_site(own: Site | None, options: ReadOptions) -> tuple[Site | None, list[str]]:
    """As `site_of`, for a station whose `own` site has been read."""
    given = options.site
    if given is None or own is None:
        return given or own, []
    if not options.overrules("site"):
        return own, []
    if given.km_from(own) > _SAME_PLACE_KM:
        return given, [
            f"the file says that the station is at {own}, but {given} is used, as stated"
        ]
    return replace(given, elevation_m=own.elevation_m) if given.elevation_m is None else given, []


def _stated_site(table: TextTable) -> Site | None:
    if ours := table.find(SITE_COLUMN):
        with suppress(ValueError):
            return Site.of(ours.cells[len(table.lines) - 1])
    lines = [fold(" ".join(row)).lstrip("# ") for row in table.preamble]
    if lines and (tmy3 := _TMY3_SITE.fullmatch(lines[0])):
        return _site(dict(zip(_SITE_KEYS, tmy3.groups(), strict=True)))
    for pairs in (_in_columns(table), _in_small_tables(table.preamble), _in_lines(lines)):
        found: dict[str, str] = {}
        for name, text in pairs:
            for key, pattern in _SITE_KEYS.items():
                if re.fullmatch(f"({pattern}){_ASIDE}", name) and not _FEET.search(name + text):
                    found.setdefault(key, text)
        if site := _site(found):
            return site
    return None


def _site(found: Mapping[str, str]) -> Site | None:
    """None unless it is a place. A logger without a fix says 0, 0, and a portal −999 m."""
    parts = [found.get(key, "").replace(",", ".") for key in _SITE_KEYS]
    for stated in (parts, parts[:2]) if all(parts[:2]) else ():
        with suppress(ValueError):
            site = Site.of(stated)
            return site if site.latitude or site.longitude else None
    return None


def _in_columns(table: TextTable) -> Iterator[tuple[str, str]]:
    """The columns that hold one value, or a few, as when a station was surveyed again."""
    for field in table.fields:
        if len(table.lines) and any(
            re.match(each, fold(field.name)) for each in _SITE_KEYS.values()
        ):
            codes, counts = np.unique(field.cells.codes, return_counts=True)
            if 3 * counts.max() >= len(table.lines):
                yield fold(field.name), field.cells.texts[int(codes[counts.argmax()])].as_py()


def _in_small_tables(rows: Sequence[Sequence[str]]) -> Iterator[tuple[str, str]]:
    """A row of names with one row of values under it, as Open-Meteo and KNMI have."""
    cells = [row if any(row[1:]) else " ".join(row).split() for row in rows]
    for names, values, after in zip(cells, cells[1:], [*cells[2:], ()], strict=False):
        is_alone = len(after) < len(names) or not re.search(r"\d\.\d", " ".join(after[1:3]))
        if len(names) > 2 and is_alone:
            yield from zip(map(fold, names), map(fold, values), strict=False)


def _in_lines(lines: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Such as "LATITUDE: -15,6" and "Location: Latitude 32.2 N Longitude 111.1 W"."""
    key = rf"\b((?:{'|'.join(_SITE_KEYS.values())}){_ASIDE})"
    value = rf"({_NUMBER}(?:°? ?(?:[nsew]|ft|feet)\b)?)(?!\d|[.,]\d|°? ?\d+[.\d]*['′])"
    for line in lines:
        yield from re.findall(rf"{key}[ :=]+{value}", line)
