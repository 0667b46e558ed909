"""Writes a table as CSV, a workbook or Parquet, with its provenance and with text kept as text."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import date
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa

from gapfarm.errors import InputError
from gapfarm.files import as_text, replacing

if TYPE_CHECKING:  # writing CSV does not import it
    import pandas as pd

Table: TypeAlias = "Mapping[str, Any] | pd.DataFrame"
"""Columns of one length: arrays of NumPy or Arrow, or series."""

CSV, XLSX, PARQUET, NETCDF = ".csv", ".xlsx", ".parquet", ".nc"
TABLES = (CSV, XLSX, PARQUET)
FORMATS = (*TABLES, NETCDF)
SHEET_ROWS = 2**20 - 1
"""Below the header."""

_BATCH_ROWS = 20_000
_HARMLESS = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf)|[-.]+", re.IGNORECASE)
"""A number, or dashes where there is none."""
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_FIRST_SHEET_DAY = date(1900, 3, 1)
"""Excel has no dates before 1900, and other programs count its first two months differently."""


def format_of(path: Path, formats: tuple[str, ...] = FORMATS) -> str:
    if path.suffix.lower() not in formats:
        choices = f"{', '.join(formats[:-1])} or {formats[-1]}"
        raise InputError(f"{path}: the extension chooses the format, so end the name in {choices}")
    return path.suffix.lower()


def check_fits(path: Path, rows: int) -> None:
    if path.suffix.lower() == XLSX and rows > SHEET_ROWS:
        raise InputError(
            f"{path}: a sheet holds {SHEET_ROWS:,} rows, and there are {rows:,}; "
            f"write {CSV} or {PARQUET}"
        )


def files_of(path: Path) -> list[Path]:
    """A comment in a CSV file would stop most programs, so its provenance goes beside it."""
    return [path, path.with_name(f"{path.name}.json")] if path.suffix.lower() == CSV else [path]


def write_table(table: Table, about: Mapping[str, Any], path: Path) -> None:
    kind = path.suffix.lower()
    with replacing(path) as draft:
        if kind == CSV:
            write_csv(table, draft)
            write_about(about, path)
        else:
            import pandas as pd

            write = _write_workbook if kind == XLSX else _write_parquet
            write(pd.DataFrame(table, copy=False), about, draft)


def write_about(about: Mapping[str, Any], csv_path: Path) -> None:
    with replacing(files_of(csv_path)[1]) as draft:
        draft.write_text(json.dumps(about, indent=2) + "\n")


def write_csv(table: Table, path: Path, *, continued: bool = False) -> None:
    """A table that is `continued` adds its rows to those in the file."""
    with path.open("a" if continued else "w", encoding="utf-8", newline="") as file:
        if not continued:
            file.write(",".join(_quoted(as_text(name)) for name in table) + os.linesep)
        # The csv module would look for commas in every cell, and take three times as long.
        for batch in zip(*(_batches(table[name], _quoted) for name in table), strict=True):
            file.write(os.linesep.join(map(",".join, zip(*batch, strict=True))) + os.linesep)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def csv_cells(column: Any) -> list[str]:
    """A column's texts, as pandas would write them, except that none is a formula."""
    return list(chain.from_iterable(_batches(column)))


def _batches(column: Any, finish: Callable[[str], str] = str) -> Iterator[list[str]]:
    starts = range(0, len(column), _BATCH_ROWS)
    if not isinstance(column, np.ndarray | pa.Array):
        column = pa.array(column.astype(str).to_numpy(object), mask=column.isna().to_numpy())
    elif isinstance(column, np.ndarray) and column.dtype.kind == "M":
        days = column.astype("datetime64[D]")
        stamps = pa.array(days if (days == column).all() else column)
        return (stamps[at : at + _BATCH_ROWS].cast(pa.string()).to_pylist() for at in starts)
    elif isinstance(column, np.ndarray):
        column = pa.array(column, from_pandas=True)
    # Readings repeat, so each distinct one is turned into text once.
    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode()
    texts = np.array([*map(finish, map(_csv_cell, column.dictionary.to_pylist())), ""], object)
    codes = column.indices.fill_null(-1).to_numpy().astype(np.min_scalar_type(-len(texts)))
    return (texts[codes[at : at + _BATCH_ROWS]].tolist() for at in starts)


def _csv_cell(value: Any) -> str:
    text = "" if value is None else str(value)
    return as_text(text) if isinstance(value, str) and not _HARMLESS.fullmatch(text) else text


def _write_parquet(frame: "pd.DataFrame", about: Mapping[str, Any], path: Path) -> None:
    import pyarrow.parquet as pq

    table = pa.Table.from_pandas(frame, preserve_index=False)
    metadata = {**table.schema.metadata, b"gapfarm": json.dumps(about)}
    pq.write_table(table.replace_schema_metadata(metadata), path)


def _write_workbook(frame: "pd.DataFrame", about: Mapping[str, Any], path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet, about_sheet = book.create_sheet("data"), book.create_sheet("about")

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", value)
        if not text.startswith(("=", "#")):
            return text
        written = WriteOnlyCell(sheet, text)  # the library took it for a formula or an error
        written.data_type = "s"
        return written

    sheet.freeze_panes = "B2"
    sheet.column_dimensions["A"].width = 25  # a date in a narrow column shows as ####
    sheet.append(list(map(cell, frame.columns)))
    columns = [_with_sheet_dates(cells) for _, cells in frame.items()]
    for first in range(0, len(frame), 10_000):
        parts = (_sheet_values(cells.iloc[first : first + 10_000]) for cells in columns)
        for row in zip(*parts, strict=True):
            sheet.append(list(map(cell, row)))
    about_sheet.column_dimensions["A"].width = 30
    for entry in _flattened("", about):
        about_sheet.append(list(map(cell, entry)))
    book.save(path)


def _with_sheet_dates(cells: "pd.Series") -> "pd.Series":
    """A column of dates is written as text if it has a time zone, or starts too early."""
    known = cells.dropna()
    if known.empty or not isinstance(known.iloc[0], date):
        return cells
    first = known.min()
    if getattr(first, "tzinfo", None) or first.toordinal() < _FIRST_SHEET_DAY.toordinal():
        return cells.astype(str).where(cells.notna())
    return cells


def _sheet_values(cells: "pd.Series") -> list[Any]:
    """A sheet has no infinity, so that is written as text."""
    values = cells.astype(object)
    if cells.dtype.kind == "f":
        values = values.mask(cells.abs() == float("inf"), cells.astype(str))
    return values.where(cells.notna(), None).tolist()


def _flattened(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping | list | tuple):
        for part, each in value.items() if isinstance(value, Mapping) else enumerate(value, 1):
            yield from _flattened(f"{key} {part}".strip(), each)
    else:
        yield key, value
