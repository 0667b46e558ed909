"""The table of `summarise`: each period's statistics and indices, with 90% bounds.

A draw is one plausible version of the whole record. The fill and each draw are reduced to days, and
the days are gathered into the periods. The bounds are those between which 90% of the draws lie.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import time
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gapfarm import cores
from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data import features
from gapfarm.data.record import Record
from gapfarm.data.timing import MONTH_S, run_lengths
from gapfarm.data.variables import STANDARD
from gapfarm.durations import DAY_S, HOUR_S, format_duration
from gapfarm.errors import InputError, unknown
from gapfarm.filling.filled import FilledRecord, stated_unit
from gapfarm.filling.indices import Days, Index, is_chilling, is_sparse, sources
from gapfarm.filling.inputs import Extent, FillInput
from gapfarm.filling.placement import FilledColumn, Placement
from gapfarm.models.interface import Imputation
from gapfarm.wording import argument, count

# --- The days, months or years of a record, and the sums and extremes of a column in each.


_NUMPY_UNITS = {"day": "datetime64[D]", "month": "datetime64[M]", "year": "datetime64[Y]"}
_MAY_LACK_S = HOUR_S
"""A file of whole days ends at 23:00, before the last hour's rain is read."""


@dataclass(frozen=True, eq=False)
class Periods:
    """Every time is on the steady clock of `Record.times`."""

    by: str
    dates: NDArray[np.datetime64]
    edges: Ints
    """When each begins, and when the last ends."""
    instants: Ints
    """When each row was read."""
    begins: Ints
    """When each row's interval begins."""
    ends: Ints
    step_s: int
    closing: frozenset[str]
    """The columns whose values tell of the row's interval. The others are of its instant."""

    @classmethod
    def of(cls, record: Record, by: str, day_start_s: int = 0) -> "Periods":
        """Days run from `day_start_s` after midnight, and are named for the date of their start."""
        if by not in _NUMPY_UNITS:
            raise InputError(f"{argument('by')}: {unknown('period', by, _NUMPY_UNITS)}")
        if record.step_s > DAY_S and (by == "day" or record.step_s != MONTH_S):
            raise InputError(f"a step of {format_duration(record.step_s)} makes no whole {by}s")
        summer_s, closing = record.station_summer_s, filter(record.covers_step, record.columns)
        wall = record.station_stamps - np.timedelta64(day_start_s, "s")
        if record.step_s >= DAY_S:  # a row stands for one whole day, or month
            if day_start_s and (record.is_dated or np.median(_seconds(wall) % DAY_S)):
                raise InputError(f"{argument('day_start')} cannot move the days of a daily record")
            wall = wall if record.is_dated else wall - np.timedelta64(record.step_s // 2, "s")
        first, last = wall[[0, -1]].astype(_NUMPY_UNITS[by])
        starts = np.arange(first, last + 2)
        if record.step_s >= DAY_S:
            own = wall.astype(_NUMPY_UNITS["day" if record.step_s == DAY_S else "month"])
            edges, instants, bounds = map(_seconds, (starts, own, np.r_[own, own[-1:] + 1]))
        else:
            rows = np.searchsorted(np.maximum.accumulate(wall), starts) - 1
            edges, instants = _seconds(starts) + day_start_s - summer_s[rows.clip(0)], record.times
            bounds = np.r_[instants[0] - record.covered_s[0], instants]
            if instants[-1] == edges[-2]:  # a last reading at midnight closes the period before
                starts, edges = starts[:-1], edges[:-1]
        dates = starts[:-1]
        return cls(
            by, dates, edges, instants, bounds[:-1], bounds[1:], record.step_s, frozenset(closing)
        )

    def at(self, rows: Ints) -> "Periods":
        """The same periods, with these rows alone."""
        return replace(
            self, instants=self.instants[rows], begins=self.begins[rows], ends=self.ends[rows]
        )

    @property
    def labels(self) -> NDArray[np.str_]:
        return self.dates.astype(str)

    @property
    def have_one_row(self) -> bool:
        return self.step_s >= {"day": DAY_S, "month": MONTH_S, "year": 12 * MONTH_S}[self.by]

    def gather(self, shorter: "Periods", how: np.ufunc, values: Floats) -> Floats:
        """From a value for each of the same record's `shorter` periods to one for each of these."""
        return how.reduceat(values, np.searchsorted(shorter.dates, self.dates))

    def whole(self, name: str) -> Bools:
        """The periods that the record spans, from their first reading to their last."""
        slack_s = 0 if self.step_s >= DAY_S else self.step_s
        if name in self.closing:
            slack_s = min(slack_s, _MAY_LACK_S)
        return (self.begins[0] <= self.edges[:-1]) & (self.edges[1:] <= self.ends[-1] + slack_s)

    def total(self, amounts: Floats) -> Floats:
        """What a row gathered on both sides of midnight is shared out by time."""
        if not len(amounts):
            return np.zeros(len(self.dates))
        moments = np.c_[self.begins, self.ends].ravel()
        running = np.r_[0, np.cumsum(amounts)].repeat(2)[1:-1]
        return np.diff(np.interp(self.edges, moments, running))

    def doubt_of_shares(self, column: FilledColumn) -> tuple[Floats, Floats]:
        """How much less, and how much more, may have fallen in each period than its even shares.

        Of a total that was shared out across an edge, all may have fallen on either side of it.
        """
        shares = np.where(column.column.shared, column.values, 0.0)
        rates = (shares / (self.ends - self.begins)).round(12)  # One total has one rate.
        firsts = np.flatnonzero(np.diff(rates, prepend=-1))
        moments = np.r_[self.begins[firsts], self.ends[-1]]
        running = np.r_[0, np.cumsum(shares)][np.r_[firsts, len(shares)]]
        at_edge = np.interp(self.edges, moments, running)
        before = at_edge - running[(np.searchsorted(moments, self.edges, "right") - 1).clip(0)]
        after = running[np.searchsorted(moments, self.edges).clip(max=len(firsts))] - at_edge
        return np.minimum(after[:-1] + before[1:], np.diff(at_edge)), before[:-1] + after[1:]

    def reduce(self, name: str, how: np.ufunc, values: Floats, empty: float = np.nan) -> Floats:
        """A sample at midnight opens a day, but an average or an extreme up to it closes one."""
        firsts = self._firsts_by_interval if name in self.closing else self._firsts_by_instant
        found = how.reduceat(np.append(values, np.nan), firsts)[:-1]
        return np.where(firsts[1:] > firsts[:-1], found, empty)

    def integral(self, name: str, values: Floats | Bools) -> Floats:
        """The sum of each value times its row's seconds, of the rows that have a value."""
        weighted = np.where(np.isfinite(values), values * self._spans_s, 0.0)
        return self.reduce(name, np.add, weighted, empty=0.0)

    def share(self, name: str, cells: Bools) -> Floats:
        spans_s = self._spans_s
        with np.errstate(invalid="ignore"):
            if accumulates(name):
                return self.total(spans_s * cells) / self.total(spans_s)
            return self.integral(name, cells) / self.reduce(name, np.add, spans_s)

    @cached_property
    def _spans_s(self) -> Floats:
        return (self.ends - self.begins).astype(float)

    @cached_property
    def _firsts_by_instant(self) -> Ints:
        return np.searchsorted(self.instants, self.edges)

    @cached_property
    def _firsts_by_interval(self) -> Ints:
        return np.searchsorted((self.begins + self.ends) // 2, self.edges)


def accumulates(name: str) -> bool:
    return name in STANDARD and STANDARD[name].accumulates


def _seconds(stamps: NDArray[np.datetime64]) -> Ints:
    return stamps.astype("datetime64[s]").astype(np.int64)


# --- The table.


WMO_MISSING_DAYS, WMO_MISSING_IN_A_ROW = 11, 5
"""A month that lacks so many days has no mean, by WMO-No. 1203. A total may lack none."""
_MISSING_SHARE = 0.2
"""A day counts as missing if it lacks more than this. That is our rule, and not the WMO's."""
_MERGES: dict[str, np.ufunc] = {"min": np.fmin, "max": np.fmax}
"""How the parts of two sets of rows make one. All the others add up."""
_DAILY_EXTREMES = {"mean_daily_min": "lowest_temp", "mean_daily_max": "highest_temp"}
_LEFT_OUT = 0.085
"""Bounds that leave out this share of 100 draws leave out a tenth of further ones."""
_SIDES = ("", "_lower", "_upper")

_Key = tuple[str, str]
"""A variable and one of its statistics. An index has no variable."""
_Numbers = dict[_Key, Floats]
"""One for each day, or for each period."""
_Band = tuple[Floats, Floats, Floats]
"""The values, their lower bounds and their upper."""


@dataclass(frozen=True)
class SummaryRules:
    """What the user asks of a summary: its periods, when a day starts, and its indices."""

    by: str = "day"
    day_start_s: int = 0
    indices: tuple[Index, ...] = ()

    @property
    def stated(self) -> dict[str, Any]:
        """For the provenance."""
        day_start = time(*divmod(self.day_start_s // 60, 60)).isoformat("minutes")
        return {"by": self.by, "day_start": day_start, "index": list(map(str, self.indices))}

    def periods(self, record: Record) -> Periods:
        return Periods.of(record, self.by, self.day_start_s)

    def check(self, given: FillInput) -> None:
        """What would otherwise be found only after the training."""
        self.periods(given.record)
        for index in self.indices:
            index.check(given)


def summary_of(filled: FilledRecord, rules: SummaryRules) -> tuple[pd.DataFrame, list[str]]:
    """A row for each period, and what its reader should know."""
    extent = filled.rules.extent
    if extent:  # A period's last rain is read after its end, so the periods are cut, not the rows.
        filled = replace(filled, rules=replace(filled.rules, extent=Extent()))
    summary = _Summary(filled, rules, extent)
    return summary.table(), list(summary.notes())


class _Summary:
    def __init__(self, filled: FilledRecord, rules: SummaryRules, extent: Extent) -> None:
        record, self.filled, self.indices = filled.record, filled, rules.indices
        self.periods = rules.periods(record)
        self.is_monthly = record.step_s > DAY_S
        # A monthly record's months stand in for days.
        self.days = replace(rules, by="month" if self.is_monthly else "day").periods(record)
        self.sources = {} if self.is_monthly else sources(filled.given)
        self.is_shown, is_inside = _within(self.periods, extent)
        self.whole = {name: self.periods.whole(name) & is_inside for name in filled.columns}
        self.empty = {name: ~each.kept & ~each.filled for name, each in filled.columns.items()}
        unseen = filled.given.unseen.rows
        unknown = {name: empty | unseen.get(name, False) for name, empty in self.empty.items()}
        self.lacking = {name: self.periods.share(name, rows) > 0 for name, rows in unknown.items()}
        self.known_days = {
            name: self.days.whole(name) & ~(self.days.share(name, rows) > 0)
            for name, rows in unknown.items()
        }
        self.has_every_day = is_inside & (
            (self.days.edges[0] <= self.periods.edges[:-1])
            & (self.periods.edges[1:] <= self.days.edges[-1])
        )

        ways = [self._reducer(filled.placement)]
        if filled.keeps_suspects:  # the bounds must hold whether those readings are right or wrong
            ways.append(self._reducer(Placement.of(filled.given, replace_suspect=True)))
        self.own_days = ways[0](filled.imputation)
        self.own = self._numbers(self.own_days)
        with cores.for_record(len(record)):
            self.drawn = cores.side_by_side(
                lambda draw: [self._numbers(way(draw)) for way in ways], filled.draws()
            )

    def _reducer(self, placement: Placement) -> Callable[[Imputation], _Numbers]:
        """From an imputation to its days' parts. Rows that take no fill are reduced only once."""
        chill = next((index for index in self.indices if index.name == "chill_hours"), None)
        changes = placement.takes_a_fill
        same, filled = np.flatnonzero(~changes), np.flatnonzero(changes)
        columns = placement.at(same).columns(self.filled.closest, bounds=False)
        fixed = dict(_parts(columns, self.days.at(same), chill))
        placement, days = placement.at(filled), self.days.at(filled)

        def parts(imputation: Imputation) -> _Numbers:
            return {
                key: _MERGES.get(key[1], np.add)(fixed[key], values)
                for key, values in _parts(placement.columns(imputation, bounds=False), days, chill)
            }

        return parts

    def _numbers(self, parts: _Numbers) -> _Numbers:
        """From each day's parts to each period's statistics and indices."""
        gathered = {key: self._gather(parts[key], _MERGES.get(key[1], np.add)) for key in parts}
        numbers, days = dict(_statistics(gathered)), self._weather(parts)
        lengths = self._gather(np.ones(len(days.dates)))
        for statistic, extreme in _DAILY_EXTREMES.items():
            if extreme in days:
                columns = self.filled.columns
                column = columns.get("air_temp", columns[self.sources[extreme][0]]).column
                numbers["air_temp", statistic] = column.to_source_unit(
                    self._gather(days[extreme]) / lengths
                )
        return numbers | {("", i.name): self._gather(i.per_day(days)) for i in self.indices}

    def _gather(self, by_day: Floats, how: np.ufunc = np.add) -> Floats:
        return self.periods.gather(self.days, how, by_day)

    def _weather(self, parts: _Numbers) -> Days:
        statistics, weather = dict(_statistics(parts)), {}
        for key, (name, statistic) in self.sources.items():
            if (values := statistics.get((name, statistic))) is not None:
                if statistic != "chilled_s":
                    values = self.filled.columns[name].column.in_standard_unit(values)
                # Rounded, since a sum or a change of unit may leave 1 mm as 0.9999999.
                weather[key] = np.where(self.known_days[name], values.round(6), np.nan)
        return Days(self.days.dates, weather, self.filled.record)

    def table(self) -> pd.DataFrame:
        table: dict[str, Any] = {"period": self.periods.labels}

        def add(heading: str, band: _Band, known: Bools) -> None:
            for side, part in zip(_SIDES, band, strict=True):
                table[heading + side] = np.where(known, _rounded(part), np.nan)

        for index in self.indices:
            add(index.name, self._index(index), self.has_every_day)
            if index.in_fahrenheit:
                table[f"{index.name}_unit"] = index.unit.name
        temperatures = [name for name in self.filled.columns if name.startswith("air_temp")]
        for name, column in self.filled.columns.items():
            for key in self.own:
                if key[0] == name and key[1] in ("mean", "min", "max", "total"):
                    add("_".join(key), self._statistic(key), self.whole[name] & ~self.lacking[name])
            estimated = column.filled | column.column.shared
            table[f"{name}_filled_share"] = self.periods.share(name, estimated).round(6)
            if self.periods.by != "day" and not self.is_monthly:
                table[f"{name}_wmo_complete"] = self._is_complete(name)
            if name != "wind_dir" and (unit := stated_unit(name, column.column)):
                table[f"{name}_unit"] = unit
            for key in self.own if [name] == temperatures[:1] else ():
                if key[1] in _DAILY_EXTREMES:
                    add("_".join(key), self._statistic(key), self.has_every_day)
        return pd.DataFrame(table)[self.is_shown].reset_index(drop=True)

    def _draws(self, key: _Key) -> Floats:
        return np.array([each[key] for ways in self.drawn for each in ways])

    def _expected(self, key: _Key) -> Floats:
        """The mean of the draws, with any suspect readings kept as the fill keeps them."""
        return np.mean([ways[0][key] for ways in self.drawn], axis=0)

    def _statistic(self, key: _Key) -> _Band:
        (name, statistic), values = key, self.own[key]
        # The likeliest course is smoother than any real one. One row has no course.
        if self.filled.is_plausible and statistic in _MERGES and not self.periods.have_one_row:
            values = _MERGES[statistic](self._expected(key), self.own[name, "mean"])
        if self.filled.is_plausible and statistic in _DAILY_EXTREMES and not self.days.have_one_row:
            values = self._expected(key)
        if self._rests_on_undrawn(key):
            unknown = values * np.nan
            return values if statistic in ("mean", "total") else unknown, unknown, unknown
        if name == "wind_dir":
            return _arc(values, self._draws(key))
        _, lower, upper = _band(values, self._draws(key))
        if statistic == "total" and (column := self.filled.columns[name]).column.shared.any():
            less, more = self.periods.doubt_of_shares(column)
            lower, upper = np.maximum(lower - less, 0), upper + more
        return values, lower, upper

    def _rests_on_undrawn(self, key: _Key) -> bool:
        name, statistic = key
        if statistic in _DAILY_EXTREMES:
            name = self.sources[_DAILY_EXTREMES[statistic]][0]
        return name in self.filled.given.undrawn

    def _index(self, index: Index) -> _Band:
        key = "", index.name
        values, lower, upper = _band_of_counts(self._expected(key), self._draws(key))
        if self._counts_shared_rain(index):
            less, more = self.days.doubt_of_shares(self.filled.columns["rain"])
            rain = self.own_days["rain", "total"]
            changes = [
                self._numbers(self.own_days | {("rain", "total"): total})[key] - self.own[key]
                for total in (rain - less, rain + more)
            ]
            # More rain raises some indices and lowers others.
            lower, upper = np.maximum(lower + np.minimum(*changes), 0), upper + np.maximum(*changes)
            if index.kind.adds_up == "days":
                upper = np.minimum(upper, self._gather(np.ones(len(rain))))
        return values, lower, upper

    def _counts_shared_rain(self, index: Index) -> bool:
        uses_rain = "rain" in index.variables(self.filled.given)
        return uses_rain and bool(self.filled.columns["rain"].column.shared.any())

    def _is_complete(self, name: str) -> Bools:
        """By the WMO's rule, under which a year is complete if each of its months is."""
        days, most = self.days, 0 if accumulates(name) else _MISSING_SHARE
        has_enough = days.share(name, ~self.filled.columns[name].kept) <= most
        is_missing = ~(has_enough & days.whole(name))
        month = days.dates.astype("datetime64[M]").astype(np.int64)
        month -= month[0]
        in_month = np.bincount(month, is_missing)[month]
        in_a_row = run_lengths(np.where(is_missing, month, -1))
        is_too_many = (in_month >= WMO_MISSING_DAYS) | (in_a_row >= WMO_MISSING_IN_A_ROW)
        spoils = is_missing & (is_too_many | accumulates(name))
        return self.has_every_day & (self._gather(spoils.astype(float)) == 0)

    def notes(self) -> Iterator[str]:
        periods, shown = self.periods, self.is_shown
        if partial := " and ".join(periods.labels[shown & ~np.all([*self.whole.values()], axis=0)]):
            yield f"The record has only a part of {partial}, whose statistics are left empty."
        short_s = int(periods.edges[-1] - periods.ends[-1])
        if short_s > 0 and "rain" in self.whole and self.whole["rain"][-1]:
            yield (
                f"The rain of {periods.labels[-1]} lacks its last {format_duration(short_s)}, "
                "which comes after the last reading."
            )
        for why, cells in {
            "a gap was not filled": self.empty,
            "the record has never seen that time of year": self.filled.given.unseen.rows,
        }.items():
            lacking = {
                n: int((periods.share(n, rows) > 0)[shown].sum()) for n, rows in cells.items()
            }
            if empty := [f"{name} in {count(n, periods.by)}" for name, n in lacking.items() if n]:
                yield f"Left empty, since {why}: {', '.join(empty)}."
        if undrawn := ", ".join(self.filled.given.undrawn):
            yield f"With no reading to draw from, so without bounds or extremes: {undrawn}"
        if is_sparse(record := self.filled.record) and not all(map(record.covers_step, self.whole)):
            yield f"Readings {format_duration(record.step_s)} apart give only rough means."
        for key in ("lowest_temp", "highest_temp"):
            name, statistic = self.sources.get(key, ("", ""))
            if name == "air_temp" and (own := f"air_temp_{statistic}") in self.whole:
                yield f"{own} has too few readings, so a day's extreme comes from air_temp."
        for index in self.indices:
            yield from index.notes(self.filled.given)
            if self._counts_shared_rain(index):
                yield "A total of several days' rain is shared out evenly, which may add wet days."
        if self.indices:
            yield from self.filled.notes_on_draws


def _within(periods: Periods, extent: Extent) -> tuple[Bools, Bools]:
    """The periods that have some of their days in the extent, and those that have all."""
    days = np.arange(periods.dates[0], periods.dates[-1] + 1, dtype="datetime64[D]")
    is_inside = extent.holds(days.astype("datetime64[h]") + 12)
    firsts = np.searchsorted(days, periods.dates)
    return np.logical_or.reduceat(is_inside, firsts), np.logical_and.reduceat(is_inside, firsts)


def _parts(
    columns: Mapping[str, FilledColumn], periods: Periods, chill: Index | None
) -> Iterator[tuple[_Key, Floats]]:
    """What the statistics are made of. Unlike a mean, each can be taken of a few rows at a time."""
    for name, column in columns.items():
        values = column.values
        if accumulates(name):
            yield (name, "total"), periods.total(np.nan_to_num(values))
        elif name == "wind_dir":
            speed = columns["wind_speed"].values if "wind_speed" in columns else np.ones(1)
            sin, cos = features.wind_components(speed, column.column.in_standard_unit(values))
            yield (name, "sin"), periods.integral(name, sin)
            yield (name, "cos"), periods.integral(name, cos)
        else:
            yield (name, "seconds"), periods.integral(name, np.isfinite(values))
            yield (name, "integral"), periods.integral(name, values)
            yield (name, "min"), periods.reduce(name, np.fmin, values)
            yield (name, "max"), periods.reduce(name, np.fmax, values)
        if name == "air_temp" and chill:
            chills = is_chilling(column.column.in_standard_unit(values), chill.number)
            yield (name, "chilled_s"), periods.integral(name, chills)


def _statistics(parts: _Numbers) -> Iterator[tuple[_Key, Floats]]:
    for (name, part), values in parts.items():
        if part == "integral":
            seconds = parts[name, "seconds"]
            yield (name, "mean"), values / np.where(seconds > 0, seconds, np.nan)
        elif part == "sin":
            size, direction = features.speed_and_direction(values, parts[name, "cos"])
            yield (name, "mean"), np.where(size > 0, direction, np.nan)
        elif part in ("total", "min", "max", "chilled_s"):
            yield (name, part), values


def _band(values: Floats, draws: Floats) -> _Band:
    # NumPy's default quantiles of 100 draws would hold only 88% of further ones.
    lower, upper = np.quantile(draws, [0.05, 0.95], axis=0, method="weibull")
    return values, np.minimum(lower, values), np.maximum(upper, values)


def _band_of_counts(values: Floats, draws: Floats) -> _Band:
    """Bounds that hold as nearly 90% as they can, where many draws are equal.

    If half the draws have no frost day, the 5% quantile is 0, and leaves out none of them. So here
    one bound leaves out what the other cannot.
    """
    ordered, most = np.sort(draws, axis=0), len(draws) // 10 + 1
    lows, highs = ordered[:most], ordered[::-1][:most]
    below = np.array([(draws < low).mean(axis=0) for low in lows])[:, None]
    above = np.array([(draws > high).mean(axis=0) for high in highs])
    misfit = np.abs(below + above - _LEFT_OUT) + np.abs(below - above) / 10
    low, high = np.divmod(misfit.reshape(most**2, -1).argmin(axis=0), most)
    period = np.arange(len(values))
    return values, np.minimum(lows[low, period], values), np.maximum(highs[high, period], values)


def _arc(degrees: Floats, draws: Floats) -> _Band:
    """It runs clockwise from its lower bound to its upper."""
    turns = np.nan_to_num((draws - degrees + 180) % 360 - 180)
    _, left, right = _band(np.zeros_like(degrees), turns)
    return degrees, (degrees + left) % 360, (degrees + right) % 360


def _rounded(values: Floats) -> Floats:
    """To seven digits of the largest, which keeps every reading and drops a sum's last bits."""
    largest = np.nanmax(np.abs(values), initial=1e-9)
    return values.round(7 - int(np.ceil(np.log10(largest)))) + 0.0
