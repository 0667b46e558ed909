"""Prints what a record holds, and when stations have data."""

from collections.abc import Mapping, Sequence

import numpy as np

from gapfarm.data.inspection import FlaggedPeriod, Summary, VariableSummary
from gapfarm.data.record import Record
from gapfarm.data.variables import STANDARD
from gapfarm.durations import HOUR_S, format_duration
from gapfarm_orchestrator.cli.printing import console, say, table

_SHADES = " ░▒▓█"
_SHARES = (1e-9, 0.5, 0.9, 0.99)
_CHART_WIDTH = 56
_PERIODS_SHOWN = 12


def print_summary(summary: Summary) -> None:
    offset_s = summary.utc_offset_s
    zone = "time zone not stated" if offset_s is None else f"UTC{offset_s / HOUR_S:+g}"
    period = f"{summary.first} to {summary.last}".replace("T", " ")
    rows_said = f"{summary.rows:,} rows" + (f", at {summary.site}" if summary.site else "")
    say(f"{period} ({zone}), every {format_duration(summary.step_s)}: {rows_said}\n")
    found = summary.variables
    columns = ("variable", "column", "unit", "valid", "missing", "longest gap")
    console().print(table(columns, [(name, *_reading(each)) for name, each in found.items()]))

    statistics = ("mean", "std", "min", "median", "max", "skewness", "kurtosis")
    rows = [
        (name, each.statistics_unit, *(getattr(each, key) for key in statistics))
        for name, each in found.items()
        if each.valid
    ]
    say("")
    console().print(table(("variable", "in", *statistics), rows))

    lines = [
        f"{name}: {what} {counted}"
        for name, each in found.items()
        for what, counts in (("gaps:", each.gaps), ("flagged:", each.flagged))
        if (counted := ", ".join(f"{n:,} {kind}" for kind, n in counts.items() if n))
        and name in STANDARD
    ]
    lines += [
        f"{name}: total: {each.total:,.6g} {each.statistics_unit or '(unit unknown)'}"
        + (f", with {each.missing_share:.1%} of readings missing" if each.missing_share else "")
        for name, each in found.items()
        if each.total is not None
    ]
    if lines:
        say("\n" + "\n".join(lines))
    if summary.flagged_periods:
        _print_periods(summary.flagged_periods)
    if summary.notes:
        say("\n" + "\n".join(summary.notes))


def _print_periods(periods: Sequence[FlaggedPeriod]) -> None:
    longest = sorted(periods, key=lambda period: -period.readings)[:_PERIODS_SHOWN]
    rows = [
        (
            each.variable,
            each.verdict,
            each.reason,
            _minute(each.start),
            _minute(each.end),
            each.readings,
        )
        for each in sorted(longest, key=lambda period: period.start)
    ]
    say("")
    console().print(table(("variable", "flag", "reason", "from", "to", "readings"), rows))
    if len(periods) > len(rows):
        say(f"These are the longest {len(rows)} periods; --json and --plot show more.")


def _minute(stamp: str) -> str:
    return stamp.replace("T", " ").removesuffix(":00")


def _reading(each: VariableSummary) -> tuple[str, str, int, str, str | None]:
    longest = format_duration(each.longest_gap_s) if each.longest_gap_s else None
    missing = f"{each.missing_share:.1%}"
    return each.column.strip(), each.unit or "unknown", each.valid, missing, longest


def print_availability(records: Mapping[str, Record]) -> None:
    begins = {name: r.times[0] - r.step_s for name, r in records.items()}
    ends = {name: r.times[-1] for name, r in records.items()}
    edges = np.linspace(min(begins.values()), max(ends.values()), _CHART_WIDTH + 1)
    rows = []
    for name, record in records.items():
        due = record.completed()
        live = [c.observed for n, c in due.columns.items() if n in STANDARD and c.observed.any()]
        present = np.mean(live or [c.observed for c in due.columns.values()], axis=0)
        covered_s = np.interp(
            edges, [begins[name], *due.times], [0, *(present * due.covered_s).cumsum()]
        )
        shades = np.searchsorted(_SHARES, np.diff(covered_s) / np.diff(edges))
        chart = "".join(_SHADES[shade] for shade in shades)
        rows.append((name, format_duration(record.step_s), f"|{chart}|"))
    first, last = (_day(edge) for edge in edges[[0, -1]])
    console().print(table(("station", "step", f"{first}{last:>{_CHART_WIDTH - 8}}"), rows))
    say("\nReadings present: █ 99%, ▓ 90%, ▒ 50%, ░ some.")
    start, end = max(r.times[0] for r in records.values()), min(ends.values())
    if len(records) > 1:
        say(f"All run from {_day(start)} to {_day(end)}." if start < end else "No period has all.")


def _day(seconds: float) -> str:
    return str(np.datetime64(int(seconds), "s").astype("datetime64[D]"))
