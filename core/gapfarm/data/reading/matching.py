"""Decides which column is which variable, and in what unit.

A column's name gives a guess, and each guess is then tested against the values. If exactly one way
of reading the column gives possible weather, it is used. If none or several do, the user is told
what was seen and which option settles it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from gapfarm.arrays import Ints
from gapfarm.data import timing
from gapfarm.data.read_options import Doubt, ReadOptions, how_to_state
from gapfarm.data.reading import plausibility, sun_and_soil
from gapfarm.data.reading.cells import Numbers
from gapfarm.data.reading.names import Meaning, bare, is_other_sensor, meaning, unit_in_name
from gapfarm.data.reading.plausibility import Values
from gapfarm.data.reading.table import Field, TextTable
from gapfarm.data.reading.vendors import UNKNOWN_VENDOR, Vendor
from gapfarm.data.reading.vocabulary import PERHAPS_SENTINELS, SENTINELS
from gapfarm.data.units import IMPERIAL, UNITS, Unit, find_unit, fitting, units_of
from gapfarm.data.variables import ORDERED, SHORTWAVE, SOIL, STANDARD, SUN_AND_SOIL, kind_of
from gapfarm.durations import DAY_S, format_duration
from gapfarm.errors import InputError

# --- Testing one guess against the values.


MAIN = ("air_temp", "rel_humidity", "wind_speed", "rain")
"""A doubt about one of these stops the reading. Any other is left out, with a note."""

_SAME_IN_ALL_SEASONS = ("K", "hPa", "kPa", "Pa", "inHg", "psi", "0.1hPa", "%", "fraction")
"""Where nothing states a unit, the values may show one of these. They could show °F in summer
alone, and a station's files would then differ."""


@dataclass(frozen=True)
class Match:
    """A column, with the variable and the unit that it is taken for."""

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


