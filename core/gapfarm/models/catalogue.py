"""Every model that a sweep can name: the built-in ones and the plug-ins. It imports no torch."""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec, resolve_name
from operator import attrgetter
from pathlib import Path
from typing import get_args

from gapfarm.errors import InputError, unknown
from gapfarm.models import chronos, cross_station, stationfill
from gapfarm.models.entry import Entry, Operation, Runtime, hash_of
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


# The hash of an installed plug-in's source, so that an edited one never keeps its old results.
#
# It covers the entry's module, its factories' modules, and all that those import from the plug-in's
# own code. So a model keeps its results when another module of the same package is edited.

_OURS = ("gapfarm", "gapfarm_mcdm", "gapfarm_orchestrator", "gapfarm_worker")
_SHARED_FOLDERS = ("site-packages", "dist-packages")


def source_files(point: EntryPoint, model: Entry) -> dict[str, Path]:
    """By the name of each module. Nothing is imported that the entry has not imported itself."""
    factories = [getattr(each, "func", each) for each in (model.factory, model.fill_factory)]
    waiting = [point.module, *(str(getattr(each, "__module__", "")) for each in factories)]
    roots = _roots(point)
    found: dict[str, Path] = {}
    while waiting:
        name = waiting.pop()
        if name not in found and (path := _file_of(name, roots)):
            found[name] = path
            waiting += [name.rpartition(".")[0], *_imports(name, path)]
    return found


def source_hash(files: dict[str, Path]) -> str:
    """The same on any system, wherever the package lies."""
    texts = [_text(path) for _, path in sorted(files.items())]
    return hash_of("\0".join(texts))


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:  # It has been removed since it was imported.
        return ""


def _roots(point: EntryPoint) -> dict[str, Path]:
    """The folder that holds each of the plug-in's own top-level packages and modules."""
    top = point.module.partition(".")[0]
    spec = find_spec(top)
    if not (place := spec and next(iter(spec.submodule_search_locations or ()), spec.origin)):
        return {}
    folder = Path(place).parent
    listed = {file.parts[0].removesuffix(".py") for file in (point.dist and point.dist.files) or ()}
    if top not in listed and folder.name not in _SHARED_FOLDERS:  # installed in editable mode
        listed = {path.stem for path in folder.iterdir()}
    return dict.fromkeys({top, *listed}.difference(_OURS), folder)


def _file_of(module: str, roots: dict[str, Path]) -> Path | None:
    if not (folder := roots.get(module.partition(".")[0])):
        return None
    place = folder.joinpath(*module.split("."))
    candidates = (place / "__init__.py", place.with_name(f"{place.name}.py"))
    return next(filter(Path.is_file, candidates), None)


def _imports(module: str, path: Path) -> Iterator[str]:
    """Every name that may be a module which it imports, inside functions too."""
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    nodes: Iterable[ast.AST] = ()
    with suppress(SyntaxError, ValueError):  # Its jobs will say so.
        nodes = ast.walk(ast.parse(_text(path)))
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{each.name}" for each in node.names))
