"""A station's readings at the file's own stamps, with what was understood of each column.

A `Record` is what reading a file gives. It keeps the values in the file's units, with a flag for
each, and the original cells, so that a fill can give them back unchanged.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapfarm.arrays import Bools, Floats, Ints, pack, unpack
from gapfarm.data import timing
from gapfarm.data.read_options import find_zone
from gapfarm.data.series import AlignedReference
from gapfarm.data.site import Site
from gapfarm.data.units import Unit, find_unit
from gapfarm.data.variables import STANDARD, WIND
from gapfarm.durations import DAY_S, HOUR_S
from gapfarm.errors import unknown


@dataclass(frozen=True, eq=False)
class Original:
    """A file's columns as the file had them, which a fill gives back."""

    times: Ints
    """Each row's, on the clock of `Record.times`. They may repeat, and come in any order."""
    cells: Any
    """An Arrow table of every column but the stamps.

    Each field's metadata has its `unit`, the `variable` that it was read as, and its `kind`:
    "typed" where the file states types, and else "text".
    """

    def cells_to_bytes(self) -> bytes:
        import pyarrow as pa  # slow, and the store imports this module for every command

        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, self.cells.schema) as writer:
            writer.write_table(self.cells)
        return sink.getvalue().to_pybytes()

    @classmethod
    def from_bytes(cls, times: Ints, cells: bytes) -> "Original":
        import pyarrow as pa

        return cls(times, pa.ipc.open_stream(cells).read_all())


# --- The record and its columns.


class Flag(IntEnum):
    """What is known of a cell. Every flag between MISSING and SHARED faults a value of the file.

    The numbers are stored. Those below 64 reject the value, and the others make it suspect.
    """

    OBSERVED = 0
    MISSING = 1
    IMPOSSIBLE = 2
    STUCK = 3
    CONFLICTING = 4
    """Rows with the same stamp disagree."""
    FAILED_QC = 5
    """The file's own quality flag rejects it."""
    SPIKE = 6
    CONTRADICTION = 7
    MARKED_BAD = 8
    DROPOUT = 9
    NO_DAYLIGHT = 10
    OFFSET = 64
    STEP = 65
    DEAD_ANEMOMETER = 66
    BLOCKED_GAUGE = 67
    ABOVE_SUN = 68
    SHARED = 127
    """An even share of the rain of several steps, of which only the total was measured."""

    @property
    def reason(self) -> str:
        return self.name.lower()

    @property
    def verdict(self) -> str:
        """Of a flag that faults a value."""
        return "suspect" if self >= _FIRST_SUSPECT else "rejected"


_FIRST_SUSPECT = 64


