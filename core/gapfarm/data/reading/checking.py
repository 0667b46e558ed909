"""The step after the names have been matched: each guess is tested against the values.

If one reading of a column can be weather, it is used. If none or several can, the user is told what
was seen and what settles it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from gapfarm.data.options import how_to_state
from gapfarm.data.reading import plausible, sun_and_soil
from gapfarm.data.reading.names import Meaning
from gapfarm.data.reading.plausible import Values
from gapfarm.data.reading.table import Field
from gapfarm.data.reading.vendors import Vendor
from gapfarm.data.units import IMPERIAL, UNITS, Unit, units_of
from gapfarm.data.variables import ORDERED, SHORTWAVE, STANDARD, SUN_AND_SOIL, kind_of

MAIN = ("air_temp", "rel_humidity", "wind_speed", "rain")
"""A doubt about one of these stops the reading. Any other is left out, with a note."""

_SAME_IN_ALL_SEASONS = ("K", "hPa", "kPa", "Pa", "inHg", "psi", "0.1hPa", "%", "fraction")
"""Where nothing states a unit, the values may show one of these. They could show °F in summer
alone, and a station's files would then differ."""


@dataclass(frozen=True)
class Match:
    field: Field
    meaning: Meaning
    values: Values
    overruled: Unit | None = None
    """The unit that was stated or assumed, if the values have ruled it out."""
    is_shown: bool = False
    """Whether the unit is known from the values alone."""

    @property
    def name(self) -> str:
        return self.field.name.strip()

    def with_unit(self, unit: Unit | None, *, is_assumed: bool = False) -> "Match":
        return replace(self, meaning=replace(self.meaning, unit=unit, is_assumed=is_assumed))


def checked(match: Match, vendor: Vendor) -> Match | str:
    """The match in the unit that its values bear out, or else what speaks against it."""
    meaning, values = match.meaning, match.values
    if meaning.variable not in STANDARD:
        return match
    if kind_of(meaning.variable) in (SHORTWAVE, "soil_moisture"):
        return _checked_apart(match)
    if meaning.variable == "wind_dir" and (meaning.unit is None or meaning.is_assumed):
        return match if plausible.goes_round(meaning, values) else _objection(match, [])
    if meaning.unit and plausible.fits(meaning, meaning.unit, values):
        return match
    if meaning.unit or not plausible.possible_units(meaning, values):
        values = plausible.without_dead_spell(values)
    if meaning.unit and plausible.fits(meaning, meaning.unit, values):
        return match
    units = plausible.possible_units(meaning, values)
    if meaning.unit is None:
        is_wind = STANDARD[meaning.variable].unit == "m/s"
        if not units or (is_wind and plausible.is_direction(values)):
            return _objection(match, [])
        if units[1:] or units[0].name not in _SAME_IN_ALL_SEASONS or vendor.units_are_settings:
            return match
    # Whole numbers could always be tenths, but a heading that is wrong hardly means those.
    units = [unit for unit in units if not unit.name[0].isdigit()] or units
    stands = meaning.is_ours and meaning.unit
    if len(units) != 1 and stands and plausible.is_only_unusual(meaning, stands, match.values):
        return match
    if len(units) != 1 or meaning.variable in ("rain", "wind_dir"):
        return _objection(match, units)
    if meaning.unit and units[0].name[0].isdigit() and meaning.variable != "pressure":
        return _objection(match, units)
    return replace(match.with_unit(units[0]), overruled=meaning.unit, is_shown=True)


def _checked_apart(match: Match) -> Match | str:
    found = sun_and_soil.checked(match.name, match.meaning, match.values)
    if isinstance(found, str):
        return found
    if found.variable == SHORTWAVE or found.unit == match.meaning.unit:
        return replace(match, meaning=found)
    is_shown = match.meaning.unit is not None or found.unit != units_of(found.variable)[0]
    found = replace(found, is_assumed=False)
    return replace(match, meaning=found, overruled=match.meaning.unit, is_shown=is_shown)


def _objection(match: Match, units: list[Unit]) -> str:
    variable, unit = match.meaning.variable, match.meaning.unit
    seen = f'"{match.name}" has {match.values.seen}'
    if variable == "wind_dir" and np.quantile(match.values.sample, 0.99) <= 36:
        return (
            f"{seen}, which do not go round the compass; if it is wind_dir in tens of degrees, say "
            f"so with {how_to_state('columns', match.name, variable)} and "
            f"{how_to_state('units', '10deg', variable)}"
        )
    if not units:
        return f"{seen}, which cannot be {variable}"
    return (
        f"{seen}, which cannot be {variable} in {unit.name if unit else 'any usual unit'}; if they "
        f"are in {' or '.join(each.name for each in units)}, say so like "
        f"{how_to_state('units', units[0].name, variable)}"
    )


