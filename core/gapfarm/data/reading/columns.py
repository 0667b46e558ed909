"""Makes a table's numeric columns into a record's, each with its variable and its unit.

Sentinels, the numbers such as -9999 that a file writes for "missing", become gaps.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data import timing
from gapfarm.data.read_options import Doubt, ReadOptions, how_to_state
from gapfarm.data.reading.cells import Numbers, decimal_mark, read_numbers
from gapfarm.data.reading.matching import Match, blank_rain_warning, match_variables, unit_notes
from gapfarm.data.reading.names import (
    Meaning,
    bare,
    is_bookkeeping,
    is_other_sensor,
    meaning,
    own_name,
    unit_in_name,
    written_unit,
)
from gapfarm.data.reading.plausibility import Values, is_direction, possible_units
from gapfarm.data.reading.rain_totals import kind_of_total
from gapfarm.data.reading.table import Field, TextTable, fold
from gapfarm.data.reading.vendors import UNKNOWN_VENDOR, RainTotal, Vendor
from gapfarm.data.reading.vocabulary import CALM, MIGHT_BE, PERHAPS_SENTINELS, SENTINELS, TRACE
from gapfarm.data.record import Column, Flag
from gapfarm.data.units import FRACTION, UNITS, Unit, find_unit, fitting, rain_rate, units_of
from gapfarm.data.variables import SHORTWAVE, STANDARD, in_order
from gapfarm.durations import DAY_S
from gapfarm.errors import InputError
from gapfarm.wording import count

_LIGHT_WIND_M_S = 3.3
"""The top of force 2 on the Beaufort scale."""


@dataclass(frozen=True, eq=False)
class Columns:
    """A table's variables, and the notes on how they were read."""

    by_name: dict[str, Column]
    """The standard variables, and then the other columns."""
    kind_of_rain: Callable[[Column, Ints], RainTotal]
    """Judges values that lie under this file's heading for rain, at these times."""
    notes: list[str]
    if_absent: dict[str, str]
    """A note for each variable that was not found here, unless another file has it."""
    unheeded: tuple[str, ...] = ()
    """What the file states that stood against the options."""


def read_columns(table: TextTable, vendor: Vendor, options: ReadOptions, times: Ints) -> Columns:
    table = _with_unit_columns(table)
    mark = decimal_mark(table)
    numbers = {field: read_numbers(field, mark) for field in table.fields}
    matches, doubts = match_variables(table, numbers, vendor, options, times)
    options = options.for_each_depth(matches)
    own = _own_units(table, matches, numbers, vendor)
    own = {name: unit for name, unit in own.items() if not options.overrules("units", name)}
    unheeded = tuple(
        f"{name} in {own[name].name}"
        for name, text in options.units.items()
        if name in own and fitting(name, find_unit(text)) != own[name]
    )
    units = {name: text for name, text in options.units.items() if name not in own}
    options = options.model_copy(update={"units": units})
    columns, fields = {}, {}
    for name in in_order(matches):
        match = matches[name]
        raw = _with_zeros(name, match.field, numbers[match.field].values)
        if name == "rain" and name not in options.units:
            match, raw = _from_rate(match, raw, times)
        column = _over_its_step(_standard(name, match, raw, vendor, options), match.values)
        columns[name], fields[name] = column, match.field
    unused = {field: found for field, found in numbers.items() if field not in fields.values()}
    unused = {field: found for field, found in unused.items() if not vendor.decode(field.name)}
    if_absent = overlooked(unused, [*matches, *options.columns], times) | doubts
    for name, field in _other_fields(numbers, matches).items():
        if vendor.rejected and name.startswith("F_"):
            continue
        # With no standard variable, `fill` takes every column, and would invent rain for this one.
        if not matches and _if_it_is_rain(field, numbers[field], times):
            continue
        unit = field.unit or numbers[field].unit or written_unit(field.name)
        if name in options.units and (options.overrules("units", name) or not unit):
            unit = options.units[name]
        columns[name] = _other(field, numbers[field], vendor, unit)
        fields[name] = field
    notes = [if_absent.pop(name) for name in doubts if name in matches]
    if vendor.north_is_360 and {"wind_dir", "wind_speed"} <= columns.keys():
        columns["wind_dir"], about_zeros = _without_false_north(
            columns["wind_dir"], columns["wind_speed"]
        )
        notes += about_zeros
    notes += unit_notes({name: each for name, each in matches.items() if name not in options.units})
    for name, field in fields.items():
        if vendor.rejected and (flags := table.find(f"F_{field.name}")):
            columns[name] = columns[name].flagged(
                flags.cells.matches(vendor.rejected), Flag.FAILED_QC
            )
        if len(rows := np.flatnonzero(numbers[field].unreadable)):
            notes.append(
                f'column "{field.name.strip()}": {count(len(rows), "cell")} with no number, such '
                f'as "{field.cells[rows[0]][:40]}" on line {table.lines[rows[0]]}, read as missing'
            )

    def kind_of_rain(column: Column, times: Ints) -> RainTotal:
        return kind_of_total(column, times, matches["rain"].meaning, vendor)

    return Columns(columns, kind_of_rain, notes, if_absent, unheeded)


