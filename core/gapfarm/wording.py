"""Words that messages share, each fitted to where the user is.

The same setting is `max_ram=` in Python, `--max-ram` on the command line and a label on the page.
"""

import re
from collections.abc import Mapping
from contextvars import ContextVar

ON_COMMAND_LINE: ContextVar[bool] = ContextVar("on_command_line", default=False)
PAGE_LABELS: ContextVar[Mapping[str, str]] = ContextVar("page_labels")
"""Set only on the live page: what it calls each setting and command for which it has a control."""
_TERMINAL_CODES = re.compile(
    r"(\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"  # These colour text, move the cursor or clear the screen.
    r"|\x1b[]PX^_][^\x07\x1b\n]*"  # These carry a string: a title, a link or the clipboard.
    r"|\x1b[ -/]*[0-~]"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def either(*, python: str, command_line: str, page: str | None = None) -> str:
    """The advice that this user can follow. What the page cannot do is left to a command."""
    if PAGE_LABELS.get(None) is not None:
        return command_line if page is None else page
    return command_line if ON_COMMAND_LINE.get() else python


def in_sweep_file(advice: str, *, page: str) -> str:
    """Advice on a sweep file's keys. The page writes that file itself, from its controls."""
    return either(python=advice, command_line=advice, page=page)


def argument(name: str) -> str:
    """`max_ram=` in Python, `--max-ram` on the command line, and “RAM (MB)” on the page."""
    label = PAGE_LABELS.get({}).get(name, name.replace("_", " ").capitalize())
    return either(python=f"{name}=", command_line=f"--{name.replace('_', '-')}", page=f"“{label}”")


def command(name: str, on: str = "sweep") -> str:
    """`sweep.rank()` in Python, `gapfarm rank` on the command line, and “Ranking” on the page."""
    page = argument(name) if name in PAGE_LABELS.get({}) else None
    return either(python=f"`{on}.{name}()`", command_line=f"`gapfarm {name}`", page=page)


def install_advice(extra: str) -> str:
    """From the folder, since gapfarm is not on PyPI and the name there may be a stranger's."""
    return f'run `pip install ".[{extra}]"` in gapfarm\'s folder'


def storable(text: str) -> str:
    """Others' words, without what would steer a terminal or what PostgreSQL cannot store."""
    lines = re.sub(r"\r\n?", "\n", text)  # A bare return would hide the line before it.
    return _TERMINAL_CODES.sub("", lines).encode(errors="replace").decode()
