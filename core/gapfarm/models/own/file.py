"""Reads a model file, and describes its model as an `Entry`. Nothing here runs the file."""

import ast
import codecs
import json
import pkgutil
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from importlib.machinery import PathFinder
from importlib.util import decode_source
from inspect import signature
from pathlib import Path
from typing import Any, get_args

from gapfarm.errors import InputError, at
from gapfarm.models.entry import Entry, Operation, Runtime, hash_of, on_use
from gapfarm.models.interface import Params
from gapfarm.models.own.syntax import Definition, NotPlain, Syntax
from gapfarm.models.pypots.recipe import Recipe
from gapfarm.models.rules import values_suit
from gapfarm.models.spaces import TRAINING

SUFFIX = ".py"
KINDS = ("fill", "estimator", "Network", "ENTRY")
MAX_BYTES = 100_000
"""Each job carries the text."""
FAMILY = "own"

SHAPE_NAMES = {
    "n_steps": ("n_steps", "steps", "window", "seq_len"),
    "n_features": ("n_features", "features", "n_columns", "columns", "n_channels", "channels"),
}
"""What a network's constructor may call the two sizes of a window."""
OF_TRAINING: Params = {"epochs": 1, "batch_size": 1, "learning_rate": 1e-3, "gap_training": 0.0}
"""What the training loop takes, each with a value of the right kind."""

_PUBLIC_IN_SKLEARN = re.compile(r"sklearn\.[a-z][a-z_]*\.[A-Z]\w*")
_OPERATIONS: dict[Operation, str] = {
    "convolution": r"[Cc]onv(Transpose)?\dd",
    "LSTM": r"\.(LSTM|GRU|RNN)\(",
    "FFT": r"\.fft\.",
    "Cholesky": r"\.cholesky",
    "least squares": r"\.lstsq",
}
"""How each shows in a network's text. If a GPU cannot do it, the failure is the worker's."""
_NEVER_SEARCHED = ("seed", "random_state", "n_jobs", "verbose")
_STATED_FIELDS: dict[str, Any] = {
    **dict.fromkeys(("family", "runtime"), str),
    **dict.fromkeys(("revision", "min_window_steps"), int),
    **dict.fromkeys(("params", "space", "further_space", "warm_up"), dict),
    **dict.fromkeys(("promising", "operations", "optional"), tuple | list | frozenset),
    **dict.fromkeys(("checkpoints", "uses_gpu", "transfers", "needs_neighbours", "refits"), bool),
    **{"gives_intervals": bool | None, "cost": int | float, "caveat": str | None},
}
"""The fields of an `ENTRY` that a sweep is planned from, with the type of each."""


def is_file_name(name: str) -> bool:
    """Whether a model is named by the path of its file."""
    return name.strip().lower().endswith(SUFFIX)


@dataclass(frozen=True)
class ModelFile:
    """What travels of a model file."""

    name: str
    """The file's stem."""
    source: str
    """With no byte-order mark, plain line ends and one at its end, whatever editor saved it."""

    @classmethod
    def read(cls, path: Path) -> "ModelFile":
        """Raises unless the file defines a model, and needs no other file of the user's."""
        with at(path):
            found = cls(path.stem, _text_of(path))
        found.entry  # noqa: B018
        _check_stands_alone(found.syntax, path)
        return found

    @property
    def file_name(self) -> str:
        return self.name + SUFFIX

    @cached_property
    def syntax(self) -> Syntax:
        return Syntax(self.file_name, self.source)

    @cached_property
    def kind(self) -> str:
        """Which of `KINDS` it defines. An `ENTRY` may be built from any of the others."""
        found = [kind for kind in KINDS if kind in self.syntax.defined]
        if len(found) == 1 or "ENTRY" in found:
            return found[-1]
        raise InputError(
            f"{self.file_name} defines {' and '.join(found) or 'no model'}; at its top level it "
            "must define exactly one of fill(frame), estimator, Network and ENTRY"
        )

    @property
    def definition(self) -> Definition:
        return self.syntax.followed(self.syntax.defined[self.kind])

    @property
    def entry(self) -> Entry:
        return _entry(self)


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(error.strerror) from None
    if len(content) > MAX_BYTES:
        raise InputError(f"a model file may have at most {MAX_BYTES:,} bytes")
    try:
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # PowerShell's `>`
            content = content.decode("utf-16").encode()
        return decode_source(content).rstrip() + "\n"
    except (SyntaxError, UnicodeError, LookupError):
        raise InputError("is not UTF-8 text, as Python source must be; save it as UTF-8") from None


