"""The output's rows as text. Its columns, units and clock are fixed by the first run."""

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import TypeAlias

import numpy as np

from gapfarm.arrays import Floats, Ints
from gapfarm.data.read_options import find_zone, how_to_state
from gapfarm.data.reading.stored import as_learnt
from gapfarm.data.record import Column, Record
from gapfarm.data.timing import as_datetime
from gapfarm.data.units import find_unit
from gapfarm.data.variables import SHORTWAVE, STANDARD, output_names
from gapfarm.durations import DAY_S
from gapfarm.errors import InputError
from gapfarm.files import as_text
from gapfarm.filling import formats
from gapfarm.filling.filled import FilledRecord
from gapfarm.wording import argument

OutputRows: TypeAlias = dict[float, Sequence[str]]
"""By key, which is a row's stamp in seconds: in UTC if stamps have offsets, and else as written.

The second pass of an hour that comes twice with no offsets has fractions after the first's end.
"""


_ROW_START = re.compile(rb"\n(?=\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:[+-]\d\d:\d\d)?,)")


@dataclass(frozen=True)
class OutputLayout:
    """The output's columns, units and clock, which every run must keep."""

    header: list[str]
    variables: dict[str, tuple[str, str | None]]
    """Each one's column and unit in the input."""
    time_zone: str | None
    """As the user stated it."""
    with_offsets: bool
    utc_offset_s: int | None
    """That of stamps which have none written, where it is known."""

    @classmethod
    def of(
        cls, filled: FilledRecord, names: Iterable[str], time_zone: str | None
    ) -> "OutputLayout":
        variables = {n: (c.column.source, c.column.source_unit) for n, c in filled.columns.items()}
        has_offsets = filled.record.utc_offset_s is not None
        return cls(list(map(as_text, names)), variables, time_zone, has_offsets, None)

    @classmethod
    def adopt(cls, output: Path) -> tuple["OutputLayout", OutputRows]:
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
        return layout, layout._rows(stamps, _keys(stamps), columns)

    def check(self, variables: Sequence[str], time_zone: str | None, *, intervals: bool) -> None:
        has_intervals = f"{as_text(next(iter(self.variables)))}_lower" in self.header
        ways = set(variables), set(output_names(variables))
        for differs, what in (
            (variables and set(self.variables) not in ways, ", ".join(self.variables)),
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
        record = as_learnt(record, [(name, unit) for name, (_, unit) in self.variables.items()])
        columns = dict(record.columns)
        for name, (source, unit) in self.variables.items():
            known = find_unit(unit or "") if name in STANDARD else None
            conversion = known if known and known.name == unit and not known.is_energy else None
            wanted = Column.empty(source, unit, conversion, len(record))
            found = columns.get(name)
            columns[name] = wanted if found is None else _in_unit_of(wanted, found, name)
        return replace(record, columns=columns)

    def keys(self, record: Record) -> Floats:
        return _rising(self._seconds(record))

    def rows(self, record: Record, texts: Mapping[str, Sequence[str]], which: Ints) -> OutputRows:
        """These of the record's rows. `texts` are the cells of all of them."""
        stamps = list(map(as_datetime, self._seconds(record)[which].tolist()))
        if self.with_offsets:
            offsets_s = ((record.utc_offset_s or 0) + record.station_summer_s[which]).tolist()
            stamps = [
                stamp.replace(tzinfo=timezone.utc).astimezone(timezone(timedelta(seconds=offset_s)))
                for stamp, offset_s in zip(stamps, offsets_s, strict=True)
            ]
        columns = {as_text(name): [cells[row] for row in which] for name, cells in texts.items()}
        return self._rows(stamps, self.keys(record)[which].tolist(), columns)

    def _seconds(self, record: Record) -> Ints:
        if record.utc_offset_s is None or (self.utc_offset_s is None and not self.with_offsets):
            return record.times + record.summer_s
        utc_s = record.times - record.utc_offset_s
        return utc_s if self.with_offsets else utc_s + (self.utc_offset_s or 0)

    def _rows(
        self, stamps: Sequence[datetime], keys: list[float], columns: Mapping[str, Sequence[str]]
    ) -> OutputRows:
        cells = [columns.get(name, [""] * len(stamps)) for name in self.header[1:]]
        rows = zip((stamp.isoformat(" ") for stamp in stamps), *cells, strict=True)
        return dict(zip(keys, rows, strict=True))


def as_csv(rows: Iterable[Sequence[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator=os.linesep).writerows(rows)
    return text.getvalue()


def rows_from(output: Path, key: float) -> tuple[OutputRows, dict[float, int]]:
    """The output's rows from about this key on, and the offset at which each begins.

    It is read from its end, so that its age costs nothing.
    """
    with output.open("rb") as file:
        size, length = file.seek(0, os.SEEK_END), 2**16
        while True:
            offset = file.seek(max(size - length, 0))
            content = file.read()
            starts = [match.end() for match in _ROW_START.finditer(content)]
            first = _parsed(content[starts[0] :][:25].decode(errors="replace")) if starts else None
            # It begins well before the key, so as to have both passes of a repeated hour.
            if not offset or (first and _keys([_stamp(first[0][0])])[0] < key - DAY_S):
                break
            length *= 4
    rows = _parsed(content[starts[0] :].decode()) if starts else []
    try:
        keys = _keys([_stamp(row[0]) for row in rows])
        offsets = {key: offset + start for key, start in zip(keys, starts, strict=True)}
    except ValueError:
        raise InputError(f"{output} has been edited; put it back, or begin another") from None
    return dict(zip(keys, map(tuple, rows), strict=True)), offsets


def first_stamp_s(output: Path) -> int:
    """On the clock that it is written in."""
    with output.open("rb") as file:
        found = _ROW_START.search(content := file.readline() + file.read(2**12))
    return int(np.datetime64(content[found.end() :][:10].decode(), "s").astype(int)) if found else 0


def _parsed(text: str) -> list[list[str]]:
    return [row for row in csv.reader(io.StringIO(text, newline="")) if row]


_stamp = datetime.fromisoformat


def _keys(stamps: Sequence[datetime]) -> list[float]:
    seconds = [stamp.replace(tzinfo=stamp.tzinfo or timezone.utc).timestamp() for stamp in stamps]
    return _rising(np.array(seconds, np.int64)).tolist()


def _rising(seconds: Ints) -> Floats:
    latest = np.r_[seconds[:1] - 1, np.maximum.accumulate(seconds)[:-1]]
    return np.where(seconds > latest, seconds, latest + 1 - (1 + latest - seconds) / DAY_S)


def _with_reasons(header: list[str], variables: Iterable[str]) -> list[str]:
    """No column can be added later, so each variable has those of a flagged reading at once."""
    header = header.copy()
    for name in map(as_text, variables):
        if f"{name}_reason" not in header:
            last = header.index(f"{name}_upper" if f"{name}_upper" in header else f"{name}_flag")
            header[last + 1 : last + 1] = [f"{name}_reason", f"{name}_original"]
    return header


def _has_summer_time(name: str | None) -> bool:
    zone = find_zone(name or "UTC")
    return len({zone.utcoffset(datetime(datetime.now().year, month, 1)) for month in (1, 7)}) > 1


def _in_unit_of(wanted: Column, found: Column, name: str) -> Column:
    if found.source_unit == wanted.source_unit:
        return found
    if np.isnan(found.raw).all():
        return wanted
    if wanted.source_unit is None and found.source == wanted.source:  # Its values now show a unit.
        return replace(found, source_unit=None, conversion=None)
    if name == SHORTWAVE and found.source_unit is None and found.source == wanted.source:
        # The last weeks were too dark to show it.
        return replace(found, source_unit=wanted.source_unit, conversion=wanted.conversion)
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
