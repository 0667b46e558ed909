"""The indices that people report from a record, such as frost days. Each is a row of `KINDS`.

An index gives a number for each day, and these add up to that of a month or a year. Everything here
is in standard units, and a day whose weather is not known gives NaN.

To add an index, add its row. The command, the Python function and the page all take it from there.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from gapfarm.arrays import Bools, Floats
from gapfarm.data.read_options import how_to_state
from gapfarm.data.record import Record
from gapfarm.data.units import UNITS, Unit, find_unit, units_of
from gapfarm.data.variables import SHORTWAVE
from gapfarm.durations import DAY_S, HOUR_S, format_duration
from gapfarm.errors import InputError, at, unknown
from gapfarm.filling.inputs import FillInput
from gapfarm.wording import argument

_SEES_EXTREMES_S = 3 * HOUR_S
"""Readings that lie further apart miss much of a day's range."""
_LEARNS_EXTREMES_S = 7 * DAY_S
"""With fewer of a logger's own extremes, the rest cannot be filled from `air_temp`."""
_METRE = Unit("m", "m")
_EXTREMES = ("lowest_temp", "highest_temp")
_USUAL_MAST_M = 2


@dataclass(frozen=True)
class Days:
    """The weather of each day, under the names of `sources`."""

    dates: NDArray[np.datetime64]
    weather: Mapping[str, Floats]
    record: Record

    def __getitem__(self, name: str) -> Floats:
        return self.weather[name]

    def __contains__(self, name: str) -> bool:
        return name in self.weather


def sources(given: FillInput) -> dict[str, tuple[str, str]]:
    """What the filled variables tell of a day, each as the variable and statistic that give it."""
    return _sources_among(given.record, given.outputs)


def _sources_among(record: Record, variables: Collection[str]) -> dict[str, tuple[str, str]]:
    found = {
        name: (name, "mean") for name in ("air_temp", "dew_point", "rel_humidity", "wind_speed")
    }
    found["rain"] = "rain", "total"
    # A few glances at the sun say little of the whole day's light.
    if SHORTWAVE in variables and (record.covers_step(SHORTWAVE) or not is_sparse(record)):
        found[SHORTWAVE] = SHORTWAVE, "mean"
    has_course = record.step_s < DAY_S
    for extreme, statistic in (("lowest", "min"), ("highest", "max")):
        own = f"air_temp_{statistic}"
        is_usable = own in variables and ("air_temp" not in variables or _is_routine(record, own))
        found[f"{extreme}_temp"] = "air_temp" if has_course and not is_usable else own, statistic
        if has_course:
            found[f"{extreme}_humidity"] = "rel_humidity", statistic
    if has_course:
        found["chilled_s"] = "air_temp", "chilled_s"
    return {key: source for key, source in found.items() if source[0] in variables}


def _is_routine(record: Record, extreme: str) -> bool:
    """Whether the logger's own extreme is written in each row, for as long as its sensor works.

    Then it is the true one. How long that sensor was down must not matter, or an outage would
    change the figures of months that have no gap.
    """
    times = record.times[record.columns[extreme].observed]
    usual = record.times[record.columns["air_temp"].observed]
    if len(times) < 2 or len(usual) < 2:
        return len(times) > len(usual)
    step_s = np.median(np.diff(times))
    is_enough = len(times) * step_s >= _LEARNS_EXTREMES_S or 2 * len(times) > len(usual)
    return bool(is_enough and step_s < 2 * np.median(np.diff(usual)))


def is_sparse(record: Record) -> bool:
    """Whether it is read a few times a day, as by an observer."""
    return _SEES_EXTREMES_S < record.step_s < DAY_S


def is_chilling(air_temp: Floats, highest: float) -> Bools:
    return (air_temp.round(6) >= 0) & (air_temp.round(6) <= highest)


def _chill_hours(days: Days, highest: float) -> Floats:
    if "chilled_s" in days:
        return days["chilled_s"] / HOUR_S
    middle, half = _midrange(days), np.abs(days["highest_temp"] - days["lowest_temp"]) / 2 + 1e-9
    # A sine wave spends the share 1/2 + arcsin(x)/π of its time below x.
    upper, lower = (np.arcsin(((limit - middle) / half).clip(-1, 1)) for limit in (highest, 0))
    return 24 * (upper - lower) / np.pi


