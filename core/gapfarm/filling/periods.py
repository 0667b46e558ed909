"""The days, months or years of a record, and the sums and extremes of a column in each."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data.record import Record
from gapfarm.data.timing import MONTH_S
from gapfarm.data.variables import STANDARD
from gapfarm.durations import DAY_S, HOUR_S, format_duration
from gapfarm.errors import InputError, unknown
from gapfarm.filling.placement import FilledColumn
from gapfarm.wording import argument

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
