"""Every model that a sweep can name. Reading it imports no torch."""

import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from operator import attrgetter
from pathlib import Path
from typing import get_args

from gapfarm.errors import InputError, unknown
from gapfarm.models import chronos, cross_station, stationfill
from gapfarm.models.entry import Entry, Operation, Runtime
from gapfarm.models.plug_in_source import source_files, source_hash
from gapfarm.models.pypots.entries import EDGE46

BUILT_IN: tuple[Entry, ...] = (*EDGE46, stationfill.ENTRY, *cross_station.ENTRIES, chronos.ENTRY)

PLUG_IN_GROUP = "gapfarm.models"


@dataclass(frozen=True)
class PlugIn:
    """Where a plug-in lies. With this, a job loads its own model without a search for all."""

    module: str
    attribute: str
    files: dict[str, Path]
    """Of all its modules."""

    @cached_property
    def entry(self) -> Entry:
        """As its files are when a job first asks: in its warm-up, and so off the clock."""
        model = attrgetter(self.attribute)(import_module(self.module))
        return replace(model, source_hash=source_hash(self.files))


@dataclass(frozen=True)
class _Catalogue:
    entries: dict[str, Entry]
    broken: dict[str, str]
    plug_ins: dict[str, PlugIn]


def entries() -> dict[str, Entry]:
    return dict(_catalogue().entries)


def entry(name: str, source: str | None = None) -> Entry:
    """With `source`, the model that a file of this stem and text defines. The text is not run."""
    if source is not None:
        from gapfarm.models.own.file import ModelFile  # Other models' jobs need not hold it.

        return ModelFile(name, source).entry
    if name in _BUILT_IN:  # Looking for plug-ins takes longer than a simple model's fit.
        return _BUILT_IN[name]
    catalogue = _catalogue()
    alike = (model for known, model in catalogue.entries.items() if known.lower() == name.lower())
    if found := catalogue.entries.get(name) or next(alike, None):
        return found
    raise InputError(catalogue.broken.get(name) or _unknown(name, catalogue.entries))


def plug_in(name: str) -> PlugIn | None:
    return _catalogue().plug_ins.get(name)


def groups() -> dict[str, list[str]]:
    members: dict[str, list[str]] = defaultdict(list)
    for model in entries().values():
        for group in model.groups:
            members[group].append(model.name)
    return dict(members)


def expand(name: str, also: Iterable[str] = ()) -> list[str]:
    """The model of this name, or the models of this group, in any letter case.

    `also` are the names of a sweep's own files.
    """
    known = groups() | {model: [model] for model in (*entries(), *also)}
    folded = {key.casefold(): models for key, models in known.items()}
    if models := known.get(name) or folded.get(name.strip().casefold()):
        return models
    raise InputError(broken_plug_ins().get(name) or _unknown(name, known))


def _unknown(name: str, known: Iterable[str]) -> str:
    message = unknown("model", name, known)
    return message if message.endswith("?") else f"{message}; a file of your own must end in .py"


def broken_plug_ins() -> dict[str, str]:
    """Why each plug-in that was left out was left out, by the name of its entry point."""
    return dict(_catalogue().broken)


def check_name_is_free(name: str) -> None:
    """Results are told apart by their model's name, so a file may not take that of another."""
    for taken in (*entries(), *groups()):
        if taken.casefold() == name.casefold():
            raise InputError(
                f'a model is named for its file, and the catalogue has "{taken}" already; '
                f"rename the file, to my_{name}.py for instance"
            )


def refresh() -> None:
    """Read again any plug-in that has been edited since this process, such as a notebook, did."""
    known = _catalogue()
    for name, each in known.plug_ins.items():
        if source_hash(each.files) != known.entries[name].source_hash:
            for module in each.files:
                sys.modules.pop(module, None)
            _catalogue.cache_clear()


@cache
def _catalogue() -> _Catalogue:
    found, broken, plug_ins = dict(_BUILT_IN), {}, {}
    for point in sorted(entry_points(group=PLUG_IN_GROUP), key=lambda point: point.name):
        try:
            model = _with_implied_groups(_plug_in(point, found))
            files = source_files(point, model)
            found[point.name] = replace(model, source_hash=source_hash(files))
            plug_ins[point.name] = PlugIn(point.module, point.attr, files)
        except (Exception, SystemExit) as error:  # someone else's code: it may raise anything
            broken[point.name] = (
                f'the model plug-in "{point.name}" ({point.value}) cannot be used: '
                f"{type(error).__name__}: {error}"
            )
    return _Catalogue(found, broken, plug_ins)


def _plug_in(point: EntryPoint, found: dict[str, Entry]) -> Entry:
    if any(point.name in (model.name, *model.groups) for model in found.values()):
        raise ValueError("another model or a group has this name")
    model = point.load()
    if not isinstance(model, Entry):
        raise TypeError(f"expected a gapfarm.models.entry.Entry, not {type(model).__name__}")
    if model.name != point.name:
        raise ValueError(f'its entry is named "{model.name}"; the two names must match')
    if model.runtime not in get_args(Runtime):
        raise ValueError(unknown("runtime", model.runtime, get_args(Runtime)))
    if strange := set(model.operations).difference(get_args(Operation)):
        raise ValueError(unknown("operation", min(strange), get_args(Operation)))
    if "edge46" in (model.family, *model.groups):
        raise ValueError('the group "edge46" holds the published 46 models only')
    return model


def _with_implied_groups(model: Entry) -> Entry:
    implied = () if model.extra else ("all",)
    return replace(model, groups=tuple(dict.fromkeys((*implied, *model.groups, model.family))))


_BUILT_IN = {
    model.name: replace(_with_implied_groups(model), gives_intervals=bool(model.gives_intervals))
    for model in BUILT_IN
}
