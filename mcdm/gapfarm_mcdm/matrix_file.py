"""Reading a decision matrix from a file: a row per model, a column per criterion."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import dropwhile
from pathlib import Path

import numpy as np

from gapfarm.arrays import Floats
from gapfarm.criteria import CRITERIA
from gapfarm.data.reading.cells import decimal_mark, is_marker, is_number, read_numbers
from gapfarm.data.reading.opening import read_table
from gapfarm.data.reading.table import Field, TextTable
from gapfarm.errors import InputError, at
from gapfarm_mcdm.matrix import Matrix, plain_name

MAX_MODELS, MAX_CRITERIA = 1000, 50

_SUMMARIES = frozenset({"total", "totals", "grand_total", "sum", "average"})
_LARGEST = 1e100
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")


@dataclass(frozen=True)
class MatrixFile:
    matrix: Matrix
    empty: tuple[str, ...]
    text: tuple[str, ...]
    """With `empty`, the columns that are not criteria."""


def read_matrix(path: Path) -> MatrixFile:
    with at(path):
        table = _model_rows(read_table(path, timed=False))
        names = _name_column(table)
        # A column of numbers with no heading is a row index, as pandas and R write one.
        others = [field for field in table.fields if field is not names and field.name]
        numeric = [field for field in others if _is_numeric(field)]
        if not 0 < len(numeric) <= MAX_CRITERIA:
            raise InputError(f"expected 1 to {MAX_CRITERIA} columns of numbers, not {len(numeric)}")
        if twice := _repeated([plain_name(field.name.split(" #")[0]) for field in numeric]):
            raise InputError(f'two columns are headed "{twice}"')
        models = _models(names, table)
        values = np.column_stack([_values(field, models, table) for field in numeric])
    return MatrixFile(
        Matrix(models, tuple(field.name for field in numeric), values),
        empty=tuple(field.name for field in others if _is_blank(field)),
        text=tuple(field.name for field in others if not (field in numeric or _is_blank(field))),
    )


def _model_rows(table: TextTable) -> TextTable:
    """Without empty rows, comments and repeated headers, and with known criteria named plainly."""
    if table.notes:  # a station's record can spare a broken row, and a ranking cannot
        raise InputError(table.notes[0].replace("skipped", "it has"))
    # The reader takes a first row without numbers for part of the header.
    headings = _words(" ".join(f"{field.name} {field.unit} unit units" for field in table.fields))
    for row in dropwhile(lambda row: row != (), table.preamble):  # () stands for the header
        if row and not row[0].startswith("#") and not _words(row[0]) <= headings:
            raise InputError(f'the row of "{row[0]}" has no numbers; give them, or remove it')
    header = tuple(field.name for field in table.fields)
    rows = zip(*(field.cells.to_list() for field in table.fields), strict=True)
    kept = [any(row) and row != header and not row[0].startswith("# ") for row in rows]
    if not 0 < sum(kept) <= MAX_MODELS:
        raise InputError(f"a matrix holds 1 to {MAX_MODELS} models")
    table = table.take(np.flatnonzero(kept))
    return replace(table, fields=tuple(replace(f, name=_heading(f)) for f in table.fields))


def _words(text: str) -> set[str]:
    return set(plain_name(text).split("_")) - {""}


def _heading(field: Field) -> str:
    known = [plain_name(name) for name in (field.name, f"{field.name} {field.unit}")]
    return next((name for name in known if name in CRITERIA), " ".join(field.name.split()))


def _is_blank(field: Field) -> bool:
    return all(map(is_marker, field.cells.to_list()))


def _is_numeric(field: Field) -> bool:
    """A known criterion counts whatever it holds, so that "7 s" is refused and not ignored."""
    known = field.name in CRITERIA and not _is_blank(field)
    return known or any(map(is_number, field.cells.to_list()))


def _name_column(table: TextTable) -> Field:
    """The one headed "model", or else the first of text, or else the first."""
    worded = (field for field in table.fields if not _is_numeric(field) and not _is_blank(field))
    names = table.find("model") or next(worded, table.fields[0])
    if names.name in CRITERIA:
        raise InputError('no column names the models; add one headed "model"')
    return names


def _models(names: Field, table: TextTable) -> tuple[str, ...]:
    models = [" ".join(name.split()) for name in names.cells.to_list()]
    if "" in models:
        raise InputError(f"line {table.lines[models.index('')]} names no model")
    if plain_name(models[-1]) in _SUMMARIES:
        raise InputError(
            f'line {table.lines[-1]}, "{models[-1]}", looks like a summary; remove or rename it'
        )
    if twice := _repeated(models):
        raise InputError(f'"{twice}" has several rows; a matrix has one for each model')
    return tuple(models)


def _values(field: Field, models: tuple[str, ...], table: TextTable) -> Floats:
    mark = decimal_mark(table)
    values, cells = read_numbers(field, mark).values, field.cells.to_list()
    never_negative = field.name in CRITERIA and CRITERIA[field.name].best == "lowest"
    for line, model, cell, value in zip(table.lines, models, cells, values, strict=True):
        place = f"line {line}: the {field.name} of {model}"
        # The station reader also takes a unit after a number, and "trace" for no rain.
        if not (abs(value) < _LARGEST and cell[-1] in "0123456789.,%"):
            raise InputError(f'{place} is "{cell}", not a number' if cell else f"{place} is empty")
        if mark is None and table.separator == ";" and _MAYBE_THOUSANDS.fullmatch(cell):
            raise InputError(
                f'{place} is "{cell}", which could be {value:g} or {1000 * value:g}; '
                "give any one number of the file a fourth decimal, or drop the thousands marks"
            )
        if value < 0 and never_negative:
            raise InputError(f"{place} is {cell}, and cannot be below zero")
    return values / [100 if cell.endswith("%") else 1 for cell in cells]


def _repeated(names: list[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)
