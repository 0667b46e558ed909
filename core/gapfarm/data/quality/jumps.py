"""Changes too abrupt for weather: spikes, which come straight back, and steps, which stay.

Weather moves several variables at once: a gust front cools, moistens and blows. A faulty sensor
moves alone. So another variable that moves at the same time is called a witness, and a jump that
has one is believed, unless it is gross: too large for any weather.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data import timing
from gapfarm.data.quality.offsets import would_show
from gapfarm.data.quality.readings import TEMPERATURES, FaultyRows, Readings, StationReadings
from gapfarm.data.variables import kind_of
from gapfarm.durations import DAY_S, HOUR_S, MINUTE_S


@dataclass(frozen=True)
class _Rule:
    """What counts as a jump in one variable."""

    least: float
    """No change in an hour below this, in the standard unit, is a jump, however even the record."""
    witnesses: dict[str, int]
    """The variables that move along with a real jump: in its direction (1), or against it (-1)."""
    gusty: bool = False
    """Wind can change as much in a minute as in an hour, and drops out of any lull."""
    steps: bool = False
    """Whether a lasting jump is a fault. One in humidity or wind is often a change of air."""
    steep: float = 0.5
    """The share of a jump at which a change is a slope that can lead up to a real peak."""


_TEMPERATURE = _Rule(7, {"rel_humidity": -1, "wind_speed": -1, "pressure": -1}, steps=True)
RULES = {
    "air_temp": _TEMPERATURE,
    "air_temp_max": _TEMPERATURE,
    "air_temp_min": _TEMPERATURE,
    "dew_point": _Rule(9, {"rel_humidity": 1}),
    "rel_humidity": _Rule(55, {"air_temp": -1, "dew_point": 1}),
    "pressure": _Rule(6, {"air_temp": -1, "wind_speed": 1}, steps=True, steep=0.2),
    "wind_speed": _Rule(17, {"wind_gust": 1, "air_temp": -1, "pressure": 1}, gusty=True),
    "wind_gust": _Rule(25, {"wind_speed": 1, "air_temp": -1, "pressure": 1}, gusty=True),
    "soil_temp": _Rule(10, {}),
    "soil_moisture": _Rule(0.2, {}),
}
"""By kind of variable."""

_USUAL_CHANGES = 4
"""A jump is at least so many of the record's usual changes..."""
_EXTENTS = 1.3
"""...unless it exceeds the whole range of the record by this factor."""
_GROSS = 3
_WITNESSED = 2
"""A witness moves by so many of its own usual changes."""
_STORMY = 6
"""A spike is also so many times the median change around it."""
_STEEPENING = 10
"""A real slope grows by no more than this factor from one step to the next."""
_GALE = 15
"""m/s."""
_CYCLONE_S = 6 * HOUR_S
_CYCLONE_DEPTH = 0.15
"""The most hPa by which a cyclone is deep, for each (m/s)² of wind at a sheltered station."""


def _rule(readings: Readings) -> _Rule:
    return RULES[kind_of(readings.name)]


def spikes(station: StationReadings, neighbours: Sequence[StationReadings]) -> Iterator[FaultyRows]:
    """A few readings that a jump leads into and another out of, far from those around them."""
    found = {name: _spike_rows(station, name) for name in station if kind_of(name) in RULES}
    for name, rows in found.items():
        if name in TEMPERATURES[1:] and "air_temp" in found:
            # An extreme can lag the weather by a step, so the temperature itself vouches for it.
            readings, air = station[name], station["air_temp"].unrejected[rows]
            close = np.abs(readings.unrejected[rows] - air) < limit(readings, readings.step_s) / 2
            rows = rows[~close | np.isin(rows, found["air_temp"])]
        yield name, rows


def _spike_rows(station: StationReadings, name: str) -> Ints:
    readings = station[name]
    index, before, lesser_jump = _between_jumps(readings)
    around = _windows(readings.values, index, 2 * longest_spike(readings))
    height = readings.values[index] - np.median(around, axis=1)
    stormy = _STORMY * np.median(np.abs(np.diff(around, axis=1)), axis=1)
    stands_out = np.abs(height) > np.maximum(stormy, limit(readings, readings.step_s) / 2)
    stands_out &= height > 0 if _rule(readings).gusty else ~crowns_slopes(readings, index)
    stands_out &= ~in_cyclone(station, name, index, -height)
    believed = witnessed(station, name, before, index, height)
    if name != "pressure":  # A foehn or a squall can last for hours with no witness to it.
        run = np.bincount(before)[before]
        believed |= (run > 1) & (run * readings.step_s >= HOUR_S)
    return readings.rows[index[stands_out & ((lesser_jump > gross(readings)) | ~believed)]]


def crowns_slopes(readings: Readings, index: Ints) -> Bools:
    """Whether slopes lead up to a reading's run from both sides, as to the eye of a hurricane."""
    firsts = index[np.diff(index, prepend=-2) > 1]
    lasts = index[np.diff(index, append=len(readings.values) + 1) > 1]
    slope_in, jump_in = np.diff(_windows(readings.values, firsts - 1, 1), axis=1).T
    jump_out, slope_out = np.diff(_windows(readings.values, lasts + 1, 1), axis=1).T
    steep = _rule(readings).steep * limit(readings, readings.step_s)
    crowns = jump_in * jump_out < 0
    for slope, jump in ((slope_in, jump_in), (slope_out, jump_out)):
        crowns &= slope * np.sign(jump) > np.maximum(steep, np.abs(jump) / _STEEPENING)
    return np.repeat(crowns, lasts - firsts + 1)


