"""A station's record on a regular grid: what workers are given, and what the database stores."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapfarm.arrays import Floats, pack, unpack
from gapfarm.data.site import Site
from gapfarm.data.sun import Light, Sun
from gapfarm.data.variables import SHORTWAVE, STANDARD


@dataclass(frozen=True, eq=False)
class Series:
    """One row a step and one column a variable; NaN where missing or rejected."""

    start: datetime
    """The first row's stamp: naive, on a clock that never changes for summer."""
    step_s: int
    variables: tuple[str, ...]
    units: tuple[str | None, ...]
    values: Floats
    utc_offset_s: int | None = None
    """How far that clock is ahead of UTC, where known."""
    site: Site | None = None
    """It is stored only with shortwave, since nothing else in a series depends on it."""
    usual_sun: Sun | None = None
    """That of an earlier record, for a series with too few readings to show it. Never stored."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def stamps(self) -> NDArray[np.datetime64]:
        offsets = np.arange(len(self)) * np.timedelta64(self.step_s, "s")
        return np.datetime64(self.start, "s") + offsets

    @property
    def duration_s(self) -> int:
        return len(self) * self.step_s

    @cached_property
    def sun(self) -> Sun | None:
        """Over its shortwave, as far as the site and the visible readings tell."""
        if SHORTWAVE not in self.variables:
            return None
        column = self.variables.index(SHORTWAVE)
        in_watts = self.units[column] == STANDARD[SHORTWAVE].unit
        ends_s = self.stamps.astype(np.int64)
        light = Light.of(ends_s, self.step_s, self.values[:, column], in_watts=in_watts)
        return light.sun(self.site, self.utc_offset_s, self.usual_sun)[0]

    @cached_property
    def above_air(self) -> Floats | None:
        """Each row's mean W/m² from that sun, at the top of the atmosphere."""
        return self.sun.above_air(self.stamps.astype(np.int64), self.step_s) if self.sun else None

    def steps(self, duration_s: float) -> int:
        """The number of rows nearest to a duration, and at least one."""
        return max(1, round(duration_s / self.step_s))

    def rows(self, first: int, stop: int) -> "Series":
        start = self.start + timedelta(seconds=first * self.step_s)
        return replace(self, start=start, values=self.values[first:stop])

    def select(self, variables: Sequence[str]) -> "Series":
        return self.at_columns([self.variables.index(name) for name in variables])

    def at_columns(self, columns: list[int]) -> "Series":
        return replace(
            self,
            variables=tuple(self.variables[column] for column in columns),
            units=tuple(self.units[column] for column in columns),
            values=self.values[:, columns],
        )

    @cached_property
    def digest(self) -> str:
        """A hash of the content, whatever file it came from."""
        # Rounding drops the last bits, which differ between machines after sines and averages.
        rounded = np.nan_to_num(self.values.round(9), nan=np.inf) + 0.0
        return hashlib.sha256(self._header().encode() + rounded.astype("<f8").tobytes()).hexdigest()

    def to_bytes(self) -> bytes:
        return pack(header=self._header(), values=self.values)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Series":
        arrays = unpack(data)
        header = json.loads(str(arrays["header"]))
        return cls(
            start=datetime.fromisoformat(header["start"]),
            step_s=header["step_s"],
            variables=tuple(header["variables"]),
            units=tuple(header["units"]),
            values=arrays["values"],
            utc_offset_s=header["utc_offset_s"],
            site=Site.of(header["site"]) if header.get("site") else None,
        )

    def _header(self) -> str:
        header: dict[str, Any] = {
            "start": self.start.isoformat(),
            "step_s": self.step_s,
            "variables": self.variables,
            "units": self.units,
            "utc_offset_s": self.utc_offset_s,
        }
        if SHORTWAVE in self.variables:
            header["site"] = self.site and str(self.site)
        return json.dumps(header)


# --- A reference, such as ERA5, as a station keeps it: one point, on the station's clock.


@dataclass(frozen=True)
class Alignment:
    """What was settled from the data. A bundle keeps it, since a few days could not settle it."""

    point: str
    shift_s: int
    """What is added to the reference's stamps to give the station's."""


@dataclass(frozen=True, eq=False)
class AlignedReference:
    series: Series
    """At the reference's own step."""
    averaged: frozenset[str]
    """The columns that tell of a whole step. The others tell of the instant of their stamp."""
    alignment: Alignment

    def to_bytes(self) -> bytes:
        header = json.dumps([sorted(self.averaged), vars(self.alignment)])
        return pack(header=header, series=np.frombuffer(self.series.to_bytes(), np.uint8))

    @classmethod
    def from_bytes(cls, data: bytes) -> "AlignedReference":
        arrays = unpack(data)
        averaged, alignment = json.loads(str(arrays["header"]))
        series = Series.from_bytes(arrays["series"].tobytes())
        return cls(series, frozenset(averaged), Alignment(**alignment))