def _own_units(
    table: TextTable, matches: dict[str, Match], numbers: dict[Field, Numbers], vendor: Vendor
) -> dict[str, Unit]:
    """The units that the file states, or its vendor. A standard name only suggests one."""
    own = {}
    for name, match in matches.items():
        field, words = match.field, meaning(match.field.name)
        written = field.unit or numbers[field].unit or (words and words.unit)
        is_known = vendor.decode(field.name) or name in vendor.units
        is_ours = table.find(f"{field.name}_flag") is not None
        is_stated = written or unit_in_name(field.name) or is_known or is_ours
        if match.meaning.unit and is_stated and not (match.meaning.is_assumed or match.is_shown):
            own[name] = match.meaning.unit
    return own


def _with_zeros(name: str, field: Field, values: Floats) -> Floats:
    """A calm is an observed speed of 0, and a trace is rain too little to measure."""
    if name in ("wind_speed", "wind_gust"):
        words = CALM
    elif re.search("rain|prec|prcp|snow", name, re.IGNORECASE):
        words = TRACE
    else:
        return values
    return np.where(field.cells.matches(f"^({'|'.join(words)})\\.?$"), 0.0, values)


def _without_false_north(direction: Column, speed: Column) -> tuple[Column, list[str]]:
    """A direction of 0 in a light wind means "none". In a calm it does no harm, and stays.

    If the zeros mostly come with a real wind, they are north after all.
    """
    zeros = (direction.raw == 0) & (speed.raw > 0)
    if not zeros.any() or np.median(speed.values[zeros]) > _LIGHT_WIND_M_S:
        return direction, []
    note = (
        f'column "{direction.source.strip()}": {count(int(zeros.sum()), "cell")} with 0, which '
        "there means calm or variable and not north, read as missing"
    )
    flags = np.where(zeros, Flag.MISSING, direction.flags).astype(np.uint8)
    return replace(direction, raw=np.where(zeros, np.nan, direction.raw), flags=flags), [note]


def _from_rate(match: Match, raw: Floats, times: Ints) -> tuple[Match, Floats]:
    """Rain given as a rate, such as mm/day in an hourly file, becomes each step's amount."""
    rate = rain_rate(match.field.unit or written_unit(match.field.name) or "")
    step_s = timing.median_step(times)
    if rate is None or "running" in match.meaning.tags or step_s == np.inf:
        return match, raw
    unit, per_s = rate
    amounts = np.where(
        raw < 0, raw, raw * (step_s / per_s)
    )  # Markers such as -999 stay as they are.
    return replace(match, meaning=replace(match.meaning, unit=unit)), amounts


def _over_its_step(column: Column, values: Values) -> Column:
    """Radiation in kJ/m² a step gets a unit that names the step, such as kJ/m2/h.

    Where the logger kept another pace for a while, those amounts are scaled to the usual step.
    """
    if not (column.conversion and column.conversion.is_energy):
        return column
    raw, present = column.raw.copy(), np.isfinite(column.raw)
    times, rows = np.unique(values.times[present], return_inverse=True)
    if len(times) > timing.SUSTAINED and values.step_s < DAY_S:
        raw[present] *= values.step_s / timing.logging_intervals(times)[rows]
    unit = column.conversion.over(values.step_s)
    return replace(column, source_unit=unit.name, conversion=unit, raw=raw)


def _with_unit_columns(table: TextTable) -> TextTable:
    """A column X_unit that holds one text throughout, as `fill` writes it, gives the unit of X."""
    found = [f for f in table.fields if fold(f.name).endswith("_unit") and len(f.cells.texts) == 1]
    units = {fold(field.name).removesuffix("_unit"): field.cells[0] for field in found}
    fields = (replace(f, unit=units.get(fold(f.name), f.unit)) for f in table.without(found).fields)
    return replace(table, fields=tuple(fields))


