"""Writes a table as CSV, a workbook or Parquet, with its provenance and with text kept as text."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from gapfarm.errors import InputError
from gapfarm.files import as_text, replacing

CSV, XLSX, PARQUET, NETCDF = ".csv", ".xlsx", ".parquet", ".nc"
TABLES = (CSV, XLSX, PARQUET)
FORMATS = (*TABLES, NETCDF)
SHEET_ROWS = 2**20 - 1
"""Below the header."""

_HARMLESS = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf)|[-.]+", re.IGNORECASE)
"""A number, or dashes where there is none."""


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


def write_table(frame: pd.DataFrame, about: Mapping[str, Any], path: Path) -> None:
    kind = path.suffix.lower()
    with replacing(path) as draft:
        if kind == XLSX:
            _write_workbook(frame, about, draft)
        elif kind == PARQUET:
            _write_parquet(frame, about, draft)
        else:
            write_csv(frame, draft)
            with replacing(files_of(path)[1]) as beside:
                beside.write_text(json.dumps(about, indent=2) + "\n")


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    columns = {as_text(name): _without_formulas(cells) for name, cells in frame.items()}
    pd.DataFrame(columns, copy=False).to_csv(path, index=False, compression=None)


def _without_formulas(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind != "O":
        return cells
    risky = {
        text: as_text(text)
        for text in cells.dropna().unique()
        if isinstance(text, str) and as_text(text) != text and not _HARMLESS.fullmatch(text)
    }
    return cells.astype(object).replace(risky) if risky else cells


def _write_parquet(frame: pd.DataFrame, about: Mapping[str, Any], path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.Table.from_pandas(frame, preserve_index=False)
    metadata = {**table.schema.metadata, b"gapfarm": json.dumps(about)}
    pq.write_table(table.replace_schema_metadata(metadata), path)


def _write_workbook(frame: pd.DataFrame, about: Mapping[str, Any], path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = Workbook(write_only=True)
    sheet, about_sheet = book.create_sheet("data"), book.create_sheet("about")

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = ILLEGAL_CHARACTERS_RE.sub("\N{REPLACEMENT CHARACTER}", value)
        if not text.startswith(("=", "#")):
            return text
        written = WriteOnlyCell(sheet, text)  # the library took it for a formula or an error
        written.data_type = "s"
        return written

    sheet.freeze_panes = "B2"
    sheet.column_dimensions["A"].width = 25  # a date in a narrow column shows as ####
    sheet.append(list(map(cell, frame.columns)))
    for first in range(0, len(frame), 10_000):
        part = frame.iloc[first : first + 10_000]
        for row in zip(*(_sheet_values(cells) for _, cells in part.items()), strict=True):
            sheet.append(list(map(cell, row)))
    about_sheet.column_dimensions["A"].width = 30
    for entry in _flattened("", about):
        about_sheet.append(list(map(cell, entry)))
    book.save(path)


def _sheet_values(cells: pd.Series) -> list[Any]:
    """A sheet has no time zones and no infinity, so those are written as text."""
    values = cells.astype(object)
    if isinstance(cells.dtype, pd.DatetimeTZDtype):
        values = cells.astype(str).astype(object)
    elif cells.dtype.kind == "f":
        values = values.mask(cells.abs() == float("inf"), cells.astype(str))
    return values.where(cells.notna(), None).tolist()


def _flattened(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping | list | tuple):
        for part, each in value.items() if isinstance(value, Mapping) else enumerate(value, 1):
            yield from _flattened(f"{key} {part}".strip(), each)
    else:
        yield key, value
