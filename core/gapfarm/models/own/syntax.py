"""Finds out what a Python file defines from its syntax alone, without running any of it.

The text may come from a stranger's archive, so the work on it is bounded too.
"""

import ast
import operator
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from gapfarm.errors import InputError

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
