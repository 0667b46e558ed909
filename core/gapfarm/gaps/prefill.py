"""The cross-station paper's preparation: straight lines across a record's own short gaps."""

from dataclasses import replace

import numpy as np

from gapfarm.arrays import Bools
from gapfarm.data.series import Series
from gapfarm.data.timing import run_lengths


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