def _chill_method(given: FillInput, highest: float) -> str:
    if "chilled_s" in sources(given):
        return ""
    return ", on a sine wave between each day's minimum and maximum"


def _degree_days(days: Days, base: float) -> Floats:
    has_extremes = "lowest_temp" in days and "highest_temp" in days
    return np.maximum((_midrange(days) if has_extremes else days["air_temp"]) - base, 0)


def _degree_days_method(given: FillInput, base: float) -> str:
    has_extremes = sources(given).keys() >= set(_EXTREMES)
    return f", from {'the middle of its minimum and maximum' if has_extremes else 'its mean'}"


def _midrange(days: Days) -> Floats:
    return (days["lowest_temp"] + days["highest_temp"]) / 2


def _et0(days: Days, wind_height_m: float) -> Floats:
    """FAO-56's Penman-Monteith equation, with that paper's estimates for what is not measured."""
    import refet

    site, lowest, highest = days.record.site, days["lowest_temp"], days["highest_temp"]
    assert site is not None
    has_wind = "wind_speed" in days

    def equation(sunshine_mj: Floats) -> refet.Daily:
        return refet.Daily(
            tmin=lowest,
            tmax=highest,
            ea=_vapour_kpa(days),
            rs=sunshine_mj,
            uz=days["wind_speed"] if has_wind else 2.0,
            zw=wind_height_m if has_wind else 2.0,
            elev=site.elevation_m or 0.0,
            lat=float(site.latitude),
            doy=(days.dates - days.dates.astype("datetime64[Y]")).astype(int) + 1,
        )

    if "shortwave" in days:
        sunshine_mj = days["shortwave"] * DAY_S / 1e6
    else:  # Equation 50, held to the light of a clear sky.
        sky = equation(np.zeros_like(lowest))
        sunshine_mj = np.minimum(0.16 * np.sqrt(np.abs(highest - lowest)) * sky.ra, sky.rso)
    return np.maximum(equation(sunshine_mj).eto(), 0)


def _vapour_kpa(days: Days) -> Floats:
    """By the first of FAO-56's equations 14, 17, 19 and 48 that the record allows."""

    def saturated(name: str) -> Floats:
        return 0.6108 * np.exp(17.27 * days[name] / (days[name] + 237.3))

    if "dew_point" in days:
        return saturated("dew_point")
    night, noon = saturated("lowest_temp"), saturated("highest_temp")
    if "lowest_humidity" in days:
        return (night * days["highest_humidity"] + noon * days["lowest_humidity"]) / 200
    return (night + noon) * days["rel_humidity"] / 200 if "rel_humidity" in days else night


def _et0_sources(known: set[str]) -> set[str]:
    unused = {"rain", "air_temp", "chilled_s"}
    if "dew_point" in known:
        unused |= {"rel_humidity", "lowest_humidity", "highest_humidity"}
    return known - unused


def _et0_method(given: FillInput, wind_height_m: float) -> str:
    known, site = sources(given), given.record.site
    humidity = next((name for name in ("dew_point", "rel_humidity") if name in known), None)
    hint = " (for a mast of 10 m, write et0:10)" if wind_height_m == _USUAL_MAST_M else ""
    parts = [
        "Radiation is measured"
        if "shortwave" in known
        else "Radiation is estimated from the range of temperature",
        f"humidity comes from {humidity or 'the minimum temperature'}",
        f"wind is taken to be measured {wind_height_m:g} m above the ground{hint}"
        if "wind_speed" in known
        else "wind is taken to be 2 m/s",
    ]
    if site and site.elevation_m is None:
        parts.append("the site is taken to be at sea level")
    return f". {', '.join(parts[:-1])}, and {parts[-1]}"


