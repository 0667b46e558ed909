"""Reads the text of a cell as a number, a date or a time of day.

Files differ in how they write each: "1.5" or "1,5", and 03/04 for the 3rd of April or the 4th of
March. One cell often cannot tell, so the choice is made from many.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gapfarm.arrays import Bools, Floats
from gapfarm.data.read_options import DateOrder, Doubt, find_zone, how_to_state
from gapfarm.data.reading.table import Field, TextColumn, TextTable, composed, fold
from gapfarm.data.reading.vocabulary import MARKERS, MONTHS, ZONE_HOURS
from gapfarm.data.units import COMPASS, find_unit
from gapfarm.durations import HOUR_S, MINUTE_S
from gapfarm.errors import InputError

# --- Numbers, however the file spells them.


_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_GROUPED = r"^[-+]?[1-9]\d{0,2}MARK\d{3}$"
"""A number such as 1,013, whose mark could set off either thousands or decimals."""
_DECIMAL = r"^[-+]?[\d.,' ]*MARK\d+ ?[^\d.,:/-]*$"
_SPELLED = re.compile(r"([-+(]?) ?([\d.,' ]*\d)(e[-+]?\d+)?([-)]?) ?(\D{0,12})", re.IGNORECASE)

_POINTS = "N NNE NE ENE E ESE SE SSE S SSW SW WSW W WNW NW NNW".split()  # noqa: SIM905
_COMPASS_WORDS = {"NORTH": "N", "EAST": "E", "SOUTH": "S", "WEST": "W", "L": "E"}


@dataclass(frozen=True, eq=False)
class Numbers:
    """A column's cells as numbers; NaN where a cell holds none."""

    values: Floats
    unreadable: Bools
    """Cells that hold neither a number nor a known marker."""
    unit: str = ""
    """A unit written in the cells themselves."""

    @property
    def mostly_text(self) -> bool:
        return self.unreadable.sum() > np.isfinite(self.values).sum()


def is_number(text: str) -> bool:
    return _spelled(text, ".") is not None


def is_marker(text: str) -> bool:
    return text.casefold() in MARKERS or not any(map(str.isalnum, text))


def decimal_mark(table: TextTable) -> str | None:
    """The decimal mark that the table's unambiguous cells use."""
    marks = Counter(_mark_of(field.cells) for field in table.fields)
    if marks[","] == marks["."]:
        return "," if table.separator == ";" and marks[","] else None
    return "," if marks[","] > marks["."] else "."


def _mark_of(cells: TextColumn) -> str | None:
    def clear_uses(mark: str) -> int:
        decimal = pc.match_substring_regex(cells.texts, _DECIMAL.replace("MARK", f"[{mark}]"))
        return pc.and_not(decimal, _grouped(cells.texts, mark)).true_count

    commas, points = clear_uses(","), clear_uses(".")
    return None if commas == points else "," if commas > points else "."


def _grouped(texts: pa.Array, mark: str) -> pa.Array:
    return pc.match_substring_regex(texts, _GROUPED.replace("MARK", f"[{mark}]"))


def read_numbers(field: Field, table_mark: str | None) -> Numbers:
    texts, codes = field.cells.texts, field.cells.codes
    mark = _mark_of(field.cells) or table_mark or _unproven_mark(field)
    plain = pc.match_substring_regex(texts, _PLAIN)
    if mark == ",":
        plain = pc.and_not(plain, _grouped(texts, "."))
    values = pc.if_else(plain, texts, "nan").cast(pa.float64()).to_numpy().copy()
    others = np.flatnonzero(~plain.to_numpy(zero_copy_only=False))
    spellings = dict(zip(others.tolist(), texts.take(others).to_pylist(), strict=True))
    unreadable = np.zeros(len(texts), dtype=bool)
    units: Counter[str] = Counter()
    for code, text in spellings.items():
        if number := _spelled(text, mark):
            values[code] = number[0]
            units[number[1]] += bool(number[1])
        else:
            unreadable[code] = not is_marker(text)
    if len({find_unit(unit) for unit in +units}) > 1:
        raise InputError(f'column "{field.name}" mixes the units {" and ".join(+units)}')
    values[np.isinf(values)] = np.nan
    if np.isnan(values).all() and (points := _compass(spellings)):
        values[list(points)], unreadable[list(points)] = list(points.values()), False
        return Numbers(values[codes], unreadable[codes], COMPASS.name)
    return Numbers(values[codes], unreadable[codes], next(iter(+units), ""))


def _unproven_mark(field: Field) -> str:
    doubtful = field.cells.texts.filter(_grouped(field.cells.texts, ","))
    if len(doubtful):
        raise InputError(
            f'column "{field.name}": nothing in the file shows whether the comma in '
            f'"{doubtful[0]}" marks decimals or thousands; save it with decimal points '
            "and no thousands separators"
        )
    return "."


