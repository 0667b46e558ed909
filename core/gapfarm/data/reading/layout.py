"""Finds the table in a text file or a sheet, and gathers its rows into columns.

Loggers and portals write titles, legends and units above the readings. The first rows show where
the readings start, and which rows hold the names and the units.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, takewhile, zip_longest
from operator import eq
from statistics import median_high

import numpy as np
import pyarrow as pa

from gapfarm.data import limits
from gapfarm.data.reading.cells import is_marker, is_number, is_stamp
from gapfarm.data.reading.names import meaning, time_role
from gapfarm.data.reading.stamps import UNIX_TIME
from gapfarm.data.reading.table import Field, TextColumn, TextTable
from gapfarm.data.units import find_unit
from gapfarm.errors import InputError
from gapfarm.wording import count

Row = Sequence[str]

HEAD_ROWS = 300
"""The header must lie within so many rows of the top."""
NO_READINGS = "no readings found: expected a header row, then a row for each time"

_MARKS_A_READING: tuple[Callable[[str], object], ...] = (
    is_stamp,
    UNIX_TIME.fullmatch,
    re.compile(r"(19|20)\d\d").fullmatch,
    is_number,
)
"""Tests, the surest first, of which one column passes one in every row of readings."""
_STAMP_WITHIN = 16
"""So many leading columns are searched for the one that marks the rows of readings."""
_DATES_IN_A_PREAMBLE = 8
"""Up to so many dated rows above the header describe the station. More are readings."""


@dataclass(frozen=True)
class Body:
    """The part of a file's first rows that holds readings, below any header."""

    rows: list[int]
    """The rows that look like readings."""
    column: int
    """The column that shows them to be readings."""
    doubt: int
    """0 if that column holds dates, and up to 3 if it only holds numbers."""


@dataclass(frozen=True)
class Layout:
    """Where a file's header and readings are, and what the header says."""

    names: list[str]
    units: list[str]
    header: Row
    """The row of names as it stands in the file."""
    header_row: int
    first_row: int
    stamp_column: int
    variables: int
    """How many standard variables the names suggest."""
    notes: tuple[str, ...]


