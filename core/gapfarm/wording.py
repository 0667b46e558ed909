"""Words that messages share. They name Python's arguments, or flags on the command line."""

from contextvars import ContextVar

ON_COMMAND_LINE: ContextVar[bool] = ContextVar("on_command_line", default=False)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def either(*, python: str, command_line: str) -> str:
    """The advice that this user can follow."""
    return command_line if ON_COMMAND_LINE.get() else python


def argument(name: str) -> str:
    """`max_ram=` in Python, and `--max-ram` on the command line."""
    return either(python=f"{name}=", command_line=f"--{name.replace('_', '-')}")


def command(name: str, on: str = "sweep") -> str:
    """`sweep.status()` in Python, and `gapfarm status` on the command line."""
    return either(python=f"`{on}.{name}()`", command_line=f"`gapfarm {name}`")
