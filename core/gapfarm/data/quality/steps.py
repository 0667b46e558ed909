"""A jump that stays, as when a sensor is damaged, moved or replaced."""

from collections.abc import Iterator, Sequence

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data import timing
from gapfarm.data.quality.jumps import RULES, crowns_slopes, gross, in_cyclone, limit, witnessed
from gapfarm.data.quality.offsets import would_show
from gapfarm.data.quality.readings import TEMPERATURES, Finding, Readings, Station
from gapfarm.durations import DAY_S, HOUR_S

_LASTING_S = 4 * DAY_S
"""A foehn or a cold outbreak may begin and end abruptly, but is over sooner than this."""
_LEVEL_S = 10 * DAY_S
_SEASON_S = 90 * DAY_S
_MATCH = 0.7
"""A jump undoes another if the smaller is at least this share of the larger."""


def steps(station: Station, neighbours: Sequence[Station]) -> Iterator[Finding]:
    """A level that one jump shifts, until another shifts it back."""
    for name, readings in station.items():
        if name not in RULES or not RULES[name].steps:
            continue
        others = [each[name] for each in neighbours if name in each]
        places, sizes = _unwitnessed_jumps(station, name)
        explained = np.zeros(len(places), dtype=bool)
        for jump in _outstanding(readings, sizes):
            if explained[jump]:
                continue
            at, size = int(places[jump]), float(sizes[jump])
            if any(_shift_at(each, readings.times[at], DAY_S) / size > 0.5 for each in others):
                continue
            shifted = _until_undone(readings, at, size, places[~explained], sizes[~explained])
            if shifted is None and _is_unmistakable(station, name, at, size):
                if would_show(readings, neighbours, readings.times[at], size):
                    continue  # The neighbours have said which side is wrong, if either is.
                shifted = _shifted_side(readings, at, size)
            if shifted is None or shifted.start == shifted.stop:
                continue
            explained |= (places >= shifted.start) & (places <= shifted.stop)
            if not _may_be_weather(readings, shifted, size):
                yield name, readings.rows[shifted]
                yield from _shifted_with(station, readings, shifted, size)


def _shifted_with(
    station: Station, readings: Readings, shifted: slice, size: float
) -> Iterator[Finding]:
    """The sensor's other temperatures, if they kept their distance: their jumps can be blurred."""
    if readings.name not in TEMPERATURES:
        return
    begins, ends = readings.times[shifted][[0, -1]]
    for name in (station.keys() & TEMPERATURES) - {readings.name}:
        distance = station[name].at(readings.times) - readings.values
        inside, outside = distance[shifted], np.delete(distance, shifted)
        if np.isnan(inside).all() or np.isnan(outside).all():
            continue
        if abs(np.nanmedian(inside) - np.nanmedian(outside)) < abs(size) / 3:
            yield name, station[name].rows[station[name].between(begins - 1, ends)]


def _unwitnessed_jumps(station: Station, name: str) -> tuple[Ints, Floats]:
    """The reading after, and the size of, each large change that has only small ones around it."""
    readings = station[name]
    change = np.diff(readings.values)
    at = np.flatnonzero(np.abs(change) > 0.5 * limit(readings, readings.step_s))
    at = at[(at > 0) & (at < len(change) - 1)]
    at = at[readings.times[at + 1] - readings.times[at] <= timing.LATE * readings.step_s]
    sizes = change[at] - (change[at - 1] + change[at + 1]) / 2
    clean = np.maximum(np.abs(change[at - 1]), np.abs(change[at + 1])) < np.abs(sizes) / 2
    # A small spike makes a large change too, but the trend on one side of it is broken.
    clean &= np.abs(change[at - 1] - change[at + 1]) < np.abs(sizes) / 3
    clean &= ~witnessed(station, name, at, at + 1, sizes)
    # Between readings that are hours apart, a whole front can pass unwitnessed.
    watched = _watched(station, name, at) & (readings.step_s <= HOUR_S)
    clean &= watched | (np.abs(sizes) > 1.5 * limit(readings, readings.step_s))
    clean[clean] = ~in_cyclone(station, name, at[clean], np.abs(sizes[clean]))
    return at[clean] + 1, sizes[clean]


def _watched(station: Station, name: str, index: Ints) -> Bools:
    """Where weather would have shown itself: without a hygrometer, a foehn passes for a fault."""
    if name == "pressure" or "rel_humidity" not in station:
        return np.full(len(index), name == "pressure")
    return np.isfinite(station["rel_humidity"].at(station[name].times[index]))


def _outstanding(readings: Readings, sizes: Floats) -> Ints:
    """The jumps that stand well above those that the station's weather makes a few times a year."""
    least = float(limit(readings, readings.step_s))
    rank = 8 + (readings.times[-1] - readings.times[0]) // _SEASON_S
    if len(sizes) > rank:
        least = max(least, 1.5 * np.sort(np.abs(sizes))[-rank])
    return np.flatnonzero(np.abs(sizes) > least)


