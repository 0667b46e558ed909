"""Finds the columns whose values cover the step that ends at their stamp.

A logger stamps an average when it is complete, so its row of 00:00 tells of the day before. A
sample at 00:00 belongs to the day that it opens, and an office's daily row to its date.
"""

import numpy as np

from gapfarm.data import timing
from gapfarm.data.reading.earlier_fills import ENDS_COLUMN
from gapfarm.data.reading.names import meaning
from gapfarm.data.reading.stamps import Stamps
from gapfarm.data.reading.table import TextTable
from gapfarm.data.reading.vendors import Vendor, is_named
from gapfarm.durations import DAY_S

_PROCESSING = {"avg", "tot", "max", "min", "std", "wvc"}
"""What a Campbell logger writes under such a column's unit. A sample has "Smp"."""


def ending_at_stamp(table: TextTable, stamps: Stamps, vendor: Vendor) -> set[str]:
    """The names of those columns. `table` still has all the file's, the stamps' too."""
    names = [field.name for field in table.fields]
    found = {name for name in names if vendor.averages and is_named(name, vendor.averages)}
    if listed := table.find(ENDS_COLUMN):
        found |= {name for text in listed.cells.texts.to_pylist() for name in text.split("; ")}
    for row in table.preamble[-1:]:
        if len(row) == len(names):
            found |= {n for n, cell in zip(names, row, strict=True) if cell.lower() in _PROCESSING}
    wall_s = stamps.wall_s[np.isfinite(stamps.wall_s)].astype(np.int64)
    if timing.median_step(wall_s) < 0.9 * DAY_S:
        return found | {name for name in names if (what := meaning(name)) and "avg" in what.tags}
    at_24 = any(field.cells.matches(r"(^|[ T])24:?00(:00)?$").all() for field in stamps.fields)
    return set(names) if at_24 else found
