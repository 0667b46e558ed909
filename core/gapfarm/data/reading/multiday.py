"""Totals of several days, as from a gauge that nobody reads at the weekend.

Such a total is shared out evenly among its days, so that no fill adds rain to them.
"""

import re
from dataclasses import replace

import numpy as np

from gapfarm.arrays import Floats, Ints
from gapfarm.data import timing
from gapfarm.data.reading.numbers import decimal_mark, read_numbers
from gapfarm.data.reading.stamps import Stamps
from gapfarm.data.reading.table import Field, TextTable, fold
from gapfarm.data.record import Column, Flag
from gapfarm.durations import DAY_S
from gapfarm.wording import count

_DAYS_COVERED = re.compile(
    r"dapr|ob_day_cnt|(?=.*(rain|precip))(?!.*days of rain)"
    r".*((period|days) over which|days.* accumul|accumul.*[ _(]days|period[ _(]+days).*"
)
"""The names of a column that says how many days each total covers."""
_PERHAPS_DAYS_COVERED = re.compile(r"(?=.*(rain|prec)).*period.*")
"""Such a column may as well give hours of rain, so it is believed only if its days are blank."""
_IN_THE_NEXT = r"^(ac+um\w*\.?|\*)$"
"""What observers write for a day whose rain is in the next reading."""
_MOST_DAYS = 366


def with_covered_days(table: TextTable, stamps: Stamps) -> tuple[TextTable, Stamps]:
    """With an empty row for each day that a total covers, but that the file does not list."""
    days = _days_covered(table, _DAYS_COVERED)
    if days is None or not _is_daily(stamps.wall_s.astype(np.int64)):
        return table, stamps
    totals = np.repeat(np.arange(len(days)), days - 1)
    covered_s = stamps.wall_s[totals] - (timing.ranks(days - 1) + 1) * DAY_S
    covered_s, firsts = np.unique(covered_s, return_index=True)
    absent = ~np.isin(covered_s // DAY_S, stamps.wall_s // DAY_S)
    rows, blanks = np.arange(len(days)), np.full(absent.sum(), -1)
    longer = stamps.take(np.r_[rows, totals[firsts][absent]])
    wall_s = np.r_[stamps.wall_s, covered_s[absent]]
    return table.take(np.r_[rows, blanks]), replace(longer, wall_s=wall_s)


def shared_out(rain: Column, table: TextTable, times: Ints) -> tuple[Column, list[str]]:
    """The table's rain with its totals shared out; and a note, if there were any."""
    stated = _days_covered(table, _DAYS_COVERED)
    if stated is None and (likely := _days_covered(table, _PERHAPS_DAYS_COVERED)) is not None:
        order = np.argsort(times, kind="stable")
        days_before = rain.raw[order][:-1][likely[order][1:] > 1]
        stated = likely if len(days_before) and np.isnan(days_before).mean() > 0.8 else None
    waiting = table.named(rain.source).cells.matches(_IN_THE_NEXT)
    if (stated is None and not waiting.any()) or not _is_daily(times):
        return rain, []
    raw, flags = rain.raw.copy(), rain.flags.copy()
    if apart := table.find("MDPR"):  # GHCN has a column of its own for these totals.
        totals = _numbers(apart, table)
        raw = np.where(totals >= 0, totals, raw)
    order = np.argsort(times, kind="stable")
    dates = times[order] // DAY_S
    days = np.ones(len(raw), dtype=np.int64) if stated is None else stated[order]
    days[1:] = np.maximum(days[1:], (1 + timing.run_lengths(waiting[order]) * waiting[order])[:-1])
    lasts = np.flatnonzero((days > 1) & (raw[order] >= 0))
    for last in lasts:
        earlier = order[np.searchsorted(dates, dates[last] - days[last], side="right") : last]
        # A day that has an amount of its own was read, whatever the file says of the period.
        rows = np.r_[earlier[~(raw[earlier] > 0)], order[last]]
        if len(rows) > 1:
            raw[rows], flags[rows] = raw[order[last]] / len(rows), Flag.SHARED
    note = f"rain: {count(len(lasts), 'total')} of several days, shared out evenly among them"
    return replace(rain, raw=raw, flags=flags), [note] if len(lasts) else []


def _is_daily(times: Ints) -> bool:
    return 0.9 * DAY_S <= timing.median_step(times) <= 7 * DAY_S


def _days_covered(table: TextTable, names: re.Pattern[str]) -> Ints | None:
    """How many days each row's rain covers, if a column with one of these names says so."""
    for field in table.fields:
        if names.fullmatch(fold(field.name[:200])):
            days = _numbers(field, table)
            return np.where((days >= 1) & (days <= _MOST_DAYS), days, 1).astype(np.int64)
    return None


def _numbers(field: Field, table: TextTable) -> Floats:
    return read_numbers(field, decimal_mark(table)).values
