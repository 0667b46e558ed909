"""The progress bar that a notebook gets when no callback is given."""

import html
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Protocol


class Counted(Protocol):
    """A sweep's `Status`, or a network's `NetworkProgress`."""

    @property
    def ended(self) -> int: ...

    @property
    def total(self) -> int: ...


def default_progress() -> Callable[[Counted], None]:
    """A bar in a Jupyter kernel, and silence anywhere else."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not hasattr(shell, "kernel"):
        return lambda status: None
    shown = import_module("IPython.display").display({}, raw=True, display_id=True)

    def update(status: Counted) -> None:
        bar = f'<progress value="{status.ended}" max="{max(status.total, 1)}"></progress>'
        forms = {"text/plain": str(status), "text/html": f"{bar} {html.escape(str(status))}"}
        shown.update(forms, raw=True)

    return update
