"""Gives each row the rain that fell in its own step, however the file counts it.

A column may hold that amount already, or a running total, or the total of several days. `counters`
has the arithmetic of running totals.
"""

import re
from dataclasses import replace

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data import timing
from gapfarm.data.quality.impossible import most_rain
from gapfarm.data.reading import counters
from gapfarm.data.reading.cells import decimal_mark, read_numbers
from gapfarm.data.reading.names import Meaning
from gapfarm.data.reading.stamps import Stamps
from gapfarm.data.reading.table import Field, TextTable, fold
from gapfarm.data.reading.vendors import RainTotal, Vendor
from gapfarm.data.record import Column, Flag
from gapfarm.durations import DAY_S, HOUR_S
from gapfarm.wording import count


def kind_of_total(column: Column, times: Ints, meaning: Meaning, vendor: Vendor) -> RainTotal:
    """Whether a column holds each step's rain or a running total, which its name may not tell."""
    times, firsts = np.unique(times[column.observed], return_index=True)
    if vendor.rain != "step":
        return vendor.rain if timing.median_step(times) < DAY_S else "step"
    return "running" if is_running(column.raw[column.observed][firsts], times, meaning) else "step"


def is_running(values: Floats, times: Ints, meaning: Meaning) -> bool:
    """A shower is over in a few steps, while a running total stays up until it is reset.

    The values are in order of time, and all there.
    """
    after_rain, step_s = values[:-1] > 0, timing.median_step(times)
    if not after_rain.any():
        return False
    changes = np.diff(values)[after_rain]
    drops = changes < -0.2 * values[:-1][after_rain]  # Noise and evaporation take far less.
    is_named = "running" in meaning.tags and not 0 < meaning.period_s < 1.1 * step_s
    if is_named and (step_s < DAY_S or meaning.period_s) and drops.mean() < 0.2:
        return True
    if (changes == 0).mean() >= 0.3 and _stays_up_until_reset(values, times):
        return True
    if step_s > DAY_S:
        return False
    # A short record shows little, but showers neither repeat one amount so often nor only grow.
    never_falls = changes.min() == 0 and np.count_nonzero(changes == 0) > 4
    is_lifelong = values.all() and np.count_nonzero(changes) > 1
    if never_falls and (is_lifelong or "total" in meaning.tags):
        return True
    rests = (changes <= 0).mean() >= 0.2 or len(changes) >= 100
    return rests and (_stays_up(values, step_s, meaning) or _is_one_storms_total(values))


def _stays_up(values: Floats, step_s: float, meaning: Meaning) -> bool:
    """Whether the column is mostly in long climbs, each of which ends only when it drops."""
    starts = np.flatnonzero(np.r_[True, (values[1:] < 0.8 * values[:-1]) | (values[:-1] <= 0)])
    lengths, peaks = np.diff(np.r_[starts, len(values)]), np.maximum.reduceat(values, starts)
    slight = 0.02 * np.quantile(values[values > 0], 0.9)
    wet = peaks > slight  # An empty gauge flickers about zero.
    long = wet & (lengths >= max(12, 6 * HOUR_S / step_s))
    if lengths[long].sum() < 0.6 * lengths[wet].sum():
        return False
    if (np.diff(values) < -slight).mean() > 0.1:  # Steady rain eases off as often as it grows.
        return False
    # A stuck gauge stays up too, but it does not rise again, and has short showers around it.
    rises = np.diff(values, prepend=values[0]) > 0
    if (rises & np.repeat(long, lengths) & (timing.ranks(lengths) > 4)).any():
        return True
    if np.count_nonzero(wet & ~long) > np.count_nonzero(long):
        return False
    if rises.sum() > 1 or (rises.any() and lengths[long].max() * step_s < 1.5 * DAY_S):
        return True
    too_much = values.sum() > most_rain(len(values) * step_s)
    return bool((values > 0).mean() > 0.9 and (too_much or rises.any() or "total" in meaning.tags))


def _is_one_storms_total(values: Floats) -> bool:
    """Whether it climbs in several steps, holds a height of many tips, and falls only to zero."""
    changes = np.diff(values)
    rises, falls = changes[changes > 0], changes < 0
    if len(rises) < 3 * max(1, falls.sum()) or values[1:][falls].any():
        return False
    holds = (changes == 0) & (values[1:] >= 3 * rises.min())
    return bool(holds.sum() >= 4 * max(1, falls.sum()))


def _stays_up_until_reset(values: Floats, times: Ints) -> bool:
    """Whether the column falls at one time of day, and is up for hours before that."""
    if (reset_s := counters.daily_reset(values, times)) is None:
        return False
    spacing = np.diff(times)
    seen = spacing <= 3 * HOUR_S
    falls = (np.diff(values) < 0) & seen
    up_s = spacing[(values[:-1] > 0) & seen].sum() / falls.sum()
    at_midnight = min(reset_s, DAY_S - reset_s) <= HOUR_S
    on_time = counters.is_at(times[1:][falls], reset_s).mean()
    # A single shower may end at midnight by chance, but does not rest first.
    rests = falls.sum() > 1 or (np.diff(values) == 0)[:-1][falls[1:]].any()
    # Nor do three showers of several hours end at one time of day, without ever easing.
    least_h = 3 if at_midnight and rests else 4 if on_time == 1 and falls.sum() > 2 else 6
    return bool(on_time >= 0.6 and up_s >= least_h * HOUR_S)


