"""What `gapfarm inspect` says of a record, before it is put on a grid."""

from dataclasses import dataclass

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data import features, timing
from gapfarm.data.features import Shape
from gapfarm.data.record import Flag, Record
from gapfarm.data.variables import STANDARD
from gapfarm.durations import DAY_S, HOUR_S

# --- What was flagged, as periods that a user can look up in a logbook, or mark as good.


_MOST_PERIODS = 1000


@dataclass(frozen=True)
class FlaggedPeriod:
    """Readings in a row, of one variable, that have the same flag."""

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
        for run in np.argsort(-lengths, kind="stable")[
            : min(_MOST_PERIODS, np.count_nonzero(lengths))
        ]:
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


# --- The figures of each variable, and of the whole record.


GAP_LENGTHS_S = {"up to 1 h": HOUR_S, "up to 1 d": DAY_S, "up to 7 d": 7 * DAY_S, "longer": np.inf}


@dataclass(frozen=True)
class VariableSummary:
    """One variable's counts and statistics."""

    column: str
    unit: str | None
    """The file's; None where nothing states it."""
    statistics_unit: str | None
    valid: int
    missing_share: float
    """Of the readings that were due, rejected and suspect ones included."""
    flagged: dict[str, int]
    gaps: dict[str, int]
    longest_gap_s: int
    mean: float | None = None
    """Over time, like `std`, whatever the logging rate. A direction has only its vector mean."""
    std: float | None = None
    min: float | None = None
    median: float | None = None
    max: float | None = None
    skewness: float | None = None
    kurtosis: float | None = None
    total: float | None = None
    """Of rain alone: the valid readings and the shared totals, without what fell during gaps."""


@dataclass(frozen=True)
class Summary:
    """A record's period, step and variables, and the notes on how it was read."""

    first: str
    last: str
    step_s: int
    rows: int
    utc_offset_s: int | None
    variables: dict[str, VariableSummary]
    flagged_periods: list[FlaggedPeriod]
    notes: tuple[str, ...]
    site: str | None = None
    """Such as "15.6S 48.13W 1143m"."""

    @classmethod
    def of(cls, record: Record) -> "Summary":
        due = record.completed()
        first, last = map(str, record.file_stamps[[0, -1]])
        paces = timing.logging_intervals(due.times)
        variables = {name: _summary(name, due, paces) for name in due.columns}
        return cls(
            first=first,
            last=last,
            step_s=record.step_s,
            rows=len(record),
            utc_offset_s=record.utc_offset_s,
            variables=variables,
            flagged_periods=flagged_periods(record),
            notes=record.notes,
            site=str(record.site) if record.site else None,
        )


def _summary(name: str, record: Record, paces: Ints) -> VariableSummary:
    column = record.columns[name]
    known: Bools = column.observed | column.shared | record.nothing_to_report(name)
    gaps_s = np.bincount(np.cumsum(known), record.covered_s * ~known)
    gaps_s = gaps_s[gaps_s > 0]
    by_length = np.bincount(np.searchsorted(list(GAP_LENGTHS_S.values()), gaps_s), minlength=4)
    values = column.values[column.observed]
    statistics = _statistics(name, values, paces[column.observed]) if len(values) else {}
    if name == "rain" and known.any():
        statistics["total"] = float(np.nansum(column.values_at(known)).round(6))
    return VariableSummary(
        column=column.source,
        unit=column.source_unit,
        statistics_unit=column.unit,
        valid=len(values),
        missing_share=float(1 - known.mean()),
        flagged={flag.reason: number for flag, number in column.flag_counts.items()},
        gaps=dict(zip(GAP_LENGTHS_S, by_length.tolist(), strict=True)),
        longest_gap_s=int(gaps_s.max(initial=0)),
        **statistics,
    )


def _statistics(name: str, values: Floats, paces: Ints) -> dict[str, float]:
    if name == "wind_dir":
        sin, cos = features.wind_components(paces.astype(float), values)
        return {"mean": float(features.speed_and_direction(sin.mean(), cos.mean())[1])}
    low, median, high = np.quantile(values, [0, 0.5, 1]).tolist()
    accumulates = name in STANDARD and STANDARD[name].accumulates
    weights = None if accumulates else paces
    mean = np.average(values, weights=weights)
    std = np.sqrt(np.average((values - mean) ** 2, weights=weights))
    found = {"mean": mean, "std": std, "min": low, "median": median, "max": high}
    shape = Shape.of(values)
    return {key: float(value) for key, value in found.items()} | (vars(shape) if shape else {})
