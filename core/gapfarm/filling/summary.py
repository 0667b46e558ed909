"""The table of `summarise`: each period's statistics and indices, with 90% bounds.

A draw is one plausible version of the whole record. The fill and each draw are reduced to days, and
the days are gathered into the periods. The bounds are those between which 90% of the draws lie.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import time
from typing import Any

import numpy as np
import pandas as pd

from gapfarm import cores
from gapfarm.arrays import Bools, Floats
from gapfarm.data import features
from gapfarm.data.record import Record
from gapfarm.data.timing import run_lengths
from gapfarm.durations import DAY_S, format_duration
from gapfarm.filling.extent import Extent
from gapfarm.filling.filled import FilledRecord, stated_unit
from gapfarm.filling.indices import Days, Index, is_chilling, is_sparse, sources
from gapfarm.filling.inputs import FillInput
from gapfarm.filling.periods import Periods, accumulates
from gapfarm.filling.placement import FilledColumn, Placement
from gapfarm.models.interface import Imputation
from gapfarm.wording import count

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
