"""Which cells a model does not get to see."""

from dataclasses import dataclass, replace

import numpy as np

from gapfarm.arrays import Bools, pack, unpack
from gapfarm.data.series import Series


@dataclass(frozen=True, eq=False)
class Mask:
    """Both arrays have the shape of the series' values."""

    scored: Bools
    """Cells that were observed, are now hidden, and count towards the error."""
    withheld: Bools
    """Cells that are hidden and do not count: the test cells, during tuning."""

    @property
    def hidden(self) -> Bools:
        return self.scored | self.withheld

    def hide(self, series: Series) -> Series:
        return replace(series, values=np.where(self.hidden, np.nan, series.values))

    def to_bytes(self) -> bytes:
        return pack(scored=self.scored, withheld=self.withheld)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Mask":
        return cls(**unpack(data))
