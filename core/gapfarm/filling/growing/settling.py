"""Which cells of a growing record may still change."""

import numpy as np

from gapfarm.arrays import Bools, Ints
from gapfarm.data.options import find_zone
from gapfarm.data.quality.undecided import has_showers, if_counted, undecided
from gapfarm.data.record import Record
from gapfarm.data.zones import offsets_of_stamps
from gapfarm.durations import DAY_S
from gapfarm.filling.columns import Placement
from gapfarm.filling.growing.recent import RecentLines

WAIT_S = DAY_S
"""A gap settles once this much has followed it."""
WAIT_STEPS = 3
LONGEST_WAIT_S = 7 * DAY_S
"""A dead sensor's gap never ends, so its older days settle all the same."""


def provisional(
    placement: Placement,
    logged: Record,
    lines: RecentLines,
    max_gap_s: int | None,
    *,
    is_late: bool,
) -> dict[str, Bools]:
    """For each variable, the cells of recent gaps, and the readings that checks may yet reject.

    `logged` has only the rows that the logger wrote. While rain may yet prove a running total,
    whatever that would change waits, until `lines` can remember that it is none.
    A record that `is_late` was read for rows whose time has settled, and may reach far back.
    """
    record, doubts = placement.given.record, undecided(placement.given.record)
    wait_s = max(WAIT_S, WAIT_STEPS * record.step_s)
    now_s = _now(logged, lines.arrived_s[: 0 if is_late else None], wait_s)
    just_now = record.times > now_s - wait_s
    # Whether a gap is too long to fill is known only once it has become so. Whole days settle
    # together, since a day's rain is drawn as one.
    longest_s = max(LONGEST_WAIT_S, (max_gap_s or 0) + wait_s)
    may_wait = (record.times - 1) // DAY_S >= (now_s - longest_s - 1) // DAY_S
    # In the hour that autumn repeats, it may take the next rows to show which pass a row is in.
    zone = find_zone(record.time_zone or "UTC")
    repeated = np.greater(*offsets_of_stamps(record.file_stamps.astype(np.int64), zone))
    may_move = (record.times > now_s) | (just_now & repeated)
    found = {}
    for name in placement.given.outputs:
        kept = placement.outputs[name].kept
        gap = np.cumsum(kept)
        in_recent_gap = ~kept & np.isin(gap, gap[just_now & ~kept])
        found[name] = may_wait & (in_recent_gap | doubts.get(name, False) | may_move)
    if "rain" in found and record.columns["rain"].increments is None:
        lines.has_showers |= has_showers(record)
        found["rain"] |= if_counted(record) & (not lines.has_showers)
    elif "rain" in found and all(table.rain == "step" for table in lines.tables.values()):
        levels = record.columns["rain"].raw  # It is only taken for a counter, and may be stuck.
        found["rain"] |= may_wait & (np.nanmin(levels) == np.nanmax(levels))
    if is_late:  # No later run will see the lines of weeks that are forgotten.
        is_kept = record.file_stamps.astype(np.int64) > (lines.since_s or 0)
        return {name: cells & is_kept for name, cells in found.items()}
    return found


def _now(logged: Record, arrived_s: Ints, wait_s: int) -> int:
    """The logger's present time. Rows that lie beyond it may only have a wrong stamp.

    Those are a few rows after a long silence, or rows that are ahead of all the newest lines.
    """
    is_past = logged.file_stamps.astype(np.int64) <= arrived_s.max(initial=np.iinfo(np.int64).min)
    times = logged.times[is_past] if is_past.any() else logged.times
    recent_s = times[-(wait_s // logged.step_s) :]
    silences = np.flatnonzero(np.diff(recent_s) > wait_s)
    return int(recent_s[silences[0] if len(silences) else -1])
