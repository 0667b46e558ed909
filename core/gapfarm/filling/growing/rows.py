"""The output's rows as text. Its columns, units and clock are fixed by the first run."""

import csv
import io
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np

from gapfarm.arrays import Ints
from gapfarm.data.options import find_zone, how_to_state
from gapfarm.data.record import Column, Record
from gapfarm.data.units import UNITS
from gapfarm.data.variables import STANDARD
from gapfarm.data.zones import as_datetime
from gapfarm.errors import InputError
from gapfarm.files import as_text
from gapfarm.filling import formats
from gapfarm.filling.columns import PROVISIONAL
from gapfarm.filling.table import FilledTable
from gapfarm.wording import argument

Rows: TypeAlias = dict[int, Sequence[str]]
"""By key, which is a row's stamp in seconds: in UTC if stamps have offsets, and else as written."""


@dataclass(frozen=True)
class Layout:
    header: list[str]
    variables: dict[str, tuple[str, str | None]]
    """Each one's column and unit in the input."""
    time_zone: str | None
    """As the user stated it."""
    with_offsets: bool
    utc_offset_s: int | None
    """That of stamps which have none written, where it is known."""

    @classmethod
    def of(cls, table: FilledTable, names: Iterable[str], time_zone: str | None) -> "Layout":
        record = table.record
        variables = {n: (c.column.source, c.column.source_unit) for n, c in table.columns.items()}
        offset_s = record.utc_offset_s
        return cls(
            header=_with_reasons(list(map(as_text, names)), variables),
            variables=variables,
            time_zone=time_zone,
            with_offsets=_may_change(record),
            utc_offset_s=None if offset_s is None else offset_s + int(record.summer_s[0]),
        )

    @classmethod
    def adopt(cls, output: Path) -> tuple["Layout", Rows]:
        """The layout and the rows of a file that `fill` wrote, and that has no state beside it."""
        beside = formats.files_of(output)[1]
        try:
            about = json.loads(beside.read_bytes())
            names, *lines = _parsed(output.read_bytes().decode())
            variables = {n: (v["column"], v["unit"]) for n, v in about["variables"].items()}
            zone, offset_s = about["time_zone"], about["first_utc_offset_s"]
            layout = cls(
                header=_with_reasons(names, variables),
                variables=variables,
                time_zone=about["options"].get("time_zone"),
                with_offsets=_has_summer_time(zone) or _stamp(lines[0][0]).tzinfo is not None,
                utc_offset_s=offset_s,
            )
            columns = dict(zip(names, zip(*lines, strict=True), strict=True))
            stamps = list(map(_stamp, columns["timestamp"]))
        except (OSError, ValueError, LookupError, TypeError, AttributeError, csv.Error):
            raise InputError(
                f"{output} is not as `fill` wrote it, with {beside.name} beside it, so nothing "
                "can be appended; move it away, or choose another name"
            ) from None
        if layout.with_offsets:
            own = timezone(timedelta(seconds=offset_s or 0))
            stamps = [each.replace(tzinfo=each.tzinfo or own) for each in stamps]
        return layout, layout._rows(stamps, columns)

    def check(self, variables: Sequence[str], time_zone: str | None, *, intervals: bool) -> None:
        has_intervals = f"{as_text(next(iter(self.variables)))}_lower" in self.header
        for differs, what in (
            (variables and set(variables) != set(self.variables), ", ".join(self.variables)),
            (time_zone != self.time_zone, f"{self.time_zone or 'no'} time zone stated"),
            (intervals and not has_intervals, f"no {argument('intervals')}"),
            (has_intervals and not intervals, argument("intervals")),
        ):
            if differs:
                raise InputError(f"it was begun with {what}; keep to that, or begin another file")

    def conformed(self, record: Record) -> Record:
        """With every variable of the output, in the output's unit, whatever the logger now has."""
        if self.with_offsets and record.utc_offset_s is None:
            raise InputError("the output's times have UTC offsets, and the input's no longer do")
        columns = dict(record.columns)
        for name, (source, unit) in self.variables.items():
            conversion = UNITS.get(unit or "") if name in STANDARD else None
            wanted = Column.empty(source, unit, conversion, len(record))
            found = columns.get(name)
            columns[name] = wanted if found is None else _in_unit_of(wanted, found, name)
        return replace(record, columns=columns)

    def keys(self, record: Record) -> Ints:
        if record.utc_offset_s is None or (self.utc_offset_s is None and not self.with_offsets):
            return record.times + record.summer_s
        utc_s = record.times - record.utc_offset_s
        return utc_s if self.with_offsets else utc_s + (self.utc_offset_s or 0)

    def rows(self, record: Record, texts: Mapping[str, Sequence[str]], first: int) -> Rows:
        """From row `first` of the record on. `texts` are the cells of all its rows."""
        stamps = list(map(as_datetime, self.keys(record)[first:].tolist()))
        if self.with_offsets:
            offsets_s = ((record.utc_offset_s or 0) + record.summer_s[first:]).tolist()
            stamps = [
                stamp.replace(tzinfo=timezone.utc).astimezone(timezone(timedelta(seconds=offset_s)))
                for stamp, offset_s in zip(stamps, offsets_s, strict=True)
            ]
        return self._rows(stamps, {as_text(name): cells[first:] for name, cells in texts.items()})

    def _rows(self, stamps: Sequence[datetime], columns: Mapping[str, Sequence[str]]) -> Rows:
        cells = [columns.get(name, [""] * len(stamps)) for name in self.header[1:]]
        rows = zip((stamp.isoformat(" ") for stamp in stamps), *cells, strict=True)
        return dict(zip(map(_key, stamps), rows, strict=True))

    def is_provisional(self, row: Sequence[str]) -> bool:
        return any(row[index] == PROVISIONAL for index in self._flags)

    @cached_property
    def _flags(self) -> list[int]:
        return [self.header.index(f"{as_text(name)}_flag") for name in self.variables]


