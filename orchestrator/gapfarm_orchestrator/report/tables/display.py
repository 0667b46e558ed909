"""A table as rows of text, in which each number keeps its value."""

import io
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from gapfarm.files import write_csv


def plain(value: float) -> str:
    """Four significant digits, and never an exponent for a large number."""
    return f"{value:.0f}" if abs(value) >= 999.95 else f"{value:#.4g}" if value else "0"


class Number(str):
    """A cell that reads as `form` has it, and goes into CSV as its value. Unknown is a dash."""

    value: float | None

    def __new__(cls, value: float | None, form: Callable[[Any], str] = plain) -> "Number":
        known = None if value is None or math.isnan(value) else value
        cell = super().__new__(cls, "–" if known is None else form(known))
        cell.value = known
        return cell

    def __reduce__(self) -> tuple[Any, ...]:  # a copy is made from its text, without `form`
        return str.__new__, (Number, str(self)), vars(self)


def whole(value: float | None) -> Number:
    """A count or a rank."""
    return Number(None if value is None or math.isnan(value) else round(value), str)


@dataclass(frozen=True)
class DisplayTable:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Collection[int] = range(0)
    """The columns that hold numbers."""
    note: str = ""
    """How to read it."""


def as_csv(table: DisplayTable) -> str:
    text = io.StringIO()
    rows = (
        [cell.value if isinstance(cell, Number) else cell for cell in row] for row in table.rows
    )
    write_csv(text, table.columns, rows)
    return text.getvalue()
