"""Options that several commands share, and that stand for one object."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import typer

from gapfarm.errors import InputError

T = TypeVar("T")


def option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


def expanding(
    name: str, build: Callable[..., Any]
) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Replace a function's parameter `name` with the options from which `build` makes it."""

    def decorate(command: Callable[..., T]) -> Callable[..., T]:
        own, shared = inspect.signature(command), inspect.signature(build).parameters

        @functools.wraps(command)
        def run(**arguments: Any) -> T:
            built = build(**{key: arguments.pop(key) for key in shared})
            return command(**{name: built}, **arguments)

        kept = [parameter for key, parameter in own.parameters.items() if key != name]
        every = [each.replace(kind=each.KEYWORD_ONLY) for each in (*kept, *shared.values())]
        run.__signature__ = own.replace(parameters=every)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in every}
        return run

    return decorate


def items(given: list[str] | None) -> tuple[str, ...]:
    """An option's values, whether it was repeated or they were joined with commas."""
    return tuple(item.strip() for text in given or () for item in text.split(",") if item.strip())


def pairs(
    flag: str, example: str, given: tuple[str, ...] | list[str] | None, convert: Callable[[str], T]
) -> dict[str, T]:
    try:
        split = [item.split("=", 1) for item in given or ()]
        return {name.strip(): convert(value.strip()) for name, value in split}
    except ValueError:
        text = ",".join(given or ())
        raise InputError(f'{flag}: cannot read "{text}"; write it like {example}') from None