def _spelled(text: str, mark: str) -> tuple[float, str] | None:
    """A number as people write it, such as "1.013,2", "(4.5)" or "54.3 °F", and its unit."""
    text = composed(text).replace("−", "-").lstrip("'")
    if not (match := _SPELLED.fullmatch(text)) or (match[5] and not find_unit(match[5])):
        return None
    if match[5] == "*":  # It stands for the degree sign in "*C", but alone it marks an estimate.
        return None
    before, digits, exponent, after, unit = match.groups(default="")
    if not re.fullmatch(_GROUPED.replace("MARK", "[.,]"), digits):
        mark = "," if digits.rfind(",") > digits.rfind(".") else "."
    whole, _, fraction = digits.partition(mark)
    if not re.fullmatch(r"\d*|\d{1,3}([.,' ]\d{3})+", whole) or re.search(r"\D", fraction):
        return None
    number = float(re.sub(r"\D", "", whole) + f".{fraction}{exponent}")
    return -number if "-" in (before, after) or before + after == "()" else number, unit


def _compass(spellings: dict[int, str]) -> dict[int, float]:
    """Degrees for those of the texts that are points of the compass."""
    points = {
        code: composed(text).upper().replace(".", "")
        for code, text in spellings.items()
        if len(text) <= 10
    }
    for word, letter in _COMPASS_WORDS.items():
        points = {code: text.replace(word, letter) for code, text in points.items()}
    # O is Ost in German, but oeste in Spanish and Portuguese, which have no W.
    letters = {c for text in points.values() if set(text) <= set("NESWO") for c in text}
    if "O" in letters and letters.isdisjoint("EW"):
        return {}
    points = {c: text.replace("O", "E" if "W" in letters else "W") for c, text in points.items()}
    return {code: 22.5 * _POINTS.index(text) for code, text in points.items() if text in _POINTS}


# --- Dates and times of day, and which of day, month and year comes first.


ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)
EPOCH = date(1970, 1, 1)
YEARS = range(1700, 2200)

_WORD = r"[A-Za-zÀ-ÿ]{3,10}\.?"
_GAP = r"(?: de |[-/.] ?|,? +)"
STAMP = (
    rf"^(?:{_WORD},? )??(?P<date>(?:\d{{1,4}}|{_WORD}){_GAP}(?:\d{{1,2}}|{_WORD}){_GAP}\d{{1,4}}"
    r"|\d{8}|\d{4}-\d\d$)[ T_,t:-]*(?P<time>.*?)(?:\.0)?$"
)
"""Cuts a stamp in two. Written so that both `re` and Arrow understand it."""

_TIME = re.compile(
    r"(?:(\d{1,2})(?:[:h.](\d\d)(?:(?::|min|\.)(\d\d(?:[.,]\d+)?)s?)?)?|(\d\d?)(\d\d)(\d\d)??)"
    r" ?(?:([ap])\.? ?(?:m\.?)?|h|hs|uhr)? ?((?:[a-z]{1,4})?(?: ?[+-][\d:]{1,5})?)"
)


class AmbiguousDates(InputError):
    """Two date orders suit a file equally well."""


@lru_cache(2**12)  # Each separator is tried on the first rows, and neighbours have the same.
def is_stamp(text: str) -> bool:
    match = re.match(STAMP, text) if len(text) < 60 else None
    return bool(match and date_readings(match["date"]) and time_of_day(match["time"] or "0"))


def time_of_day(text: str) -> tuple[float, float] | None:
    """Seconds since midnight (24:00 ends the day), and the UTC offset or NaN."""
    if not (match := _TIME.fullmatch(fold(text))):
        return None
    parts = match.group(1, 2, 3) if match[1] else match.group(4, 5, 6)
    hour, minute, second = (float((part or "0").replace(",", ".")) for part in parts)
    if match[7] and hour <= 12:
        hour = hour % 12 + (12 if match[7] == "p" else 0)
    seconds = round(hour * HOUR_S + minute * MINUTE_S + second)
    offset_s = utc_offset(match[8]) if match[8] else np.nan
    if minute >= 60 or second > 60 or seconds > 24 * HOUR_S or offset_s is None:
        return None
    return seconds, offset_s


def utc_offset(text: str) -> float | None:
    """Seconds ahead of UTC for "+02:00", "GMT-8" or "EST"."""
    text = fold(text)
    if text in ZONE_HOURS:
        return ZONE_HOURS[text] * HOUR_S
    if re.fullmatch(r"(utc|gmt)? ?[+-](0?\d|1[0-4])(:?[0-5]\d)?", text):
        return (find_zone(text).utcoffset(None) or timedelta()).total_seconds()
    return None


