"""Finds the columns that say when, and reads them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from gapfarm.arrays import Floats, Ints
from gapfarm.data.read_options import DateOrder, ReadOptions, how_to_state
from gapfarm.data.reading.cells import (
    EPOCH,
    STAMP,
    YEARS,
    date_readings,
    full_year,
    is_marker,
    is_stamp,
    read_days,
    read_numbers,
    time_of_day,
)
from gapfarm.data.reading.names import bare, time_role
from gapfarm.data.reading.table import Field, TextColumn, TextTable, fold
from gapfarm.data.reading.vendors import Vendor, is_named
from gapfarm.data.reading.vocabulary import EXTREMES, ZONE_HOURS
from gapfarm.durations import DAY_S, HOUR_S, MINUTE_S
from gapfarm.errors import InputError

UNIX_TIME = re.compile(r"1\d{9}(\d{3})?([.,]\d+)?|[3-9]\d{8}")
_SPREADSHEET_DAY = re.compile(r"[1-7]\d{4}([.,]\d+)?")
_SPREADSHEET_1970 = 25_569
_RANGES = {
    "month": (1, 12),
    "day": (1, 366),
    "hour": (0, 24),
    "minute": (0, 60),
    "second": (0, 60),
}


@dataclass(frozen=True, eq=False)
class Stamps:
    """Each row's time as the file writes it, before any time zone is applied."""

    wall_s: Floats
    """Seconds since 1970 on the file's clock; NaN where a row has no readable stamp."""
    offset_s: Floats
    """The UTC offset written with each stamp, or NaN."""
    fields: tuple[Field, ...]
    """The columns that they come from."""
    order: DateOrder | None = None
    notes: tuple[str, ...] = ()

    def take(self, rows: Ints) -> "Stamps":
        return replace(self, wall_s=self.wall_s[rows], offset_s=self.offset_s[rows])


def read_stamps(table: TextTable, vendor: Vendor, options: ReadOptions) -> Stamps:
    fields, stated = table.fields, options.columns.get("timestamp")
    if stated:
        names = [stated] if table.find(stated) else stated.split("+")
        fields = tuple(map(table.named, names))
    elif vendor.stamp and (own := [f for f in fields if is_named(f.name, vendor.stamp)]):
        fields, stated = tuple(own[:1]), own[0].name
    roles = _roles(fields)
    in_parts = "year" in roles and not roles.keys().isdisjoint({"month", "day", "day_of_year"})
    dated = _date_field(fields, any_name=bool(stated))
    if not dated and not in_parts:
        dated = _date_field(list(filter(_counts_time, fields)), any_name=True)
    time = roles.get("time") or roles.get("hour")
    if dated:
        following = fields[fields.index(dated) + 1 :][:1]
        following = tuple(f for f in following if stated or not _is_of_extreme(f))
        time = next((f for f in following if _mostly(f, _is_clock_time) or stated), time)
        stamps = _from_dates(dated, vendor, options, has_time=time is not None)
    elif in_parts:
        stamps = _from_parts(roles)
    else:
        raise InputError(
            f'no column holds dates that can be read (the first, "{fields[0].name}", starts with '
            f'"{fields[0].cells[0]}"); write them like 2024-01-31 13:00, or name the columns with '
            f"{how_to_state('columns', 'Date+Time', 'timestamp')}"
        )
    if time and not stated and _is_no_rows_time(time, stamps, table):
        time = None
    if not (time is None or time is dated or np.nansum(stamps.wall_s % DAY_S)):
        stamps = _with_time(stamps, time, roles)
    return _with_midnights_mended(stamps)


def _is_of_extreme(field: Field) -> bool:
    """Whether a name is like "Time of Max" or "AirTC_TMx"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", field.name[:200])
    return not EXTREMES.isdisjoint(re.findall(r"[a-z]+", fold(f"{field.name[:200]} {spaced}")))


def _is_no_rows_time(time: Field, days: Stamps, table: TextTable) -> bool:
    """Whether a column of hours, in a table with a row a day, tells when an extreme was reached.

    The hour at which a station is read stands beside the date, or is much the same every day.
    """
    if not time.cells.codes.size or np.nansum(days.wall_s % DAY_S):
        return False
    places = [table.fields.index(field) for field in (time, *days.fields)]
    between = table.fields[min(places) : max(places)]
    if len(days.wall_s) < 2 or (np.diff(days.wall_s) != 0).mean() <= 0.9:
        return False
    if re.search(r" #\d+$", time.name):  # The name is repeated, once for each extreme.
        return True
    if all(field in days.fields or time_role(field.name) for field in between):
        return False
    hours = time.cells.sample()
    return max(map(hours.count, hours)) < 0.8 * len(hours)


def _counts_time(field: Field) -> bool:
    """Whether a column of digits changes as stamps do, and as a station's number does not."""
    sample = [text for text in field.cells.sample() if re.fullmatch(r"\d{8,14}", text)]
    return len(set(sample)) > max(1, len(sample) / 50)