@dataclass(frozen=True)
class IndexKind:
    """All that sets one index apart from the others."""

    per_day: Callable[[Days, float], Floats]
    """Each day's value, from its weather and the number after the colon, as in `hot_days:30`."""
    needs: tuple[tuple[str, ...], ...]
    """Any one of these sets of `sources`. The first that the record has is used."""
    title: str
    """Its name on the page."""
    meaning: str
    """Completes a sentence that begins with its name. `{}` stands for the number."""
    number: str
    """What the number after the colon is."""
    default: float
    """Of that number, in `unit`."""
    limits: tuple[float, float]
    """Beyond these, that number was most likely meant in another unit."""
    unit: Unit = UNITS["degC"]
    adds_up: Literal["days", "hours", "degrees", "mm"] = "days"
    """What a period's value is a sum of."""
    method: Callable[[FillInput, float], str] | None = None
    """Continues `meaning` with how this record lets it be worked out, if there are several ways."""
    uses: Callable[[set[str]], set[str]] | None = None
    """Which of the record's `sources` it takes, if that can be more than it `needs`."""
    needs_site: bool = False
    bias_without_extremes: Literal["low", "high", "rough"] | None = None
    """How it errs if readings are too far apart to catch a day's extremes. The user is told."""


KINDS = {
    # A step function keeps a day that is not known as NaN, where a comparison would count it as 0.
    "frost_days": IndexKind(
        lambda days, limit: np.heaviside(limit - days["lowest_temp"], 0),
        needs=(("lowest_temp",),),
        title="Frost days",
        meaning="counts the days whose minimum is below {}",
        number="Minimum below",
        default=0,
        limits=(-60, 10),
        bias_without_extremes="low",
    ),
    "hot_days": IndexKind(
        lambda days, limit: np.heaviside(days["highest_temp"] - limit, 1),
        needs=(("highest_temp",),),
        title="Hot days",
        meaning="counts the days whose maximum is {} or more",
        number="Maximum at least",
        default=30,
        limits=(0, 55),
        bias_without_extremes="low",
    ),
    "wet_days": IndexKind(
        lambda days, limit: np.heaviside(days["rain"] - limit, 1),
        needs=(("rain",),),
        title="Wet days",
        meaning="counts the days with {} of rain or more",
        number="Rain at least",
        default=1,
        limits=(0.05, 500),
        unit=UNITS["mm"],
    ),
    "chill_hours": IndexKind(
        _chill_hours,
        needs=(("chilled_s",), _EXTREMES),
        title="Chill hours",
        meaning="counts the hours from freezing point to {}",
        number="From freezing up to",
        default=7.2,
        limits=(1, 20),
        adds_up="hours",
        method=_chill_method,
        bias_without_extremes="rough",
    ),
    "degree_days": IndexKind(
        _degree_days,
        needs=(_EXTREMES, ("air_temp",)),
        title="Degree days",
        meaning="adds up how far each day's temperature is above {}",
        number="Base",
        default=10,
        limits=(-20, 30),
        adds_up="degrees",
        method=_degree_days_method,
        bias_without_extremes="rough",
    ),
    "et0": IndexKind(
        _et0,
        needs=(_EXTREMES,),
        title="Reference evapotranspiration",
        meaning="is FAO-56's Penman-Monteith reference evapotranspiration, in mm",
        number="Height of the anemometer",
        default=_USUAL_MAST_M,
        limits=(0.5, 100),
        unit=_METRE,
        adds_up="mm",
        method=_et0_method,
        uses=_et0_sources,
        needs_site=True,
        bias_without_extremes="low",
    ),
}
_VARIABLES = {
    "lowest_temp": "air_temp_min, or air_temp several times a day",
    "highest_temp": "air_temp_max, or air_temp several times a day",
}


