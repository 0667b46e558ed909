"""Reads a user's model file, and describes its model as an `Entry`.

Nothing here runs the file: only its syntax is read. So a host can plan a sweep for code that it
has not been allowed to run.
"""

import ast
import codecs
import json
import operator
import pkgutil
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from importlib.machinery import PathFinder
from importlib.util import decode_source
from inspect import signature
from pathlib import Path
from typing import Any, TypeAlias, get_args

from gapfarm.errors import InputError, at
from gapfarm.models.entry import Entry, Operation, Runtime, hash_of, on_use
from gapfarm.models.interface import Params
from gapfarm.models.parameters import TRAINING, values_suit
from gapfarm.models.pypots.recipe import Recipe

# What a Python file defines, as far as its syntax shows.
#
# The text may come from a stranger's archive, so the work on it is bounded too.

Definition: TypeAlias = ast.FunctionDef | ast.ClassDef | ast.expr

_OLDEST_PYTHON = (3, 10)
"""That of a Jetson, which may have to run the file."""
_MOST_STEPS = 10_000
_MOST_IN_A_RANGE = 1000
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
}
_CONTAINERS: dict[Any, Callable[..., Any]] = {
    **{ast.Tuple: tuple, ast.List: list, ast.Set: frozenset},
    **{"tuple": tuple, "list": list, "set": frozenset, "frozenset": frozenset, "dict": dict},
}


class NotPlain(Exception):
    """Only running the file could tell this expression's value."""


def _assigned(tree: ast.AST) -> Iterator[str]:
    """A name for each time that the top level gives it a value, in loops and branches too."""
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif not isinstance(node, ast.FunctionDef | ast.ClassDef):
            waiting += ast.iter_child_nodes(node)


class Syntax:
    """One file's names, as they stand once its last line has run."""

    def __init__(self, file_name: str, source: str) -> None:
        self.file_name = file_name
        try:
            self._tree = ast.parse(source, file_name, feature_version=_OLDEST_PYTHON)
        except SyntaxError as error:
            is_magic = (error.text or "").lstrip().startswith(("%", "!"))
            problem = "leave out the notebook's % and ! commands" if is_magic else error.msg
            raise InputError(f"{file_name}, line {error.lineno or 1}: {problem}") from None
        except (ValueError, RecursionError, MemoryError):
            raise InputError(f"{file_name}: is not Python source") from None
        self.defined: dict[str, Definition] = {}
        self.imported: dict[str, str] = {}
        """The full name of what each imported name stands for."""
        self._steps = 0
        self._assignments = Counter(_assigned(self._tree))
        for statement in self._tree.body:
            self._note(statement)

    def _note(self, statement: ast.stmt) -> None:
        match statement:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                self.defined[name] = statement
            case ast.Assign(targets=targets, value=value):
                self.defined |= {each.id: value for each in targets if isinstance(each, ast.Name)}
            case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
                self.defined[name] = value
            case ast.Import(names=names):
                self.imported |= {each.asname: each.name for each in names if each.asname}
            case ast.ImportFrom(module=module, names=names):
                self.imported |= {e.asname or e.name: f"{module}.{e.name}" for e in names}

    def mistake(self, node: Definition | ast.stmt | ast.arg, problem: str) -> InputError:
        return InputError(f"{self.file_name}, line {node.lineno}: {problem}")

    def imports(self) -> Iterator[tuple[str, ast.stmt]]:
        """Each library that it imports, anywhere, with the statement. "" is a relative import."""
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Import):
                yield from ((each.name.partition(".")[0], node) for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield "" if node.level else (node.module or "").partition(".")[0], node

    def followed(self, node: Definition) -> Definition:
        """What a name such as `Network = GapNet` stands for, as far as the file says."""
        for _ in self.defined:
            if isinstance(node, ast.Name) and node.id in self.defined:
                node = self.defined[node.id]
        return node

    def full_name(self, node: ast.expr) -> str:
        """Such as "sklearn.linear_model.Ridge", for `linear_model.Ridge`."""
        first, dot, rest = ast.unparse(node).partition(".")
        return self.imported.get(first, first) + dot + rest

    def arguments(self, node: Definition) -> list[tuple[ast.arg, ast.expr | None]]:
        """Those of a function or of a class's constructor, each with any default."""
        node = self.followed(node)
        if isinstance(node, ast.ClassDef):
            methods = {each.name: each for each in node.body if isinstance(each, ast.FunctionDef)}
            return self.arguments(methods["__init__"])[1:] if "__init__" in methods else []
        if not isinstance(node, ast.FunctionDef | ast.Lambda):
            return []
        taken = node.args
        by_place = [*taken.posonlyargs, *taken.args]
        defaults = [*[None] * (len(by_place) - len(taken.defaults)), *taken.defaults]
        return list(zip(by_place + taken.kwonlyargs, defaults + taken.kw_defaults, strict=True))

    def value(self, node: Definition) -> Any:
        """That of numbers, text, containers and sums of them, by name too. Raises `NotPlain`."""
        self._steps = 0
        try:
            return self._value(node)
        except (ArithmeticError, RecursionError, TypeError, ValueError):
            raise NotPlain from None

    def _value(self, node: Definition) -> Any:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise NotPlain
        match node:
            case ast.Constant(value=bool() | int() | float() | str() | None):
                return node.value
            case ast.Name(id=name) if name in self.defined and self._assignments[name] == 1:
                return self._value(self.defined[name])
            case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items):
                return _CONTAINERS[type(node)](map(self._value, items))
            case ast.Dict(keys=keys, values=values):
                merged: dict[Any, Any] = {}
                for key, each in zip(keys, map(self._value, values), strict=True):
                    merged |= {self._value(key): each} if key else each
                return merged
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self._number(operand)
            case ast.BinOp(left=left, op=ast.BitOr(), right=right):
                return self._value(left) | self._value(right)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                first, second = self._number(left), self._number(right)
                if abs(_ARITHMETIC[type(op)](float(first), second)) < 2**63:
                    return _ARITHMETIC[type(op)](first, second)
            case ast.Call(func=ast.Name(id="range"), args=limits):
                if len(numbers := range(*map(self._value, limits))) <= _MOST_IN_A_RANGE:
                    self._steps += len(numbers)
                    return tuple(numbers)
            case ast.Call(func=ast.Name(id=name), args=given) if name in _CONTAINERS:
                named = {each.arg or "": self._value(each.value) for each in node.keywords}
                return _CONTAINERS[name](*map(self._value, given), **named.pop("", {}), **named)
        raise NotPlain

    def _number(self, node: ast.expr) -> float:
        if not isinstance(number := self._value(node), int | float):
            raise NotPlain
        return number


# From those definitions to an entry.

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
        factory=on_use("gapfarm.models.own.executing:FromFile", file),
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
    running = "gapfarm.models.own.executing"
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
    from gapfarm.models.own.executing import download

    download(ModelFile(name, source), params)
