"""When a station's readings were taken: its step, its gaps, and its time zone's offsets.

A logger's interval may change within a record, its clock may drift, and extra reports may lie
between the routine ones. `Schedule` works out which stretch of time each reading covers.

Unless a function says otherwise, times are whole seconds in strictly ascending order, on a steady
clock: one that does not change for summer time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone, tzinfo

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data import limits
from gapfarm.durations import DAY_S, HOUR_S, MINUTE_S

MONTH_S = 2_629_746
"""The mean month. On a grid of this step, every calendar month has a row of its own."""

_ROUND_STEPS_S = np.array(
    [1, 2, 5, 10, 15, 30]
    + [minutes * MINUTE_S for minutes in (1, 2, 3, 5, 10, 15, 20, 30)]
    + [hours * HOUR_S for hours in (1, 2, 3, 6, 12)]
    + [days * DAY_S for days in (1, 2, 3, 7, 14)]
    + [months * MONTH_S for months in (1, 3, 12)]
)
_BORDERS_S = np.sqrt(_ROUND_STEPS_S[1:] * _ROUND_STEPS_S[:-1])

SUSTAINED = 12
"""A spacing is a logging rate if it comes this often in a row. Shorter runs are gaps or extras."""
LATE = 1.5
"""A reading more than this many steps after the one before it follows a gap."""


def most_common(values: Ints) -> tuple[int, float]:
    """The commonest value (the least, in a tie) and its share."""
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()]), counts.max() / len(values)


def median_step(times: Ints) -> float:
    """The median time between stamps, which may be in any order and repeat; infinite if none."""
    spacing = np.diff(np.sort(times, kind="stable"))
    return float(np.median(spacing[spacing > 0].astype(float))) if spacing.any() else np.inf


def runs(marked: Bools) -> tuple[Ints, Ints]:
    """The first index of each run of true values, and the index after its last."""
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False))
    return edges[::2], edges[1::2]


def run_lengths(values: Floats | Ints | Bools) -> Ints:
    """For each element, the length of the run of equal elements that it belongs to."""
    starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
    lengths = np.diff(np.r_[starts, len(values)])
    return np.repeat(lengths, lengths)


def latest(marked: Bools) -> Ints:
    """For each position, the last marked one up to it; before any, the first marked one."""
    return np.maximum.accumulate(np.where(marked, np.arange(len(marked)), marked.argmax()))


def _earliest(marked: Bools) -> Ints:
    return len(marked) - 1 - latest(marked[::-1])[::-1]


def logging_intervals(times: Ints) -> Ints:
    """The logging interval in force at each of two or more readings."""
    spacing = np.diff(times)
    if spacing.min() == spacing.max() <= DAY_S:
        return np.full(len(times), spacing[0])
    rounded = _ROUND_STEPS_S[np.searchsorted(_BORDERS_S, spacing)]
    sustained = run_lengths(rounded) >= SUSTAINED
    if not sustained.any():
        sustained = rounded == most_common(rounded)[0]
    on_pace = (rounded == rounded[latest(sustained)]) | (rounded == rounded[_earliest(sustained)])
    nominal = rounded[_earliest(on_pace)]
    pace = nominal.copy()
    for step in np.unique(nominal):
        exact, share = most_common(spacing[on_pace & (rounded == step)])
        # The logger may really keep an odd step, such as 6 minutes. A month is never exact.
        if share > 0.8 and (step % MONTH_S or abs(exact - step) > 2 * DAY_S):
            pace[nominal == step] = exact
    return np.r_[pace[0], pace]


def usual_step(times: Ints) -> int:
    """The slowest rate that holds for a fair part of the record: a finer grid would invent data."""
    steps, counts = np.unique(logging_intervals(times), return_counts=True)
    held_s = steps * counts
    return int(steps[held_s >= 0.2 * held_s.max()].max())


def absent(times: Ints, columns: int) -> Ints:
    """The times at which a reading was due, but a file of so many columns has no row."""
    if len(rounds := _observers_rounds(times)):
        days = np.arange(times[0] // DAY_S, times[-1] // DAY_S + 1) * DAY_S
        due = np.setdiff1d(np.add.outer(days, rounds), times)
        return due[(times[0] < due) & (due < times[-1])]
    spacing, pace = np.diff(times), logging_intervals(times)[1:]
    counts = np.where(spacing > LATE * pace, np.rint(spacing / pace) - 1, 0).astype(np.int64)
    limits.check_gaps(len(times) + int(counts.sum()), len(times), columns)
    before, steps = np.repeat(times[:-1], counts), np.repeat(pace, counts) * (ranks(counts) + 1)
    due, monthly = before + steps, np.repeat(pace, counts) % MONTH_S == 0
    due[monthly] = months_later(before[monthly], steps[monthly] // MONTH_S)
    return due


def _observers_rounds(times: Ints) -> Ints:
    """The hours, such as 7, 13 and 18, of a station that is read a few times a day; else none."""
    counts = np.bincount(times % DAY_S)
    rounds = np.flatnonzero(counts > counts.max() / 2)
    keeps_to_them = counts.max() >= 7 and counts[rounds].sum() > 0.95 * len(times)
    every_day = 2 <= len(rounds) <= 6 and np.median(np.diff(times // DAY_S)) <= 1
    spread_out = len(rounds) > 1 and np.diff(rounds).min() >= 2 * HOUR_S
    return rounds if keeps_to_them and every_day and spread_out else rounds[:0]


def months_later(times: Ints, months: Ints) -> Ints:
    """The same day of a later month. The last day of a month stays the last."""
    month = times.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)

    def start_s(month: Ints) -> Ints:
        return month.astype("datetime64[M]").astype("datetime64[s]").astype(np.int64)

    anchor = month + (start_s(month + 1) - times <= DAY_S)
    return start_s(anchor + months) + times - start_s(anchor)


def ranks(counts: Ints) -> Ints:
    """0 to n - 1 for each n in turn."""
    return np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)


@dataclass(frozen=True, eq=False)
class Schedule:
    """Readings with their drift taken out."""

    ends: Floats
    """Each reading's time, moved to a round multiple of its pace unless it is an extra report."""
    pace: Ints
    routine: Bools
    """False for extra reports, which lie between the routine ones."""
    follows_gap: Bools

    @classmethod
    def of(cls, times: Ints) -> "Schedule":
        pace = logging_intervals(times)
        lines, distance = _nearest_lines(times, pace)
        by_line = np.lexsort((distance, lines))
        routine = np.zeros(len(times), dtype=bool)
        routine[by_line[np.r_[True, np.diff(lines[by_line]) > 0]]] = True
        # Where the pace changes, two neighbours could be sent past each other.
        routine &= lines == np.maximum.accumulate(np.where(routine, lines, lines.min()))
        ends = times + np.interp(times, times[routine], (lines - times)[routine])
        return cls(ends, pace, routine, np.r_[True, np.diff(times) > LATE * pace[1:]])

    def intervals(self, has_value: Bools) -> tuple[Floats, Floats]:
        """Where the interval of each reading that has a value begins and ends."""
        kept = has_value | self.routine
        ends, pace = self.ends[kept], self.pace[kept]
        previous = np.r_[-np.inf, ends[:-1]]
        follows_gap = np.diff(self.follows_gap.cumsum()[kept], prepend=0) > 0
        begins = np.where(follows_gap, np.maximum(previous, ends - pace), previous)
        return begins[has_value[kept]], ends[has_value[kept]]


