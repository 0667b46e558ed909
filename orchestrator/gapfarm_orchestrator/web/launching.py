"""Turns uploaded files and the launch form into a sweep file.

The form's fields are the only keys that a browser can set. None of them holds a path, as
`stations`, `reference`, `marks`, `start_from` and some models' parameters do.
"""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import tomli_w

from gapfarm.data.summary import Summary
from gapfarm.errors import InputError
from gapfarm.wording import storable
from gapfarm_orchestrator.api.farm import Farm
from gapfarm_orchestrator.api.stations import loader_for_each
from gapfarm_orchestrator.api.sweep import Sweep
from gapfarm_orchestrator.report.figures.flagged import draw_flagged
from gapfarm_orchestrator.sweeps.forecast import Forecast
from gapfarm_orchestrator.web.drawn import Picture
from gapfarm_orchestrator.web.uploads import station_files

Fields: TypeAlias = tuple[tuple[str, str], ...]

READING = ("time_zone", "date_order", "columns", "units", "joined")
GAPS = {
    "": ("The preset's, or cells and a week", None),
    "faults": ("Field faults, 5% of the record", {"pattern": "faults", "rate": 0.05}),
    "outages": ("Outages of days, 10%", {"pattern": "outages", "rate": 0.1}),
    "cells": ("Single cells, 10%", {"pattern": "cells", "rate": 0.1}),
    "history": ("Gaps like the station's own, 10%", {"pattern": "history", "rate": 0.1}),
}
_MOST = {"repeats": 50, "epochs": 10_000}
"""An estimate holds the planning lock, for longer the more jobs there are."""
_MOST_DRAWN = 12


@dataclass(frozen=True)
class Inspection:
    summary: Summary
    picture: Picture | None


def fields_of(given: Iterable[tuple[str, Any]]) -> Fields:
    return tuple((key, text) for key, value in given if (text := storable(str(value)).strip()))


def inspect_all(_: Farm, folder: Path, fields: Fields) -> dict[str, Inspection]:
    """The stations as the sweep will read them, each checked against the others."""
    given = dict(fields)
    found: dict[str, Inspection] = {}
    with _hiding(folder):
        loader = loader_for_each(station_files(folder), given.get("joined"), _reading(given))
        for name, record in loader.load().items():
            picture = None
            if len(found) < _MOST_DRAWN:
                draw_flagged(record, name, plot := folder / ".plot.png")
                picture = Picture(f"The readings of {name}", "", "png", plot.read_bytes())
            found[name] = Inspection(Summary.of(record), picture)
    return found


def estimate(farm: Farm, folder: Path, fields: Fields) -> Forecast:
    with _sweep_file(farm, folder, fields) as path:
        return farm.dry_run(path)


def submit(farm: Farm, folder: Path, fields: Fields) -> Sweep:
    with _sweep_file(farm, folder, fields) as path:
        return farm.submit(path)


@contextmanager
def _sweep_file(farm: Farm, folder: Path, fields: Fields) -> Iterator[Path]:
    keys = _keys(folder, fields)
    if keys["name"] in farm.sweep_names():
        raise InputError(f'a sweep is called "{keys["name"]}" already; choose another name')
    path = folder / f".{secrets.token_hex(4)}.toml"
    path.write_text(tomli_w.dumps(keys), encoding="utf-8")
    try:
        with _hiding(folder), _hiding(f"{path}: "):
            yield path
    finally:
        path.unlink(missing_ok=True)


def _keys(folder: Path, fields: Fields) -> dict[str, Any]:
    given, files = dict(fields), [path.name for path in station_files(folder)]
    keys: dict[str, Any] = {
        "name": given.get("name", ""),
        "stations": [{"files": files, "name": given["joined"]}] if "joined" in given else files,
        **{key: given[key] for key in ("preset", "span", "hardware") if key in given},
        **{key: key in given for key in ("neighbours", "deployed")},
        **_reading(given),
    }
    for key in ("models", "variables"):
        if chosen := [text for name, text in fields if name == key]:
            keys[key] = chosen
    if not keys.keys() & {"models", "preset"}:
        raise InputError("choose some models, or a preset")
    for key in _MOST.keys() & given.keys():
        if not (len(text := given[key]) < 9 and text.isdecimal() and 1 <= int(text) <= _MOST[key]):
            raise InputError(f"{key} runs from 1 to {_MOST[key]:,} here")
        keys[key] = int(text)
    if gaps := GAPS.get(given.get("gaps", ""), GAPS[""])[1]:
        keys["gaps"] = [gaps]
    return keys | {key: {} for key in ("race", "tune") if key in given}


def _reading(given: dict[str, str]) -> dict[str, Any]:
    options: dict[str, Any] = {k: given[k] for k in ("time_zone", "date_order") if k in given}
    for key in {"columns", "units"} & given.keys():
        pairs = [item.partition("=") for item in given[key].split(",") if item.strip()]
        if not all(equals for _, equals, _ in pairs):
            raise InputError(f"{key}: write each as VARIABLE=VALUE, with commas between them")
        options[key] = {variable.strip(): value.strip() for variable, _, value in pairs}
    return options


@contextmanager
def _hiding(place: Path | str) -> Iterator[None]:
    """A message calls a file by its name, since its folder means nothing to whoever sent it."""
    try:
        yield
    except InputError as error:
        hidden = str(place / "_")[:-1] if isinstance(place, Path) else place
        raise InputError(str(error).replace(hidden, "")) from None