def _level(readings: Readings, after_s: float, until_s: float) -> float:
    values = readings.values[readings.between(after_s, until_s)]
    return float(np.median(values)) if len(values) else np.nan


def _shift_at(readings: Readings, time: int, reach_s: int) -> float:
    before = _level(readings, time - reach_s - 1, time - 1)
    return _level(readings, time - 1, time + reach_s - 1) - before


def _until_undone(
    readings: Readings, at: int, size: float, places: Ints, sizes: Floats
) -> slice | None:
    """The stretch between a jump and the nearest that undoes it, if the level shifted meanwhile."""
    least = float(limit(readings, readings.step_s))
    undoing = np.flatnonzero((-sizes / size > _MATCH) & (-sizes / size < 1 / _MATCH))
    for other in undoing[np.argsort(np.abs(places[undoing] - at))[:3]]:
        first, stop = sorted((at, int(places[other])))
        length_s = readings.times[stop] - readings.times[first]
        # The longer the stretch, the likelier it is that chance gave the second jump.
        if length_s > _SEASON_S / 2 and min(abs(size), abs(sizes[other])) < least:
            continue
        into = size if first == at else -size
        if length_s < _LASTING_S or _is_shifted(readings, first, stop, into):
            return slice(first, stop)
    return None


def _is_shifted(readings: Readings, first: int, stop: int, size: float) -> bool:
    begins, ends = readings.times[[first, stop]]
    if readings.name == "pressure":  # which has no seasons to allow for
        outside = np.delete(readings.values, slice(first, stop))
        return bool((np.median(readings.values[first:stop]) - np.median(outside)) / size > 0.5)
    shifts = [_shift_at(readings, begins, _LASTING_S), -_shift_at(readings, ends, _LASTING_S)]
    shares = np.array(shifts) / size
    return bool(shares.mean() > 0.5 and shares.min() > 0.3)


def _may_be_weather(readings: Readings, shifted: slice, size: float) -> bool:
    length_s = np.ptp(readings.times[shifted]) + readings.step_s
    is_peak = crowns_slopes(readings, np.arange(shifted.start, shifted.stop)).all()
    return bool(length_s < _LASTING_S and (abs(size) < gross(readings) or is_peak))


def _is_unmistakable(station: Station, name: str, at: int, size: float) -> bool:
    """Whether a jump that is never undone is a fault."""
    readings = station[name]
    time = readings.times[at]
    if abs(size) < gross(readings) and not _watched(station, name, np.array([at]))[0]:
        return False
    seen_s = min(time - readings.times[0], readings.times[-1] - time)
    return bool(seen_s >= _LASTING_S and _shift_at(readings, time, _LEVEL_S) / size > 0.5)


def _shifted_side(readings: Readings, at: int, size: float) -> slice:
    """The side of a jump that is at fault, for as long as its level stays shifted."""
    values, time = readings.values, readings.times[at]
    before = _level(readings, time - _LEVEL_S, time - 1)
    after = _level(readings, time - 1, time + _LEVEL_S)
    if readings.name == "pressure":  # It has one level all year, and most of the record shows it.
        usual = float(np.median(values))
        if abs(after - usual) >= abs(before - usual):
            return slice(at, at + _lasts((values[at:] - usual) / size))
        return slice(at - _lasts((usual - values[:at][::-1]) / size), at)
    near = readings.between(time - _SEASON_S / 2, time + _SEASON_S / 2)
    first = at - _lasts((after - values[near.start : at][::-1]) / size)
    stop = at + _lasts((values[at : near.stop] - before) / size)
    for far_end in (stop, first):
        if (back := _blurred_return(readings, far_end, -size)) is not None:
            return slice(*sorted((at, back)))
    # The seasons hide how long a step in temperature lasts, unless the record soon ends.
    before_s, after_s = time - readings.times[0], readings.times[-1] - time
    if min(before_s, after_s) < _SEASON_S / 2:
        return slice(at, len(values)) if after_s <= before_s else slice(0, at)
    usual = np.median(values[near])
    near = readings.between(time - 2 * _LEVEL_S, time + 2 * _LEVEL_S)
    if abs(before - usual) > 2 * abs(after - usual):
        return slice(max(first, near.start), at)
    return slice(at, min(stop, near.stop))


def _blurred_return(readings: Readings, near: int, size: float) -> int | None:
    """The reading after a jump that shifts the level back, but that weather happened to blur."""
    time = readings.times[min(near, len(readings.times) - 1)]
    if min(time - readings.times[0], readings.times[-1] - time) < DAY_S:
        return None
    around = readings.between(time - 2 * DAY_S, time + 2 * DAY_S)
    shares = np.diff(readings.values[around]) / size
    if (shares > 0.6).any() and _shift_at(readings, time, _LEVEL_S) / size > 0.6:
        return int(around.start + 1 + shares.argmax())
    return None


def _lasts(shares: Floats) -> int:
    """For how many readings a shift holds, given each one's share of it."""
    return 1 + int((shares - 0.5).cumsum().argmax())
