"""The hash of an installed plug-in's source, so that an edited one never keeps its old results.

It covers the entry's module, its factories' modules, and all that those import from the plug-in's
own code. So a model keeps its results when another module of the same package is edited.
"""

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.metadata import EntryPoint
from importlib.util import find_spec, resolve_name
from pathlib import Path

from gapfarm.models.entry import Entry, hash_of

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