def as_csv(rows: Iterable[Sequence[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator=os.linesep).writerows(rows)
    return text.getvalue()


def from_csv(text: str) -> Rows:
    return {_key(_stamp(row[0])): tuple(row) for row in _parsed(text)}


def _parsed(text: str) -> list[list[str]]:
    return [row for row in csv.reader(io.StringIO(text, newline="")) if row]


_stamp = datetime.fromisoformat


def _key(stamp: datetime) -> int:
    return int(stamp.replace(tzinfo=stamp.tzinfo or timezone.utc).timestamp())


def _with_reasons(header: list[str], variables: Iterable[str]) -> list[str]:
    """No column can be added later, so each variable has those of a flagged reading at once."""
    header = header.copy()
    for name in map(as_text, variables):
        if f"{name}_reason" not in header:
            last = header.index(f"{name}_upper" if f"{name}_upper" in header else f"{name}_flag")
            header[last + 1 : last + 1] = [f"{name}_reason", f"{name}_original"]
    return header


def _may_change(record: Record) -> bool:
    """Whether the clock may go over to summer time, or back from it."""
    if record.time_zone:
        return _has_summer_time(record.time_zone)
    return bool(record.utc_offset_s or record.summer_s.any())


def _has_summer_time(name: str | None) -> bool:
    zone = find_zone(name or "UTC")
    return len({zone.utcoffset(datetime(datetime.now().year, month, 1)) for month in (1, 7)}) > 1


def _in_unit_of(wanted: Column, found: Column, name: str) -> Column:
    if found.source_unit == wanted.source_unit:
        return found
    if np.isnan(found.raw).all():
        return wanted
    if not (found.conversion and wanted.conversion):
        raise InputError(
            f"{name} is in {wanted.source_unit or 'no stated unit'} in the output, and now in "
            f"{found.source_unit or 'no stated unit'}; if they are the same, say so with "
            f"{how_to_state('units', str(wanted.source_unit or 'UNIT'), name)}, or else begin "
            "another file"
        )
    raw, increments = (
        None if part is None else wanted.to_source_unit(found.in_standard_unit(part)).round(9)
        for part in (found.raw, found.increments)
    )
    assert raw is not None
    return replace(wanted, raw=raw, flags=found.flags, increments=increments)
