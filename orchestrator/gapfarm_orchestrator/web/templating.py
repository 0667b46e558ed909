"""The templates' environment. Every value is escaped, and has any password taken out."""

import json
import re
from collections.abc import Callable, Iterable
from datetime import datetime, timezone
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from gapfarm.durations import format_duration
from gapfarm.wording import count
from gapfarm_orchestrator.report.text import words


def environment(redact: Callable[[str], str]) -> Environment:
    def shown(value: Any) -> Any:
        if isinstance(value, Markup | int | float):
            return value
        return "–" if value is None else redact(str(value))

    def sentence(message: object) -> Markup:
        """A message of ours, with a capital, a full stop, and its `commands` set as code."""
        text = redact(str(message))
        if re.match(r"[a-z']+ ", text):  # and not a name, such as air_temp or ridge.dat
            text = text[0].upper() + text[1:]
        text += "" if text.endswith((".", "?")) else "."
        return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))

    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"link": lambda *a, **k: escape(address(*a, **k)), "count": count}
    templates.globals["pairs"] = lambda names: [(name, name) for name in names]
    templates.filters |= {
        "sentence": sentence,
        "thousands": "{:,}".format,
        "number": words.optional,
        "percent": words.percent,
        "heading": words.heading,
        "duration": lambda seconds: words.optional(seconds, format_duration),
        "elapsed": lambda seconds: format_duration(max(round(seconds), 1)),
        "moment": lambda at: f"{datetime.fromtimestamp(at, timezone.utc):%Y-%m-%d %H:%M:%S} UTC",
        "cell": _cell,
    }
    return templates


def address(path: str, kept: Iterable[tuple[str, Any]] = (), /, **changes: Any) -> str:
    """Names go in the query, where any character is safe. A change to None removes a key."""
    pairs = [*(pair for pair in kept if pair[0] not in changes), *changes.items()]
    query = urlencode([pair for pair in pairs if pair[1] not in (None, "")])
    return f"{path}?{query}" if query else path


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1e5 else f"{value:.5g}"
    return json.dumps(value, sort_keys=True, default=str) if isinstance(value, dict) else value
