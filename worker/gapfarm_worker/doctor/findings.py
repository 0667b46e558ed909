"""The outcome of one check."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "note", "failed", "skipped"]
    """A note is worth knowing, but no reason to keep the machine out of the farm."""
    detail: str
    """What was found and, unless all is well, what to do."""