def find_body(rows: Sequence[Row], timed: bool) -> Body | None:
    wide = {index: row for index, row in enumerate(rows) if len(row) > 1}
    with_digits = sum(any(map(_has_digit, row[:_STAMP_WITHIN])) for row in wide.values())
    bodies = []
    for doubt, test in enumerate(_MARKS_A_READING):
        for column in range(_STAMP_WITHIN if timed or test is is_number else 0):
            found = [i for i, row in wide.items() if row[column:] and test(row[column].strip())]
            if 2 * len(found) > with_digits:
                return Body(found, column, doubt)
            bodies += [Body(found, column, doubt)] if found else []
    # No test holds for most rows, as when a short table lies under a long preamble.
    return min(bodies, key=lambda body: (-body.rows[-1], body.doubt), default=None)


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def find_layout(rows: Sequence[Row], timed: bool) -> Layout:
    limits.check(max(map(len, rows), default=0), limits.MAX_COLUMNS, "columns")
    if (body := find_body(rows, timed)) is None:
        raise InputError(NO_READINGS)
    readings = set(body.rows)
    filled = median_high(sum(not is_marker(cell.strip()) for cell in rows[i]) for i in body.rows)

    def merit(index: int) -> tuple[bool, bool, int, int]:
        words = [cell for cell in rows[index] if not (is_marker(cell) or is_number(cell.strip()))]
        names_time = any(map(time_role, rows[index][body.column : body.column + 1]))
        wide = len(words) >= max(2, filled / 2)
        return wide, names_time, _count_variables(words), len(set(words))

    candidates = [index for index in range(body.rows[-1]) if index not in readings]
    header = max(candidates, key=merit, default=None)
    if header is None or not merit(header)[-1]:
        raise InputError("no row names the columns; add a header row above the readings")
    first_row = next(index for index in body.rows if index > header)
    # The first readings may lack the cell that marks the others, but they have numbers.
    needed = max(1, _count_numbers(rows[first_row]) // 2) if timed else 1
    early = (i for i in range(header + 1, first_row) if _count_numbers(rows[i]) >= needed)
    first_row = next(early, first_row)
    width = max(len(row) for row in rows[header:first_row])
    above, below = (
        [[*row, *[""] * width][:width] for row in part if any(map(str.strip, row))]
        for part in (rows[max(header - 3, 0) : header], rows[header:first_row])
    )
    body_rows = [rows[index] for index in body.rows if index >= first_row]
    below, notes = _as_wide_as_rows(below, body_rows, header, body.column)
    width = len(below[0])
    above = [row[:width] for row in above]
    units = max(below[1:], key=_count_units, default=[])
    units = units if _count_units(units) else [""] * width
    names = _join_header(above, below[0], [row for row in below[1:] if row is not units])
    units = [unit.strip(" #()[]") for unit in units]
    earlier = sum(index < header for index in body.rows) if body.doubt == 0 else 0
    note = f"{earlier} rows with dates lie above the header on line {header + 1}, and were not read"
    return Layout(
        names=_made_distinct(names),
        units=units,
        header=[cell.strip() for cell in below[0]],
        header_row=header,
        first_row=first_row,
        stamp_column=min(body.column, width - 1),
        variables=_count_variables(names),
        notes=(*notes, note) if earlier > _DATES_IN_A_PREAMBLE else notes,
    )


def _as_wide_as_rows(
    header: list[list[str]], rows: Sequence[Row], line: int, stamp_column: int
) -> tuple[list[list[str]], tuple[str, ...]]:
    """The header's rows with a name over each column of readings, and a note if names were moved.

    A spreadsheet pads every line to one width, so it is the cells that hold something that count.
    """
    named, used = _last_filled(header[0]), max(map(_last_filled, rows), default=0)
    unnamed = [
        column
        for column in range(stamp_column + 1, used)
        if not any(row[column:] and row[column].strip() for row in header)
        and _holds_numbers([row[column].strip() for row in rows if row[column:]])
    ]
    place = f"the header on line {line + 1}"
    if named > used and len(unnamed) == named - used:
        kept = [[cell for c, cell in enumerate(row) if c not in unnamed] for row in header]
        return kept, (f"{place} has a separator too many, so its names were moved to the left",)
    # Merged cells lose their width when a page is copied, and the names slide together.
    has_subheads = any(
        "".join(row[stamp_column:][:1]).strip() and not _count_units(row) for row in header[1:]
    )
    is_short = used > len(header[0]) and all(_last_filled(row) == used for row in rows[:20])
    if unnamed and unnamed[-1] >= named and (has_subheads or (is_short and len(rows) > 2)):
        raise InputError(
            f"{place} names {named} columns, but the rows have {used}; give each column one name, "
            "in a single row" + ("" if has_subheads else ", and keep separators out of the cells")
        )
    return header, ()


def _holds_numbers(cells: Row) -> bool:
    return any(cells) and 2 * sum(is_number(c) or is_marker(c) for c in cells) > len(cells)


def _last_filled(row: Row) -> int:
    """The number of cells up to the last that holds something."""
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell.strip()), 0)


def _count_variables(names: Row) -> int:
    return len({found.variable for found in map(meaning, names) if found})


def _count_numbers(row: Row) -> int:
    return sum(is_number(cell.strip()) for cell in row)


def _count_units(row: Row) -> int:
    return sum(find_unit(cell) is not None for cell in row)


def _join_header(above: list[list[str]], header: list[str], below: list[list[str]]) -> list[str]:
    """Names may be split over two rows ("Temp" over "Out"), or be told apart by a row of groups."""
    groups = [_spread(row) for row in above if sum(map(bool, row)) > 1]
    choices = [header, *(_joined(row, header) for row in groups[-1:])]
    choices += [_joined(header, row) for row in below[:1]]
    names = max(choices, key=_count_variables)
    for row in reversed(groups if names is header else []):
        uses = Counter(names)
        names = [
            b if uses[a] > 1 and a else a for a, b in zip(names, _joined(row, names), strict=True)
        ]
    return names


def _joined(upper: Row, lower: Row) -> list[str]:
    return [f"{a.strip()} {b.strip()}".strip() for a, b in zip(upper, lower, strict=True)]


def _spread(row: list[str]) -> list[str]:
    """A sparse row comes from merged cells, each of which spans the blanks after it."""
    if 2 * sum(map(bool, row)) > len(row):
        return row
    spread = row[:1]
    for cell in row[1:]:
        spread.append(cell or spread[-1])
    return spread


def _made_distinct(names: Row) -> list[str]:
    uses = Counter(names)
    return [
        f"{name} #{place}" if name.strip() and uses[name] > 1 else name
        for place, name in enumerate(names, start=1)
    ]


# --- Gathering the rows below the header into the columns of a `TextTable`.