def _nearest_lines(times: Ints, pace: Ints) -> tuple[Ints, Ints]:
    """The round time that each reading stands for, and how far it is from its usual phase."""
    phase = np.zeros_like(times)
    for step in np.unique(pace):
        usual = most_common(times[pace == step] % step)[0]
        phase[pace == step] = usual if 2 * usual <= step else usual - step
    lines = (times - phase + pace // 2) // pace * pace
    return lines, np.abs(times - phase - lines)


# --- A time zone's UTC offsets, in seconds, for many times at once.


_EPOCH = datetime(1970, 1, 1)


def as_datetime(seconds: float) -> datetime:
    return _EPOCH + timedelta(seconds=int(seconds))


def offsets_at(utc_s: Ints, zone: tzinfo) -> Ints:
    return _offsets(utc_s, lambda time: time.replace(tzinfo=timezone.utc).astimezone(zone))


def offsets_of_stamps(wall_s: Ints, zone: tzinfo) -> tuple[Ints, Ints]:
    """The offsets before and after any change of the clocks in which a stamp falls.

    The first is the greater for a stamp that comes twice, and the lesser for one that is skipped.
    """
    return (
        _offsets(wall_s, lambda time: time.replace(tzinfo=zone)),
        _offsets(wall_s, lambda time: time.replace(tzinfo=zone, fold=1)),
    )


def _offsets(times_s: Ints, in_zone: Callable[[datetime], datetime]) -> Ints:
    """The zone is asked about each time only on the days that end with another offset."""

    def ask(seconds: Ints) -> Ints:
        found = (in_zone(as_datetime(each)).utcoffset() or timedelta() for each in seconds.tolist())
        return np.array([offset.total_seconds() for offset in found], np.int64)

    days, day = np.unique(times_s // DAY_S, return_inverse=True)
    first, last = ask(days * DAY_S), ask((days + 1) * DAY_S - 1)
    offsets, changing = first[day], (first != last)[day]
    offsets[changing] = ask(times_s[changing])
    return offsets
