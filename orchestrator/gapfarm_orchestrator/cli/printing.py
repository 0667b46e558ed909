"""How commands print.

Users' text stays text: never Rich markup, a terminal's control code or a spreadsheet formula.
"""

import json
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gapfarm.wording import storable
from gapfarm_orchestrator.report.display import DisplayTable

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
_TIGHT_HEADING = 8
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
    """Of plain values. Numbers align right, and None prints as a dash."""
    return laid_out(DisplayTable.of(columns, rows), title)


def laid_out(shown: DisplayTable, title: str | None = None, *, tight: bool = False) -> "Table":
    """A `tight` table fits nine columns and a long model name into 80 characters."""
    from rich import box
    from rich.table import Table

    laid = Table(
        title=title,
        title_justify="left",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        show_edge=False,
        padding=(0, 0, 0, 1) if tight else (0, 1),
    )
    for index, heading in enumerate(shown.columns):
        numeric = index in shown.numeric
        no_wrap = tight and numeric
        if no_wrap and len(shown.numeric) > 5:  # Long headings would squeeze the names out.
            heading = textwrap.fill(
                heading, _TIGHT_HEADING, break_long_words=False, break_on_hyphens=False
            )
        laid.add_column(
            heading, justify="right" if numeric else "left", overflow="fold", no_wrap=no_wrap
        )
    for row in shown.rows:
        laid.add_row(*row)
    return laid


def print_table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """A long one has a line for each row, however narrow the screen."""
    shown = DisplayTable.of(columns, rows)
    if len(rows) <= _MOST_FITTED_ROWS:
        console().print(laid_out(shown))
        return
    padded = []
    for index, column in enumerate(zip(shown.columns, *shown.rows, strict=True)):
        cells = [" ".join(storable(cell).split()) for cell in column]
        pad, width = str.rjust if index in shown.numeric else str.ljust, max(map(len, cells))
        padded.append([pad(cell, width) for cell in cells])
    print("\n".join("   ".join(line).rstrip() for line in zip(*padded, strict=True)))


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False, default=str))
