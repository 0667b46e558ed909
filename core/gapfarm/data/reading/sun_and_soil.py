"""Recognises incoming sunlight and the soil's sensors: by their names, and then by their values.

These differ from the other variables in two ways. A station has any number of sensors in the soil,
each a variable of its own. And most columns in W/m² are not the sunlight that falls on level
ground, but reflected, net, longwave, diffuse or direct radiation.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from string import ascii_lowercase

import numpy as np

from gapfarm.data.quality.impossible import most_light
from gapfarm.data.read_options import how_to_state
from gapfarm.data.reading.names import Meaning, plain_name, split_unit, unit_in_name, words_of
from gapfarm.data.reading.plausibility import Values
from gapfarm.data.reading.table import Field, fold
from gapfarm.data.reading.vocabulary import PERIODS_S, SUN_AND_SOIL_TAGS
from gapfarm.data.units import UNITS, Unit, find_unit, fitting, units_of
from gapfarm.data.variables import SHORTWAVE, SOIL, STANDARD, SUN_AND_SOIL, kind_of
from gapfarm.durations import DAY_S

_CF_NAMES = {
    "surface_downwelling_shortwave_flux_in_air": "shortwave",
    "volume_fraction_of_condensed_water_in_soil": "soil moisture",
}
_BY_VOLUME = re.compile(r"(?<![a-z])c?m\W{0,2}3[ /_]?c?m\W{0,3}3", re.IGNORECASE)
_DEPTH = re.compile(
    r"(?:(\d{1,4})[ _]?(?:to|-)[ _]?)?(\d{1,4}(?:[.,]\d+)?)[ _-]?(cm|mm|m|in(?:ch(?:es)?)?|\")"
    r"(?:(?![a-z])|(?-i:(?=[A-Z][a-z])))",
    re.IGNORECASE,
)
_MODEL = re.compile(r"(?<![a-z])(teros|cs|ec|gs|t)[ -]?(1[012]|107|10[89]|6\d\d)(?![\dcm])", re.I)
"""A probe's model, such as TEROS 12 or CS655, whose number is no depth."""
_MM = {"mm": 1, "cm": 10, "m": 1000}
_FOREIGN_UNIT = re.compile(r"mol|ohm|\bds/m")
_OF_SUNLIGHT = {"sun", "light", "perhaps", "down", "energy", "avg", "total", "station", *PERIODS_S}
_OF_SOIL = {"soil", "ground", "down", "avg", "running", *PERIODS_S}
_OF_MOISTURE = {"water", "hum"}


@lru_cache(maxsize=4096)
def meaning(name: str, stated_unit: str = "") -> Meaning | None:
    """As `names.meaning`, for these variables."""
    name = name.strip()
    if kind_of(name.lower()) in SUN_AND_SOIL and not unit_in_name(name):
        return _standard_meaning(name, stated_unit)
    name = plain_name(_CF_NAMES.get(name, name))
    name = _MODEL.sub(" ", _BY_VOLUME.sub(" (v/v) ", name))
    depths = [_depth(*parts) for parts in _DEPTH.findall(name)]
    name, unit = split_unit(_DEPTH.sub(" ", name))
    words = list(words_of(name, of_sun_and_soil=True))
    if words[-1:] in (["c"], ["f"]):  # as in "soiltemp1f"
        unit = unit or find_unit(words.pop())
    unit = find_unit(stated_unit) or unit
    if (stated_unit and not unit) or _FOREIGN_UNIT.search(fold(name)):
        return None
    return _sunlight(words, unit) or _soil(words, depths, unit)


def _standard_meaning(name: str, stated_unit: str) -> Meaning | None:
    """A standard name, such as soil_temp_5cm, implies the standard unit."""
    variable = name.lower()
    unit = fitting(variable, find_unit(stated_unit)) if stated_unit else units_of(variable)[0]
    if unit is None and stated_unit != "unknown":
        return None
    return Meaning(variable, unit, -100, is_assumed=not stated_unit, is_ours=name == variable)


def _tags(words: list[str]) -> frozenset[str]:
    return frozenset[str]().union(*(SUN_AND_SOIL_TAGS.get(word, ()) for word in words))


def _sunlight(words: list[str], unit: Unit | None) -> Meaning | None:
    words = [word for word in words if word not in ("surface", "flux", "w")]
    tags, watts = _tags(words), fitting(SHORTWAVE, unit)
    allowed = _OF_SUNLIGHT | ({"running"} if "daily" in tags else set())
    is_named = {"sun", "light"} & tags or ("perhaps" in tags and (watts or "down" in tags))
    if not (is_named and tags <= allowed) or (unit and not watts):
        return None
    numbers = [int(word) for word in words if word.isdigit()]
    unknown = sum(word not in SUN_AND_SOIL_TAGS and not word.isdigit() for word in words)
    is_total = "energy" in tags or bool(watts and watts.is_energy)
    doubt = 2 * is_total + (max(numbers, default=0) > 1)
    return Meaning(
        variable=SHORTWAVE,
        unit=watts,
        doubt=doubt - 0.5 * ("avg" in tags) - ("sun" in tags),
        sure=not unknown or bool("sun" in tags and watts),
        tags=tags,
        period_s=max((PERIODS_S[tag] for tag in tags & PERIODS_S.keys()), default=0),
    )


