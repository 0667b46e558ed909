"""Turns uploaded files and the launch form into a sweep file.

The form's fields are the only keys that a browser can set. None of them holds a path, as
`stations`, `reference`, `marks`, `start_from` and some models' parameters do.
"""

import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import tomli_w

from gapfarm.data.loading import Loader
from gapfarm.errors import InputError
from gapfarm.models import catalogue
from gapfarm.models.own.file import is_file_name
from gapfarm.wording import argument, storable
from gapfarm_orchestrator.api.farm import Farm
from gapfarm_orchestrator.api.sweep import Sweep
from gapfarm_orchestrator.api.values import Forecast
from gapfarm_orchestrator.web.stations import Selection, StationFiles, hiding

Fields: TypeAlias = tuple[tuple[str, str], ...]

GAPS = {
    "": ("Like the station's own, or the preset's", None),
    "faults": ("Field faults, 5% of the record", {"pattern": "faults", "rate": 0.05}),
    "outages": ("Outages of days, 10%", {"pattern": "outages", "rate": 0.1}),
    "cells": ("Single cells, 10%", {"pattern": "cells", "rate": 0.1}),
    "blocks": ("Single cells, and a week in each variable", {"pattern": "blocks"}),
    "history": ("The station's past gaps, cut to 10%", {"pattern": "history", "rate": 0.1}),
}
_MOST = {"repeats": 50, "epochs": 10_000}
"""An estimate holds the planning lock, for longer the more jobs there are."""
_KEYS = (
    *("preset", "gaps", "repeats", "span", "epochs", "hardware", "variables", "models"),
    *("race", "tune", "neighbours", "deployed"),
)
"""The fields that have the name of a sweep's key."""


def with_defaults(given: Iterable[tuple[str, str]]) -> Fields:
    """A form that has not been touched races the whole catalogue.

    The form sends `ticked` with its boxes, so that it can be told from one with none ticked.
    """
    fields = tuple(given)
    if any(key in ("ticked", "models") for key, _ in fields):
        return fields
    keys = dict(fields)
    entries = map(catalogue.entry, catalogue.expand("all"))
    models = [("models", entry.name) for entry in entries if not entry.needs_neighbours]
    race = [] if keys.get("preset") else [("race", "on")]
    return (*fields, *models, *race)


def fields_of(given: Iterable[tuple[str, str]]) -> Fields:
    """Those that decide the sweep's jobs. Under a preset, ticked models run only `instead`."""
    fields = tuple((key, text) for key, value in given if (text := storable(value).strip()))
    keys = dict(fields)
    unused = () if "preset" not in keys or "instead" in keys else ("models",)
    return tuple(field for field in with_defaults(fields) if field[0] in {*_KEYS} - {*unused})


def estimate(farm: Farm, selection: Selection, fields: Fields) -> Forecast:
    """Under a name that no sweep has, since the name changes nothing of it."""
    with _sweep_file(selection, fields, secrets.token_hex(8)) as path:
        return farm.dry_run(path)


def submit(farm: Farm, selection: Selection, fields: Fields, name: str) -> Sweep:
    if name in farm.sweep_names():
        raise InputError(f'a sweep is called "{name}" already; choose another name', setting="name")
    with _sweep_file(selection, fields, name) as path:
        return farm.submit(path)


@contextmanager
def _sweep_file(selection: Selection, fields: Fields, name: str) -> Iterator[Path]:
    path = selection.folder / f".{secrets.token_hex(4)}.toml"
    try:
        with hiding(selection.folder):
            keys = {"name": name, **_keys(selection, fields)}
            path.write_text(tomli_w.dumps(keys), encoding="utf-8")
            yield path
    except InputError as error:
        raise _of_the_form(str(error).removeprefix(f"{path.name}: ")) from None
    finally:
        path.unlink(missing_ok=True)


def _of_the_form(message: str) -> InputError:
    """A mistake in a sweep file begins with its key, as "models[2]: …". Here that is a field."""
    place = re.match(r"(\w+)(\[\d+\])?[\w.]*: ", message)
    if place and place[1] in ("name", *_KEYS):
        return InputError(f"{argument(place[1])}: {message[place.end() :]}", setting=place[1])
    return InputError(message[place.end() :] if place and place[1] == "stations" else message)


def _keys(selection: Selection, fields: Fields) -> dict[str, Any]:
    given = dict(fields)
    keys: dict[str, Any] = {
        "stations": list(map(_source, selection.stations)),
        "reference": [upload.path.name for upload in selection.reference],
        **{key: given[key] for key in ("preset", "span", "hardware") if key in given},
        **{key: key in given for key in ("neighbours", "deployed")},
    }
    for key in ("models", "variables"):
        if chosen := [text for name, text in fields if name == key]:
            keys[key] = chosen
    if any(map(is_file_name, keys.get("models", ()))):
        raise InputError("models: the page takes no code; submit a model file with `gapfarm run`")
    if not keys.keys() & {"models", "preset"}:
        raise InputError("choose some models, or a preset")
    for key in _MOST.keys() & given.keys():
        if not (len(text := given[key]) < 9 and text.isdecimal() and 1 <= int(text) <= _MOST[key]):
            raise InputError(f"{key}: write a whole number from 1 to {_MOST[key]:,}")
        keys[key] = int(text)
    if gaps := GAPS.get(given.get("gaps", ""), GAPS[""])[1]:
        keys["gaps"] = [gaps]
    return keys | {key: {} for key in ("race", "tune") if key in given}


def _source(files: StationFiles) -> dict[str, Any]:
    """An entry of `stations`. A name makes one station of its files."""
    source = {"files": [path.name for path in files.paths], **files.reading}
    station = files.station(may_be_several=True)
    if station.name or not station.may_be_several:
        source["name"] = Loader([station]).name_of(station)
    return source