def _other_fields(numbers: dict[Field, Numbers], matches: dict[str, Match]) -> dict[str, Field]:
    fields = {name: match.field for name, match in matches.items() if name not in STANDARD}
    used = {match.field for match in matches.values()}
    for field, found in numbers.items():
        name = own_name(field.name)
        if (
            field in used
            or is_bookkeeping(name)
            or found.mostly_text
            or np.isnan(found.values).all()
        ):
            continue
        if name in STANDARD:
            name = f"{field.name.strip()} (unused)"
        fields[field.name if name in fields else name] = field
    return fields


def _column(field: Field, raw: Floats, unit: str | None, conversion: Unit | None) -> Column:
    flags = np.where(np.isnan(raw), Flag.MISSING, Flag.OBSERVED).astype(np.uint8)
    return Column(field.name, unit, conversion, raw, flags)


def _other(field: Field, numbers: Numbers, vendor: Vendor, unit: str | None) -> Column:
    is_angle = find_unit(unit or "") is UNITS["deg"]
    sentinels = [*SENTINELS, *(s for s in vendor.sentinels if s > 360 or not is_angle)]
    raw = _with_zeros(field.name, field, numbers.values)
    raw = np.where(np.isin(raw, sentinels), np.nan, raw)
    return _column(field, np.where(_isolated(raw), np.nan, raw), unit, None)


def _isolated(raw: Floats) -> Bools:
    """The cells that hold a number such as -99 or 999, and lie far beyond all the others."""
    suspect = np.isin(raw, PERHAPS_SENTINELS)
    others = raw[~suspect & np.isfinite(raw)]
    if not len(others):
        return suspect & (raw < 0)
    beyond = np.maximum(others.min() - raw, raw - others.max())
    return suspect & (beyond > np.abs(raw) / 2)


def _standard(name: str, match: Match, raw: Floats, vendor: Vendor, options: ReadOptions) -> Column:
    raw = np.where(np.isin(raw, SENTINELS), np.nan, raw)
    if name == "rain":
        raw = np.where(_traces(raw, vendor), 0.0, raw)
    unit = match.meaning.unit
    if name in options.units:
        unit = stated_unit(name, options.units[name])
    elif name == "wind_dir":
        unit = unit or UNITS["deg"]
    elif name == "rel_humidity":
        readings = raw[np.isfinite(raw) & ~np.isin(raw, PERHAPS_SENTINELS)]
        # No air stays under 1.1% for long, whatever the heading says.
        fraction = (
            len(readings) and np.median(readings) > 0.05 and np.quantile(readings, 0.99) <= 1.1
        )
        unit = FRACTION if fraction else unit or UNITS["%"]
    raw = np.where(_sentinels(name, raw, unit), np.nan, raw)
    return _column(match.field, raw, unit.name if unit else None, unit)


def _traces(rain: Floats, vendor: Vendor) -> Bools:
    """Many services write a trace as the negative of the least amount that they measure."""
    codes = np.unique(rain[(rain < 0) & (rain > -1)])
    is_code = len(codes) == 1 and codes[0] in (-0.1, -0.01)  # Noise has several negative values.
    return np.isin(rain, [*(codes if is_code else []), vendor.trace or np.nan])


def stated_unit(variable: str, text: str) -> Unit | None:
    if text == "unknown":
        return None
    if unit := fitting(variable, find_unit(text)):
        return unit
    choices = ", ".join(unit.name for unit in units_of(variable))
    raise InputError(f'"{text}" is not a unit of {variable}; choose from {choices}')


def _sentinels(name: str, raw: Floats, unit: Unit | None) -> Bools:
    """The cells that hold a number such as 99 or 999 where the variable could not reach it.

    A wind speed of 99 means "missing", but a direction of 99 and a pressure of 999 are readings.
    """
    suspect, variable = np.isin(raw, PERHAPS_SENTINELS), STANDARD[name]
    if not suspect.any():
        return suspect
    far_out = np.abs(raw) > 2 * np.nanmax(np.abs(raw[~suspect]), initial=0)
    if unit is None:
        return suspect & (far_out | (raw < 0))
    if unit.standard == STANDARD[SHORTWAVE].unit:  # 990 and 999 W/m² are an ordinary noon.
        return suspect & ((far_out & (raw > 999)) | (raw < 0))
    values = unit.to_standard(raw)
    high = 900 if variable.accumulates else variable.high + variable.slack
    gale = far_out & (values > 20) & (variable.unit == "m/s")
    if variable.accumulates:  # A running total passes through any number.
        others = values[~suspect & (values > 0.9 * high)]
        for number in np.unique(values[suspect & (values > high)]):
            suspect &= (values != number) | ~(np.abs(others - number) < 0.05 * number).any()
    polar = _isolated(raw) & (values < -50)  # -99 °F is possible, but not out of a mild night.
    return suspect & ((values < variable.low) | (values > high) | gale | polar)


