"""What the words of a header cannot tell. The vendors themselves are listed in `vendors.toml`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from importlib.resources import files
from typing import Literal

import tomli

from gapfarm.data.read_options import DateOrder
from gapfarm.data.reading.table import TextTable, fold

RainTotal = Literal["step", "running", "since_routine_report"]


@dataclass(frozen=True)
class Vendor:
    """The maker of a logger, or a portal.

    A pattern for a column's name must match the whole of one of its `spellings`.
    """

    name: str
    signature: str
    """Patterns, each of which must match a line of the table's outline.

    The outline has a line for each column's name, and lines such as `tmp=+0162,1` for a few cells.
    """
    codes: Mapping[str, str] = field(default_factory=dict)
    """Each variable's columns, the best first, as patterns with perhaps `:unit`."""
    only_codes: bool = False
    """Its other column names would mislead if they were read as words."""
    lacks: Sequence[str] = ()
    """Variables that it has a column named like, but does not measure."""
    units: Mapping[str, str] = field(default_factory=dict)
    """Each variable's unit where neither the file nor the code states one."""
    units_if: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The `units` of the first of these patterns that the outline has."""
    editions: Mapping[str, str] = field(default_factory=dict)
    """The sets of units that the vendor offers, each under a name. The values choose among them."""
    edition_if: Mapping[str, str] = field(default_factory=dict)
    """Patterns, the surest first, each with the edition that it shows if the outline has it."""
    edition: str = ""
    """The one that such a pattern has shown."""
    default_edition: str = ""
    units_are_settings: bool = False
    """Its owner chooses each unit, and its files state none, so only the user can say."""
    utc: bool = False
    stamp: str | None = None
    """A pattern for the name of the time column, where there are several."""
    averages: str | None = None
    """A pattern for the columns whose values cover the step that ends at their stamp."""
    date_orders: Sequence[DateOrder] = ("dmy", "mdy", "ymd")
    sentinels: Sequence[float] = ()
    """Numbers that mean "missing" in the columns that are not standard variables."""
    trace: float | None = None
    """The number that means "a trace of rain"."""
    north_is_360: bool = False
    """It keeps a direction of 0 for a wind too light or too changeable to have one."""
    rain: RainTotal = "step"
    packed: Mapping[str, str] = field(default_factory=dict)
    """For columns whose cells hold several things, a pattern with a named group for each.

    Group `value` keeps the column's name X, group `flag` becomes F_X, and groups `speed` and
    `speed_flag`, say, become "X speed" and "F_X speed".
    """
    rejected: str | None = None
    """A pattern for the cells of column F_X that reject the value in column X."""

    def decode(self, name: str) -> tuple[str, str, int] | None:
        """A column's variable, its unit, and its place in the order of preference."""
        for variable, entries in self.codes.items():
            for place, entry in enumerate(entries.split()):
                code, _, unit = entry.partition(":")
                if is_named(name, code):
                    return variable, unit, place
        return None


UNKNOWN_VENDOR = Vendor("", "")
_OUR_FLAGS = "^(observed|filled|provisional)$"


@lru_cache(maxsize=4096)
def spellings(name: str) -> tuple[str, str]:
    """A name in lower case and without accents: with underscores for its spaces, and with none."""
    return fold(name).replace(" ", "_"), fold(name).replace(" ", "")


def is_named(name: str, pattern: str) -> bool:
    return any(re.fullmatch(pattern, spelling) for spelling in spellings(name))


@cache
def known_vendors() -> tuple[Vendor, ...]:
    rows = tomli.loads((files(__package__) / "vendors.toml").read_text(encoding="utf-8"))
    return tuple(Vendor(name, **row) for name, row in rows.items())


def recognise(table: TextTable) -> Vendor:
    lines = []
    for column in table.fields:
        names = spellings(column.name[:100])
        cells = column.cells.texts[:20].to_pylist()
        lines += [*names, *(f"{names[-1]}={text[:40].lower()}" for text in cells)]
    outline = "\n".join(lines)
    for vendor in () if _is_filled(table) else known_vendors():
        if all(re.search(f"(?m)^({sign})$", outline) for sign in vendor.signature.split()):
            units = [u for sign, u in vendor.units_if.items() if re.search(f"(?m){sign}", outline)]
            shown = [
                e for sign, e in vendor.edition_if.items() if re.search(f"(?m){sign}", outline)
            ]
            return replace(
                vendor, units=next(iter(units), vendor.units), edition=next(iter(shown), "")
            )
    return UNKNOWN_VENDOR


def _is_filled(table: TextTable) -> bool:
    """An output of `fill` still has a vendor's other columns, but its own times, units and rain."""
    if len(table.fields) < 3:
        return False
    first, flag = table.fields[1:3]
    return flag.name == f"{first.name}_flag" and bool(flag.cells.matches(_OUR_FLAGS).any())
