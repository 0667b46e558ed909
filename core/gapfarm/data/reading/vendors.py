"""What the words of a header cannot tell. The vendors themselves are listed in `vendors.toml`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files
from typing import Literal

import tomli

from gapfarm.data.options import DateOrder
from gapfarm.data.reading.table import TextTable, fold

RainTotal = Literal["step", "running", "since_routine_report"]


@dataclass(frozen=True)
class Vendor:
    """The maker of a logger, or a portal. Every pattern is for text as `fold` leaves it."""

    name: str
    signature: str
    """A pattern for the table's outline, whose first line has each column name between bars.

    A line such as `tmp=+0162,1` follows for each of a few cells of each column.
    """
    codes: Mapping[str, str] = field(default_factory=dict)
    """Each variable's columns, the best first: patterns without spaces, and perhaps `:unit`."""
    only_codes: bool = False
    """Its other column names would mislead if they were read as words."""
    units: Mapping[str, str] = field(default_factory=dict)
    """Each variable's unit where neither the file nor the code states one."""
    units_if: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For a vendor with several editions, the `units` of the first pattern that the outline has."""
    utc: bool = False
    stamp: str | None = None
    """A pattern for the name of the time column, where there are several."""
    date_orders: Sequence[DateOrder] = ("dmy", "mdy", "ymd")
    sentinels: Sequence[float] = ()
    """Numbers that mean "missing" in the columns that are not standard variables."""
    trace: float | None = None
    """The number that means "a trace of rain"."""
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
                if re.fullmatch(code, fold(name).replace(" ", "")):
                    return variable, unit, place
        return None


UNKNOWN_VENDOR = Vendor("", "")


@cache
def known_vendors() -> tuple[Vendor, ...]:
    rows = tomli.loads((files(__package__) / "vendors.toml").read_text(encoding="utf-8"))
    return tuple(Vendor(name, **row) for name, row in rows.items())


def recognise(table: TextTable) -> Vendor:
    names = [fold(column.name) for column in table.fields]
    cells = [
        f"{name[:40]}={text[:40].lower()}"
        for name, column in zip(names, table.fields, strict=True)
        for text in column.cells.texts[:20].to_pylist()
    ]
    outline = "\n".join([f"|{'|'.join(names)}|", *cells])
    for vendor in known_vendors():
        if re.search(vendor.signature, outline, re.MULTILINE):
            editions = (
                u for p, u in vendor.units_if.items() if re.search(p, outline, re.MULTILINE)
            )
            return replace(vendor, units=next(editions, vendor.units))
    return UNKNOWN_VENDOR
