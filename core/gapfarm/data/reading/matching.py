"""Decides which column is which variable, and in what unit."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from gapfarm.arrays import Ints
from gapfarm.data import timing
from gapfarm.data.options import Doubt, ReadOptions, how_to_state
from gapfarm.data.reading.names import Meaning, bare, is_other_sensor, meaning, unit_in_name
from gapfarm.data.reading.numbers import Numbers
from gapfarm.data.reading.table import Field, TextTable
from gapfarm.data.reading.vendors import UNKNOWN_VENDOR, Vendor
from gapfarm.data.reading.vocabulary import PERHAPS_SENTINELS, SENTINELS
from gapfarm.data.units import find_unit, units_of
from gapfarm.data.variables import STANDARD
from gapfarm.durations import DAY_S, format_duration
from gapfarm.errors import InputError

_BY_BARE_NAME = {bare(name): name for name in STANDARD}
_ESSENTIAL = ("air_temp", "rel_humidity", "wind_speed", "wind_dir", "rain")
"""A tie for one of these stops the reading. For the others it is only noted."""
_CERTAIN = -100
_CF_NAME = re.compile(r"[a-z]+(_[a-z]+)+( m(in|ax)imum)?")


@dataclass(frozen=True)
class Match:
    field: Field
    meaning: Meaning


def match_variables(
    table: TextTable,
    numbers: dict[Field, Numbers],
    vendor: Vendor,
    options: ReadOptions,
    times: Ints,
) -> tuple[dict[str, Match], dict[str, str]]:
    """The column of each standard or stated variable, and a note on each doubtful choice."""
    meanings = {
        field: _meaning(field, found, vendor)
        for field, found in numbers.items()
        if not found.mostly_text
    }
    if vendor is UNKNOWN_VENDOR:
        meanings |= _tidy_meanings(meanings)
    meanings |= _filled_meanings(table)
    matches = {}
    for variable, name in options.columns.items():
        if name and variable != "timestamp":
            field = table.named(name)
            matches[variable] = _stated(variable, field, numbers[field], meanings.pop(field, None))
    rivals: dict[str, list[Match]] = defaultdict(list)
    windows: list[Match] = []
    for field, found in meanings.items():
        if found and found.variable not in options.columns:
            overlaps = _overlaps(found, times, numbers[field])
            (windows if overlaps else rivals[found.variable]).append(Match(field, found))
    notes = {
        m.meaning.variable: _window_note(m) for m in windows if m.meaning.variable not in rivals
    }
    for variable, candidates in rivals.items():
        choice, note = _choose(variable, candidates, vendor)
        matches |= {variable: choice} if choice else {}
        notes |= {variable: note} if note else {}
    return matches, notes


def _meaning(field: Field, numbers: Numbers, vendor: Vendor) -> Meaning | None:
    unit = field.unit or numbers.unit
    if decoded := vendor.decode(field.name):
        variable, usual_unit, place = decoded
        units = (find_unit(unit), unit_in_name(field.name), find_unit(usual_unit))
        fitting = next((found for found in units if found in units_of(variable)), None)
        # The codes of one variable are the same weather, so an empty column gives way to the next.
        empty = np.isnan(numbers.values) | np.isin(numbers.values, SENTINELS + PERHAPS_SENTINELS)
        place += 20 if empty.all() else 0
        found: Meaning | None = Meaning(variable, fitting, _CERTAIN + place)
    elif vendor.only_codes or is_other_sensor(field.description):
        return None
    else:
        found = _by_words(field, unit)
    if found and found.unit is None and found.variable in vendor.units:
        return replace(found, unit=find_unit(vendor.units[found.variable]))
    return found


def _by_words(field: Field, unit: str) -> Meaning | None:
    """A description says more than a name, unless it has too few of the words that we know."""
    described = meaning(field.description, unit) if field.description else None
    if described and described.sure:
        return described
    return None if _CF_NAME.fullmatch(field.description) else meaning(field.name, unit) or described


def _filled_meanings(table: TextTable) -> dict[Field, Meaning]:
    """What `fill` wrote, each with its flag, comes before the columns that it carried along."""
    filled = {}
    for field, after in pairwise(table.fields):
        if field.name in STANDARD and after.name == f"{field.name}_flag":
            unit = find_unit(field.unit) if field.unit else units_of(field.name)[0]
            fitting = unit if unit in units_of(field.name) else None
            filled[field] = Meaning(field.name, fitting, 2 * _CERTAIN)
    return filled


def _tidy_meanings(meanings: dict[Field, Meaning | None]) -> dict[Field, Meaning]:
    """A standard name, such as air_temp, implies the standard unit.

    "Rain" and "Pressure" are plain words too, so they do only if no column has a vendor's name.
    """
    ours = {f: _BY_BARE_NAME[bare(f.name)] for f in meanings if bare(f.name) in _BY_BARE_NAME}
    others = {found.variable for found in meanings.values() if found} - set(ours.values())
    tidy = {}
    for field, variable in ours.items():
        unit = find_unit(field.unit) or (found.unit if (found := meanings[field]) else None)
        implied = not others or ("_" in variable and field.name == variable)
        if unit is None and implied and not field.unit:
            unit = units_of(variable)[0]
        if implied and (unit is None or unit in units_of(variable)):
            tidy[field] = Meaning(variable, unit, _CERTAIN)
    return tidy


def _stated(variable: str, field: Field, numbers: Numbers, found: Meaning | None) -> Match:
    if numbers.mostly_text:
        example = field.cells[int(numbers.unreadable.argmax())]
        raise InputError(f'column "{field.name}" holds text, such as "{example}", not {variable}')
    if found and found.variable == variable:
        return Match(field, found)
    units = [find_unit(field.unit or numbers.unit), found and found.unit, unit_in_name(field.name)]
    fitting = [unit for unit in units if variable in STANDARD and unit in units_of(variable)]
    return Match(field, Meaning(variable, next(iter(fitting), None), _CERTAIN))


def _overlaps(found: Meaning, times: Ints, numbers: Numbers) -> bool:
    """Whether each value covers a longer time than lies between the values.

    The last hour's rain, logged every few minutes, would be counted many times, and a month's
    highest temperature is no hour's. A running total of rain is another matter: it can be undone.
    """
    if found.variable == "rain":
        matters = found.period_s and found.tags.isdisjoint({"daily", "weekly", "monthly", "yearly"})
    else:
        matters = found.period_s > DAY_S
    return (
        bool(matters)
        and timing.median_step(times[np.isfinite(numbers.values)]) < 0.9 * found.period_s
    )


def _window_note(match: Match) -> str:
    variable, name = match.meaning.variable, match.field.name.strip()
    return (
        f'no {variable} was recognised: each value of "{name}" seems to cover '
        f"{format_duration(match.meaning.period_s)}, so they overlap; if each covers one step, "
        f"say so with {how_to_state('columns', name, variable)}"
    )


def _choose(variable: str, candidates: list[Match], vendor: Vendor) -> tuple[Match | None, str]:
    sure = [match for match in candidates if match.meaning.sure]
    least = min(match.meaning.doubt for match in sure or candidates)
    best = [match for match in sure or candidates if match.meaning.doubt == least]
    names = " and ".join(f'"{match.field.name.strip()}"' for match in best)
    advice = how_to_state("columns", best[-1].field.name.strip(), variable)
    setting, shown = (
        f"columns.{variable}",
        {m.field.name.strip(): m.field.first_values for m in best},
    )
    if len(best) == 1:
        unsure = f"if {names} is {variable}, say so with {advice}"
        return (best[0], "") if sure else (None, Doubt.of(unsure, setting, shown))
    units = [match.meaning.unit for match in best]
    if sure and None not in units and len(set(units)) == len(best):  # One reading in two units.
        return best[next(units.index(unit) for unit in units_of(variable) if unit in units)], ""
    first = [match for match in best if match.meaning.number == 1]
    if sure and len(first) == 1 and vendor is not UNKNOWN_VENDOR:
        taken = f"{variable} is the first of {names}; for another, use {advice}"
        return first[0], Doubt.of(taken, setting, shown)
    tie = f"columns {names} are equally likely to be {variable}; choose one with {advice}"
    if variable in _ESSENTIAL and sure:
        raise InputError(tie, setting=setting, candidates=shown)
    return None, Doubt.of(tie, setting, shown)
