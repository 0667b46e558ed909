"""Lets a worker that times the `fill` command from outside see where its start-up ends."""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

REPORT_TO = "GAPFARM_STOPWATCH_FILE"
"""Only a worker sets this variable, so the rest may rely on Linux."""


@contextmanager
def imputing() -> Iterator[None]:
    """Goes around the work of a model that is loaded. Whatever came before is start-up."""
    path = os.environ.get(REPORT_TO)
    if not path:
        yield
        return
    before, began = _memory(), time.monotonic()
    yield
    Path(path).write_text(json.dumps({"began": began, "before": before, "after": _memory()}))


def _memory() -> dict[str, float]:
    """In MiB: the peaks so far, and what is in swap now."""
    lines = Path("/proc/self/status").read_text(errors="replace").splitlines()
    status = {name: value for name, _, value in (line.partition(":") for line in lines)}
    found = {
        name: int(status.get(field, "0").split()[0]) / 1024
        for name, field in (("rss_mb", "VmHWM"), ("swap_mb", "VmSwap"))
    }
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        found["gpu_mb"] = torch.cuda.max_memory_reserved() / 2**20
    return found