def _check_stands_alone(syntax: Syntax, path: Path) -> None:
    """A module beside the file would not reach the boards, and an edit to it would go unnoticed."""
    folder = path.parent.resolve()
    elsewhere = [each for each in sys.path if Path(each).resolve() != folder]
    for library, statement in syntax.imports():
        beside = (folder / f"{library}.py", folder / library / "__init__.py")
        is_own = any(map(Path.is_file, beside)) and not PathFinder.find_spec(library, elsewhere)
        if not library or (is_own and library != path.stem):
            raise syntax.mistake(
                statement,
                "only this file goes to the workers, so copy into it what it imports from "
                f"{library or 'its package'}",
            )


@dataclass(frozen=True, eq=False, kw_only=True)
class _EstimatorEntry(Entry):
    classes: Mapping[str, str] = field(default_factory=dict)
    """The full name of each scikit-learn class that it calls, by the prefix of its parameters."""

    @cached_property
    def accepts(self) -> frozenset[str]:
        """Also the keywords that the file leaves at their defaults. Finding them takes a second."""
        import sklearn.experimental.enable_iterative_imputer  # noqa: F401

        names = set(super().accepts)
        for prefix, name in self.classes.items():
            with suppress(ImportError, AttributeError, TypeError, ValueError):
                names |= {prefix + key for key in signature(pkgutil.resolve_name(name)).parameters}
        return frozenset(names)


@lru_cache(maxsize=256)
def _entry(file: ModelFile) -> Entry:
    if not file.name.isprintable() or file.name != file.name.strip() or set(file.name) & {*"/\\"}:
        raise InputError(f'"{file.name}" cannot be the name of a model; rename the file')
    describe = {"fill": _function, "estimator": _estimator, "Network": _network, "ENTRY": _stated}
    return replace(
        describe[file.kind](file),
        factory=on_use("gapfarm.models.own.running:FromFile", file),
        source=file.source,
        source_hash=hash_of(file.source),
    )


def _plain_entry(file: ModelFile, keywords: Mapping[str, ast.expr | None]) -> Entry:
    """A keyword whose default is None, or is worked out by code, is a parameter without a value."""
    params = {}
    for name, default in keywords.items():
        with suppress(NotPlain, TypeError, ValueError):
            if default and (value := file.syntax.value(default)) is not None:
                params[name] = json.loads(json.dumps(value, allow_nan=False))
    uses_torch = any(library == "torch" for library, _ in file.syntax.imports())
    return Entry(
        name=file.name,
        family=FAMILY,
        runtime="torch" if uses_torch else "numpy",
        factory=NotImplemented,
        params=params,
        optional=frozenset(keywords).difference(params),
        space={name: axis for name in params if (axis := _axis(name, params[name]))},
        gives_intervals=False,
    )


