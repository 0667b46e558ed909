"""Changes too abrupt for weather, and the spike, which is one that comes straight back.

Weather moves several variables at once: a gust front cools, moistens and blows. A faulty sensor
moves alone. So a jump that another variable witnesses is believed, unless it is gross.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data import timing
from gapfarm.data.quality.readings import TEMPERATURES, Finding, Readings, Station
from gapfarm.data.variables import kind_of
from gapfarm.durations import HOUR_S, MINUTE_S


@dataclass(frozen=True)
class _Rule:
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


def spikes(station: Station, neighbours: Sequence[Station]) -> Iterator[Finding]:
    """A few readings that a jump leads into and another out of, far from those around them."""
    found = {name: _spike_rows(station, name) for name in station if kind_of(name) in RULES}
    for name, rows in found.items():
        if name in TEMPERATURES[1:] and "air_temp" in found:
            # An extreme can lag the weather by a step, so the temperature itself vouches for it.
            readings, air = station[name], station["air_temp"].unrejected[rows]
            close = np.abs(readings.unrejected[rows] - air) < limit(readings, readings.step_s) / 2
            rows = rows[~close | np.isin(rows, found["air_temp"])]
        yield name, rows


def _spike_rows(station: Station, name: str) -> Ints:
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


def in_cyclone(station: Station, name: str, index: Ints, depth: Floats) -> Bools:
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


def witnessed(station: Station, name: str, before: Ints, after: Ints, change: Floats) -> Bools:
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
