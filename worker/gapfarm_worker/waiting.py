"""Every wait in the lab can be called off, and lets the caller renew its lease meanwhile."""

import time
from collections.abc import Callable
from typing import TypeAlias

KeepGoing: TypeAlias = Callable[[], bool]
"""Asked every `POLL_S`. False ends the wait, and the job if one is running."""

POLL_S = 0.1


def always() -> bool:
    return True


def wait_while(needed: Callable[[], bool], limit_s: float, keep_going: KeepGoing) -> float | None:
    """The seconds waited, or None if called off."""
    began, waited_s = time.monotonic(), 0.0
    while waited_s < limit_s and needed():
        if not keep_going():
            return None
        time.sleep(POLL_S)
        waited_s = time.monotonic() - began
    return waited_s
