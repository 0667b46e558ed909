"""What a model gets to see of a series: which cells are hidden, and which are filled for it."""

from dataclasses import dataclass, replace

import numpy as np

from gapfarm.arrays import Bools, pack, unpack
from gapfarm.data.series import Series
from gapfarm.data.timing import run_lengths


@dataclass(frozen=True, eq=False)
class Mask:
    """Both arrays have the shape of the series' values."""

    scored: Bools
    """Cells that were observed, are now hidden, and count towards the error."""
    withheld: Bools
    """Cells that are hidden and do not count: those from `end` on, in tuning the test cells, and
    in a copy of a real gap those of sensors that were down in other gaps at the time."""
    end: int | None = None
    """The first row that has not happened yet, at this station or any other."""

    @property
    def hidden(self) -> Bools:
        return self.scored | self.withheld

    def hide(self, series: Series) -> Series:
        return replace(series, values=np.where(self.hidden, np.nan, series.values))

    def hide_later(self, neighbours: Series | None) -> Series | None:
        """The neighbours and the reference, as far as they are known before `end`."""
        if neighbours is None or self.end is None:
            return neighbours
        values = neighbours.values.copy()
        values[self.end :] = np.nan
        return replace(neighbours, values=values)

    def to_bytes(self) -> bytes:
        end = {} if self.end is None else {"end": np.array(self.end)}
        return pack(scored=self.scored, withheld=self.withheld, **end)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Mask":
        arrays = unpack(data)
        end = int(arrays["end"]) if "end" in arrays else None
        return cls(arrays["scored"], arrays["withheld"], end)


# --- The cross-station paper's preparation: straight lines across a record's own short gaps.


def prefilled(visible: Series, longest_s: int | None, hidden: Bools | None = None) -> Series:
    """A gap that holds a `hidden` cell stays open, and no line starts from a hidden value."""
    if longest_s is None:
        return visible
    values, rows = visible.values.copy(), np.arange(len(visible))
    for index, column in enumerate(values.T):
        missing = np.isnan(column)
        short = missing & (run_lengths(missing) * visible.step_s <= longest_s)
        if hidden is not None:
            gap = np.cumsum(~missing)
            short &= ~np.isin(gap, gap[hidden[:, index]])
        if short.any() and not missing.all():
            seen = rows[~missing], column[~missing]
            column[short] = np.interp(rows[short], *seen, left=np.nan, right=np.nan)
    return replace(visible, values=values)
