"""Points to the columns that might be a main variable for which no column was recognised."""

import re
from collections.abc import Collection

import numpy as np

from gapfarm.arrays import Ints
from gapfarm.data.options import Doubt, how_to_state
from gapfarm.data.reading.names import (
    Meaning,
    bare,
    is_bookkeeping,
    is_other_sensor,
    meaning,
    unit_in_name,
)
from gapfarm.data.reading.numbers import Numbers
from gapfarm.data.reading.plausible import Values, is_direction, possible_units
from gapfarm.data.reading.table import Field, fold
from gapfarm.data.reading.vocabulary import MIGHT_BE
from gapfarm.data.units import find_unit
from gapfarm.data.variables import STANDARD

_MOST_NAMED = 4
_NO_AXIS = re.compile(r"^U $|[xX] ?10+\b")
"""A lone U is the synoptic code for humidity, and the x of "x10" is a factor."""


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
            notes[variable] = _note(variable, likely, unused[likely[0]])
    numeric = [field for field in fields if not unused[field].mostly_text]
    if numeric and not notes and STANDARD.keys().isdisjoint(found):
        advice = how_to_state("columns", numeric[0].name.strip(), "air_temp")
        notes["air_temp"] = (
            "no temperature, humidity, wind or rain was recognised; "
            f"if {_listed(numeric)} is one, name it like {advice}"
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


def _note(variable: str, likely: list[Field], numbers: Numbers) -> str:
    first = likely[0]
    if numbers.mostly_text:
        example = first.cells[int(numbers.unreadable.argmax())][:40]
        return (
            f'no {variable} was read: "{first.name.strip()}" might be it, but holds text such as '
            f'"{example}"; leave only the numbers in it'
        )
    advice = how_to_state("columns", first.name.strip(), variable)
    words = f"no {variable} was recognised; if it is {_listed(likely)}, say so with {advice}"
    return Doubt.of(words, f"columns.{variable}", {f.name.strip(): f.first_values for f in likely})


def _listed(fields: list[Field]) -> str:
    names = " or ".join(f'"{field.name.strip()}"' for field in fields[:_MOST_NAMED])
    return f"{names} or another" if fields[_MOST_NAMED:] else names
