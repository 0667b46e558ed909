"""Periods that a user knows to be bad or good, and the small CSV file that lists them."""

import csv
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import charset_normalizer
import numpy as np
from pydantic import ValidationError, ValidationInfo, field_validator, model_validator

from gapfarm.arrays import Bools
from gapfarm.data import limits
from gapfarm.data.record import Record
from gapfarm.errors import InputError, at
from gapfarm.forms import Form, explain

_MAX_BYTES = 1_000_000
_TIME_FORMATS = ("%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S")


class Mark(Form):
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
    """A row for each mark, under a header of the fields of `Mark`."""
    with at(path):
        lines = {n: line for n, line in enumerate(_lines(path), 1) if line.strip(' ,;\t"')}
        delimiter = max(",;\t", key=next(iter(lines.values()), "").count)
        rows = {number: _split(line, delimiter) for number, line in lines.items()}
        header = [cell.lower() for cell in rows.pop(min(rows, default=0), [])]
        if "mark" not in header:
            raise InputError("the first row must be a header such as start,end,variable,mark")
        marks = []
        for number, row in rows.items():
            with at(f"line {number}"):
                marks.append(_mark(header, row))
        return tuple(marks)


def _lines(path: Path) -> list[str]:
    try:
        limits.check(path.stat().st_size, _MAX_BYTES, "bytes")
        encodings = ["utf_8", "cp1252", "utf_16"]
        match = charset_normalizer.from_path(path, cp_isolation=encodings, threshold=10).best()
    except OSError as error:
        raise InputError(error.strerror or str(error)) from None
    if match is None or "\0" in str(match):
        raise InputError("the file is not text; save it as CSV")
    return [line[: csv.field_size_limit()] for line in str(match).lstrip("\ufeff").splitlines()]


def _split(line: str, delimiter: str) -> list[str]:
    """Line by line, so that a quotation mark left open cannot swallow the marks below it."""
    row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in row]


def _mark(header: list[str], row: list[str]) -> Mark:
    if any(row[len(header) :]):
        raise InputError("there are more cells than the header has; put a note in quotes")
    try:
        return Mark.model_validate({k: cell for k, cell in zip(header, row, strict=False) if cell})
    except ValidationError as error:
        raise InputError(explain(error)) from None
