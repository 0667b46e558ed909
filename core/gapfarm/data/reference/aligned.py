"""A reference as a station keeps it: one point, on the station's clock."""

import json
from dataclasses import dataclass

import numpy as np

from gapfarm.arrays import pack, unpack
from gapfarm.data.series import Series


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
