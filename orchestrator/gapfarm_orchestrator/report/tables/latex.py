"""A table as LaTeX that fits the text block of the standard `article` class.

Long text wraps. A table that is still too wide or too long is cut into several, and each of those
repeats the headings and the columns that name a row.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from gapfarm_orchestrator.report.display import DisplayTable

_WIDTH_PT, _HEIGHT_PT = 345, 520
_WRAPPED_PT = (240, 180, 140, 110, 90, 75, 65, 55)
"""The widths to which text is wrapped, each tried in turn."""
_LONGEST_CELL = 400

# Only what LaTeX's default fonts can set. pylatexenc's escapes include others, such as \k and \th,
# at which pdfLaTeX stops.
_SIGNS = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"},
    **{"ρ": r"$\rho$", "α": r"$\alpha$", "≈": r"$\approx$", "→": r"$\rightarrow$", "−": "$-$"},
    **{"°": r"$^\circ$", "²": "$^2$", "³": "$^3$", "×": r"$\times$", "µ": r"$\mu$", '"': "''"},
    **{"–": "--", "—": "---", "…": r"\dots{}", "’": "'", "ß": r"\ss{}", "ı": r"\i{}"},
    **{"ø": r"\o{}", "Ø": r"\O{}", "æ": r"\ae{}", "Æ": r"\AE{}", "ł": r"\l{}", "Ł": r"\L{}"},
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
_EMS = {
    **dict.fromkeys(" .,:;'!|[]il", 0.32),
    **dict.fromkeys("()-fjIrst", 0.42),
    **dict.fromkeys("0123456789acegoz/*$–", 0.51),
    **dict.fromkeys("bdhknpquvxyJS°²", 0.57),
    **dict.fromkeys("BCEFLPRTZw_", 0.74),
    **dict.fromkeys("ADGHKNOQUVXY+=<>&≈×−", 0.79),
    **{"m": 0.84, "M": 0.92},
}
"""No less than each sign's width in Computer Modern. Any other is taken to be as wide as a W."""


@dataclass(frozen=True)
class _Font:
    command: str
    em_pt: float
    line_pt: float
    between_pt: float
    """The space between columns."""

    def width(self, text: str) -> float:
        return self.em_pt * _ems(text)


_FONTS = (
    _Font(r"\footnotesize", 8.5, 9.5, 5),
    _Font(r"\scriptsize", 8.0, 8.0, 5),
    _Font(r"\scriptsize", 8.0, 8.0, 3),
)


@dataclass(frozen=True)
class _Column:
    heading: list[str]
    """Its lines."""
    cells: list[str]
    width_pt: float
    align: str
    """"l" or "r", or "p" if its cells wrap."""


def as_paragraphs(paragraphs: Sequence[str]) -> str:
    body = "\n\n".join(_escaped(" ".join(text.split())) for text in paragraphs)
    # A list of models' names has few places to break, and would run into the margin.
    return f"\\begin{{sloppypar}}\n{body}\n\\end{{sloppypar}}\n"


def as_latex(table: DisplayTable) -> str:
    """One `tabular` or more, for the booktabs package."""
    keys = min(min(table.numeric, default=1) or 1, 2)
    aligns = ["r" if index in table.numeric else "l" for index in range(len(table.columns))]
    columns = [
        (_tidied(heading), [_tidied(row[index]) for row in table.rows], align)
        for index, (heading, align) in enumerate(zip(table.columns, aligns, strict=True))
    ]
    layouts = [
        (font, _pieces([_column(*each, font, most_pt) for each in columns], keys, font))
        for most_pt in _WRAPPED_PT
        for font in _FONTS
    ]
    font, pieces = min(layouts, key=lambda layout: _badness(*layout))
    tabulars = [each for piece in pieces for each in _tabulars(piece, font)]
    about = [f"% {_tidied(line)}" for line in (table.title, table.note) if line]
    opening = rf"{{{font.command}\setlength{{\tabcolsep}}{{{font.between_pt / 2}pt}}%"
    return "\n".join([*about, opening, "\n\\par\\medskip\n".join(tabulars) + "}", ""])


def _badness(font: _Font, pieces: list[list[_Column]]) -> tuple[int, ...]:
    """To fit comes first, then to stay in one piece, and then to be easy to read."""
    too_wide = any(_width(piece, font) > _WIDTH_PT for piece in pieces)
    wrapped = [column for piece in pieces for column in piece if column.align == "p"]
    broken = sum(
        any(font.width(word) > column.width_pt for cell in column.cells for word in cell.split())
        for column in wrapped
    )
    return too_wide, len(pieces) > 1, broken, len(wrapped), _FONTS.index(font)


