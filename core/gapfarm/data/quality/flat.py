"""Sensors that have stopped moving.

One may be stuck at a value or write zeros. A seized anemometer reads a calm, and a blocked rain
gauge stays dry.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data import timing
from gapfarm.data.quality import jumps
from gapfarm.data.quality.readings import TEMPERATURES, FaultyRows, Readings, StationReadings
from gapfarm.data.timing import runs
from gapfarm.data.variables import SOIL, STANDARD, kind_of
from gapfarm.durations import DAY_S

_STUCK_READINGS = 8
"""Fewer equal readings than this are chance, however slow the logger."""
_USUAL_RESTS = 8
"""A stuck run is so many times the sensor's usual one, which at sea can be hours."""
_COARSE = 0.45
"""A sensor that moves in such steps (whole °F, say) really does rest, and gets twice as long."""
_DEW = 0.5
"""mm a day. Dew can tip a bucket once or twice every morning."""
_DRIEST = 5
"""%. Only air that is drier than this can go on to read 0."""
_DRIEST_SOIL = 0.05
"""m³/m³, and likewise."""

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


def stuck(station: StationReadings, neighbours: Sequence[StationReadings]) -> Iterator[FaultyRows]:
    """One value for hours on end, unless it is one at which the weather can rest."""
    for name, readings in station.items():
        variable = STANDARD[name]
        if variable.accumulates:
            yield name, _repeated_rain(readings)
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


def _repeated_rain(rain: Readings) -> Ints:
    """The rows of one amount that comes in every step for a day, and for five days if daily.

    A counter is left alone: one that is stuck repeats its level, and so adds no rain.
    """
    if rain.column.increments is not None or rain.step_s > DAY_S:
        return rain.rows[:0]
    least = 5 if rain.step_s == DAY_S else _STUCK_READINGS
    firsts, stops, held_s = _held(rain, rain.values, least)
    long = (held_s >= DAY_S) & (rain.values[firsts] * DAY_S / rain.step_s > _DEW)
    lengths = (stops - firsts)[long]
    return rain.rows[np.repeat(firsts[long], lengths) + timing.ranks(lengths)]


def dropouts(
    station: StationReadings, neighbours: Sequence[StationReadings]
) -> Iterator[FaultyRows]:
    """Rows in which a dead sensor wrote zeros.

    A zero that the weather cannot have reached shows which rows those are. In them, a temperature
    of 0 is the same probe's. A calm and no rain are believed, unless the whole row is zeros.
    """
    zeros = {name: each.column.raw == 0 for name, each in station.items()}
    for name in station:  # Each sensor in the soil is a probe by itself.
        if kind_of(name) in SOIL and zeros[name].any():
            yield name, np.flatnonzero(_sudden_zeros(station[name]) & station[name].column.observed)
    probes = [name for name in (*TEMPERATURES, "dew_point", "rel_humidity") if name in zeros]
    proofs = [_sudden_zeros(station[name]) for name in probes if zeros[name].any()]
    dead = np.any(proofs, axis=0)
    if not dead.any():
        return
    blanks = [zeros[name] | np.isnan(each.column.raw) for name, each in station.items()]
    whole_row = dead & np.all(blanks, axis=0)
    for name, readings in station.items():
        rows = dead if name in probes else whole_row
        yield name, np.flatnonzero(rows & zeros[name] & readings.column.observed)


def _sudden_zeros(readings: Readings) -> Bools:
    """The rows of each run of zeros that the readings on both sides of it lie far from."""
    column = readings.column
    rows = np.flatnonzero(np.isfinite(column.raw))
    firsts, stops = runs(column.raw[rows] == 0)
    values = column.in_standard_unit(column.raw[rows])
    sides = np.r_[np.nan, values, np.nan][[firsts, stops + 1]]
    nearest = np.fmin.reduce(np.abs(sides - values[firsts]))
    if readings.name == "rel_humidity":
        sudden = nearest > _DRIEST
    elif kind_of(readings.name) == "soil_moisture":
        sudden = nearest > readings.sized(_DRIEST_SOIL)
    else:  # One reading of 0 °C is for the check of spikes to judge.
        sudden = (nearest > jumps.limit(readings, readings.step_s)) & (stops - firsts > 2)
    lengths = (stops - firsts)[sudden]
    found = np.zeros(len(column.raw), dtype=bool)
    found[rows[np.repeat(firsts[sudden], lengths) + timing.ranks(lengths)]] = True
    return found


def dead_anemometer(
    station: StationReadings, neighbours: Sequence[StationReadings]
) -> Iterator[FaultyRows]:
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
    station: StationReadings, neighbours: Sequence[StationReadings], period: tuple[int, int]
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


# --- A rain gauge that stays dry while it rains at the stations around it.


_TRICKLE = 0.3
"""mm a day: one tip of the bucket, which a blocked funnel still lets through."""
_RELATED = 0.3
"""The least correlation of daily rain at which a station is a neighbour."""
_SHARED_DAYS = 10
_SHORTEST_DAYS = 5
_CHANCE = 1e-5
"""A dry spell is suspect if a working gauge would miss all of the neighbours' rain less often."""
_MARGIN_DAYS = 2


def blocked_gauge(
    station: StationReadings, neighbours: Sequence[StationReadings]
) -> Iterator[FaultyRows]:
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
