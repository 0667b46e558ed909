"""Daily and monthly statistics of a filled record, with 90% bounds from joint draws."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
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
from gapfarm.filling.columns import FilledColumn
from gapfarm.filling.filled import FilledRecord
from gapfarm.filling.table import stated_unit
from gapfarm.wording import argument, count

_NUMPY_UNITS = {"day": "datetime64[D]", "month": "datetime64[M]"}
_MAY_LACK_S = HOUR_S
"""A file of whole days ends at 23:00, before the last hour's rain is read."""


@dataclass(frozen=True, eq=False)
class Periods:
    """The days or months of a record. Every time is on the steady clock of `Record.times`."""

    by: str
    labels: NDArray[np.str_]
    edges: Ints
    """When each begins, and when the last ends."""
    instants: Ints
    """When each row was read."""
    bounds: Ints
    """When the first row's interval begins, and when each row's ends."""
    step_s: int

    @classmethod
    def of(cls, record: Record, by: str) -> "Periods":
        if by not in _NUMPY_UNITS:
            raise InputError(f"{argument('by')}: {unknown('period', by, _NUMPY_UNITS)}")
        if record.step_s > DAY_S and (by, record.step_s) != ("month", MONTH_S):
            raise InputError(f"a step of {format_duration(record.step_s)} makes no whole {by}s")
        summer_s = _summer_s(record)
        wall = (record.times + summer_s).astype("datetime64[s]")
        first, last = wall[[0, -1]].astype(_NUMPY_UNITS[by])
        starts = np.arange(first, last + 2)
        if record.step_s >= DAY_S:  # a row stands for the day, or the month, of its date
            own = wall.astype(_NUMPY_UNITS["day" if record.step_s == DAY_S else "month"])
            edges, instants, bounds = map(_seconds, (starts, own, np.r_[own, own[-1:] + 1]))
        else:
            rows = np.searchsorted(np.maximum.accumulate(wall), starts) - 1
            edges, instants = _seconds(starts) - summer_s[rows.clip(0)], record.times
            bounds = np.r_[instants[0] - record.covered_s[0], instants]
            if instants[-1] == edges[-2]:  # a last reading at midnight closes the period before
                starts, edges = starts[:-1], edges[:-1]
        return cls(by, starts[:-1].astype(str), edges, instants, bounds, record.step_s)

    def whole(self, name: str) -> Bools:
        """The periods that the record spans, from their first reading to their last."""
        slack_s = 0 if self.step_s >= DAY_S else self.step_s
        if _combine(name) != "mean":
            slack_s = min(slack_s, _MAY_LACK_S)
        return (self.bounds[0] <= self.edges[:-1]) & (self.edges[1:] <= self.bounds[-1] + slack_s)

    def total(self, amounts: Floats) -> Floats:
        """What a row gathered on both sides of midnight is shared out by time."""
        running = np.r_[0, np.cumsum(amounts)]
        return np.diff(np.interp(self.edges, self.bounds, running))

    def reduce(self, name: str, how: np.ufunc, values: Floats) -> Floats:
        """A reading at midnight opens a day, but a highest or lowest value since the row before
        closes one."""
        firsts = np.searchsorted(
            self.instants if _combine(name) == "mean" else self.bounds[1:] - 1, self.edges
        )
        found = how.reduceat(np.r_[values, np.nan], firsts)[:-1]
        return np.where(np.diff(firsts) > 0, found, np.nan)

    def mean(self, name: str, values: Floats | Bools) -> Floats:
        """By time, and of the rows that have a value."""
        weights = np.diff(self.bounds) * np.isfinite(values) * 1.0
        sums = self.reduce(name, np.add, weights * np.nan_to_num(values))
        with np.errstate(invalid="ignore"):
            return sums / self.reduce(name, np.add, weights)

    def share(self, name: str, cells: Bools) -> Floats:
        if _combine(name) != "sum":
            return self.mean(name, cells)
        spans_s = np.diff(self.bounds) * 1.0
        with np.errstate(invalid="ignore"):
            return self.total(spans_s * cells) / self.total(spans_s)


def summarise(filled: FilledRecord, periods: Periods) -> tuple[pd.DataFrame, list[str]]:
    """A row for each period, and what its reader should know."""
    own = dict(_statistics(filled.columns, periods))
    drawn = [dict(_statistics(columns, periods)) for columns in filled.draws()]
    doubted = []
    if filled.keeps_suspects:  # the bounds must hold whether those readings are right or wrong
        replaced = replace(filled, rules=replace(filled.rules, replace_suspect=True))
        doubted = [dict(_statistics(columns, periods)) for columns in replaced.draws()]
    table: dict[str, Any] = {"period": periods.labels}
    lacking = {}
    for name, column in filled.columns.items():
        lacking[name] = periods.share(name, ~column.kept & ~column.filled) > 0
        known = periods.whole(name) & ~lacking[name]
        for statistic in [statistic for variable, statistic in own if variable == name]:
            values = own[name, statistic]
            draws = np.array([each[name, statistic] for each in drawn + doubted])
            if statistic in ("min", "max") and filled.is_plausible:
                # The likeliest course is smoother than any real one.
                values = draws[: len(drawn)].mean(axis=0)
            band = _arc(values, draws) if name == "wind_dir" else _band(values, draws)
            for suffix, part in zip(("", "_lower", "_upper"), band, strict=True):
                table[f"{name}_{statistic}{suffix}"] = np.where(known, _rounded(part), np.nan)
        table[f"{name}_filled_share"] = periods.share(name, column.filled).round(6)
        if name != "wind_dir" and (unit := stated_unit(name, column.column)):
            table[f"{name}_unit"] = unit
    return pd.DataFrame(table), list(_notes(periods, lacking))


def _statistics(
    columns: Mapping[str, FilledColumn], periods: Periods
) -> Iterator[tuple[tuple[str, str], Floats]]:
    for name, column in columns.items():
        if _combine(name) == "sum":
            yield (name, "total"), periods.total(np.nan_to_num(column.values))
        elif name == "wind_dir":
            speed = columns["wind_speed"].values if "wind_speed" in columns else np.ones(1)
            vector = wind.components(speed, column.column.in_standard_unit(column.values))
            size, mean = wind.speed_and_direction(*(periods.mean(name, part) for part in vector))
            yield (name, "mean"), np.where(size > 0, mean, np.nan)
        else:
            yield (name, "mean"), periods.mean(name, column.values)
            yield (name, "min"), periods.reduce(name, np.fmin, column.values)
            yield (name, "max"), periods.reduce(name, np.fmax, column.values)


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
    short_s = int(periods.edges[-1] - periods.bounds[-1])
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


def _summer_s(record: Record) -> Ints:
    """The station's summer time. A file may keep another clock, as UTC, than the zone stated."""
    least, most = record.summer_s.min(), record.summer_s.max()
    is_summer = 0 <= least <= most <= HOUR_S and (record.time_zone or least < most)
    return record.summer_s if is_summer else np.zeros_like(record.summer_s)