# --- Hints for the user: columns that might be a main variable for which none was recognised.


_MOST_NAMED = 4
_NO_AXIS = re.compile(r"^U $|[xX] ?10+\b|(?<=[rR]ain)[iI]n\b")
"""A lone U is the code for humidity, the x of "x10" a factor, and the end of "rainin" inches."""


def overlooked(unused: dict[Field, Numbers], found: Collection[str], times: Ints) -> dict[str, str]:
    """A note for each main variable that is not among `found`, but that a column might hold."""
    fields = [
        field
        for field, numbers in unused.items()
        if not is_bookkeeping(field.name)
        and not is_other_sensor(_NO_AXIS.sub("", f"{field.name} {field.description}"))
        and (np.isfinite(numbers.values).any() or _nearly_read(field, numbers))
    ]
    notes = {}
    for variable in [variable for variable in MIGHT_BE if variable not in found]:
        named = [f for f in fields if _might_be(variable, f, f.unit or unused[f].unit)]
        if likely := [f for f in named if _can_be(variable, Values(unused[f].values, times))]:
            notes[variable] = _note(variable, likely, unused[likely[0]], times)
    numeric = [field for field in fields if not unused[field].mostly_text]
    if numeric and not notes and STANDARD.keys().isdisjoint(found):
        advice = how_to_state("columns", numeric[0].name.strip(), "air_temp")
        notes["air_temp"] = (
            "no temperature, humidity, wind or rain was recognised; "
            f"if {_listed(numeric)} is one, name it, as with {advice}"
        )
    return notes


def _can_be(variable: str, values: Values) -> bool:
    if variable == "wind_speed" and is_direction(values):
        return False
    return bool(possible_units(Meaning(variable, None, 0), values))


def _nearly_read(field: Field, numbers: Numbers) -> bool:
    """Whether a column of text has a variable's name, or digits as in "1.5 est"."""
    has_digits = re.search(r"\d", "".join(field.cells.sample()))
    return bool(numbers.unreadable.any() and (has_digits or meaning(field.name)))


def _might_be(variable: str, field: Field, unit_text: str) -> bool:
    stems, codes = MIGHT_BE[variable]
    unit = find_unit(unit_text) or unit_in_name(field.name)
    fits = unit is not None and unit.standard == STANDARD[variable].unit
    known = meaning(field.name, unit_text)
    if (unit and not fits) or (known and known.sure and known.variable != variable):
        return False
    code = bare(re.split(r"[(\[]", field.name)[0])
    named = re.search(stems, fold(f"{field.name} {field.description}")) or re.fullmatch(codes, code)
    # Too many things are measured in per cent, or in degrees, for those units alone to tell.
    return bool(named) or (fits and variable not in ("rel_humidity", "wind_dir"))


def _if_it_is_rain(field: Field, numbers: Numbers, times: Ints) -> str | None:
    """The warning about its blanks, for a column that was not recognised but might be rain."""
    if not _might_be("rain", field, field.unit or numbers.unit):
        return None
    offered = Match(field, Meaning("rain", None, 0), Values(numbers.values, times))
    return blank_rain_warning(offered, UNKNOWN_VENDOR)


def _note(variable: str, likely: list[Field], numbers: Numbers, times: Ints) -> str:
    first = likely[0]
    if numbers.mostly_text:
        example = first.cells[int(numbers.unreadable.argmax())][:40]
        return (
            f'no {variable} was read: "{first.name.strip()}" might be it, but holds text such as '
            f'"{example}"; leave only the numbers in it'
        )
    advice = how_to_state("columns", first.name.strip(), variable)
    words = f"no {variable} was recognised; if it is {_listed(likely)}, say so with {advice}"
    if variable == "rain" and (warning := _if_it_is_rain(first, numbers, times)):
        words += f"; but {warning}"
    return Doubt.of(words, f"columns.{variable}", {f.name.strip(): f.first_values for f in likely})


def _listed(fields: list[Field]) -> str:
    names = " or ".join(f'"{field.name.strip()}"' for field in fields[:_MOST_NAMED])
    return f"{names} or another" if fields[_MOST_NAMED:] else names