def _axis(name: str, value: Any) -> tuple[Any, ...]:
    """A positive number is searched at half, once and twice its value, as in the catalogue."""
    if type(value) not in (int, float) or value <= 0 or name.endswith(_NEVER_SEARCHED):
        return ()
    if isinstance(value, float):  # One below 1 may be a share.
        return (value / 2, value) if 0.5 <= value < 1 else (value / 2, value, 2 * value)
    odd = value % 2 if "kernel" in name else 0  # An even kernel would change a window's length.
    return tuple(sorted({max(1, value // 2 | odd), value, 2 * value + odd}))


def _keywords(file: ModelFile, supplied: tuple[str, ...], skip: int = 0) -> dict[str, ast.expr]:
    """The definition's arguments with their defaults, but for those that gapfarm supplies."""
    keywords = {}
    for argument, default in file.syntax.arguments(file.definition)[skip:]:
        is_open = default is None or ast.unparse(default) == "None"
        if argument.arg in supplied and (is_open or argument.arg in SHAPE_NAMES):
            continue
        if default:
            keywords[argument.arg] = default
        else:
            others = f". gapfarm itself gives only {' and '.join(supplied[:2])}" if supplied else ""
            problem = f"`{argument.arg}` is a parameter, so it needs a default value{others}"
            raise file.syntax.mistake(argument, problem)
    return keywords


def _function(file: ModelFile) -> Entry:
    return replace(_plain_entry(file, _keywords(file, ("neighbours",), skip=1)), cost=0.1)


def _estimator(file: ModelFile) -> Entry:
    """It cannot be saved without a pickle, so it is fitted on each record that it fills."""
    syntax, classes = file.syntax, {}
    keywords: dict[str, ast.expr | None] = dict(_keywords(file, ()))
    for prefix, call in _estimator_calls(syntax, file.definition, ""):
        own = {each.arg: default for each, default in syntax.arguments(call.func)}
        own |= {each.arg: each.value for each in call.keywords if each.arg}
        keywords |= {prefix + key: value for key, value in own.items()}
        if _PUBLIC_IN_SKLEARN.fullmatch(name := syntax.full_name(call.func)):
            classes[prefix] = name
    entry = replace(_plain_entry(file, keywords), refits=True, cost=5)
    return _EstimatorEntry(**vars(entry), classes=classes)


def _estimator_calls(
    syntax: Syntax, node: Definition, prefix: str
) -> Iterator[tuple[str, ast.Call]]:
    """Each constructor's call, with the prefix that scikit-learn gives to its parameters."""
    call = syntax.followed(node)
    if not isinstance(call, ast.Call) or prefix.count("__") > 2:
        return
    called, parts = _class_name(syntax, call), []
    if called == "make_pipeline":
        parts = [(_class_name(syntax, step).lower(), step) for step in call.args]
        names = [name for name, _ in parts]  # Those that occur twice are numbered.
        parts = [(name, step) for name, step in parts if names.count(name) == 1]
    elif called == "Pipeline":
        steps = [*call.args, *(each.value for each in call.keywords)][:1]
        for pair in getattr(syntax.followed(steps[0]), "elts", ()) if steps else ():
            match pair:
                case ast.Tuple(elts=[ast.Constant(value=str(name)), step]):
                    parts.append((name, step))
    elif called[:1].isupper():
        yield prefix, call
        parts = [(each.arg, each.value) for each in call.keywords if each.arg]
    for name, part in parts[:20]:
        yield from _estimator_calls(syntax, part, f"{prefix}{name}__")


def _class_name(syntax: Syntax, node: Definition) -> str:
    call = syntax.followed(node)
    return syntax.full_name(call.func).rpartition(".")[2] if isinstance(call, ast.Call) else ""


def _network(file: ModelFile) -> Entry:
    """It is trained, searched and exported as the catalogue's networks are."""
    supplied = (*SHAPE_NAMES, *(name for names in SHAPE_NAMES.values() for name in names))
    own = _plain_entry(file, _keywords(file, supplied))
    usual = Recipe(file.name, {}, cost=10, has_dropout=False).entry(FAMILY)
    suits = values_suit(OF_TRAINING)
    return replace(
        usual,
        groups=(),
        params={**usual.params, **own.params},
        optional=usual.optional | own.optional,
        space=own.space | TRAINING,
        operations=tuple(
            name for name, sign in _OPERATIONS.items() if re.search(sign, file.source)
        ),
        rules=(lambda params: suits({key: params[key] for key in OF_TRAINING if key in params}),),
        gives_intervals=False,
    )


def _stated(file: ModelFile) -> Entry:
    """Its rules and its factories are code, which only a job runs."""
    syntax, call = file.syntax, file.definition
    if not isinstance(call, ast.Call) or _class_name(syntax, call) != "Entry":
        raise syntax.mistake(call, "write ENTRY = Entry(name=…), with each field by its name")
    given = {each.arg: each.value for each in call.keywords}
    fields: dict[str, Any] = {"family": FAMILY, "runtime": "numpy"}
    for name in _STATED_FIELDS:
        if name in given:
            fields[name] = _stated_field(syntax, name, given[name])
    running = "gapfarm.models.own.running"
    if "fill_factory" in given:
        fields["fill_factory"] = on_use(f"{running}:FromFileToFill", file)
    if "download" in given:
        fields["download"] = partial(_download, file.name, file.source)
    return Entry(name=file.name, factory=NotImplemented, **fields)


def _stated_field(syntax: Syntax, name: str, node: ast.expr) -> Any:
    try:
        value = syntax.value(node)
    except NotPlain:
        problem = f"sweeps are planned without running this file, so write `{name}` as plain values"
        raise syntax.mistake(node, problem) from None
    if not isinstance(value, _STATED_FIELDS[name]):
        raise syntax.mistake(node, f"`{name}` cannot be {type(value).__name__}")
    with suppress(TypeError):
        match name:
            case "runtime" if value not in get_args(Runtime):
                pass
            case "operations" if not set(value) <= set(get_args(Operation)):
                pass
            case "space" | "further_space":
                return {key: tuple(axis) for key, axis in value.items()}
            case "optional":
                return frozenset(value)
            case _:
                return value
    raise syntax.mistake(node, f"`{name}` cannot be {value!r}")


def _download(name: str, source: str, params: Params) -> None:
    """A worker sends this to a subprocess, so it takes plain values."""
    from gapfarm.models.own.running import download

    download(ModelFile(name, source), params)
