"""The sunlight at the top of the atmosphere, which no mean at the ground can exceed.

The sun's path comes from the station's site, and is believed only if the readings bear it out.
Without a site, or with a wrong site or clock, the path is fitted to the readings themselves: to
when their days begin and end.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from gapfarm.arrays import Floats, Ints
from gapfarm.data.site import Site
from gapfarm.durations import DAY_S, HOUR_S, MINUTE_S

SOLAR_CONSTANT = 1361.0
"""W/m², at the Earth's mean distance."""
DAWN = 40.0
"""W/m² above the air. The ground then gets about `_LIT`, with the sun two degrees up."""

_LIT = 10.0
"""W/m². A sensor's offset by night is less."""
_CLEAREST = 0.9
"""The share of the light that the clearest air lets through."""
_J2000_S = 946_728_000
_SAMPLE = 3000
_FEWEST_LIT = 5
_MOST_MISFIT = 0.04
"""The share of daylight's readings that may contradict a sun. An hour's error makes it 0.08."""
_MARGINS_S = (0, HOUR_S // 2, HOUR_S, 2 * HOUR_S, 4 * HOUR_S)
_USUAL_NOONS_S = (10 * HOUR_S, 15 * HOUR_S)
"""On civil clocks, from the east of a wide zone to its west in summer."""


@dataclass(frozen=True)
class Sun:
    """The sun's path over a station."""

    latitude: float
    noon_s: float
    """The time of day at which it is highest, on the stamps' clock and on average over a year."""
    margin_s: int = 0
    """How far that clock may be off at times, as with a summer time that nobody has stated."""

    def above_air(self, ends_s: Ints, covered_s: Ints | int) -> Floats:
        """The mean W/m² on a level surface, over each interval of up to a day."""
        if np.all(np.asarray(covered_s) >= DAY_S):  # The stamp may open the day or close it.
            ends_s = ends_s + DAY_S // 2
        return self._over(_Orbit.at(ends_s - np.asarray(covered_s) / 2), covered_s)

    def _over(self, orbit: "_Orbit", covered_s: Ints | int) -> Floats:
        """The integral of sin φ sin δ + cos φ cos δ cos ω over the hour angles ω of daylight."""
        north = np.radians(self.latitude)
        steady, swing = np.sin(north) * orbit.sin_declination, np.cos(north) * orbit.cos_declination
        sunset = np.arccos(np.clip(-steady / (swing + 1e-12), -1, 1))

        def gathered(angle: Floats) -> Floats:
            days = np.rint(angle / (2 * np.pi))
            today = (angle - 2 * np.pi * days).clip(-sunset, sunset)
            whole = 2 * (steady * sunset + swing * np.sin(sunset))
            return np.asarray(days * whole + steady * today + swing * np.sin(today))

        turn = 2 * np.pi / DAY_S
        angle = turn * ((orbit.time_s - self.noon_s + DAY_S / 2) % DAY_S - DAY_S / 2)
        angle = np.maximum(np.abs(angle) - turn * self.margin_s, 0)
        half = turn * np.asarray(covered_s) / 2
        mean = (gathered(angle + half) - gathered(angle - half)) / (2 * half)
        return (orbit.flux * mean).round(6).clip(min=0)


@dataclass(frozen=True, eq=False)
class _Orbit:
    """Where the Earth is at some times, by the Astronomical Almanac's short formulas."""

    time_s: Floats
    """With the equation of time added."""
    sin_declination: Floats
    cos_declination: Floats
    flux: Floats

    @classmethod
    def at(cls, times_s: Floats) -> "_Orbit":
        days = (times_s - _J2000_S) / DAY_S
        mean, anomaly = np.radians([280.460 + 0.9856474 * days, 357.528 + 0.9856003 * days])
        ahead = np.radians(1.915 * np.sin(anomaly) + 0.020 * np.sin(2 * anomaly))
        longitude = mean + ahead
        sin = np.sin(np.radians(23.439)) * np.sin(longitude)
        early = np.radians(2.466 * np.sin(2 * longitude) - 0.053 * np.sin(4 * longitude)) - ahead
        flux = SOLAR_CONSTANT / (1.00014 - 0.01671 * np.cos(anomaly)) ** 2
        return cls(times_s + early * DAY_S / (2 * np.pi), sin, np.sqrt(1 - sin**2), flux)


@dataclass(frozen=True, eq=False)
class Light:
    """Some thousands of a pyranometer's readings, from the days on which it saw any light."""

    ends_s: Ints
    step_s: int
    watts: Floats
    orbit: _Orbit

    @classmethod
    def of(cls, ends_s: Ints, step_s: int, values: Floats, *, in_watts: bool = True) -> "Light":
        """Values of unknown unit are taken for those of a dull place, which any sun allows."""
        if not in_watts and (values > 0).any():
            values = values * 300 / np.quantile(values[values > 0], 0.98)
        days = ends_s // DAY_S
        rows = np.flatnonzero(np.isfinite(values) & np.isin(days, days[values > 2 * _LIT]))
        if len(rows) > _SAMPLE:  # An even stride could keep to the same hours of the day.
            rows = rows[(np.arange(_SAMPLE) * 0.6180339887 % 1 * len(rows)).astype(np.int64)]
        middles_s = ends_s[rows].astype(float) - (step_s / 2 if step_s < DAY_S else 0)
        return cls(ends_s[rows], step_s, values[rows], _Orbit.at(middles_s))

    def sun(
        self, site: Site | None, utc_offset_s: int | None, usual: Sun | None = None
    ) -> tuple[Sun | None, str | None]:
        """The sun over these readings, if it can be told, and what speaks against the site.

        A longer record of the station may have shown its `usual` one.
        """
        if self.step_s > DAY_S:
            return None, None
        if usual and self._misfit(usual) <= _MOST_MISFIT:
            return usual, None
        if site is None:
            return self._fitted(), None
        noon_in_utc_s = DAY_S / 2 - site.longitude * DAY_S / 360
        if utc_offset_s is not None or self.step_s == DAY_S:
            stated = Sun(site.latitude, noon_in_utc_s + (utc_offset_s or 0))
            sun = self._as_stamped(stated)
        elif (fitted := self._fitted(site.latitude, widened=False)) is None:
            return None, None
        elif _is_usual_noon(fitted.noon_s, noon_in_utc_s):
            sun = stated = fitted
        else:
            hour = fitted.noon_s % DAY_S / HOUR_S
            return self._fitted(), f"its light is strongest at about {hour:.0f}:00"
        if self._misfit(sun) <= _MOST_MISFIT:
            return sun, None
        return self._fitted(), self._doubt(site, stated)

    def _as_stamped(self, stated: Sun) -> Sun:
        """A stamp ends its step, unless the light shows that it is the middle or the start."""
        suns = [Sun(stated.latitude, stated.noon_s - share * self.step_s) for share in (0, 0.5, 1)]
        misfits = list(map(self._misfit, suns))
        least = min(misfits) + _MOST_MISFIT / 4
        return next(sun for sun, misfit in zip(suns, misfits, strict=True) if misfit <= least)

    def _fitted(self, latitude: float | None = None, *, widened: bool = True) -> Sun | None:
        """A search for the latitude and the noon in turn, on ever finer grids."""
        if self.step_s >= DAY_S or self._lit < _FEWEST_LIT or np.ptp(self.ends_s) < 0.9 * DAY_S:
            return None
        turns = np.exp(2j * np.pi * self.orbit.time_s / DAY_S)
        noon_s = float(np.angle(self.watts.clip(min=0) @ turns)) * DAY_S / (2 * np.pi)
        sun = Sun(latitude or 0.0, noon_s)
        for degrees, minutes, reach in ((6, 20, 15), (2, 6, 3), (0.5, 2, 3)):
            if latitude is None:
                norths = (sun.latitude + degrees * np.arange(-reach, reach + 1)).clip(-90, 90)
                sun = self._best(Sun(north, sun.noon_s) for north in norths.tolist())
            noons_s = sun.noon_s + minutes * MINUTE_S * np.arange(-4, 5)
            sun = self._best(Sun(sun.latitude, each) for each in noons_s.tolist())
        if not widened:
            return sun
        suns = (replace(sun, margin_s=margin_s) for margin_s in _MARGINS_S)
        return next((s for s in suns if self._too_bright(s) <= _MOST_MISFIT / 2), None)

    def _best(self, suns: Iterable[Sun]) -> Sun:
        """The one whose days are lit and whose nights are dark.

        A few days around an equinox fit many latitudes. The lowest is then the safest, since the
        length of its days changes least through the year.
        """

        def wrongness(sun: Sun) -> float:
            top = sun._over(self.orbit, self.step_s)
            apart = np.abs(np.tanh(top / DAWN) - np.tanh(self.watts.clip(min=0) / _LIT))
            unlikely = np.count_nonzero(self.watts > top + 2 * _LIT)
            return float((apart.sum() + unlikely) / self._lit + abs(sun.latitude) / 9000)

        return min(suns, key=wrongness)

    @property
    def _lit(self) -> int:
        return int(np.count_nonzero(self.watts > _LIT))

    def _too_bright(self, sun: Sun) -> float:
        top = sun._over(self.orbit, self.step_s)
        most = _CLEAREST * top + _LIT if self.step_s >= DAY_S else 1.2 * top + 2 * _LIT
        return np.count_nonzero(self.watts > most) / max(self._lit, _FEWEST_LIT)

    def _misfit(self, sun: Sun) -> float:
        """As a share of the lit readings: those above this sun, and those dark while it is high."""
        top = sun._over(self.orbit, self.step_s)
        too_dark = np.count_nonzero((self.watts < _LIT / 4) & (top > 5 * DAWN))
        return self._too_bright(sun) + too_dark / max(self._lit, _FEWEST_LIT)

    def _doubt(self, site: Site, stated: Sun) -> str:
        own = self._fitted(widened=False)
        if own and abs(late_s := _apart_s(own.noon_s, stated.noon_s)) > 0.7 * HOUR_S:
            when = f"{abs(late_s) / HOUR_S:.1f} h {'later' if late_s > 0 else 'earlier'}"
            return f"its light comes {when} than the sun at {site}"
        return f"its light does not follow the sun at {site}"


def _apart_s(time_s: float, other_s: float) -> float:
    return (time_s - other_s + DAY_S / 2) % DAY_S - DAY_S / 2


def _is_usual_noon(noon_s: float, noon_in_utc_s: float) -> bool:
    """Whether a clock of unknown zone could be the station's civil time, or else UTC."""
    earliest_s, latest_s = _USUAL_NOONS_S
    is_utc = abs(_apart_s(noon_s, noon_in_utc_s)) <= 1.5 * HOUR_S
    return earliest_s <= noon_s % DAY_S <= latest_s or is_utc
