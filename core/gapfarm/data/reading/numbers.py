"""Turns cells into numbers, however the file spells them."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gapfarm.arrays import Bools, Floats
from gapfarm.data.reading.table import Field, TextColumn, TextTable, composed
from gapfarm.data.reading.vocabulary import MARKERS
from gapfarm.data.units import COMPASS, find_unit
from gapfarm.errors import InputError

_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_GROUPED = r"^[-+]?[1-9]\d{0,2}MARK\d{3}$"
"""A number such as 1,013, whose mark could set off either thousands or decimals."""
_DECIMAL = r"^[-+]?[\d.,' ]*MARK\d+ ?[^\d.,:/-]*$"
_SPELLED = re.compile(r"([-+(]?) ?([\d.,' ]*\d)(e[-+]?\d+)?([-)]?) ?(\D{0,12})", re.IGNORECASE)

_POINTS = "N NNE NE ENE E ESE SE SSE S SSW SW WSW W WNW NW NNW".split()  # noqa: SIM905
_COMPASS_WORDS = {"NORTH": "N", "EAST": "E", "SOUTH": "S", "WEST": "W", "L": "E"}


@dataclass(frozen=True, eq=False)
class Numbers:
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
