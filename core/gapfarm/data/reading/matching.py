"""Decides which column is which variable, and in what unit: by name, and then by `checking`."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import numpy as np

from gapfarm.arrays import Ints
from gapfarm.data import timing
from gapfarm.data.options import Doubt, ReadOptions, how_to_state
from gapfarm.data.reading import checking, sun_and_soil
from gapfarm.data.reading.checking import Match
from gapfarm.data.reading.names import Meaning, bare, is_other_sensor, meaning, unit_in_name
from gapfarm.data.reading.numbers import Numbers
from gapfarm.data.reading.plausible import Values
from gapfarm.data.reading.table import Field, TextTable
from gapfarm.data.reading.vendors import UNKNOWN_VENDOR, Vendor
from gapfarm.data.reading.vocabulary import PERHAPS_SENTINELS, SENTINELS
from gapfarm.data.units import find_unit, fitting, units_of
from gapfarm.data.variables import SHORTWAVE, SOIL, STANDARD, SUN_AND_SOIL, kind_of
from gapfarm.durations import DAY_S, format_duration
from gapfarm.errors import InputError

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
        both = checking.in_edition([*stated, *guesses], vendor, snow)
        stated, guesses = both[: len(stated)], both[len(stated) :]
    matches, notes, rivals = {}, {}, defaultdict(list)
    for match in stated:
        checked = checking.checked(match, vendor)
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
    matches = checking.with_siblings(matches)
    heeded = {name: match for name, match in matches.items() if name not in options.units}
    left_out = checking.out_of_order(heeded, options.columns)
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


def _choose(
    variable: str, candidates: list[Match], vendor: Vendor, options: ReadOptions
) -> tuple[Match | None, str]:
    """The likeliest by name of those whose values can be the variable, and a note on any doubt."""
    candidates = sorted(candidates, key=lambda match: (not match.meaning.sure, match.meaning.doubt))
    verdicts = [checking.checked(match, vendor) for match in candidates]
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
    if variable in checking.MAIN and not first.meaning.is_fragment:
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
    if variable in checking.MAIN:
        raise InputError(tie, setting=setting, candidates=_shown(best))
    return None, Doubt.of(tie, setting, _shown(best))


def _shown(matches: list[Match]) -> dict[str, str]:
    """Columns to choose from, each with its first values."""
    return {match.name: match.field.first_values for match in matches}
