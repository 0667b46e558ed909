"""Keys as the text of a TOML file."""

from collections.abc import Mapping
from typing import Any

import tomli_w


def as_toml(keys: Mapping[str, Any]) -> str:
    return tomli_w.dumps(_stated(dict(keys)), multiline_strings=True)


def _stated(value: Any) -> Any:
    """TOML has no null, and an empty table says nothing."""
    if isinstance(value, dict):
        return {key: _stated(each) for key, each in value.items() if each not in (None, {}, [], ())}
    return list(map(_stated, value)) if isinstance(value, list) else value
