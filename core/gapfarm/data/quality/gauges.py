"""A rain gauge that stays dry while it rains at the stations around it."""

from collections.abc import Iterator, Sequence

import numpy as np

from gapfarm.arrays import Bools, Floats
from gapfarm.data.quality.readings import Finding, Readings, Station, runs
from gapfarm.durations import DAY_S

_TRICKLE = 0.3
"""mm a day: one tip of the bucket, which a blocked funnel still lets through."""
_RELATED = 0.3
"""The least correlation of daily rain at which a station is a neighbour."""
_SHARED_DAYS = 10
_SHORTEST_DAYS = 5
_CHANCE = 1e-5
"""A dry spell is suspect if a working gauge would miss all of the neighbours' rain less often."""
_MARGIN_DAYS = 2


def blocked_gauge(station: Station, neighbours: Sequence[Station]) -> Iterator[Finding]:
    """A dry spell with too many of the neighbours' wet days in it to be chance."""
    rain = station.get("rain")
    others = [each["rain"] for each in neighbours if "rain" in each]
    others = [each for each in others if each.step_s <= DAY_S]
    if rain is None or rain.step_s > DAY_S or not others:
        return
    first_day, last_day = rain.bin_numbers(DAY_S)[[0, -1]]
    length = last_day - first_day + 1
    own = _daily(rain, first_day, length)
    around = [_daily(each, first_day, length) for each in others]
    wet = rain.binned(DAY_S, first_day, length)[0] > rain.sized(_TRICKLE)
    for first, stop in zip(*runs(~wet), strict=True):
        if stop - first < _SHORTEST_DAYS:
            continue
        spell = np.zeros(length, dtype=bool)
        spell[first:stop] = True
        related = [each for each in around if _are_related(own[~spell], each[~spell])]
        if not related:
            continue
        rainfall = _regional(related)
        if _chance_of_missing(own, wet, rainfall, spell) < _CHANCE:
            rainy = first_day + np.flatnonzero(spell & (rainfall > 0))
            begins = max(_last_rain_s(rain, first_day + first), (rainy[0] - _MARGIN_DAYS) * DAY_S)
            ends = min(
                _next_rain_s(rain, first_day + stop) - 1, (rainy[-1] + 1 + _MARGIN_DAYS) * DAY_S
            )
            yield "rain", rain.rows[rain.between(begins, ends)]


def _daily(rain: Readings, first_day: int, length: int) -> Floats:
    """The total of each day that has most of its readings."""
    sums, counts = rain.binned(DAY_S, first_day, length)
    return np.where(counts * max(rain.step_s, rain.record_step_s) >= 0.75 * DAY_S, sums, np.nan)


def _are_related(own: Floats, other: Floats) -> bool:
    pairs = np.sqrt([own, other])[:, np.isfinite(own + other)]
    if pairs.shape[1] < _SHARED_DAYS or not np.ptp(pairs, axis=1).all():
        return False
    correlation = np.corrcoef(pairs)[0, 1]
    return bool(correlation > max(_RELATED, 1.5 / np.sqrt(pairs.shape[1])))


def _regional(neighbours: Sequence[Floats]) -> Floats:
    """Each day's rain around the station, in units of a wet day's, whatever each gauge's unit."""
    shares = np.array([each / np.mean(each[each > 0]) for each in neighbours])
    counts = np.isfinite(shares).sum(axis=0)
    return np.nansum(np.sqrt(shares), axis=0) / np.where(counts, counts, np.nan)


def _chance_of_missing(own: Floats, wet: Bools, rainfall: Floats, spell: Bools) -> float:
    """From how often the gauge stayed dry, outside the spell, on days of like rain around it."""
    seen = np.isfinite(own) & (rainfall > 0)
    kinds = np.digitize(rainfall, [0.3, 0.6, 1.0])
    days = np.bincount(kinds[seen & ~spell], minlength=4)
    dry = np.bincount(kinds[seen & ~spell & ~wet], minlength=4)
    return float(np.prod(((dry + 1) / (days + 2))[kinds[seen & spell]]))


def _last_rain_s(rain: Readings, day: int) -> int:
    """The stamp of the last wet reading before a day."""
    before = rain.between(rain.times[0] - 1, day * DAY_S)
    return int(rain.times[before][rain.values[before] > 0].max(initial=rain.times[0] - 1))


def _next_rain_s(rain: Readings, day: int) -> int:
    """The stamp of the first wet reading from a day on."""
    after = rain.between(day * DAY_S, rain.times[-1])
    return int(rain.times[after][rain.values[after] > 0].min(initial=rain.times[-1] + 1))