@dataclass(frozen=True, eq=False)
class Column:
    """One variable of a record: a value and a flag for each row."""

    source: str
    """The column's name in the file."""
    source_unit: str | None
    """The file's unit; None where nothing states it."""
    conversion: Unit | None
    """None where the unit is unknown, or the variable is not a standard one."""
    raw: Floats
    """The numbers as the file had them, rejected ones included. Compass points are degrees."""
    flags: NDArray[np.uint8]
    increments: Floats | None = None
    """Where `raw` is a running total of rain: what each row added to it, in the file's unit."""
    ends_at_stamp: bool = False
    """Whether the file says that each value covers the step before its stamp, as a logger's
    average does. See `Record.is_dated` and `Record.covers_step`."""
    inherited: Bools | None = None
    """The cells whose flags are those of an earlier fill, and so outlast the next checks."""

    @classmethod
    def empty(cls, source: str, unit: str | None, conversion: Unit | None, length: int) -> "Column":
        flags = np.full(length, Flag.MISSING, dtype=np.uint8)
        return cls(source, unit, conversion, np.full(length, np.nan), flags)

    @property
    def unit(self) -> str | None:
        """The unit of `values`."""
        return self.conversion.standard if self.conversion else self.source_unit

    @property
    def observed(self) -> Bools:
        return self.flags == Flag.OBSERVED

    @property
    def faulty(self) -> Bools:
        """Rejected or suspect."""
        return (self.flags > Flag.MISSING) & ~self.shared

    @property
    def shared(self) -> Bools:
        """They count in a total, but are no readings to check, learn from or score."""
        return self.flags == Flag.SHARED

    @property
    def rejected(self) -> Bools:
        """Proven wrong."""
        return self.faulty & ~self.suspect

    @property
    def suspect(self) -> Bools:
        """Likely wrong."""
        return (self.flags >= _FIRST_SUSPECT) & ~self.shared

    @property
    def flag_counts(self) -> dict[Flag, int]:
        """How many readings each flag faults."""
        counts = np.bincount(self.flags[self.faulty])
        return {Flag(flag): int(counts[flag]) for flag in np.flatnonzero(counts).tolist()}

    @property
    def values(self) -> Floats:
        """In standard units where the unit is known; NaN where missing, rejected or suspect."""
        return self.values_at(self.observed)

    @property
    def amounts(self) -> Floats:
        """Every reading in the file's unit, faulty or not. A running total gives its increases."""
        return self.raw if self.increments is None else self.increments

    def values_at(self, cells: Bools) -> Floats:
        """Like `values`, but of these cells whatever their flags, and NaN elsewhere."""
        return self.in_standard_unit(np.where(cells, self.amounts, np.nan))

    def in_standard_unit(self, values: Floats) -> Floats:
        return self.conversion.to_standard(values) if self.conversion else values

    def to_source_unit(self, values: Floats) -> Floats:
        return self.conversion.from_standard(values) if self.conversion else values

    def flagged(self, cells: Bools, flag: Flag) -> "Column":
        """A copy in which those of `cells` that were observed carry `flag`."""
        return replace(self, flags=np.where(cells & self.observed, np.uint8(flag), self.flags))

    def at(self, rows: Ints) -> "Column":
        """A shorter column, of these cells."""
        return replace(
            self,
            raw=self.raw[rows],
            flags=self.flags[rows],
            increments=None if self.increments is None else self.increments[rows],
            inherited=None if self.inherited is None else self.inherited[rows],
        )

    def spread(self, rows: Ints, length: int) -> "Column":
        """A longer column with these cells at `rows`, and missing cells between them."""

        def placed(cells: NDArray[Any], blank: float) -> NDArray[Any]:
            result = np.full(length, blank, dtype=cells.dtype)
            result[rows] = cells
            return result

        flags, increments = placed(self.flags, Flag.MISSING), None
        if self.increments is not None:
            increments = placed(self.increments, np.nan)
            # A counter's share covers the time since the row before, so new rows take part in it.
            lengths = np.diff(rows, prepend=rows[0] - 1)[self.shared]
            covered = np.repeat(rows[self.shared], lengths) - timing.ranks(lengths)
            increments[covered] = np.repeat(self.increments[self.shared] / lengths, lengths)
            flags[covered] = Flag.SHARED
        return replace(
            self,
            raw=placed(self.raw, np.nan),
            flags=flags,
            increments=increments,
            inherited=None if self.inherited is None else placed(self.inherited, False),
        )


