"""What was flagged, as periods that a user can look up in a logbook, or mark as good."""

from dataclasses import dataclass

import numpy as np

from gapfarm.data.record import Flag, Record

_MOST = 1000


@dataclass(frozen=True)
class FlaggedPeriod:
    variable: str
    verdict: str
    reason: str
    start: str
    end: str
    """With `start`, on the file's clock."""
    readings: int


def flagged_periods(record: Record) -> list[FlaggedPeriod]:
    """Runs of readings with one flag, in order of time: at most a variable's thousand longest."""
    periods, stamps = [], record.file_stamps
    for name, column in record.columns.items():
        if not column.faulty.any():
            continue
        rows = np.flatnonzero(column.flags != Flag.MISSING)
        flags = column.flags[rows]
        firsts = np.flatnonzero(np.r_[True, flags[1:] != flags[:-1]])
        lengths = np.diff(np.r_[firsts, len(rows)]) * column.faulty[rows[firsts]]
        for run in np.argsort(-lengths, kind="stable")[: min(_MOST, np.count_nonzero(lengths))]:
            first, length = firsts[run], int(lengths[run])
            flag, (start, end) = Flag(flags[first]), stamps[rows[[first, first + length - 1]]]
            periods.append(
                FlaggedPeriod(name, flag.verdict, flag.reason, str(start), str(end), length)
            )
    return sorted(periods, key=lambda period: period.start)


def flag_notes(record: Record) -> list[str]:
    """A line for each verdict that any reading has, such as "rejected: 3 of air_temp (spike)"."""
    found: dict[str, list[str]] = {"rejected": [], "suspect": []}
    for name, column in record.columns.items():
        for flag, number in column.flag_counts.items():
            found[flag.verdict].append(f"{number:,} of {name} ({flag.reason})")
    return [f"{verdict}: {', '.join(parts)}" for verdict, parts in found.items() if parts]
