"""Which cells of a growing record may still change."""

import numpy as np

from gapfarm.arrays import Bools
from gapfarm.data.quality.undecided import undecided
from gapfarm.data.record import Record
from gapfarm.durations import DAY_S
from gapfarm.filling.columns import Placement

WAIT_S = DAY_S
"""A gap settles once this much has followed it."""
WAIT_STEPS = 3
LONGEST_WAIT_S = 7 * DAY_S
"""A dead sensor's gap never ends, so its older days settle all the same."""


def provisional(placement: Placement, max_gap_s: int | None) -> dict[str, Bools]:
    """For each variable, the cells of recent gaps, and the readings that checks may yet reject."""
    record, doubts = placement.given.record, undecided(placement.given.record)
    wait_s = max(WAIT_S, WAIT_STEPS * record.step_s)
    just_now = record.times > record.times[-1] - wait_s
    # Whether a gap is too long to fill is known only once it has become so.
    may_wait = _in_last_days(record, max(LONGEST_WAIT_S, (max_gap_s or 0) + wait_s))
    found = {}
    for name in placement.given.outputs:
        kept = placement.outputs[name].kept
        gap = np.cumsum(kept)
        in_recent_gap = ~kept & np.isin(gap, gap[just_now & ~kept])
        found[name] = may_wait & (in_recent_gap | doubts.get(name, False))
    return found


def _in_last_days(record: Record, duration_s: int) -> Bools:
    """Whole days settle together, since a day's rain is drawn as one."""
    days = (record.times - 1) // DAY_S
    return days >= (record.times[-1] - duration_s - 1) // DAY_S
