"""Sensors that have stopped moving: one stuck at a value, and an anemometer that reads calm."""

from collections.abc import Iterator, Sequence

import numpy as np

from gapfarm.arrays import Floats, Ints
from gapfarm.data import timing
from gapfarm.data.quality.readings import Finding, Readings, Station, runs
from gapfarm.data.variables import STANDARD
from gapfarm.durations import DAY_S

_STUCK_READINGS = 8
"""Fewer equal readings than this are chance, however slow the logger."""
_USUAL_RESTS = 8
"""A stuck run is so many times the sensor's usual one, which at sea can be hours."""
_COARSE = 0.45
"""A sensor that moves in such steps (whole °F, say) really does rest, and gets twice as long."""

_STILL = 0.1
"""m/s. Changes below this speed are an idle sensor's noise."""
_DEAD_READINGS = 4
_DEAD_AFTER_S = (2 * DAY_S, 10 * DAY_S)
"""At a site that is never calm, and at the calmest."""
_USUAL_CALMS = 16
_CALM_WEEK_S = 8 * DAY_S
"""Where nothing else measured the wind, any shorter calm is believed."""
_LIGHT_AIR = 0.4
"""A wind below this share of its usual speed bears a calm out."""


def stuck(station: Station, neighbours: Sequence[Station]) -> Iterator[Finding]:
    """One value for hours on end, unless it is one at which the weather can rest."""
    for name, readings in station.items():
        variable = STANDARD[name]
        # Pressure in steps of 10 hPa has so few levels that it rests on one for months.
        if variable.stuck_after_s is None or 4 * readings.resolution > max(readings.extent, 8):
            continue
        patience = 2 if readings.resolution >= _COARSE else 1
        firsts, stops, held_s = _held(readings, readings.values, patience * _STUCK_READINGS)
        long = held_s >= variable.stuck_after_s * patience
        if not long.any():
            continue
        moving = np.ones(len(readings.values), dtype=bool)
        for low, high in variable.may_rest:
            moving &= (readings.values < low) | (readings.values > high)
        doubted = np.zeros_like(moving)
        for first, stop in zip(firsts[long], stops[long], strict=True):
            doubted[first:stop] = moving[first]
        lengths = timing.run_lengths(readings.values)
        usual = np.quantile(np.r_[1, lengths[moving & ~doubted]], 0.75)
        yield name, readings.rows[doubted & (lengths >= _USUAL_RESTS * usual)]


def dead_anemometer(station: Station, neighbours: Sequence[Station]) -> Iterator[Finding]:
    """An unbroken calm, far longer than the site's own, that no other wind reading bears out."""
    if (speed := station.get("wind_speed")) is None:
        return
    still = speed.sized(_STILL)
    firsts, stops, held_s = _held(speed, speed.values.clip(min=still), 2)
    calm = speed.values[firsts] <= 5 * still
    firsts, stops, held_s = firsts[calm], stops[calm], held_s[calm]
    limit_s = np.clip(_USUAL_CALMS * _usual_calm_s(speed, stops, held_s), *_DEAD_AFTER_S)
    long = (held_s >= _DEAD_AFTER_S[0]) & (stops - firsts >= _DEAD_READINGS)
    for first, stop, length_s in zip(firsts[long], stops[long], held_s[long], strict=True):
        period = speed.times[first] - 1, speed.times[stop - 1]
        wind = _wind_elsewhere(station, neighbours, period)
        if wind is None and length_s < _CALM_WEEK_S:
            continue
        if length_s < limit_s or (wind is not None and wind < _LIGHT_AIR):
            continue
        yield "wind_speed", speed.rows[first:stop]
        for name in station.keys() & {"wind_gust", "wind_dir"}:
            during = station[name].between(*period)
            if _is_still(station[name], during):
                yield name, station[name].rows[during]


def _held(readings: Readings, values: Floats, least: int) -> tuple[Ints, Ints, Ints]:
    """The first index, the stop and the duration of each run of at least `least` equal values."""
    firsts, lasts = runs(values[1:] == values[:-1])
    long = lasts - firsts + 1 >= least
    firsts, lasts = firsts[long], lasts[long]
    # A gap counts as one step: nobody saw what the sensor did meanwhile.
    step_s = max(readings.step_s, readings.record_step_s)
    seen_s = np.r_[0, np.diff(readings.times).clip(max=step_s).cumsum()]
    return firsts, lasts + 1, seen_s[lasts] - seen_s[firsts] + readings.step_s


def _usual_calm_s(speed: Readings, stops: Ints, held_s: Ints) -> float:
    """The length of calm that ends on one day in ten. A dead spell ends once, so counts little."""
    days = (speed.times[stops - 1] - speed.times[0]) // DAY_S
    longest = np.zeros((speed.times[-1] - speed.times[0]) // DAY_S + 1)
    np.maximum.at(longest, days, held_s)
    return float(np.quantile(longest, 0.9, method="lower"))


def _wind_elsewhere(
    station: Station, neighbours: Sequence[Station], period: tuple[int, int]
) -> float | None:
    """The period's wind as a share of the usual, by the station's gusts or else its neighbours."""
    gust = station.get("wind_gust")
    if gust and not _is_still(gust, gust.between(*period)):
        winds = [gust]
    else:
        winds = [each["wind_speed"] for each in neighbours if "wind_speed" in each]
    shares = []
    for wind in winds:
        during = wind.values[wind.between(*period)]
        if len(during) * wind.step_s >= (period[1] - period[0]) / 2 and wind.values.any():
            shares.append(during.mean() / wind.values.mean())
    return float(np.median(shares)) if shares else None


def _is_still(readings: Readings, during: slice) -> bool:
    values = readings.values[during]
    return not len(values) or bool(np.ptp(values) <= readings.sized(_STILL))
