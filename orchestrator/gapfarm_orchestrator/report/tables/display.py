"""A table as rows of text, and as CSV and LaTeX."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass

from gapfarm.files import write_csv

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"},
    **{"ρ": r"$\rho$", "α": r"$\alpha$", "≈": r"$\approx$", "→": r"$\rightarrow$", "−": "$-$"},
}


@dataclass(frozen=True)
class DisplayTable:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: range = range(0)
    """The columns that hold numbers."""


def as_csv(table: DisplayTable) -> str:
    text = io.StringIO()
    rows = (
        [_signed(cell) if index in table.numeric else cell for index, cell in enumerate(row)]
        for row in table.rows
    )
    write_csv(text, table.columns, rows)
    return text.getvalue()


def _signed(cell: str) -> str | float:
    """A cell that starts with a sign goes as a number, or it would be quoted like a formula."""
    if not (match := re.fullmatch(r"([-+][\d.e+-]+)(%| W)?", cell)):
        return cell
    return float(f"{match[1]}e-2") if match[2] == "%" else float(match[1])


def as_latex(table: DisplayTable) -> str:
    """A `tabular` for the booktabs package."""
    alignment = "".join("r" if i in table.numeric else "l" for i in range(len(table.columns)))
    head, *body = (" & ".join(map(_escaped, row)) + r" \\" for row in (table.columns, *table.rows))
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _escaped(text: str) -> str:
    return "".join(_LATEX.get(sign, sign) for sign in re.sub(r"[\s\x00-\x1f]+", " ", text))
