"""Finds the gaps that lie in a season which the record has never seen, and says how far off their
fills may be.

A model that has seen only March fills July with March's weather, and is sure of it. Its trial gaps
all lie in March too, so its bounds know nothing of the yearly cycle. That doubt is added here.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data.features import CALENDAR
from gapfarm.data.grid import steps_in
from gapfarm.data.record import Record
from gapfarm.data.series import Series
from gapfarm.data.variables import STANDARD
from gapfarm.durations import DAY_S
from gapfarm.models.interface import NORMAL_90, Imputation

YEAR_S = 365.25 * DAY_S
_DAYS = np.arange(ceil(YEAR_S / DAY_S))
_SAME_SEASON_DAYS = (7, 30)
"""A record's weather is taken to hold for as many days as it has, within these limits."""
_FAMILIES = ("air_temp", "wind", "soil_temp", "soil_moisture")
"""Variables whose names begin alike show each other's seasons."""


@dataclass(frozen=True, eq=False)
class UnseenSeasons:
    """The rows of a record at a time of year that no reading, neighbour or reference tells of."""

    record: Record
    series: Series
    days_away: dict[str, Ints]
    """By variable, if it has any such rows: each row's distance from the nearest date that has a
    reading, in days of the year. It is zero in the other rows."""

    @classmethod
    def of(
        cls,
        record: Record,
        outputs: Sequence[str],
        series: Series,
        around: Series | None,
        lenders: Sequence[str],
        learnt: Sequence[int] = (),
    ) -> "UnseenSeasons":
        """`around` has the columns of neighbours and reference, and `lenders` whose each is.

        A model that was fitted on another record has `learnt` those days of the year too.
        """
        days, found = days_of_year(record.times), {}
        for name in outputs:
            own = [record.columns[n].observed for n in outputs if _family(n) == _family(name)]
            away = _days_away(np.r_[days[np.any(own, axis=0)], learnt].astype(int))[days]
            if away.any() and around:
                whose = zip(around.variables, lenders, strict=True)
                tell = [_family(n) == _family(name) or by == "reference" for n, by in whose]
                away *= np.isnan(around.values[:, tell][steps_in(around, record)]).all(axis=1)
            if away.any():
                found[name] = away
        return cls(record, series, found)

    @property
    def rows(self) -> dict[str, Bools]:
        """By variable, if it has any."""
        return {name: away > 0 for name, away in self.days_away.items()}

    def with_wider_bounds(self, imputation: Imputation) -> Imputation:
        values, lower, upper = imputation.values, imputation.lower, imputation.upper
        if not self.days_away or lower is None or upper is None:
            return imputation
        reach = NORMAL_90 * self._doubt()
        return replace(
            imputation,
            lower=np.where(reach > 0, values - np.hypot(values - lower, reach), lower),
            upper=np.where(reach > 0, values + np.hypot(upper - values, reach), upper),
        )

    def with_other_seasons(self, draws: Iterator[Floats]) -> Iterator[Floats]:
        """Each draw gets a yearly cycle of its own, which all its temperatures share."""
        if not self.days_away:
            return draws
        doubt, units = self._doubt(), self.series.units
        cycle_of = [units.index(unit) for unit in units]
        return (
            drawn + doubt * np.random.default_rng(number).standard_normal(len(units))[cycle_of]
            for number, drawn in enumerate(draws)
        )

    def _doubt(self) -> Floats:
        """For each cell of the series, the standard deviation of the change of season.

        It is that of a sine wave of the variable's `yearly_swing`, whose peak may come on any date.
        """
        series, doubt = self.series, np.zeros(self.series.values.shape)
        for column, (name, unit) in enumerate(zip(series.variables, series.units, strict=True)):
            if name in self.days_away and name in STANDARD and unit == STANDARD[name].unit:
                change = np.sqrt(2) * np.sin(np.pi * self.days_away[name] / len(_DAYS))
                doubt[steps_in(series, self.record), column] = STANDARD[name].yearly_swing * change
        return doubt


def days_of_year(times_s: Ints) -> Ints:
    return (times_s % YEAR_S // DAY_S).astype(int)


def days_behind(calendar_means: Sequence[float]) -> Ints:
    """The days of the year that a stretch of time spans, from the means of its calendar features.

    Those are all that a bundle keeps of its dates. The days lie on an arc of the year's circle,
    whose mean points to its middle, and lies nearer to the circle's centre the longer the arc is.
    """
    sin, cos = (calendar_means[CALENDAR.index(name)] for name in ("doy_sin", "doy_cos"))
    turns = (_DAYS + 1) / len(_DAYS) - np.arctan2(sin, cos) / (2 * np.pi)
    from_middle = np.abs((turns + 0.5) % 1 - 0.5)
    is_within = np.sinc(2 * from_middle) >= np.hypot(sin, cos)
    return np.flatnonzero(is_within | (from_middle == from_middle.min()))


def _family(variable: str) -> str:
    return next((stem for stem in _FAMILIES if variable.startswith(stem)), variable)


def _days_away(days: Ints) -> Ints:
    """For each day of the year, how far it lies from these days, or zero if they show its season.

    Days that leave under half of the year unseen show both ends of it, and so leave none.
    """
    year = len(_DAYS)
    seen = np.flatnonzero(np.bincount(days, minlength=year))
    since = ((_DAYS[:, None] - seen) % year).min(axis=1, initial=year)
    until = ((seen - _DAYS[:, None]) % year).min(axis=1, initial=year)
    away = np.minimum(since, until).clip(max=year // 2)
    is_unseen = (away > np.clip(len(seen), *_SAME_SEASON_DAYS)) & (since + until > year / 2)
    return np.where(is_unseen, away, 0)