def in_edition(matches: list[Match], vendor: Vendor, snow: Values | None) -> list[Match]:
    """The matches in that one of the vendor's sets of units which all their values fit.

    A sign in the file may name the set. Without one, only the vendor's default is taken unproven.
    """
    waiting = [match for match in matches if match.meaning.unit is None]

    def in_units(edition: str, match: Match) -> Match:
        units = (UNITS[name] for name in vendor.editions[edition].split())
        return match.with_unit(
            next((u for u in units if u in units_of(match.meaning.variable)), None)
        )

    possible = [
        edition
        for edition in vendor.editions
        if all(_bears_out(in_units(edition, match), snow) for match in waiting)
    ]
    # With none possible, it is a sensor that is at fault.
    possible = possible or list(vendor.editions)
    edition = next(
        (each for each in (vendor.edition, vendor.default_edition) if each in possible), ""
    )
    is_assumed = len(possible) > 1 and edition != vendor.edition
    if not (edition := edition or (possible[0] if len(possible) == 1 else "")):
        return matches
    settled = {match: in_units(edition, match).meaning.unit for match in waiting}
    return [m.with_unit(settled[m], is_assumed=is_assumed) if m in settled else m for m in matches]


def _bears_out(match: Match, snow: Values | None) -> bool:
    unit, values = match.meaning.unit, match.values
    if unit is None:
        return True
    if unit.name[0].isdigit() and (values.sample % 1).any():
        return False
    if snow and match.meaning.variable in ("air_temp", "air_temp_min"):
        # Snow does not lie through a warm spell.
        over_snow = unit.to_standard(values.spaced[(snow.spaced > 0) & np.isfinite(values.spaced)])
        if len(over_snow) >= 5 and np.median(over_snow) > 12:
            return False
    return plausible.fits(match.meaning, unit, values)


def with_siblings(matches: Mapping[str, Match]) -> dict[str, Match]:
    """A unit that proved wrong casts doubt on the others that were only assumed.

    So does an imperial unit beside a plain name such as "Rain".
    """
    weather = [match for name, match in matches.items() if kind_of(name) not in SUN_AND_SOIL]
    wrong = [match for match in weather if match.overruled]
    sure = [match for match in weather if not match.meaning.is_assumed]
    settled = dict(matches)
    for variable, match in matches.items():
        if not (match.meaning.is_assumed and match.meaning.unit):
            continue
        quantity = match.meaning.unit.standard
        witnesses = wrong if match.meaning.is_ours else sure
        units = [each.meaning.unit for each in witnesses if each.meaning.unit]
        alike = [unit for unit in units if unit.standard == quantity]
        if quantity in ("%", "°", "W/m²", "m³/m³") or match.meaning.unit in alike:
            continue
        if alike or any(unit.name in IMPERIAL for unit in units):
            # A pressure shows its own unit.
            units = plausible.possible_units(match.meaning, match.values)
            settled[variable] = match if units == [match.meaning.unit] else match.with_unit(None)
    return settled


def out_of_order(matches: Mapping[str, Match], stated: Mapping[str, str]) -> dict[str, str]:
    """A note for each minor variable that lies on the wrong side of another in most rows.

    Columns that the user has named, there or by our own names, get their note from quality control.
    """
    notes: dict[str, str] = {}
    for pair in (*ORDERED, ("air_temp_min", "air_temp_max")):
        if not set(pair) <= matches.keys() - notes.keys():
            continue
        lesser, greater = (matches[variable] for variable in pair)
        units = [match.meaning.unit for match in (lesser, greater)]
        if units.count(None) == 1:
            continue
        low, high = (
            unit.to_standard(match.values.spaced) if unit else match.values.spaced
            for unit, match in zip(units, (lesser, greater), strict=True)
        )
        for variable in pair if plausible.exceeds(low, high) else ():
            match = matches[variable]
            if variable not in (*MAIN, *stated) and not match.meaning.is_ours:
                notes[variable] = (
                    f'{variable} is left out: "{lesser.name}" exceeds "{greater.name}" in most '
                    f"rows; name the right column like {how_to_state('columns', 'NAME', variable)}"
                )
    return notes


def unit_notes(matches: Mapping[str, Match]) -> Iterator[str]:
    """On each unit that the file does not give as it is read."""
    assumed: dict[str, str] = {}
    # Among other names, one such as wind_speed may be ours only by chance.
    is_tidy = all(
        each.meaning.is_ours or (each.meaning.unit and each.meaning.unit.name not in IMPERIAL)
        for each in matches.values()
    )
    for variable, match in matches.items():
        unit = match.meaning.unit
        if unit is None or not len(match.values.sample):
            continue
        if match.is_shown and (match.overruled or unit.standard != "%") and unit.name != "fraction":
            rather = f", not {match.overruled.name}" if match.overruled else ""
            yield (
                f'{variable}: "{match.name}" has {match.values.seen}, so it is read in {unit.name}'
                f"{rather}; if that is wrong, use {how_to_state('units', 'UNIT', variable)}"
            )
        elif match.meaning.is_assumed and unit.standard not in ("%", "°"):
            assumed |= {} if match.meaning.is_ours and is_tidy else {variable: unit.name}
    if assumed:
        listed = ", ".join(f"{variable} in {unit}" for variable, unit in assumed.items())
        advice = how_to_state("units", "UNIT", next(iter(assumed)))
        yield f"units are assumed, since the file states none: {listed}; state others like {advice}"