def _column(heading: str, cells: list[str], align: str, font: _Font, most_pt: float) -> _Column:
    longest_pt = font.width(max(cells, key=_ems, default=""))
    width_pt = min(max([longest_pt, *map(font.width, heading.split())]), most_pt)
    lines = _lines(heading, font, width_pt)
    return _Column(lines, cells, width_pt, "p" if longest_pt > most_pt else align)


def _width(columns: Sequence[_Column], font: _Font) -> float:
    return sum(column.width_pt + font.between_pt for column in columns) - font.between_pt


def _pieces(columns: list[_Column], keys: int, font: _Font) -> list[list[_Column]]:
    pieces = [columns[: keys + 1]]
    for column in columns[keys + 1 :]:
        if _width([*pieces[-1], column], font) > _WIDTH_PT:
            pieces.append(columns[:keys])
        pieces[-1].append(column)
    return pieces


def _tabulars(columns: list[_Column], font: _Font) -> Iterator[str]:
    """As many as the rows need, for each to fit a page."""
    spec = "".join(
        f"p{{{math.ceil(c.width_pt)}pt}}" if c.align == "p" else c.align for c in columns
    )
    head = " & ".join(map(_heading, columns)) + r" \\"
    room = _HEIGHT_PT / font.line_pt - max(len(column.heading) for column in columns)
    pages: list[list[str]] = [[]]
    used = 0
    for row in zip(*(column.cells for column in columns), strict=True):
        cells = [_cell(text, column, font) for text, column in zip(row, columns, strict=True)]
        lines = max(count for _, count in cells)
        if pages[-1] and used + lines > room:
            pages.append([])
            used = 0
        used += lines
        ending = r" \tabularnewline" if columns[-1].align == "p" else r" \\"
        pages[-1].append(" & ".join(text for text, _ in cells) + ending)
    for body in pages:
        opening = [
            rf"\noindent\begin{{tabular}}{{@{{}}{spec}@{{}}}}",
            r"\toprule",
            head,
            r"\midrule",
        ]
        yield "\n".join([*opening, *body, r"\bottomrule", r"\end{tabular}"])


def _heading(column: _Column) -> str:
    lines = list(map(_escaped, column.heading))
    if len(lines) < 2:
        return "".join(lines)
    side, stacked = "r" if column.align == "r" else "l", r"\\".join(lines)
    return rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}{stacked}\end{{tabular}}"


def _cell(text: str, column: _Column, font: _Font) -> tuple[str, int]:
    """Its LaTeX, and the most lines that it takes."""
    if column.align != "p":
        signed = column.align == "r" and text.startswith("-")
        return _escaped(f"−{text[1:]}" if signed else text), 1
    words = (map(_escaped, _parts(word, font, column.width_pt)) for word in text.split())
    wrapped = " ".join(r"\allowbreak{}".join(parts) for parts in words)
    return rf"\raggedright {wrapped}", len(_lines(text, font, column.width_pt))


def _lines(text: str, font: _Font, width_pt: float) -> list[str]:
    lines: list[str] = []
    for part in (part for word in text.split() for part in _parts(word, font, width_pt)):
        if lines and font.width(f"{lines[-1]} {part}") <= width_pt:
            lines[-1] += f" {part}"
        else:
            lines.append(part)
    return lines


def _parts(word: str, font: _Font, width_pt: float) -> list[str]:
    """A word that is wider than its column, such as a hash, is broken."""
    parts = [""]
    for sign in word:
        if parts[-1] and font.width(parts[-1] + sign) > width_pt:
            parts.append("")
        parts[-1] += sign
    return parts


def _tidied(text: str) -> str:
    text = re.sub(r"[\s\x00-\x1f\x7f]+", " ", unicodedata.normalize("NFC", text)).strip()
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"


@lru_cache(maxsize=2**14)
def _ems(text: str) -> float:
    return sum(_EMS.get(sign) or (1.05 if _spelt(sign) else 6) for sign in text)


def _escaped(text: str) -> str:
    """pdfLaTeX stops at a sign that its fonts lack, so there it shows as its code point."""
    found: list[str] = []
    for known, run in groupby(text, key=lambda sign: bool(_spelt(sign))):
        signs = "".join(run)
        if known:
            found += map(_spelt, signs)
        else:
            codes = "".join(f"(U+{ord(sign):04X})" for sign in signs)
            found.append(rf"{{\ifdefined\Umathchar {signs}\else {codes}\fi}}")
    return "".join(found)


def _spelt(sign: str) -> str:
    """In ASCII, or else empty."""
    if sign in _SIGNS or sign.isascii():
        return _SIGNS.get(sign, sign)
    letter, *marks = list(unicodedata.normalize("NFD", sign))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return ""