@dataclass(frozen=True)
class Index:
    """One that a user has asked for, such as `hot_days:86F`."""

    name: str
    number: float
    """In the standard unit."""
    unit: Unit
    """In which the user gave it."""

    @classmethod
    def of(cls, text: str) -> "Index":
        name, colon, rest = (part.strip() for part in text.partition(":"))
        if name.lower() not in KINDS:
            raise InputError(unknown("index", name, KINDS))
        name, kind = name.lower(), KINDS[name.lower()]
        if not colon:
            return cls(name, kind.default, kind.unit)
        match = re.fullmatch(r"([-+]?(?:\d+\.?\d*|\.\d+))\s*(.*)", rest)
        unit = match and (kind.unit if match[2] in ("", kind.unit.name) else find_unit(match[2]))
        if not match or not unit or unit.standard != kind.unit.standard:
            raise InputError(f'cannot read "{text}"; write it like {name}:{kind.default}')
        number = float(unit.to_standard(np.array(float(match[1]))).round(6))
        low, high = kind.limits
        if not low <= number <= high:
            other = {"°C": "F", "mm": "in"}.get(unit.standard)
            hint = f"; for another unit, write {name}:{rest}{other}" * bool(other and not match[2])
            raise InputError(f"{name} takes {low} to {high} {unit.standard}{hint}")
        return cls(name, number, unit)

    def __str__(self) -> str:
        return f"{self.name}:{self._typed:g}{self.unit.name}"

    @property
    def kind(self) -> IndexKind:
        return KINDS[self.name]

    @property
    def _typed(self) -> float:
        return float(self.unit.from_standard(np.array(self.number)).round(4))

    @property
    def in_fahrenheit(self) -> bool:
        """Degree days are counted in the degrees of their base."""
        return self.kind.adds_up == "degrees" and self.unit.name == "degF"

    def per_day(self, days: Days) -> Floats:
        found = self.kind.per_day(days, self.number)
        return found / self.unit.scale if self.in_fahrenheit else found

    def check(self, given: FillInput) -> None:
        record, known, needs = given.record, sources(given), self.kind.needs
        if record.step_s > DAY_S:
            raise InputError(f"{self.name} needs a reading for each day")
        on_hand = _sources_among(record, [*given.outputs, *given.not_filled])
        if unfilled := [name for name in self._among(on_hand) if name not in given.outputs]:
            raise InputError(
                f"{self.name} uses this station's {', '.join(unfilled)}, which must be filled too: "
                f"name them in {argument('variables')}, or use a bundle that has them"
            )
        if not any(known.keys() >= set(each) for each in needs):
            lacking = next(name for name in needs[-1] if name not in known)
            raise InputError(f"{self.name} needs {_VARIABLES.get(lacking, lacking)}")
        for name in self.variables(given):
            if name in given.undrawn:
                raise InputError(f"{self.name} is counted on draws, which need readings of {name}")
            if record.columns[name].conversion is None:
                how = how_to_state("units", units_of(name)[0].name, name)
                raise InputError(f"{self.name} needs the unit of {name}; state it, as in {how}")
        if self.kind.needs_site and record.site is None:
            how = how_to_state("site", "46.8,10.8,1200")
            raise InputError(f"{self.name} needs the latitude, longitude and height, as in {how}")

    def variables(self, given: FillInput) -> list[str]:
        """Those of this record from which it is worked out."""
        return self._among(sources(given))

    def _among(self, known: Mapping[str, tuple[str, str]]) -> list[str]:
        used = next((set(each) for each in self.kind.needs if known.keys() >= set(each)), set())
        if used and self.kind.uses:
            used = self.kind.uses(set(known))
        return sorted({known[name][0] for name in used})

    def notes(self, given: FillInput) -> Iterator[str]:
        """What it counts, and how this record lets it be worked out."""
        kind, known, step_s = self.kind, sources(given), given.record.step_s
        threshold = f"{self.number:.4g} {kind.unit.standard}"
        if self.unit != kind.unit:
            threshold = f"{self._typed:g} {self.unit.name.replace('deg', '°')} ({threshold})"
        words = f"{self.name} {kind.meaning.format(threshold)}"
        if kind.method:
            words += kind.method(given, self.number)
        yield f"{words}."
        sampled = known.get("lowest_temp") == ("air_temp", "min") and is_sparse(given.record)
        if sampled and (bias := kind.bias_without_extremes):
            apart = format_duration(step_s)
            yield f"Readings {apart} apart miss extremes, so {self.name} is {bias}."


def parse(texts: Iterable[str]) -> tuple[Index, ...]:
    with at(argument("index"), setting="index"):
        indices = tuple(dict.fromkeys(Index.of(str(text)) for text in texts))
        names = [index.name for index in indices]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"a table has one column {twice[0]}, so ask for it once")
    return indices
