"""Daily and monthly statistics of a filled record, with 90% bounds from joint draws."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data import wind
from gapfarm.data.record import Record
from gapfarm.data.timing import MONTH_S
from gapfarm.data.variables import STANDARD
from gapfarm.durations import DAY_S, HOUR_S, format_duration
from gapfarm.errors import InputError, unknown
from gapfarm.filling.carried import stated_unit
from gapfarm.filling.columns import FilledColumn, Placement
from gapfarm.filling.filled import FilledRecord
from gapfarm.models.interface import Imputation
from gapfarm.wording import argument, count

_NUMPY_UNITS = {"day": "datetime64[D]", "month": "datetime64[M]"}
_MAY_LACK_S = HOUR_S
"""A file of whole days ends at 23:00, before the last hour's rain is read."""
_MERGES: dict[str, np.ufunc] = {"min": np.fmin, "max": np.fmax}
"""How the parts of two sets of rows make one. All the others add up."""

_ByPeriod = dict[tuple[str, str], Floats]
"""A number for each period, under its variable and its own name."""


@dataclass(frozen=True, eq=False)
class Periods:
    """The days or months of a record. Every time is on the steady clock of `Record.times`."""

    by: str
    labels: NDArray[np.str_]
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
        if record.step_s > DAY_S and (by, record.step_s) != ("month", MONTH_S):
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
        labels = starts[:-1].astype(str)
        return cls(
            by, labels, edges, instants, bounds[:-1], bounds[1:], record.step_s, frozenset(closing)
        )

    def at(self, rows: Ints) -> "Periods":
        """The same periods, with these rows alone."""
        return replace(
            self, instants=self.instants[rows], begins=self.begins[rows], ends=self.ends[rows]
        )

    @property
    def have_one_row(self) -> bool:
        return self.step_s >= (DAY_S if self.by == "day" else MONTH_S)

    def whole(self, name: str) -> Bools:
        """The periods that the record spans, from their first reading to their last."""
        slack_s = 0 if self.step_s >= DAY_S else self.step_s
        if name in self.closing:
            slack_s = min(slack_s, _MAY_LACK_S)
        return (self.begins[0] <= self.edges[:-1]) & (self.edges[1:] <= self.ends[-1] + slack_s)

    def total(self, amounts: Floats) -> Floats:
        """What a row gathered on both sides of midnight is shared out by time."""
        if not len(amounts):
            return np.zeros(len(self.labels))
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
        weighted = np.where(np.isfinite(values), values * (self.ends - self.begins), 0.0)
        return self.reduce(name, np.add, weighted, empty=0.0)

    def share(self, name: str, cells: Bools) -> Floats:
        spans_s = (self.ends - self.begins) * 1.0
        with np.errstate(invalid="ignore"):
            if _combine(name) == "sum":
                return self.total(spans_s * cells) / self.total(spans_s)
            return self.integral(name, cells) / self.reduce(name, np.add, spans_s)

    @cached_property
    def _firsts_by_instant(self) -> Ints:
        return np.searchsorted(self.instants, self.edges)

    @cached_property
    def _firsts_by_interval(self) -> Ints:
        return np.searchsorted((self.begins + self.ends) // 2, self.edges)


def summarise(filled: FilledRecord, periods: Periods) -> tuple[pd.DataFrame, list[str]]:
    """A row for each period, and what its reader should know."""
    summarisers = [_summariser(filled.placement, filled.closest, periods)]
    if filled.keeps_suspects:  # the bounds must hold whether those readings are right or wrong
        replaced = replace(filled, rules=replace(filled.rules, replace_suspect=True))
        summarisers.append(_summariser(replaced.placement, filled.closest, periods))
    own = summarisers[0](filled.imputation)
    drawn = [[summariser(draw) for summariser in summarisers] for draw in filled.draws()]
    table: dict[str, Any] = {"period": periods.labels}
    lacking = {}
    for name, column in filled.columns.items():
        lacking[name] = periods.share(name, ~column.kept & ~column.filled) > 0
        known = periods.whole(name) & ~lacking[name]
        for statistic in [statistic for variable, statistic in own if variable == name]:
            values = own[name, statistic]
            draws = np.array([each[name, statistic] for ways in drawn for each in ways])
            if statistic in ("min", "max") and filled.is_plausible:
                # The likeliest course is smoother than any real one. One row has no course.
                usual = np.mean([ways[0][name, statistic] for ways in drawn], axis=0)
                beyond_mean = _MERGES[statistic](usual, own[name, "mean"])
                values = values if periods.have_one_row else beyond_mean
            band = _arc(values, draws) if name == "wind_dir" else _band(values, draws)
            if statistic == "total" and column.column.shared.any():
                less, more = periods.doubt_of_shares(column)
                band = band[0], np.maximum(band[1] - less, 0), band[2] + more
            for suffix, part in zip(("", "_lower", "_upper"), band, strict=True):
                table[f"{name}_{statistic}{suffix}"] = np.where(known, _rounded(part), np.nan)
        estimated = column.filled | column.column.shared
        table[f"{name}_filled_share"] = periods.share(name, estimated).round(6)
        if name != "wind_dir" and (unit := stated_unit(name, column.column)):
            table[f"{name}_unit"] = unit
    return pd.DataFrame(table), list(_notes(periods, lacking))


def _summariser(
    placement: Placement, closest: Imputation, periods: Periods
) -> Callable[[Imputation], _ByPeriod]:
    """From an imputation to its statistics. The rows that take no fill are reduced only once."""
    changes = placement.takes_a_fill
    same, filled = np.flatnonzero(~changes), np.flatnonzero(changes)
    fixed = dict(_parts(placement.at(same).columns(closest), periods.at(same)))
    placement, periods = placement.at(filled), periods.at(filled)

    def statistics(imputation: Imputation) -> _ByPeriod:
        parts = {
            (name, part): _MERGES.get(part, np.add)(fixed[name, part], values)
            for (name, part), values in _parts(placement.columns(imputation), periods)
        }
        return dict(_statistics(parts))

    return statistics


def _parts(
    columns: Mapping[str, FilledColumn], periods: Periods
) -> Iterator[tuple[tuple[str, str], Floats]]:
    """What the statistics are made of. Unlike a mean, each can be taken of a few rows at a time."""
    for name, column in columns.items():
        values = column.values
        if _combine(name) == "sum":
            yield (name, "total"), periods.total(np.nan_to_num(values))
        elif name == "wind_dir":
            speed = columns["wind_speed"].values if "wind_speed" in columns else np.ones(1)
            sin, cos = wind.components(speed, column.column.in_standard_unit(values))
            yield (name, "sin"), periods.integral(name, sin)
            yield (name, "cos"), periods.integral(name, cos)
        else:
            yield (name, "seconds"), periods.integral(name, np.isfinite(values))
            yield (name, "integral"), periods.integral(name, values)
            yield (name, "min"), periods.reduce(name, np.fmin, values)
            yield (name, "max"), periods.reduce(name, np.fmax, values)


def _statistics(parts: _ByPeriod) -> Iterator[tuple[tuple[str, str], Floats]]:
    for (name, part), values in parts.items():
        if part == "integral":
            seconds = parts[name, "seconds"]
            yield (name, "mean"), values / np.where(seconds > 0, seconds, np.nan)
        elif part == "sin":
            size, direction = wind.speed_and_direction(values, parts[name, "cos"])
            yield (name, "mean"), np.where(size > 0, direction, np.nan)
        elif part in ("total", "min", "max"):
            yield (name, part), values


def _band(values: Floats, draws: Floats) -> tuple[Floats, Floats, Floats]:
    # NumPy's default quantiles of 100 draws would hold only 88% of further ones.
    lower, upper = np.quantile(draws, [0.05, 0.95], axis=0, method="weibull")
    return values, np.minimum(lower, values), np.maximum(upper, values)


def _arc(degrees: Floats, draws: Floats) -> tuple[Floats, Floats, Floats]:
    """It runs clockwise from its lower bound to its upper."""
    turns = np.nan_to_num((draws - degrees + 180) % 360 - 180)
    _, left, right = _band(np.zeros_like(degrees), turns)
    return degrees, (degrees + left) % 360, (degrees + right) % 360


def _rounded(values: Floats) -> Floats:
    """To seven digits of the largest, which keeps every reading and drops a sum's last bits."""
    largest = np.nanmax(np.abs(values), initial=1e-9)
    return values.round(7 - int(np.ceil(np.log10(largest)))) + 0.0


def _notes(periods: Periods, lacking: Mapping[str, Bools]) -> Iterator[str]:
    whole = np.array([periods.whole(name) for name in lacking])
    if partial := " and ".join(periods.labels[~whole.all(axis=0)]):
        yield f"The record has only a part of {partial}, whose statistics are left empty."
    short_s = int(periods.edges[-1] - periods.ends[-1])
    if short_s > 0 and "rain" in lacking and periods.whole("rain")[-1]:
        yield (
            f"The rain of {periods.labels[-1]} lacks its last {format_duration(short_s)}, "
            "which comes after the last reading."
        )
    if empty := [
        f"{n} in {count(int(e.sum()), periods.by)}" for n, e in lacking.items() if e.any()
    ]:
        yield f"Left empty, since a gap was not filled: {', '.join(empty)}."


def _combine(name: str) -> str:
    return STANDARD[name].combine if name in STANDARD else "mean"


def _seconds(stamps: NDArray[np.datetime64]) -> Ints:
    return stamps.astype("datetime64[s]").astype(np.int64)