def full_year(year: int) -> int:
    return year if year >= 100 else year + (1900 if year >= 69 else 2000)


def date_readings(text: str) -> dict[DateOrder, int]:
    """Days since 1970, under each order that makes a date of the text."""
    parts = re.findall(r"\d+|[a-z]{3,}", fold(text))
    if len(parts) == 1 and len(text) == 8:
        parts = [text[:4], text[4:6], text[6:]]
    if re.fullmatch(r"\d{4}-\d\d", text):
        parts.append("1")
    if len(parts) != 3:
        return {}
    # A leading year or a month's name leaves no choice, whatever order the other dates have.
    fixed = "ymd" if len(parts[0]) == 4 and parts[0].isdigit() else None
    fixed = fixed or ("mdy" if parts[0].isalpha() else "dmy" if parts[1].isalpha() else None)
    days = {order: _day(dict(zip(fixed or order, parts, strict=True))) for order in ORDERS}
    return {order: day for order, day in days.items() if day is not None}


def _day(parts: dict[str, str]) -> int | None:
    try:
        month = MONTHS.get(parts["m"][:3]) or int(parts["m"])
        day = date(full_year(int(parts["y"])), month, int(parts["d"]))
    except ValueError:
        return None
    return (day - EPOCH).days if day.year in YEARS and len(parts["y"]) in (2, 4) else None


def read_days(
    texts: Sequence[str], stated: DateOrder | None, usual: Sequence[DateOrder], daily: bool
) -> tuple[Floats, DateOrder | None, list[str]]:
    """Each distinct date as days since 1970 or NaN; the order, if it mattered; and any notes."""
    options = [date_readings(text) for text in texts]
    days = {order: np.array([found.get(order, np.nan) for found in options]) for order in ORDERS}
    if stated:
        for text, found in zip(texts, options, strict=True):
            if stated not in found and found.keys() - {"ymd"}:
                raise InputError(f'"{text}" is not a date in the stated order, {stated}')
        return days[stated], stated, []
    if all(np.array_equal(days["ymd"], other, equal_nan=True) for other in days.values()):
        return days["ymd"], None, []
    orders = _most_regular(days, daily)
    if all(np.array_equal(days[orders[0]], days[order], equal_nan=True) for order in orders):
        return days[orders[0]], None if orders[1:] else orders[0], []  # 03/03 proves nothing.
    row = next(
        row
        for row in range(len(texts))
        if days[orders[0]][row] != days[orders[1]][row] and options[row]
    )
    # Nobody writes the month first with dots.
    customary = [o for o in orders if o in usual and not (o == "mdy" and "." in texts[row])]
    meanings = {
        o: f"{EPOCH + timedelta(options[row][o]):%d %B %Y}" for o in orders if o in options[row]
    }
    shown = {str(order): f"{texts[row]} is {day}" for order, day in meanings.items()}
    if len(customary) != 1:
        choices = " or ".join(f"{day} ({order})" for order, day in meanings.items())
        raise AmbiguousDates(
            f'the date order is ambiguous (day, month or year first): "{texts[row]}" could be '
            f"{choices}; state it with {how_to_state('date_order', orders[0])}",
            setting="date_order",
            candidates=shown,
        )
    other = next(order for order in orders if order not in customary)
    note = (
        f'"{texts[row]}" was read as {customary[0]}, as is usual for such files; '
        f"if that is wrong, use {how_to_state('date_order', other)}"
    )
    return days[customary[0]], customary[0], [Doubt.of(note, "date_order", shown)]


def _most_regular(days: dict[DateOrder, Floats], daily: bool) -> list[DateOrder]:
    """The orders that make the most dates, with the most of them on consecutive days."""
    valid = {order: np.isfinite(found).sum() for order, found in days.items()}
    orders = [order for order in days if valid[order] >= 0.9 * max(valid.values())]
    consecutive = {order: (np.diff(np.unique(days[order])) == 1).sum() for order in orders}
    monthly = [order for order in orders if daily and _is_monthly(days[order])]
    orders = [o for o in orders if 2 * consecutive[o] >= max(consecutive.values()) or o in monthly]
    # Read the other way, years of months are the first twelve days of each January.
    if monthly and np.nanmax(days[monthly[0]]) - np.nanmin(days[monthly[0]]) > 366:
        orders = monthly
    return [order for order in orders if valid[order] == max(valid[o] for o in orders)]


def _is_monthly(days: Floats) -> bool:
    spacing = np.diff(np.unique(days[np.isfinite(days)]))
    return bool(len(spacing) and spacing.min() >= 28 and np.median(spacing) <= 31)
