"""Cuts a text file into rows of cells, whatever separates them."""

import csv
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from statistics import mode

from gapfarm.data.reading.dates import is_stamp
from gapfarm.data.reading.layout import Body, Row, find_body
from gapfarm.errors import InputError

HEAD_ROWS = 300
"""The header must lie within so many rows of the top."""

SPACES = " "
_SEPARATORS = ("\t", ";", ",", "|", SPACES)
_WORD = re.compile(r"\S+(?: [AaPp][Mm]\b(?<=:\d\d ..))?")  # keeps "1:30 PM" in one piece


def split(lines: Iterator[str]) -> tuple[str, Iterator[Row]]:
    """The separator, and every row."""
    head = list(islice(lines, HEAD_ROWS))
    bodies = {
        separator: body
        for separator in _SEPARATORS
        if (body := find_body([_cells(line, separator) for line in head]))
    }
    if not bodies:
        raise InputError("no readings found: expected a header row, then a row for each time")
    most = max(len(body.rows) for body in bodies.values())
    likely = [separator for separator, body in bodies.items() if 2 * len(body.rows) > most]
    separator = min(likely, key=lambda separator: bodies[separator].doubt)
    if separator == SPACES:
        return separator, chain(_aligned(head, bodies[SPACES]), map(_WORD.findall, lines))
    return separator, _delimited(chain(head, lines), separator)


def _cells(line: str, separator: str) -> Row:
    if separator == SPACES:
        return _WORD.findall(line)
    cells = csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
    return [cell.strip(' "\n') for cell in next(cells, [])]


def _delimited(lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 0
    try:
        for row in reader:
            line += 1
            if reader.line_num > line:
                # Text may hold a line break, but not the rows that follow it.
                if any(
                    map(is_stamp, re.split(f"[\n{separator}]", "".join(row).partition("\n")[2]))
                ):
                    raise csv.Error
                yield from [()] * (reader.line_num - line)
                line = reader.line_num
            yield row
    except csv.Error:
        raise InputError(f"a quotation mark near line {max(line, 1)} is never closed") from None


def _aligned(head: Sequence[str], body: Body) -> Iterator[Row]:
    """Rows cut at spaces. A name may hold spaces or be absent, so names go by their position."""
    words = [list(_WORD.finditer(line)) for line in head]
    width = mode(len(words[row]) for row in body.rows)
    first = next(row for row in body.rows if len(words[row]) == width)
    edges = [word.end() for word in words[first]]
    fixed_width = len({words[row][-1].end() for row in body.rows}) == 1 and "  " in head[first]
    for index, line in enumerate(words):
        cells = [word[0] for word in line]
        if index >= first or len(cells) == width or index in body.rows:
            yield cells
        elif fixed_width:
            cells = [""] * width
            for word in line:
                column = min(bisect_left(edges, (word.start() + word.end()) / 2), width - 1)
                cells[column] = f"{cells[column]} {word[0]}".strip()
            yield cells
        elif len(cells) == width - 1 and ":" in "".join(
            w[0] for w in words[first][body.column + 1 :][:1]
        ):
            yield [*cells[: body.column + 1], "time", *cells[body.column + 1 :]]
        else:
            yield cells
