"""A sensor that reads too high or too low for days, judged by the stations around it.

Each neighbour gives a daily anomaly: how far the two stations' difference is from its usual value
for the hour and the season. So neither needs a position or a height, and a station that tells
nothing about this one has a wide spread of anomalies, and no say.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gapfarm.arrays import Floats, Ints
from gapfarm.data.quality.impossible import rose
from gapfarm.data.quality.readings import TEMPERATURES, FaultyRows, Readings, StationReadings
from gapfarm.data.timing import runs
from gapfarm.durations import DAY_S, HOUR_S

_LEAST = {
    **dict.fromkeys(TEMPERATURES, 2.5),
    "dew_point": 4.0,
    "rel_humidity": 15.0,
    "pressure": 2.5,
}
"""No smaller offset is flagged, in the standard unit, however closely the stations agree."""

_SPREADS = 4.5
"""An offset is at least so many standard deviations of the daily anomalies."""
_FRINGE = 0.4
"""An offset, once found, extends for as long as it is this share of the limit."""
_SHORTEST_DAYS = 3
_WEATHER_DAYS = 10
"""A foehn or a valley's cold pool can last up to this long."""
SHARED_DAYS = 14
_SEASONAL_DAYS = 330


@dataclass(frozen=True)
class _Bins:
    """Whole days that cover a record, each cut into bins."""

    bin_s: int
    first_day: int
    days: int

    @property
    def a_day(self) -> int:
        return DAY_S // self.bin_s

    @property
    def ends(self) -> Ints:
        return self.first_day * DAY_S + self.bin_s * np.arange(1, self.days * self.a_day + 1)

    def means(self, readings: Readings) -> Floats:
        first, length = self.first_day * self.a_day, self.days * self.a_day
        sums, counts = readings.binned(self.bin_s, first, length)
        return sums / np.where(counts > 0, counts, np.nan)

    def daily(self, values: Floats) -> Floats:
        """The mean of each day that has a third of its bins."""
        by_day = values.reshape(self.days, self.a_day)
        counts = np.isfinite(by_day).sum(axis=1)
        return np.nansum(by_day, axis=1) / np.where(3 * counts >= self.a_day, counts, np.nan)


@dataclass(frozen=True, eq=False)
class _Comparison:
    """How far a sensor's difference from one neighbour lies from its usual value."""

    neighbour: Readings
    anomaly: Floats
    """One for each bin."""
    limit: float


def offsets(
    station: StationReadings, neighbours: Sequence[StationReadings]
) -> Iterator[FaultyRows]:
    """Days on end on which a variable departs from every neighbour that it usually follows."""
    for name in station.keys() & _LEAST.keys():
        readings = station[name]
        others = _comparable(readings, neighbours)
        if not others:
            continue
        bins = _bins_for([readings, *others])
        if not (comparisons := _compare(readings, others, bins)):
            continue
        for sign, first, stop in _episodes(comparisons, bins):
            if _is_weather(station, neighbours, name, bins, slice(first, stop)):
                continue
            if not _neighbour_is_at_fault(readings, comparisons, bins, sign, first, stop):
                period = readings.between(bins.ends[first] - bins.bin_s, bins.ends[stop - 1])
                yield name, readings.rows[period]


def would_show(
    readings: Readings, neighbours: Sequence[StationReadings], time: int, size: float
) -> bool:
    """Whether `offsets` can see a lasting offset of this size that begins or ends at this time."""
    if not (others := _comparable(readings, neighbours)):
        return False
    bins = _bins_for([readings, *others])
    near = np.abs(bins.ends - time) < _WEATHER_DAYS * DAY_S
    return any(
        each.limit < abs(size) and np.isfinite(each.anomaly[near]).mean() > 0.25
        for each in _compare(readings, others, bins)
    )


def _comparable(readings: Readings, neighbours: Sequence[StationReadings]) -> list[Readings]:
    others = [each[readings.name] for each in neighbours if readings.name in each]
    return [
        each
        for each in others
        if each.column.unit == readings.column.unit and max(each.step_s, readings.step_s) <= DAY_S
    ]


def _bins_for(stations: Sequence[Readings]) -> _Bins:
    """Over the first station's days, and long enough to hold a reading of most stations."""
    step_s = max(stations[0].step_s, min(each.step_s for each in stations[1:]))
    bin_s = next(hours * HOUR_S for hours in (1, 2, 3, 6, 12, 24) if hours * HOUR_S >= step_s)
    first, last = (stations[0].times[[0, -1]] - 1) // DAY_S
    return _Bins(bin_s, int(first), int(last - first + 1))


def _compare(readings: Readings, others: Sequence[Readings], bins: _Bins) -> list[_Comparison]:
    """With the neighbour that follows the station best, and those that do nearly as well."""
    own, found = bins.means(readings), []
    for other in others:
        difference = own - bins.means(other)
        daily = bins.daily(difference)
        if np.isfinite(daily).sum() < SHARED_DAYS:
            continue
        usual, spread = _usual(daily)
        anomaly = difference.reshape(bins.days, -1) - usual[:, None]
        by_hour = np.nan_to_num(_lower_median(anomaly - (daily - usual)[:, None]))
        limit = max(readings.sized(_LEAST[readings.name]), _SPREADS * spread, readings.resolution)
        found.append(_Comparison(other, (anomaly - by_hour).ravel(), limit))
    return [each for each in found if each.limit <= 2 * min(one.limit for one in found)]