def _with_midnights_mended(stamps: Stamps) -> Stamps:
    """Some loggers end a day with 0:00 but keep that day's date, which the order of rows shows."""
    wall_s = stamps.wall_s
    distinct = np.flatnonzero(np.isfinite(wall_s))
    distinct = distinct[np.diff(wall_s[distinct], prepend=np.nan) != 0]
    forward = np.sign(np.diff(wall_s[distinct])).mean() if len(distinct) > 2 else 0
    if abs(forward) < 0.3:
        return stamps
    times = wall_s[distinct if forward > 0 else distinct[::-1]]
    rows = np.flatnonzero(times[1:] % DAY_S == 0) + 1
    # A last row that fits in among the others may only be late, so it proves nothing.
    rows = rows[(rows < len(times) - 1) | (times[rows] < times[0])]
    before, after = times[rows - 1] - times[rows], np.r_[times, np.inf][rows + 1] - times[rows]
    ends_the_day = (before >= DAY_S / 2) & (before < DAY_S) & ((after > DAY_S) | (after < 0))
    if 2 * ends_the_day.sum() <= len(rows):
        return stamps
    note = "rows at 0:00 end the day whose date they carry, and were read as the midnight after it"
    return replace(
        stamps, wall_s=wall_s + DAY_S * (wall_s % DAY_S == 0), notes=(*stamps.notes, note)
    )


def _roles(fields: Sequence[Field]) -> dict[str, Field]:
    roles: dict[str, Field] = {}
    for field in fields:
        role = time_role(field.name)
        if role == "month" and role in roles:  # "MM" and then "mm"
            role = "minute"
        if role and role not in roles and _can_be(role, field):
            roles[role] = field
    return roles


def _can_be(role: str, field: Field) -> bool:
    """Whether the numbers of a column are those of this part of a stamp, unlike "HR" at 85."""
    sample = [text.replace(",", ".") for text in field.cells.sample()]
    numbers = np.array([float(text) for text in sample if re.fullmatch(r"-?\d+\.?\d*", text)])
    if role not in _RANGES or not len(numbers):
        return True
    low, high = _RANGES[role]
    fitting = (low <= numbers) & (numbers <= high)
    if role == "hour":  # It may be 13.5 or 1330.
        return fitting.mean() > 0.8 or bool((numbers % 100 < 60).all() and numbers.max() >= 100)
    return bool((fitting & ((numbers % 1 == 0) | (role == "second"))).mean() > 0.8)


def _mostly(field: Field, test: Callable[[str], object]) -> bool:
    sample = [text for text in field.cells.sample() if text]
    return 2 * sum(bool(test(text)) for text in sample) > len(sample)


def _is_clock_time(text: str) -> bool:
    return ":" in text and time_of_day(text) is not None


def _date_field(fields: Sequence[Field], any_name: bool) -> Field | None:
    """Of the columns that hold dates, the one that tells rows apart best."""

    def holds_dates(field: Field) -> bool:
        named = any_name or time_role(field.name) in ("stamp", "time")
        return _mostly(
            field,
            lambda text: is_stamp(text) and (named or not text.removesuffix(".0").isdigit()),
        ) or (
            named
            and (_mostly(field, UNIX_TIME.fullmatch) or _mostly(field, _SPREADSHEET_DAY.fullmatch))
        )

    found = [field for field in fields if holds_dates(field)]
    found = [field for field in found if not _is_of_extreme(field)] or found
    distinct = {f: len({text for text in f.cells.sample() if not is_marker(text)}) for f in found}
    found = [field for field in found if distinct[field] >= 0.9 * max(distinct.values())]
    # A stamp ends its interval, so of a start and an end we want the end.
    ends = [f for f in found if re.search(r"(\b|_)(end|ende|fin|fim)\b", fold(f.name))]
    return next(iter(ends + found), None)


def _from_dates(field: Field, vendor: Vendor, options: ReadOptions, has_time: bool) -> Stamps:
    # Some Unix times also spell a date and an hour, but not a whole column of them.
    digits = [text for text in field.cells.sample() if UNIX_TIME.fullmatch(text)]
    unix = _mostly(field, UNIX_TIME.fullmatch) and sum(map(is_stamp, digits)) < 0.9 * len(digits)
    if unix or not _mostly(field, is_stamp):
        return _from_numbers(field)
    parts = pc.extract_regex(field.cells.texts, STAMP)
    day_texts, time_texts = (
        TextColumn.of(pc.struct_field(parts, part)) for part in ("date", "time")
    )
    stated = options.date_order if options.overrules("date_order") else None
    days, order, notes = read_days(
        day_texts.texts.to_pylist(),
        stated or _order_in_heading(field) or options.date_order,
        vendor.date_orders,
        daily=not has_time and len(time_texts.texts) == 1,
    )
    seconds, offset_s = _times_of_day(time_texts, blank="0")
    wall_s = days[day_texts.codes] * DAY_S + seconds
    rows = field.cells.codes
    return Stamps(wall_s[rows], offset_s[rows], (field,), order, tuple(notes))