def one_shower_notes(column: Column) -> list[str]:
    """Where all the rain is one spell that never eases, nothing shows how the column counts it."""
    if column.increments is not None:
        return []
    values = column.raw[column.observed]
    wet = np.flatnonzero(values > 0)
    if len(wet) < 4 or (np.diff(values[wet[0] : wet[-1] + 1]) < 0).any():
        return []
    return [
        f'rain: "{column.source.strip()}" has one wet spell, which never eases; it is read as each '
        'step\'s rain, but if it is a running total, put "accumulated" in its name'
    ]


def with_increments(column: Column, times: Ints, kind: RainTotal) -> tuple[Column, list[str]]:
    """A running total with what each row added to it, and what the user should know of that."""
    rows, increments = np.flatnonzero(column.observed), np.full(len(times), np.nan)
    shared = np.zeros(len(times), dtype=bool)
    restarts = "" if kind == "running" else " that restarts after each routine report"
    notes = [f'rain: "{column.source}" is a running total{restarts}; its increases are used']
    if len(rows) > 1 and kind == "running":
        found = counters.increases(column.values[rows], times[rows])
        increments[rows] = column.to_source_unit(found.amounts)
        sound = rows[~found.strays]
        increments, shared = _shared_over_outages(increments, times, sound)
        # A total of zero has had nothing added in its last step, whatever came before that.
        increments[sound[(column.raw[sound] == 0) & np.isnan(increments[sound])]] = 0
        if len(strays := rows[found.strays]):
            notes.append(
                f"rain: skipped {count(len(strays), 'reading')} that left the total's level and "
                f"came back, such as {column.raw[strays[0]]:g} at {_stamp(times[strays[0]])}"
            )
        if len(lost := sound[1:][np.isnan(increments[sound[1:]])]):
            notes.append(
                f"rain: the total does not tell what fell before {count(len(lost), 'reading')}, "
                f"such as that of {_stamp(times[lost[0]])}: it was reset, emptied or long silent"
            )
    elif len(rows) and kind != "running":
        increments[rows] = _within_each_hour(column.raw[rows], times[rows])
    flags = np.where(shared, np.uint8(Flag.SHARED), column.flags)
    column = replace(column, increments=increments.round(9), flags=flags)
    return column.flagged(np.isnan(increments), Flag.MISSING), notes


def _shared_over_outages(amounts: Floats, times: Ints, sound: Ints) -> tuple[Floats, Bools]:
    """What a counter gained while it gave no sound reading fell at some time in between.

    Each row of such an outage takes a share of it, by its length.
    """
    late = np.diff(times[sound]) > timing.LATE * timing.logging_intervals(times)[sound[1:]]
    late &= np.isfinite(amounts[sound[1:]])
    before, after = sound[:-1][late], sound[1:][late]
    lengths = after - before
    rows = np.repeat(before + 1, lengths) + timing.ranks(lengths)
    rates = amounts[after] / (times[after] - times[before])
    amounts, shared = amounts.copy(), np.zeros(len(times), dtype=bool)
    amounts[rows] = np.repeat(rates, lengths) * (times[rows] - times[rows - 1])
    shared[rows] = True
    return amounts, shared


def _within_each_hour(totals: Floats, times: Ints) -> Floats:
    """Airports restart their total after each routine report; special reports come in between.

    The routine report has the hour's amount, so a special one that claims more is cut to it.
    """
    # Where several minutes are equally common, the routine report is the last of the hour.
    routine_s = -timing.most_common(-(times % HOUR_S))[0]
    hour = (times - routine_s - 1) // HOUR_S
    new_hour = np.r_[True, np.diff(hour) > 0]
    last = np.searchsorted(hour, hour, side="right") - 1
    totals = np.where(times[last] % HOUR_S == routine_s, np.minimum(totals, totals[last]), totals)
    # Each hour is lifted above all earlier ones, so that one running maximum serves them all.
    lift = np.cumsum(new_hour) * (np.ptp(totals) + 1)
    highest = (np.maximum.accumulate(totals + lift) - lift).round(6)
    return np.where(new_hour, totals, np.diff(highest, prepend=0))


def _stamp(time: int) -> str:
    return str(np.datetime64(int(time), "s")).replace("T", " ")


# --- Totals of several days, as from a gauge that nobody reads at the weekend.
#
# Such a total is shared out evenly among its days, so that no fill adds rain to them.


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


def shared_among_days(rain: Column, table: TextTable, times: Ints) -> tuple[Column, list[str]]:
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