def _usual(daily: Floats) -> tuple[Floats, float]:
    """The usual difference on each day, and the standard deviation about it, ignoring faults."""
    known = np.flatnonzero(np.isfinite(daily))
    values = daily[known]
    usual = np.full(len(daily), np.median(values))
    if len(known) >= _SEASONAL_DAYS:
        angle = 2 * np.pi * np.arange(len(daily)) / 365.25
        season = np.column_stack([np.ones(len(daily)), np.sin(angle), np.cos(angle)])
        for _ in range(3):
            residuals = values - usual[known]
            sound = known[np.abs(residuals) <= 3 * _deviation(residuals)]
            usual = season @ np.linalg.lstsq(season[sound], daily[sound], rcond=None)[0]
    # A long fault widens the residuals, but hardly the changes over a few days.
    return usual, min(_deviation(values - usual[known]), 2 * _deviation(values[3:] - values[:-3]))


def _deviation(residuals: Floats) -> float:
    """The standard deviation that the median size implies."""
    return float(1.4826 * np.median(np.abs(residuals)))


def _episodes(comparisons: Sequence[_Comparison], bins: _Bins) -> Iterator[tuple[int, int, int]]:
    """The sign, first bin and stop of each stretch in which most neighbours see an offset."""
    shares = np.array([each.anomaly / each.limit for each in comparisons])
    by_day = np.array([bins.daily(each) for each in shares])
    known = np.flatnonzero(np.isfinite(by_day).any(axis=0))
    for sign in (1, -1):
        agreed = _lower_median(sign * by_day[:, known])  # of two neighbours, both must see it
        padded = np.pad(agreed, _SHORTEST_DAYS - 1, constant_values=np.nan)
        smooth = _lower_median(sliding_window_view(padded, len(agreed)))
        for first, stop in zip(*runs(smooth > _FRINGE), strict=True):
            if (agreed[first:stop] > 1).sum() >= max(_SHORTEST_DAYS, (stop - first) / 5):
                share = (_lower_median(sign * shares) - _lower_median(-sign * shares)) / 2
                begins, ends = known[first] * bins.a_day, (known[stop - 1] + 1) * bins.a_day
                from_end = _onset(share[::-1], len(share) - ends, len(share) - begins, bins.a_day)
                yield sign, _onset(share, begins, ends, bins.a_day), len(share) - from_end


def _lower_median(values: Floats) -> Floats:
    """Of each column, leaving out NaN; of two middle values, the lower."""
    middle = (np.isfinite(values).sum(axis=0, keepdims=True) - 1) // 2
    return np.take_along_axis(np.sort(values, axis=0), middle, axis=0)[0]


def _onset(share: Floats, near: int, far: int, a_day: int) -> int:
    """The bin around `near` from which an offset is at half the size of its first days."""
    first, stop = max(near - 2 * a_day, 0), min(near + _WEATHER_DAYS * a_day, far)
    size = np.nanquantile(share[near:stop], 0.6)
    excess = np.nan_to_num(share[first:stop] - size / 2)
    # Noise can hide the first hours of a fault, but not the jump with which it began.
    jumps = np.diff(share[first:stop], prepend=np.nan, append=np.nan) > 0.7 * size
    return first + int((np.r_[0, excess.cumsum()] - 3 * size * jumps).argmin())


def _is_weather(
    station: StationReadings,
    neighbours: Sequence[StationReadings],
    name: str,
    bins: _Bins,
    span: slice,
) -> bool:
    """Air that is really warmer than the neighbours' is also drier, and colder air is moister."""
    if span.stop - span.start > _WEATHER_DAYS * bins.a_day or name == "pressure":
        return False
    warmer, moister = (
        _anomaly_share(station[each], neighbours, bins, span) if each in station else 0.0
        for each in (name if name in TEMPERATURES else "air_temp", "rel_humidity")
    )
    return warmer * moister < 0 and min(abs(warmer), abs(moister)) > _FRINGE


def _anomaly_share(
    readings: Readings, neighbours: Sequence[StationReadings], bins: _Bins, span: slice
) -> float:
    """The mean anomaly over some bins, as a share of the least that is an offset."""
    shares = [
        np.nanmean(each.anomaly[span]) / each.limit
        for each in _compare(readings, _comparable(readings, neighbours), bins)
        if np.isfinite(each.anomaly[span]).any()
    ]
    return float(np.median(shares)) if shares else 0.0


def _neighbour_is_at_fault(
    readings: Readings,
    comparisons: Sequence[_Comparison],
    bins: _Bins,
    sign: int,
    first: int,
    stop: int,
) -> bool:
    """Two neighbours outvote a station. Against one, the station that moved is at fault."""
    present = [each for each in comparisons if np.isfinite(each.anomaly[first:stop]).mean() > 0.5]
    if len(present) > 1:
        return False
    only = max(comparisons, key=lambda each: int(np.isfinite(each.anomaly[first:stop]).sum()))
    own, other = sign * bins.means(readings), sign * bins.means(only.neighbour)
    shared = np.flatnonzero(np.isfinite(own + other))
    firsts, stops = np.searchsorted(shared, [[first], [stop]])
    return not rose(own[shared], other[shared], bins.ends[shared], firsts, stops)[0]