def checked_match(match: Match, vendor: Vendor) -> Match | str:
    """The match in the unit that its values bear out, or else what speaks against it."""
    meaning, values = match.meaning, match.values
    if meaning.variable not in STANDARD:
        return match
    if kind_of(meaning.variable) in (SHORTWAVE, "soil_moisture"):
        return _checked_apart(match)
    if meaning.variable == "wind_dir" and (meaning.unit is None or meaning.is_assumed):
        return match if plausibility.goes_round(meaning, values) else _objection(match, [])
    if meaning.unit and plausibility.fits(meaning, meaning.unit, values):
        return match
    if meaning.unit or not plausibility.possible_units(meaning, values):
        values = plausibility.without_dead_stretch(values)
    if meaning.unit and plausibility.fits(meaning, meaning.unit, values):
        return match
    units = plausibility.possible_units(meaning, values)
    if meaning.unit is None:
        is_wind = STANDARD[meaning.variable].unit == "m/s"
        if not units or (is_wind and plausibility.is_direction(values)):
            return _objection(match, [])
        if units[1:] or units[0].name not in _SAME_IN_ALL_SEASONS or vendor.units_are_settings:
            return match
    # Whole numbers could always be tenths, but a heading that is wrong hardly means those.
    units = [unit for unit in units if not unit.name[0].isdigit()] or units
    stands = meaning.is_ours and meaning.unit
    if len(units) != 1 and stands and plausibility.is_only_unusual(meaning, stands, match.values):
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
    return plausibility.fits(match.meaning, unit, values)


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
            units = plausibility.possible_units(match.meaning, match.values)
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
        for variable in pair if plausibility.exceeds(low, high) else ():
            match = matches[variable]
            if variable not in (*MAIN, *stated) and not match.meaning.is_ours:
                notes[variable] = (
                    f'{variable} is left out: "{lesser.name}" exceeds "{greater.name}" in most '
                    f"rows; name the right column with {how_to_state('columns', 'NAME', variable)}"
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
        yield f"units are assumed, since the file states none: {listed}; state others with {advice}"


# --- Choosing among the columns that could be one variable.


_BY_BARE_NAME = {bare(name): name for name in STANDARD if name not in SUN_AND_SOIL}
_CERTAIN = -100
_CF_NAME = re.compile(r"[a-z]+(_[a-z]+)+( m(in|ax)imum)?")
_SNOW_DEPTH = ("snow", "snwd")
_MOST_NAMED = 6


def match_variables(
    table: TextTable,
    numbers: dict[Field, Numbers],
    vendor: Vendor,
    options: ReadOptions,
    times: Ints,
) -> tuple[dict[str, Match], dict[str, str]]:
    """The column of each standard or stated variable, and a note on each doubtful choice."""
    values = {field: Values(found.values, times) for field, found in numbers.items()}
    meanings = {
        field: _meaning(field, found, vendor)
        for field, found in numbers.items()
        if not found.mostly_text
    }
    if vendor is UNKNOWN_VENDOR:
        meanings |= _tidy_meanings(meanings)
    meanings |= sun_and_soil.told_apart(meanings)
    filled = _filled_meanings(table)
    meanings |= filled
    stated = []
    for variable, name in options.columns.items():
        if name and variable != "timestamp":
            field = table.named(name)
            meant = _stated(variable, field, numbers[field], meanings.pop(field, None))
            stated.append(Match(field, meant, values[field]))
    guesses = [
        Match(field, found, values[field])
        for field, found in meanings.items()
        if found and found.variable not in options.columns
        if options.columns.get(kind_of(found.variable)) != ""
    ]
    if vendor.editions:
        snow = next((values[f] for f in table.fields if bare(f.name) in _SNOW_DEPTH), None)
        both = in_edition([*stated, *guesses], vendor, snow)
        stated, guesses = both[: len(stated)], both[len(stated) :]
    matches, notes, rivals = {}, {}, defaultdict(list)
    for match in stated:
        checked = checked_match(match, vendor)
        matches[match.meaning.variable] = match if isinstance(checked, str) else checked
    for match in guesses:
        if _overlaps(match.meaning, times, numbers[match.field]):
            notes[match.meaning.variable] = _window_note(match)
        else:
            rivals[match.meaning.variable].append(match)
    options = options.for_each_depth(rivals)
    for variable, candidates in rivals.items():
        own = [match for match in candidates if match.field in filled]
        choice, note = (own[0], "") if own else _choose(variable, candidates, vendor, options)
        matches |= {variable: choice} if choice else {}
        notes = {name: each for name, each in (notes | {variable: note}).items() if each}
    rain = matches.get("rain")
    if rain and rain.field not in filled and (warning := blank_rain_warning(rain, vendor)):
        if "rain" in options.columns:
            notes["rain"] = f"rain: {warning}"
        else:
            advice = how_to_state("columns", matches.pop("rain").name, "rain")
            doubt = f"{warning}; if they are gaps, say so with {advice}"
            # With no standard variable left, it would be filled under its own name.
            if not any(name in STANDARD and len(m.values.sample) for name, m in matches.items()):
                raise InputError(doubt)
            notes["rain"] = f"rain is left out: {doubt}"
    matches = with_siblings(matches)
    heeded = {name: match for name, match in matches.items() if name not in options.units}
    left_out = out_of_order(heeded, options.columns)
    return {name: each for name, each in matches.items() if name not in left_out}, notes | left_out


def _meaning(field: Field, numbers: Numbers, vendor: Vendor) -> Meaning | None:
    unit = field.unit or numbers.unit
    if decoded := vendor.decode(field.name):
        variable, usual_unit, place = decoded
        units = (find_unit(unit), unit_in_name(field.name), find_unit(usual_unit))
        if variable in SOIL:  # One code stands for all the probes, as in TS_1_2_1.
            variable = "_".join([variable, *re.findall(r"\d+", field.name)])
        # The codes of one variable are the same weather, so an empty column gives way to the next.
        empty = np.isnan(numbers.values) | np.isin(numbers.values, SENTINELS + PERHAPS_SENTINELS)
        place += 20 if empty.all() else 0
        found: Meaning | None = Meaning(variable, fitting(variable, *units), _CERTAIN + place)
    elif vendor.only_codes:
        return None
    else:
        found = _by_words(field, unit)
        if not (found and found.sure):
            found = _of_sun_or_soil(field, unit, vendor) or found
    if found and found.unit is None and kind_of(found.variable) in vendor.units:
        return replace(found, unit=find_unit(vendor.units[kind_of(found.variable)]))
    return found


def _by_words(field: Field, unit: str) -> Meaning | None:
    """A description says more than a name, unless it has too few of the words that we know."""
    named = meaning(field.name, unit)
    if not field.description:
        return named
    described = meaning(field.description, unit)
    if described and described.sure:
        if named is None or named.variable != described.variable:
            return described
        # The name may tell what the description leaves out, such as a unit or a sensor's number.
        both = replace(named, sure=True, is_fragment=False, tags=named.tags | described.tags)
        return replace(both, unit=named.unit or described.unit) if named.sure else described
    if _CF_NAME.fullmatch(field.description):
        return None
    if is_other_sensor(field.description):
        return named if named and "air" in named.tags and not named.is_fragment else None
    return named or described


def _of_sun_or_soil(field: Field, unit: str, vendor: Vendor) -> Meaning | None:
    """A name can tell a probe's depth, but a description may show that it is something else."""
    found = sun_and_soil.meaning(field.name, unit)
    if field.description and not (found and found.is_ours):
        described = sun_and_soil.meaning(field.description, unit)
        agree = found and described and kind_of(found.variable) == kind_of(described.variable)
        found = found if agree and found and found.sure and not found.is_assumed else described
    return None if found and kind_of(found.variable) in vendor.lacks else found


def _filled_meanings(table: TextTable) -> dict[Field, Meaning]:
    """What `fill` wrote, each with its flag, comes before the columns that it carried along."""
    filled = {}
    for field, after in pairwise(table.fields):
        is_flagged = field.name in STANDARD and after.name == f"{field.name}_flag"
        if is_flagged and after.cells.matches("^(observed|filled|provisional|empty|)$").any():
            unit = find_unit(field.unit) if field.unit else units_of(field.name)[0]
            unit = fitting(field.name, unit)
            filled[field] = Meaning(field.name, unit, 2 * _CERTAIN, is_ours=True)
    return filled


def _tidy_meanings(meanings: dict[Field, Meaning | None]) -> dict[Field, Meaning]:
    """A standard name, such as air_temp, implies the standard unit.

    "Rain" and "Pressure" are plain words too, so they do only if no column has a vendor's name.
    """
    ours = {f: _BY_BARE_NAME[bare(f.name)] for f in meanings if bare(f.name) in _BY_BARE_NAME}
    others = {found.variable for found in meanings.values() if found} - set(ours.values())
    others = {variable for variable in others if kind_of(variable) not in SUN_AND_SOIL}
    tidy = {}
    for field, variable in ours.items():
        found = meanings[field]
        unit = find_unit(field.unit) or (found.unit if found else None)
        implied = not others or ("_" in variable and field.name.lower() == variable)
        is_assumed = unit is None and not field.unit
        unit = units_of(variable)[0] if is_assumed else unit
        is_described = field.description and (not found or found.variable != variable)
        if implied and (unit is None or unit in units_of(variable)) and not is_described:
            tidy[field] = Meaning(
                variable, unit, _CERTAIN, is_assumed=is_assumed, is_ours=field.name == variable
            )
    return tidy


def _stated(variable: str, field: Field, numbers: Numbers, found: Meaning | None) -> Meaning:
    if numbers.mostly_text:
        example = field.cells[int(numbers.unreadable.argmax())]
        raise InputError(f'column "{field.name}" holds text, such as "{example}", not {variable}')
    if found and found.variable == variable:
        return found
    meant = found.unit if found else None
    units = find_unit(field.unit or numbers.unit), meant, unit_in_name(field.name)
    return Meaning(variable, fitting(variable, *units) if variable in STANDARD else None, _CERTAIN)


def _overlaps(found: Meaning, times: Ints, numbers: Numbers) -> bool:
    """Whether each value covers a longer time than lies between the values.

    The last hour's rain, logged every few minutes, would be counted many times, and a month's
    highest temperature is no hour's. A running total of rain is another matter: it can be undone.
    """
    if found.variable == "rain":
        matters = found.period_s and found.tags.isdisjoint({"daily", "weekly", "monthly", "yearly"})
    else:
        matters = found.period_s > (0 if found.variable == SHORTWAVE else DAY_S)
    return (
        bool(matters)
        and timing.median_step(times[np.isfinite(numbers.values)]) < 0.9 * found.period_s
    )


def _window_note(match: Match) -> str:
    variable, name = match.meaning.variable, match.name
    return (
        f'no {variable} was recognised: each value of "{name}" seems to cover '
        f"{format_duration(match.meaning.period_s)}, so they overlap; if each covers one step, "
        f"say so with {how_to_state('columns', name, variable)}"
    )


def blank_rain_warning(match: Match, vendor: Vendor) -> str | None:
    if vendor.rain != "step":
        return None
    why = plausibility.why_blanks_are_no_gaps(match.meaning, match.values)
    return why and f'"{match.name}" {why}, and filling its blanks would add rain that never fell'


def _choose(
    variable: str, candidates: list[Match], vendor: Vendor, options: ReadOptions
) -> tuple[Match | None, str]:
    """The likeliest by name of those whose values can be the variable, and a note on any doubt."""
    candidates = sorted(candidates, key=lambda match: (not match.meaning.sure, match.meaning.doubt))
    verdicts = [checked_match(match, vendor) for match in candidates]
    possible = [verdict for verdict in verdicts if isinstance(verdict, Match)]
    first, objection = candidates[0], verdicts[0]
    if isinstance(objection, Match) or not first.meaning.sure:
        return _by_name(variable, possible, vendor) if possible else (None, "")
    if variable in options.units and not first.meaning.is_fragment:  # The user has settled it.
        return _by_name(variable, candidates, vendor)
    # Only a column whose name is as good takes its place. A plain "Temp" may be the logger's own.
    if any(m.meaning.sure and m.meaning.doubt <= first.meaning.doubt + 1 for m in possible):
        return _by_name(variable, possible, vendor)
    if variable in options.units and not possible:
        return _by_name(variable, candidates, vendor)
    other = how_to_state("columns", possible[0].name if possible else "NAME", variable)
    if variable in MAIN and not first.meaning.is_fragment:
        raise InputError(
            f"{objection}; name another column like {other}, or leave NAME empty to go without"
        )
    return None, f"{variable} is left out: {objection}" + (
        f'; if it is "{possible[0].name}", say so with {other}' if possible else ""
    )


def _by_name(variable: str, candidates: list[Match], vendor: Vendor) -> tuple[Match | None, str]:
    sure = [match for match in candidates if match.meaning.sure]
    setting = f"columns.{variable}"
    if not sure:
        # A column that never changes is no weather, so it comes last.
        offered = sorted(candidates, key=lambda match: len(np.unique(match.values.sample)) < 2)
        names = " or ".join(f'"{match.name}"' for match in offered[:_MOST_NAMED])
        advice = how_to_state("columns", offered[0].name, variable)
        unsure = f"if {names} is {variable}, say so with {advice}"
        return None, Doubt.of(unsure, setting, _shown(offered[:_MOST_NAMED]))
    least = min(match.meaning.doubt for match in sure)
    best = [match for match in sure if match.meaning.doubt == least]
    best = [match for match in best if len(match.values.sample)] or best[:1]
    if len(best) == 1:
        return best[0], ""
    if variable == SHORTWAVE:  # Two pyranometers see one sun, so either will do.
        best.sort(key=lambda match: match.name)
        other = how_to_state("columns", best[1].name, variable)
        taken = f'{variable} is "{best[0].name}"; for another, use {other}'
        return best[0], Doubt.of(taken, setting, _shown(best))
    units = [match.meaning.unit for match in best]
    if None not in units and len(set(units)) == len(best):  # One reading in two units.
        return best[next(units.index(unit) for unit in units_of(variable) if unit in units)], ""
    names = " and ".join(f'"{match.name}"' for match in best)
    advice = how_to_state("columns", best[-1].name, variable)
    first = [match for match in best if match.meaning.number == 1]
    if len(first) == 1 and vendor is not UNKNOWN_VENDOR:
        taken = f"{variable} is the first of {names}; for another, use {advice}"
        return first[0], Doubt.of(taken, setting, _shown(best))
    tie = f"columns {names} are equally likely to be {variable}; choose one with {advice}"
    if variable in MAIN:
        raise InputError(tie, setting=setting, candidates=_shown(best))
    return None, Doubt.of(tie, setting, _shown(best))


def _shown(matches: list[Match]) -> dict[str, str]:
    """Columns to choose from, each with its first values."""
    return {match.name: match.field.first_values for match in matches}
