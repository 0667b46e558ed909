"""How commands print.

Users' text stays text: never Rich markup, a terminal's control code or a spreadsheet formula.
"""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gapfarm.wording import storable

if TYPE_CHECKING:  # imported on use, so that `--help` is quick
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
CsvOption = Annotated[bool, typer.Option("--csv", help="Print CSV.")]
AcceptCode = Annotated[
    bool, typer.Option("--accept-code", help="Run the model files that someone else submitted.")
]

_PIPED_WIDTH = 160
_MOST_FITTED_ROWS = 300
"""Fitting a table to the screen takes 2 ms a row."""


def console(*, stderr: bool = False) -> "Console":
    """Standard output for answers, standard error for progress and notes."""
    from rich.console import Console

    class PlainConsole(Console):
        def render_str(self, text: str, **style: Any) -> "Text":
            """Rich passes every string through here, a table's cells and headings too."""
            return super().render_str(storable(text), **style)

    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    width = _PIPED_WIDTH if piped else None
    return PlainConsole(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def say(text: str) -> None:
    console().print(text, soft_wrap=True)


def note(text: str) -> None:
    console(stderr=True).print(text, soft_wrap=True)


def table(
    columns: Sequence[str], rows: Iterable[Sequence[Any]], title: str | None = None
) -> "Table":
    """A plain table. Numbers align right, and None prints as a dash."""
    from rich import box
    from rich.table import Table

    rows = list(rows)
    result = Table(
        title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False
    )
    for index, name in enumerate(columns):
        numeric = _has_numbers(row[index] for row in rows)
        result.add_column(name, justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        result.add_row(*map(_cell, row))
    return result


def print_table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """A long one has a line for each row, however narrow the screen."""
    if len(rows) <= _MOST_FITTED_ROWS:
        console().print(table(columns, rows))
        return
    padded = []
    for name, values in zip(columns, zip(*rows, strict=True), strict=True):
        cells = [" ".join(storable(_cell(value)).split()) for value in (name, *values)]
        pad, width = str.rjust if _has_numbers(values) else str.ljust, max(map(len, cells))
        padded.append([pad(cell, width) for cell in cells])
    print("\n".join("   ".join(line).rstrip() for line in zip(*padded, strict=True)))


def _has_numbers(values: Iterable[Any]) -> bool:
    return any(isinstance(value, int | float) for value in values)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "–" if value is None else str(value)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False, default=str))
