"""Reading a decision matrix from a CSV file: a row per model, a column per criterion."""

import csv
import io
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gapfarm.errors import InputError
from gapfarm_mcdm.matrix import BENEFITS, UNITS, Matrix, plain_name
from gapfarm_mcdm.numerals import readings

MAX_BYTES, MAX_MODELS, MAX_CRITERIA = 2_000_000, 1000, 50

_DELIMITERS = ";\t|,"  # the comma last, since it may be a decimal mark
_SAMPLE_CHARACTERS = 20_000
_BLANKS = frozenset({"", "na", "n_a", "nan", "null", "none"})
_SUMMARIES = frozenset({"total", "totals", "grand_total", "sum", "average"})


@dataclass(frozen=True)
class MatrixFile:
    matrix: Matrix
    empty: tuple[str, ...]
    text: tuple[str, ...]
    """With `empty`, the columns that are not criteria."""


@dataclass(frozen=True)
class _Column:
    heading: str
    cells: dict[int, str]
    """By line number."""

    @property
    def numeric(self) -> bool:
        """A known criterion counts whatever it holds, so that "7 s" is refused and not ignored."""
        known = plain_name(self.heading) in UNITS and not self.blank
        return known or any(readings(cell) for cell in self.cells.values())

    @property
    def blank(self) -> bool:
        return all(plain_name(cell) in _BLANKS for cell in self.cells.values())


def read_matrix(path: Path) -> MatrixFile:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"a matrix file may hold at most {MAX_BYTES // 10**6} MB")
        return _parse(data.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f'{path}: not UTF-8 text; save it as "CSV UTF-8"') from None
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


def _parse(text: str) -> MatrixFile:
    delimiter = max(_DELIMITERS, key=lambda each: _count_numbers(text[:_SAMPLE_CHARACTERS], each))
    columns = _columns(_rows(text, delimiter))
    names = _name_column(columns)
    # A column of numbers with no heading is a row index, as pandas and R write one.
    others = [column for column in columns if column is not names and column.heading]
    numeric = [column for column in others if column.numeric]
    if not 0 < len(numeric) <= MAX_CRITERIA:
        raise InputError(f"expected 1 to {MAX_CRITERIA} columns of numbers, not {len(numeric)}")
    if twice := _repeated([plain_name(column.heading) for column in numeric]):
        raise InputError(f'two columns are headed "{twice}"')
    models = _models(names)
    mark = _decimal_mark(numeric, delimiter)
    values = np.array([_values(column, names, mark) for column in numeric]).T
    return MatrixFile(
        Matrix(models, tuple(column.heading for column in numeric), values),
        empty=tuple(column.heading for column in others if column.blank),
        text=tuple(column.heading for column in others if not (column.numeric or column.blank)),
    )


def _rows(text: str, delimiter: str) -> dict[int, list[str]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    rows = [(reader.line_num, [" ".join(cell.split()) for cell in row]) for row in reader]
    return {line: row for line, row in rows if any(row) and not row[0].startswith("# ")}


def _count_numbers(text: str, delimiter: str) -> int:
    return sum(bool(readings(cell)) for row in _rows(text, delimiter).values() for cell in row)


def _columns(rows: dict[int, list[str]]) -> list[_Column]:
    """The header is the fullest row of words; above it lie titles."""
    words = [line for line, row in rows.items() if not any(map(readings, row))]
    top = max(words, key=lambda line: sum(map(bool, rows[line])), default=None)
    if top is None or top == max(rows):
        raise InputError("expected a header row, then a row of numbers for each model")
    header = rows[top]
    body = {line: row for line, row in rows.items() if line > top and row != header}
    if len(body) > MAX_MODELS:
        raise InputError(f"a matrix may hold at most {MAX_MODELS} models")
    width = max((index for index, heading in enumerate(header) if heading), default=0) + 1
    for line, row in body.items():
        if any(row[width:]):
            raise InputError(f"line {line} has more cells than the header on line {top}")
    return [
        _Column(
            plain_name(heading) if plain_name(heading) in UNITS else heading,
            {line: row[index] if index < len(row) else "" for line, row in body.items()},
        )
        for index, heading in enumerate(header[:width])
    ]


def _name_column(columns: list[_Column]) -> _Column:
    """The one headed "model", or else the first of text, or else the first."""
    headed = (column for column in columns if plain_name(column.heading) == "model")
    worded = (column for column in columns if not column.numeric and not column.blank)
    names = next(headed, None) or next(worded, columns[0])
    if names.heading in UNITS:
        raise InputError('no column names the models; add one headed "model"')
    return names


def _models(names: _Column) -> tuple[str, ...]:
    for line, name in names.cells.items():
        if not name:
            raise InputError(f"line {line} names no model")
    last = max(names.cells)
    if plain_name(names.cells[last]) in _SUMMARIES:
        raise InputError(
            f'line {last}, "{names.cells[last]}", looks like a summary; remove or rename it'
        )
    if twice := _repeated(list(names.cells.values())):
        raise InputError(f'"{twice}" has several rows; a matrix has one for each model')
    return tuple(names.cells.values())


def _decimal_mark(columns: list[_Column], delimiter: str) -> str:
    """One mark for the whole file, shown by the cells that read one way only."""
    cells = [(line, cell, readings(cell)) for each in columns for line, cell in each.cells.items()]
    shown = Counter(next(iter(found)) for _, _, found in cells if len(found) == 1)
    if shown:
        return shown.most_common(1)[0][0]
    for line, cell, found in cells:
        if len(set(found.values())) > 1 and ("," in cell or delimiter == ";"):
            raise InputError(
                f'line {line}: "{cell}" could be {found["."]:g} or {found[","]:g}; '
                "give any one number of the file a fourth decimal, or drop the thousands marks"
            )
    return "."


def _values(column: _Column, names: _Column, mark: str) -> list[float]:
    values = []
    for line, cell in column.cells.items():
        place = f"line {line}: the {column.heading} of {names.cells[line]}"
        found = readings(cell)
        if mark not in found:
            why = f'but the file\'s decimal mark is "{mark}"' if found else "not a number"
            raise InputError(f'{place} is "{cell}", {why}' if cell else f"{place} is empty")
        if found[mark] < 0 and column.heading in UNITS.keys() - BENEFITS:
            raise InputError(f"{place} is {cell}, and cannot be below zero")
        values.append(found[mark])
    return values


def _repeated(names: list[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)
