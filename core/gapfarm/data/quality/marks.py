"""Periods that a user knows to be bad or good, and the small CSV file that lists them."""

import csv
import re
from datetime import datetime
from difflib import get_close_matches
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import ValidationError, ValidationInfo, field_validator, model_validator

from gapfarm.arrays import Bools
from gapfarm.data import limits
from gapfarm.data.reading.text import encoding_of
from gapfarm.data.record import Record
from gapfarm.data.variables import STANDARD
from gapfarm.errors import InputError, at
from gapfarm.forms import Form, explain

_MAX_BYTES = 1_000_000
_NOTE_LINES = 200
_OPENS_QUOTE = re.compile(r'(^|[,;\t]) *"[^"]*(""[^"]*)*$')
_HAS_MARK = re.compile(r"(^|[,;\t])(bad|good)([,;\t]|$)", re.IGNORECASE)
_TIME_FORMATS = ("%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S")


class Mark(Form):
    """A period in which the user knows the readings to be bad, or good."""

    mark: Literal["bad", "good"]
    start: datetime | None = None
    end: datetime | None = None
    """With `start`, on the file's clock. Both are included, and a date alone is the whole day."""
    variable: str | None = None
    station: str | None = None
    """Like the two above, it stands for all where it is left out."""
    note: str | None = None

    @field_validator("mark", mode="before")
    @classmethod
    def _any_case(cls, given: Any) -> Any:
        return given.lower() if isinstance(given, str) else given

    @field_validator("start", "end", mode="before")
    @classmethod
    def _moment(cls, given: Any, info: ValidationInfo) -> datetime | None:
        if given is None:
            return None
        text = str(given).replace("T", " ").replace("/", "-")
        for pattern in (*_TIME_FORMATS, "%Y-%m-%d"):
            try:
                moment = datetime.strptime(text, pattern)
            except ValueError:
                continue
            if info.field_name == "end" and pattern not in _TIME_FORMATS:
                return moment.replace(hour=23, minute=59, second=59)
            return moment
        raise ValueError(
            f'"{given}" must be written year first and with no time zone, '
            "like 2024-03-01 or 2024-03-01 14:30"
        )

    @model_validator(mode="after")
    def _ordered(self) -> "Mark":
        if self.start and self.end and self.start > self.end:
            raise ValueError("start must not come after end")
        return self

    def rows(self, record: Record) -> Bools:
        stamps = record.file_stamps
        first = np.datetime64(self.start or datetime.min, "s")
        return (stamps >= first) & (stamps <= np.datetime64(self.end or datetime.max, "s"))


def read_marks(path: Path) -> tuple[Mark, ...]:
    """A row for each mark, under a header of the fields of `Mark`. Other columns are ignored."""
    with at(path):
        rows = _rows(_lines(path))
        headers = (number for number, row in rows.items() if "mark" in map(str.lower, row))
        first = next(headers, 0)
        header = [cell.lower() for cell in rows.get(first, [])]
        above = [cell.lower() for number, row in rows.items() if number < first for cell in row]
        rows = {number: row for number, row in rows.items() if number > first}
        if not header or {"bad", "good"} & set(above):  # A title may stand above it, but no mark.
            raise InputError("the first row must be a header such as start,end,variable,mark")
        for name, *cells in zip_longest(header, *rows.values(), fillvalue=""):
            if name and name not in Mark.model_fields:
                _refuse_misnamed(name, cells, Mark.model_fields.keys() - header)
        marks = []
        for number, row in rows.items():
            with at(f"line {number}"):
                marks.append(_mark(header, row))
        return tuple(marks)


def _refuse_misnamed(name: str, cells: list[str], absent: set[str]) -> None:
    """To ignore a column that was meant as a limit would widen its marks to the whole record."""
    signs = {
        "start": any(re.match(r"\d{1,4}[-/.]\d\d?[-/.]\d", cell) for cell in cells),
        "variable": any(cell.lower() in STANDARD for cell in cells)
        or re.search("var|sensor|param|column", name),
        "station": re.search("station|site|logger|location", name),
    }
    signs["end"] = signs["start"]
    meant = get_close_matches(name, sorted(absent - {"note"}), cutoff=0.75)
    meant += [key for key in Mark.model_fields if key in absent and signs.get(key)]
    if meant:
        raise InputError(
            f'no key "{name}"; did you mean "{meant[0]}"? If not, add an empty column of that name'
        )


def _lines(path: Path) -> list[str]:
    try:
        limits.check(path.stat().st_size, _MAX_BYTES, "bytes")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(error.strerror or str(error)) from None
    text = content.decode(encoding_of(content), errors="replace")
    if "\0" in text:
        raise InputError("the file is not text; save it as CSV")
    return [line[: csv.field_size_limit()] for line in text.lstrip("\ufeff").splitlines()]


def _rows(lines: list[str]) -> dict[int, list[str]]:
    """The cells of each row that has any, by the line on which it begins."""
    first = next((line for line in lines if re.search(r"(?i)\bmark\b", line)), "")
    delimiter, rows, start = max(",;\t", key=first.count), {}, 0
    while start < len(lines):
        stop = _row_end(lines, start)
        text = "\n".join(lines[start:stop])[: csv.field_size_limit()]
        row = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
        if any(map(str.strip, row)):
            rows[start + 1] = [cell.strip() for cell in row]
        start = stop
    return rows


def _row_end(lines: list[str], start: int) -> int:
    """A note in quotes may have several lines, but a quote left open swallows no mark below it."""
    if lines[start].count('"') % 2 and _OPENS_QUOTE.search(lines[start]):
        for index in range(start + 1, min(start + _NOTE_LINES, len(lines))):
            if _HAS_MARK.search(lines[index].partition('"')[0]):
                break
            if lines[index].count('"') % 2:
                return index + 1
    return start + 1


def _mark(header: list[str], row: list[str]) -> Mark:
    if any(row[len(header) :]):
        raise InputError("there are more cells than the header has; put a note in quotes")
    try:
        cells = zip(header, row, strict=False)
        return Mark.model_validate(
            {k: cell for k, cell in cells if cell and k in Mark.model_fields}
        )
    except ValidationError as error:
        raise InputError(explain(error)) from None
