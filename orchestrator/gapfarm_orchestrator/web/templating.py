"""The templates' environment. Every value is escaped, and has any password taken out."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta, timezone
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from gapfarm.data.variables import output_names
from gapfarm.durations import format_duration
from gapfarm.wording import count
from gapfarm_orchestrator.report.text import words
from gapfarm_orchestrator.web.controls import LABELS, in_words


def environment(redact: Callable[[str], str]) -> Environment:
    def shown(value: Any) -> Any:
        if isinstance(value, Markup | int | float):
            return value
        return "–" if value is None else redact(str(value))

    def coded(words: object) -> Markup:
        """With its `commands` set as code."""
        return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(redact(str(words))))))

    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"link": lambda *a, **k: escape(address(*a, **k)), "count": count}
    templates.globals |= {"labels": LABELS, "output_names": output_names}
    templates.globals["pairs"] = lambda names: [(name, name) for name in names]
    templates.filters |= {
        "coded": coded,
        "sentence": lambda message: coded(as_sentence(str(message))),
        "in_words": in_words,
        "thousands": "{:,}".format,
        "number": words.optional,
        "percent": words.percent,
        "heading": words.heading,
        "duration": lambda seconds: words.optional(seconds, format_duration),
        "elapsed": lambda seconds: format_duration(max(round(seconds), 1)),
        "moment": lambda at: f"{datetime.fromtimestamp(at, timezone.utc):%Y-%m-%d %H:%M:%S} UTC",
        "stamp": lambda seconds: (
            f"{datetime(1970, 1, 1) + timedelta(seconds=seconds):%Y-%m-%d %H:%M}"
        ),
    }
    return templates


def as_sentence(message: str) -> str:
    """For our messages, which begin in lower case and have no full stop.

    The report's sentences are whole already, and may begin with a user's name for a thing.
    """
    if re.match(r"[a-z']+ ", message):  # and not a name, such as air_temp or ridge.dat
        message = message[0].upper() + message[1:]
    return message if message.endswith((".", "?")) else f"{message}."


def address(path: str, kept: Iterable[tuple[str, Any]] = (), /, **changes: Any) -> str:
    """Names go in the query, where any character is safe. A change to None removes a key."""
    pairs = [*(pair for pair in kept if pair[0] not in changes), *changes.items()]
    query = urlencode([pair for pair in pairs if pair[1] not in (None, "")])
    return f"{path}?{query}" if query else path