@dataclass(frozen=True, eq=False)
class Record:
    """One station: two or more rows in ascending order, and a column for each variable."""

    times: Ints
    """Seconds since 1970 on the station's clock, without its summer time."""
    summer_s: Ints
    """What the file's clock adds to each of `times`."""
    step_s: int
    columns: dict[str, Column]
    utc_offset_s: int | None = None
    """How far the clock of `times` is ahead of UTC, where known."""
    time_zone: str | None = None
    """The station's, which its file need not keep: many are in UTC."""
    notes: tuple[str, ...] = ()
    """What the user should know about how the file was read."""
    originals: tuple[Original, ...] = ()
    """One for each file."""
    reference: AlignedReference | None = None
    site: Site | None = None

    def __len__(self) -> int:
        return len(self.times)

    def __repr__(self) -> str:
        first, last = self.file_stamps[[0, -1]]
        return f"<Record of {', '.join(self.columns)}: {len(self):,} rows, {first} to {last}>"

    @property
    def stamps(self) -> NDArray[np.datetime64]:
        """`times` as dates: the clock that a `Series` keeps."""
        return self.times.astype("datetime64[s]")

    @property
    def file_stamps(self) -> NDArray[np.datetime64]:
        """As the file's clock showed them, so an hour repeats where that clock goes back."""
        return (self.times + self.summer_s).astype("datetime64[s]")

    @property
    def station_summer_s(self) -> Ints:
        """What the station's own clock, by which its days run, adds to each of `times`."""
        if self.time_zone and self.utc_offset_s is not None:
            return self._zones_summer_s(self.times)
        # With no zone, the file's clock is the station's if it is off by no more than summer time.
        least, most = self.summer_s.min(), self.summer_s.max()
        is_summer = least < most and (self.utc_offset_s is None or 0 <= least < most <= HOUR_S)
        return self.summer_s if is_summer else np.zeros_like(self.summer_s)

    @property
    def station_stamps(self) -> NDArray[np.datetime64]:
        """On the station's own clock, as every output has them."""
        return (self.times + self.station_summer_s).astype("datetime64[s]")

    @property
    def is_dated(self) -> bool:
        """Whether each row stands for the day, or the month, of its date, and does not end it."""
        ends = any(column.ends_at_stamp for column in self.columns.values())
        return self.step_s >= DAY_S and not ends

    def covers_step(self, name: str) -> bool:
        """Whether a column's values tell of the time since the row before, and not of a moment."""
        if self.step_s >= DAY_S:
            return not self.is_dated
        is_mean = name not in STANDARD or STANDARD[name].combine == "mean"
        return self.columns[name].ends_at_stamp or not is_mean

    @property
    def covered_s(self) -> Ints:
        """The time since the row before."""
        return np.diff(self.times, prepend=2 * self.times[0] - self.times[1])

    @property
    def intervals(self) -> tuple[Ints, Ints]:
        """When the time that each row covers begins and ends, on the clock of `times`."""
        if not self.is_dated:
            return self.times - self.covered_s, self.times
        is_month = self.step_s == timing.MONTH_S
        own = self.station_stamps.astype("datetime64[M]" if is_month else "datetime64[D]")
        stop = own + (1 if is_month else round(self.step_s / DAY_S))
        begins, ends = (each.astype("datetime64[s]").astype(np.int64) for each in (own, stop))
        return begins - self.station_summer_s, ends - self.station_summer_s

    def nothing_to_report(self, name: str) -> Bools:
        """The cells of a column that are empty, yet no gap.

        A calm has no direction, and airports report a gust only when there is one.
        """
        if name not in ("wind_dir", "wind_gust") or "wind_speed" not in self.columns:
            return np.zeros(len(self), dtype=bool)
        speed = self.columns["wind_speed"].values
        blank: Bools = (self.columns[name].flags == Flag.MISSING) & np.isfinite(speed)
        if name == "wind_dir":
            return blank & (speed == 0)
        return blank & _only_in_strong_wind(~blank[np.isfinite(speed)], speed[np.isfinite(speed)])

    def at(self, rows: Ints) -> "Record":
        """A shorter record, of these rows."""
        columns = {name: column.at(rows) for name, column in self.columns.items()}
        return replace(self, times=self.times[rows], summer_s=self.summer_s[rows], columns=columns)

    def completed(self, beyond: Sequence[int] = ()) -> "Record":
        """With a row of missing cells wherever a reading was due, but the file has no row.

        It then reaches to the times `beyond` its own.
        """
        is_daily = self.step_s >= DAY_S  # Such a record keeps its hour when the clocks change.
        known = self.times + self.summer_s * is_daily
        ends = (beyond + np.interp(beyond, self.times, known - self.times)).astype(np.int64)
        due = np.r_[ends, timing.absent(np.sort(np.r_[known, ends]), len(self.columns))]
        times = np.sort(np.r_[self.times, due - self._summer_s_at(due) if is_daily else due])
        rows = np.searchsorted(times, self.times)
        summer_s = self._summer_s_at(times)
        summer_s[rows] = self.summer_s
        columns = {name: column.spread(rows, len(times)) for name, column in self.columns.items()}
        return replace(self, times=times, summer_s=summer_s, columns=columns)

    def _summer_s_at(self, times: Ints) -> Ints:
        if self.time_zone and (self.station_summer_s == self.summer_s).all():
            return self._zones_summer_s(times)
        return self.summer_s[(np.searchsorted(self.times, times, side="right") - 1).clip(0)]

    def _zones_summer_s(self, times: Ints) -> Ints:
        assert self.time_zone is not None and self.utc_offset_s is not None
        offsets_s = timing.offsets_at(times - self.utc_offset_s, find_zone(self.time_zone))
        return offsets_s - self.utc_offset_s

    def why_unusable(self, variable: str) -> str:
        """Why `to_series` lacks a variable, for the end of a message."""
        if variable in WIND and variable not in self.columns:
            return f"{variable} needs readings of both wind_speed and wind_dir"
        if variable not in self.columns:
            return unknown("variable", variable, self.columns)
        column = self.columns[variable]
        if column.observed.any():
            return f"{variable} is an angle, so use {' and '.join(WIND)}"
        if (column.flags == Flag.STUCK).any():
            return f'{variable} (column "{column.source}") is constant'
        state = "has only flagged values" if column.faulty.any() else "is empty"
        return f'{variable} (column "{column.source}") {state}'

    def to_bytes(self) -> bytes:
        arrays: dict[str, NDArray[Any]] = {"times": self.times, "summer_s": self.summer_s}
        described = []
        for index, (name, column) in enumerate(self.columns.items()):
            described.append((name, column.source, column.source_unit, bool(column.conversion)))
            arrays |= {f"raw{index}": column.raw, f"flags{index}": column.flags}
            if column.increments is not None:
                arrays[f"increments{index}"] = column.increments
            if column.inherited is not None:
                arrays[f"inherited{index}"] = column.inherited
            if column.ends_at_stamp:
                arrays[f"ends_at_stamp{index}"] = np.array(True)
        for index, original in enumerate(self.originals):
            arrays[f"original_times{index}"] = original.times
            arrays[f"original_cells{index}"] = np.frombuffer(original.cells_to_bytes(), np.uint8)
        if self.reference:
            arrays["reference"] = np.frombuffer(self.reference.to_bytes(), np.uint8)
        if self.site:
            arrays["site"] = np.array(str(self.site))
        header = [self.step_s, described, self.utc_offset_s, self.time_zone, self.notes]
        return pack(header=json.dumps(header), **arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Record":
        arrays = unpack(data)
        step_s, described, utc_offset_s, time_zone, notes = json.loads(str(arrays["header"]))
        columns = {
            name: Column(
                source,
                unit,
                find_unit(unit) if converted else None,
                arrays[f"raw{index}"],
                arrays[f"flags{index}"],
                arrays.get(f"increments{index}"),
                f"ends_at_stamp{index}" in arrays,
                arrays.get(f"inherited{index}"),
            )
            for index, (name, source, unit, converted) in enumerate(described)
        }
        originals = tuple(
            Original.from_bytes(arrays[key], arrays[key.replace("times", "cells")].tobytes())
            for key in arrays
            if key.startswith("original_times")
        )
        reference = arrays.get("reference")
        return cls(
            times=arrays["times"],
            summer_s=arrays["summer_s"],
            step_s=step_s,
            columns=columns,
            utc_offset_s=utc_offset_s,
            time_zone=time_zone,
            notes=tuple(notes),
            originals=originals,
            reference=reference
            if reference is None
            else AlignedReference.from_bytes(reference.tobytes()),
            site=Site.of(str(arrays["site"])) if "site" in arrays else None,
        )


def _only_in_strong_wind(reported: Bools, speed: Floats) -> bool:
    """Whether gusts come and go with the wind, and not with a failing sensor or a slower rate."""
    if not reported.any() or reported.mean() > 0.7:
        return False
    spells = np.count_nonzero(np.diff(reported, prepend=False)[reported])
    lulls = speed[~reported]
    # A sensor that reports every gust does so in light winds too.
    return bool(spells > 1 and np.quantile(speed[reported], 0.2) > np.quantile(lulls, 0.4))
