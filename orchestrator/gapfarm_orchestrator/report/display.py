"""How a number and a table are shown, in the terminal, the report and the live page alike.

A table is rows of text, in which each number also keeps its value, for sorting and for CSV.
"""

import io
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from gapfarm.files import write_csv


def format_number(value: float, digits: int = 4, *, zeros: bool = True) -> str:
    """To so many significant digits, and never with an exponent for a large number.

    With four, 0.5 is "0.5000", or without its trailing `zeros` "0.5", and 123456.7 is "123457".
    """
    if abs(value) >= 10 ** (digits - 1) - 0.05:  # It would be rounded to a whole number.
        return f"{value:.0f}"
    return f"{value:{'#' if zeros and value else ''}.{digits}g}"


class Number(str):
    """A cell that reads as `form` has it, and goes into CSV as its value. Unknown is a dash."""

    value: float | None

    def __new__(cls, value: float | None, form: Callable[[Any], str] = format_number) -> "Number":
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

    @classmethod
    def of(
        cls,
        columns: Sequence[str],
        rows: Iterable[Sequence[Any]],
        title: str = "",
        *,
        digits: int = 4,
    ) -> "DisplayTable":
        """From plain values, such as the answer to a query. None shows as a dash."""

        def text(value: Any) -> str:
            if isinstance(value, float):
                return format_number(value, digits, zeros=False)
            return "–" if value is None else str(value)

        rows = list(rows)
        numeric = {
            index
            for row in rows
            for index, value in enumerate(row)
            if isinstance(value, int | float)
        }
        return cls(title, columns, [list(map(text, row)) for row in rows], numeric)


def as_csv(table: DisplayTable) -> str:
    text = io.StringIO()
    rows = (
        [cell.value if isinstance(cell, Number) else cell for cell in row] for row in table.rows
    )
    write_csv(text, table.columns, rows)
    return text.getvalue()