def in_cyclone(station: StationReadings, name: str, index: Ints, depth: Floats) -> Bools:
    """Whether a gale around each reading bears out a pressure so far below its surroundings."""
    if name != "pressure" or (wind := station.get("wind_speed")) is None:
        return np.zeros(len(index), dtype=bool)
    gales = np.zeros(len(index))
    for place, time in enumerate(station[name].times[index]):
        speeds = np.sort(wind.values[wind.between(time - _CYCLONE_S - 1, time + _CYCLONE_S)])
        gales[place] = speeds[-2] if len(speeds) > 1 else 0  # The highest may be the same glitch.
    return (gales > _GALE) & (depth > 0) & (depth < _CYCLONE_DEPTH * gales**2)


def longest_spike(readings: Readings) -> int:
    if _rule(readings).gusty:
        return 2
    return int(np.clip(30 * MINUTE_S // readings.step_s, 3, 10))


def _least(readings: Readings, spacing_s: Ints | int) -> Floats:
    rule = _rule(readings)
    growth = np.clip((spacing_s / HOUR_S) ** 0.2, 1.0 if rule.gusty else 0.6, 1.5)
    return readings.sized(rule.least) * growth


def limit(readings: Readings, spacing_s: Ints | int) -> Floats:
    """The largest change between two readings so far apart that is not a jump."""
    steps = np.maximum(spacing_s / readings.step_s, 1)
    own = np.minimum(
        _USUAL_CHANGES * readings.usual_change * np.sqrt(steps), _EXTENTS * readings.extent
    )
    return np.maximum(np.maximum(own, 2.5 * readings.resolution), _least(readings, spacing_s))


def gross(readings: Readings) -> float:
    """A change in one step that is no weather, whatever else moves."""
    own = min(_GROSS * float(limit(readings, readings.step_s)), _EXTENTS * readings.extent)
    least = max(float(_least(readings, readings.step_s)), readings.resolution)
    return max(own, _GROSS * least)


def _between_jumps(readings: Readings) -> tuple[Ints, Ints, Floats]:
    """The readings of short stretches that jumps cut off.

    With each come the reading before its stretch, and the size of the lesser jump.
    A stretch at a gap or an end of the record has one jump, which must then be gross.
    """
    spacing_s, change = np.diff(readings.times), np.abs(np.diff(readings.values))
    at_gap = spacing_s > 3 * max(readings.step_s, readings.record_step_s)
    cuts = np.flatnonzero(at_gap | (change > limit(readings, 0)))
    is_jump = change[cuts] > limit(readings, spacing_s[cuts])
    real = is_jump | at_gap[cuts]
    edges = np.r_[0, cuts[real] + 1, len(readings.values)]
    sizes = np.r_[0, (change[cuts] * is_jump)[real], 0]
    lesser, greater = np.minimum(sizes[:-1], sizes[1:]), np.maximum(sizes[:-1], sizes[1:])
    size = np.where(lesser > 0, lesser, greater * (greater > gross(readings)))
    lengths = np.diff(edges)
    lengths[(size == 0) | (lengths > longest_spike(readings))] = 0
    firsts = np.repeat(edges[:-1], lengths)
    return firsts + timing.ranks(lengths), (firsts - 1).clip(0), np.repeat(size, lengths)


def _windows(values: Floats, index: Ints, reach: int) -> Floats:
    """A row of the values around each index, mirrored at the record's ends."""
    last = len(values) - 1
    places = np.abs(index[:, None] + np.arange(-reach, reach + 1))
    return values[(last - np.abs(last - places)).clip(0)]


def witnessed(
    station: StationReadings, name: str, before: Ints, after: Ints, change: Floats
) -> Bools:
    """Whether another variable moved as it would in weather, between each pair of readings."""
    times = station[name].times
    seen = np.zeros(len(change), dtype=bool)
    for other, direction in _rule(station[name]).witnesses.items():
        if (witness := station.get(other)) is None:
            continue
        moved = witness.at(times[after]) - witness.at(times[before])
        # Wind rises with a warming foehn as with a cooling storm.
        along = moved if other == "wind_speed" else moved * direction * np.sign(change)
        least = _WITNESSED * max(witness.usual_change, witness.resolution)
        seen |= (along > least) & (along < gross(witness))
    return seen


# --- A jump that stays, as when a sensor is damaged, moved or replaced.


_LASTING_S = 4 * DAY_S
"""A foehn or a cold outbreak may begin and end abruptly, but is over sooner than this."""
_LEVEL_S = 10 * DAY_S
_SEASON_S = 90 * DAY_S
_MATCH = 0.7
"""A jump undoes another if the smaller is at least this share of the larger."""


def steps(station: StationReadings, neighbours: Sequence[StationReadings]) -> Iterator[FaultyRows]:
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
    station: StationReadings, readings: Readings, shifted: slice, size: float
) -> Iterator[FaultyRows]:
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


def _unwitnessed_jumps(station: StationReadings, name: str) -> tuple[Ints, Floats]:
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


def _watched(station: StationReadings, name: str, index: Ints) -> Bools:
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


def _is_unmistakable(station: StationReadings, name: str, at: int, size: float) -> bool:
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
