"""Finds where a station is: in the user's option, above its file's header, or in its columns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gapfarm.data.options import ReadOptions
from gapfarm.data.reading.earlier_fills import SITE_COLUMN
from gapfarm.data.reading.table import TextTable, fold
from gapfarm.data.site import Site

_KEYS = {
    "latitude": r"lat(?:itude?)?|geobreite|breite",
    "longitude": r"lon(?:g|gitude?)?|lng|geolaenge|lange",
    "elevation": r"elev(?:ation|acion)?|alt(?:i|itude?)?|stationshoehe|height_masl",
}
_ASIDE = r"(?:_m|_deg)?(?: ?[(\[][^()\[\]]*[)\]])?"
"""Such as the "(decimal degrees)" after a key."""
_NUMBER = r"[-+]?\d+(?:[.,]\d+)?"
_TMY3 = re.compile(rf"\d{{6}} .* [a-z]{{2}} -?\d\d?\.\d ({_NUMBER}) ({_NUMBER}) ({_NUMBER})")
_FEET = re.compile(r"\b(ft|feet)\b")
_SAME_PLACE_KM = 20


def site_of(table: TextTable, options: ReadOptions) -> tuple[Site | None, list[str]]:
    """The site, and a note if the option has overruled a file that says something else."""
    return settled(_stated(table), options)


def settled(own: Site | None, options: ReadOptions) -> tuple[Site | None, list[str]]:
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


def _stated(table: TextTable) -> Site | None:
    if ours := table.find(SITE_COLUMN):
        with suppress(ValueError):
            return Site.of(ours.cells[len(table.lines) - 1])
    lines = [fold(" ".join(row)).lstrip("# ") for row in table.preamble]
    if lines and (tmy3 := _TMY3.fullmatch(lines[0])):
        return _site(dict(zip(_KEYS, tmy3.groups(), strict=True)))
    for pairs in (_in_columns(table), _in_small_tables(table.preamble), _in_lines(lines)):
        found: dict[str, str] = {}
        for name, text in pairs:
            for key, pattern in _KEYS.items():
                if re.fullmatch(f"({pattern}){_ASIDE}", name) and not _FEET.search(name + text):
                    found.setdefault(key, text)
        if site := _site(found):
            return site
    return None


def _site(found: Mapping[str, str]) -> Site | None:
    """None unless it is a place. A logger without a fix says 0, 0, and a portal −999 m."""
    parts = [found.get(key, "").replace(",", ".") for key in _KEYS]
    for stated in (parts, parts[:2]) if all(parts[:2]) else ():
        with suppress(ValueError):
            site = Site.of(stated)
            return site if site.latitude or site.longitude else None
    return None


def _in_columns(table: TextTable) -> Iterator[tuple[str, str]]:
    """The columns that hold one value, or a few, as when a station was surveyed again."""
    for field in table.fields:
        if len(table.lines) and any(re.match(each, fold(field.name)) for each in _KEYS.values()):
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
    key = rf"\b((?:{'|'.join(_KEYS.values())}){_ASIDE})"
    value = rf"({_NUMBER}(?:°? ?(?:[nsew]|ft|feet)\b)?)(?!\d|[.,]\d|°? ?\d+[.\d]*['′])"
    for line in lines:
        yield from re.findall(rf"{key}[ :=]+{value}", line)
