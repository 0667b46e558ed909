"""What a user can state about a station file, on the command line or in a sweep file."""

import re
from collections.abc import Collection
from datetime import timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, field_validator

from gapfarm.data.site import Site
from gapfarm.data.variables import kind_of
from gapfarm.errors import unknown
from gapfarm.wording import argument, either

DateOrder = Literal["dmy", "mdy", "ymd"]

_OFFSET = re.compile(r"(?:UTC|GMT|Z)?\s*(?:([+-])(0?\d|1[0-4])(?::?([0-5]\d))?)?", re.IGNORECASE)


class ReadOptions(BaseModel):
    """Whatever is left out is worked out from the file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    columns: dict[str, str] = {}
    """The column that holds a variable, or the `timestamp`."""
    units: dict[str, str] = {}
    time_zone: str | None = None
    date_order: DateOrder | None = None
    station: str | None = None
    """Picks one station of a table that holds several."""
    site: Annotated[Site, PlainValidator(Site.of), PlainSerializer(str)] | None = None
    """Where the station is."""

    def overrules(self, option: str, variable: str | None = None) -> bool:
        """Whether an option holds even against what the file itself states."""
        return True

    def as_defaults(self, own: "ReadOptions | None" = None, *, firm: bool = True) -> "ReadOptions":
        """For one of several files: each option holds only where the file leaves it open.

        The file's `own` options take their place, and overrule the file if they are `firm`.
        """
        stated = own.model_dump(exclude_defaults=True) if own else {}
        merged = self.model_dump() | stated
        merged |= {key: getattr(self, key) | stated.get(key, {}) for key in ("columns", "units")}
        return _Defaults(**merged, firm=stated if firm else {})

    def for_each_depth(self, variables: Collection[str]) -> "ReadOptions":
        """A unit for soil_temp holds for all such probes among these, unless one has its own."""
        kinds = {name: kind_of(name) for name in variables if kind_of(name) in self.units}
        units = {name: self.units[kind] for name, kind in kinds.items()}
        others = {n: unit for n, unit in self.units.items() if n not in kinds.values()}
        return self.model_copy(update={"units": units | others})

    def shared(self) -> "ReadOptions":
        """What also holds for a neighbour's file. Its columns, units and site are its own."""
        return _Defaults(time_zone=self.time_zone, date_order=self.date_order)

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        if name is not None:
            find_zone(name)
        return name

    @field_validator("date_order", mode="before")
    @classmethod
    def _any_case(cls, order: object) -> object:
        return order.lower() if isinstance(order, str) else order


class _Defaults(ReadOptions):
    """They may have been given with another file in mind."""

    firm: dict[str, Any] = Field(default={}, exclude=True)
    """Those that were given for this very file."""

    def overrules(self, option: str, variable: str | None = None) -> bool:
        if option not in self.firm or variable is None:
            return option in self.firm
        return variable in self.firm[option] or kind_of(variable) in self.firm[option]


@lru_cache
def find_zone(name: str) -> tzinfo:
    """The zone for a name such as "America/Bogota", "UTC" or "UTC-05:00"."""
    if name.strip() and (match := _OFFSET.fullmatch(name.strip())):
        offset = timedelta(hours=int(match[2] or 0), minutes=int(match[3] or 0))
        return timezone(-offset if match[1] == "-" else offset)
    known = {zone.casefold(): zone for zone in available_timezones()}
    if name.casefold() not in known:
        raise ValueError(unknown("time zone", name, known.values()))
    return ZoneInfo(known[name.casefold()])


class Doubt(str):
    """Words about what the reader cannot settle alone, which keep the candidates as data.

    So the page can offer them for choosing. To all else, it is a note like any other.
    """

    setting: str
    """As for `InputError`, such as "date_order" or "columns.rain"."""
    candidates: dict[str, str]
    """Each value that the setting could take, with what would then be read."""

    @classmethod
    def of(cls, words: str, setting: str, candidates: dict[str, str]) -> "Doubt":
        doubt = cls(words)
        doubt.setting, doubt.candidates = setting, candidates
        return doubt


def how_to_state(field: str, value: str, variable: str | None = None) -> str:
    """How to set a field of `ReadOptions`, for the end of a message."""
    if variable is None:
        python, flag = f'"{value}"', f"--{field.replace('_', '-')} {value}"
        toml = python
    else:
        pair = f"{variable}={value}" if value.isalnum() else f'"{variable}={value}"'
        python, flag = f'{{"{variable}": "{value}"}}', f"--{field[:-1]} {pair}"
        toml = f'{{ {variable} = "{value}" }}'
    detail = (
        f" for {variable}"
        if variable
        else f" set to {value}"
        if field in ("time_zone", "site")
        else ""
    )
    in_file = f"(in a sweep file, {field} = {toml})"
    return either(
        python=f"{field}={python} {in_file}",
        command_line=f"{flag} {in_file}",
        page=f"{argument(field)}{detail}, under “Correct the reading”",
    )