def _soil(words: list[str], depths: list[str], unit: Unit | None) -> Meaning | None:
    tags = _tags(words)
    kind = tags - _OF_SOIL
    by_volume = unit is not None and unit.standard == STANDARD["soil_moisture"].unit
    # Without a depth, a "ground temperature" is that of the surface.
    if not ("soil" in tags or ("ground" in tags and depths) or by_volume):
        return None
    if kind == {"temp"} or (not kind and "soil" in tags and fitting("soil_temp", unit)):
        variable = "soil_temp"
    elif kind <= _OF_MOISTURE and (kind or by_volume):
        variable = "soil_moisture"
    else:
        return None
    if unit and not fitting(variable, unit):
        return None
    numbers = [str(int(word)) for word in words if word.isdigit()]
    name = "_".join([variable, *depths, *numbers])
    return Meaning(name, fitting(variable, unit), -0.5 * ("avg" in tags), tags=tags)


def _depth(top: str, size: str, unit: str) -> str:
    """Such as "5cm", "25mm", "4in" and, for a layer, "0_7cm". No name has a decimal point."""
    number, unit = float(size.replace(",", ".")), unit.lower()
    if top or (unit not in _MM and number.is_integer()):
        return "_".join([*filter(None, [top]), f"{number:.0f}{unit if unit in _MM else 'in'}"])
    mm = round(number * _MM.get(unit, 25.4))
    return f"{mm}mm" if mm % 10 else f"{mm // 10}cm"


def told_apart(meanings: Mapping[Field, Meaning | None]) -> dict[Field, Meaning]:
    """Probes in the soil whose names give one variable get a letter each, as in soil_temp_5cm_a."""
    alike: dict[tuple[str, float], list[tuple[Field, Meaning]]] = defaultdict(list)
    for field, found in sorted(meanings.items(), key=lambda pair: pair[0].name):
        if found and kind_of(found.variable) in SOIL:
            alike[found.variable, found.doubt].append((field, found))
    return {
        field: replace(found, variable=f"{found.variable}_{letter}")
        for probes in alike.values()
        for letter, (field, found) in zip(ascii_lowercase, probes, strict=False)
        if probes[1:]
    }


def checked(name: str, found: Meaning, values: Values) -> Meaning | str:
    """Of sunlight or soil moisture: the meaning that the values bear out, or what is against it."""
    if len(values.sample) < 4:
        return found if found.unit else replace(found, unit=units_of(found.variable)[0])
    verdict = (_checked_sunlight if found.variable == SHORTWAVE else _checked_moisture)(
        found, values
    )
    if isinstance(verdict, Meaning):
        return verdict
    advice = how_to_state("units", "UNIT", found.variable)
    return f'"{name}" has {values.seen}, {verdict}; if it is {found.variable}, use {advice}'


def _checked_sunlight(found: Meaning, values: Values) -> Meaning | str:
    is_stated, step_s = found.unit and not found.is_assumed, values.step_s
    unit = found.unit or UNITS["W/m2"]
    watts = unit.over(step_s).to_standard(values.sample)
    low, peak = np.quantile(watts, [0.2, 0.98])
    if step_s < DAY_S <= values.span_s and not found.is_ours:
        if low < -25 and low < -0.02 * peak:
            return "and is below zero by night, as net radiation is"
        if np.quantile(watts, 0.05) > 0.45 * peak > 0:
            return "and is never dark, like longwave radiation"
    lit = watts[watts > 20]
    # A sensor that wrote one absurd value for days counts once.
    if len(too_bright := np.unique(lit[lit > most_light(step_s)])) > max(
        2, 0.2 * len(np.unique(lit))
    ):
        if is_stated and found.is_ours:
            return found
        if found.is_ours:
            return replace(found, unit=None, is_assumed=False)
        return f"and {too_bright[-1]:,.0f} W/m² is more than the sun gives"
    if is_stated:
        return found
    # So little is the polar night in W/m², or else an ordinary day in MJ/m² or in kW/m².
    if values.span_s >= DAY_S and 0.3 < peak < (45 if step_s >= DAY_S else 12):
        is_megajoules = step_s == DAY_S and values.span_s > 200 * DAY_S and peak > 12
        return replace(found, unit=UNITS["MJ/m2"] if is_megajoules else None, is_assumed=True)
    return replace(found, unit=unit, is_assumed=True)


def _checked_moisture(found: Meaning, values: Values) -> Meaning | str:
    """No soil stays under 1% for long, and none holds more than its own volume."""
    usual, wettest = np.quantile(values.sample, [0.5, 0.9])
    if not -0.05 <= usual <= 100 or (wettest > 100 and not found.unit):
        return "which is no share of the soil's volume"
    if usual == 0:  # a dead probe
        return found if found.unit else replace(found, unit=UNITS["m3/m3"], is_assumed=True)
    return replace(found, unit=UNITS["vol%" if usual > 1 or wettest > 1.2 else "m3/m3"])