SPACES = " "
"""The separator of a file whose cells are set apart by any number of spaces."""

_CHUNK_ROWS = 4096


def collect_rows(
    layout: Layout, head: Sequence[Row], rest: Iterator[Row], separator: str | None
) -> TextTable:
    """Takes the rows a chunk at a time, so that few cells are Python objects at once."""
    width, rows = len(layout.names), chain(head[layout.first_row :], rest)
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    misfits, length = [], 0
    notes: list[str] = []
    while not notes and (chunk := list(islice(rows, _CHUNK_ROWS))):
        first_line = layout.first_row + length + 1
        if separator != SPACES and (end := _another_header(chunk, layout)) is not None:
            chunk = chunk[:end]
            notes.append(
                f"a table with other columns starts on line {first_line + end}, and was not read; "
                "save it as a file of its own"
            )
        if set(map(len, chunk)) != {width}:
            whole = [row for row in chunk if len(row) == width]
            for index, row in enumerate(chunk):
                # Where spaces separate the cells, we cannot tell which one a short row lacks.
                broken = 0 < len(row) < width and (separator == SPACES or _is_cut_off(row, whole))
                if broken or any(map(str.strip, row[width:])):
                    misfits.append(first_line + index)
                    chunk[index] = ()
        columns = zip_longest(*chunk, [""] * width, fillvalue="")
        for parts, cells in zip(chunks, columns, strict=False):
            parts.append(pa.array(cells[:-1], pa.string()))
        length += len(chunk)
        limits.check(length, limits.MAX_ROWS, "rows")
        limits.check(length * width, limits.MAX_CELLS, "cells")
    notes += _misfit_notes(misfits, length, width, separator)
    return as_table(layout, head, list(map(pa.chunked_array, chunks)), separator, notes)


def as_table(
    layout: Layout,
    head: Sequence[Row],
    columns: list[pa.ChunkedArray],
    separator: str | None,
    notes: Sequence[str] = (),
) -> TextTable:
    """Empties `columns` from the end, so the rest are freed before the stamps need their room."""
    lines = np.arange(len(columns[0])) + layout.first_row + 1
    cells = [TextColumn.of(columns.pop()) for _ in layout.names][::-1]
    fields = tuple(map(Field, layout.names, layout.units, cells))
    preamble = (*head[: layout.header_row], (), *head[layout.header_row + 1 : layout.first_row])
    return TextTable(fields, lines, preamble, separator, (*layout.notes, *notes))


def _is_cut_off(row: Row, whole: Sequence[Row]) -> bool:
    """Whether a short row ends in a number that lacks the decimals which its column always has."""
    if len(whole) < 20 or not re.fullmatch(r"-?\d+[.,]?", row[-1].strip()):
        return False
    return all(re.search(r"[.,]\d", other[len(row) - 1]) for other in whole[:200])


def _another_header(chunk: Sequence[Row], layout: Layout) -> int | None:
    """Where the header comes again with other names, as after a change of a logger's program."""
    column, name = layout.stamp_column, layout.header[layout.stamp_column]
    for index in [i for i, row in enumerate(chunk) if name and name in row[column : column + 1]]:
        # A header that was cut off while it was written is only a damaged line.
        again, header = ("\n".join(_filled(row)) for row in (chunk[index], layout.header))
        goes_on = all(len(row) == len(layout.names) for row in chunk[index + 1 :][:1])
        if again != header and not (goes_on and is_cut_from(again, header)):
            return index
    return None


def is_cut_from(line: str, header: str) -> bool:
    """Whether a line is the start of the header, with nothing or a reading after it."""
    alike = len(list(takewhile(bool, map(eq, line, header))))
    return re.match(r'$|"?(\d{4}|\d\d?[-/.]\d)', line[alike:]) is not None


def _filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def _misfit_notes(lines: list[int], rows: int, width: int, separator: str | None) -> list[str]:
    if not lines:
        return []
    place = f"first on line {lines[0]}"
    problem = f"{count(len(lines), 'row')}, {place}, without the header's {width} columns"
    if len(lines) > max(3, rows / 20) or 2 * len(lines) >= rows:
        if separator == SPACES:
            raise InputError(
                f"{problem}; spaces separate this file's cells, so none may be empty or have two "
                "words, and no remark may follow a row: remove those, or save the table as CSV"
            )
        raise InputError(f"{problem}; is the separator also used inside cells, as a decimal comma?")
    return [f"skipped {problem}"]