def _order_in_heading(field: Field) -> DateOrder | None:
    """The order of a heading such as "Date (MM/DD/YYYY)"."""
    match = re.search(r"\b(dd\Wmm|mm\Wdd)\W(yy|aa|jj)", fold(f"{field.name} {field.unit}"))
    return None if match is None else "dmy" if match[1].startswith("dd") else "mdy"


def _times_of_day(cells: TextColumn, blank: str = "") -> tuple[Floats, Floats]:
    times = [time_of_day(text or blank) or (np.nan, np.nan) for text in cells.texts.to_pylist()]
    seconds, offset_s = np.array(times, dtype=float).T
    return seconds[cells.codes], offset_s[cells.codes]


def _from_numbers(field: Field) -> Stamps:
    numbers = read_numbers(field, ".").values
    if _mostly(field, UNIX_TIME.fullmatch):
        wall_s, offset_s = np.where(numbers > 1e11, numbers / 1000, numbers), 0.0
    else:
        wall_s, offset_s = (numbers - _SPREADSHEET_1970) * DAY_S, np.nan
    wall_s = _within_our_years(wall_s)
    return Stamps(wall_s.round(), np.full(len(wall_s), offset_s), (field,))


def _within_our_years(wall_s: Floats) -> Floats:
    year = EPOCH.year + wall_s / (365.25 * DAY_S)
    return np.where((YEARS.start <= year) & (year < YEARS.stop), wall_s, np.nan)


def _from_parts(roles: dict[str, Field]) -> Stamps:
    if {"month", "day"} <= roles.keys():
        fields: tuple[Field, ...] = (roles["year"], roles["month"], roles["day"])
    else:
        fields = (roles["year"], roles.get("day_of_year") or roles.get("day") or roles["month"])
    cells = [field.cells.texts.take(field.cells.codes) for field in fields]
    if fields[-1] is roles.get("month"):
        cells.append("1")
    texts = TextColumn.of(pc.binary_join_element_wise(*cells, " "))
    days = np.array([_day_of(text.split()) for text in texts.texts.to_pylist()])
    return Stamps(days[texts.codes] * DAY_S, np.full(len(texts.codes), np.nan), fields)


def _day_of(parts: list[str]) -> float:
    """Days since 1970 for a year, month and day, or for a year and a day of that year."""
    parts = [part.removesuffix(".0") for part in parts]
    if len(parts) == 2 and parts[1].isdigit() and 1 <= int(parts[1]) <= 367:
        return _day_of([parts[0], "1", "1"]) + int(parts[1]) - 1
    if len(parts) != 3 or not parts[0].isdigit():
        return np.nan
    year = full_year(int(parts[0]))
    return date_readings(f"{year}-{parts[1]}-{parts[2]}").get("ymd", np.nan)


def _with_time(stamps: Stamps, time: Field, roles: dict[str, Field]) -> Stamps:
    """Dates, and the time of day from columns of its own."""
    fields, offset_s = [time], stamps.offset_s
    if _mostly(time, lambda text: re.search(r"[:a-zA-Z]", text)):
        seconds, offset_s = _times_of_day(time.cells)
    else:
        seconds = _numeric_time(time)
        for role, size_s in (("minute", MINUTE_S), ("second", 1)):
            if role in roles and roles[role] is not time and not np.nansum(seconds % (60 * size_s)):
                seconds = seconds + read_numbers(roles[role], ".").values * size_s
                fields.append(roles[role])
    wall_s = stamps.wall_s + np.where((seconds >= 0) & (seconds <= DAY_S), seconds.round(), np.nan)
    return replace(stamps, wall_s=wall_s, offset_s=offset_s, fields=(*stamps.fields, *fields))


def _numeric_time(field: Field) -> Floats:
    """Seconds for 1330, for 13.5, or for a spreadsheet's 0.5625 of a day."""
    numbers = read_numbers(field, ".").values
    if np.nanmax(numbers, initial=0) > 24:  # Among 800 and 900, the point of 1.000 marks thousands.
        numbers = np.fmax(numbers, read_numbers(field, ",").values)
    largest, whole = np.nanmax(numbers, initial=0), not np.nansum(numbers % 1)
    if largest <= 1 and not whole:
        return numbers * DAY_S
    if largest > 24 or bare(field.name) in ("hhmm", *ZONE_HOURS):
        minutes = np.where(numbers % 100 < 60, numbers % 100, np.nan)
        return numbers // 100 * HOUR_S + minutes * MINUTE_S
    return numbers * HOUR_S
