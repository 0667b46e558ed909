"""What long-running processes share: a log without passwords, and patience with outages."""

import logging
import threading
from collections.abc import Callable
from typing import TypeVar

from gapfarm.errors import Unreachable
from gapfarm.settings import Settings

T = TypeVar("T")

log = logging.getLogger(__name__)

_RETRY_S = 1.0


def log_to_stderr(settings: Settings) -> None:
    """Our own progress and libraries' warnings, with no password in either."""

    class Redacting(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return settings.redact(super().format(record))

    handler = logging.StreamHandler()
    handler.setFormatter(Redacting("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    for package in ("gapfarm", "gapfarm_orchestrator", "gapfarm_worker"):
        logging.getLogger(package).setLevel(logging.INFO)


def _log_outage(error: Unreachable) -> None:
    log.warning("%s. Trying again until it answers.", error)


def until_reachable(
    attempt: Callable[[], T],
    stopping: threading.Event | None = None,
    on_outage: Callable[[Unreachable], None] = _log_outage,
) -> T:
    """Call `attempt` until the farm answers, and report an outage once. Raises if `stopping`."""
    stopping, reported = stopping or threading.Event(), False
    while True:
        try:
            return attempt()
        except Unreachable as error:
            if not reported:
                on_outage(error)
            reported = True
            if stopping.wait(_RETRY_S):
                raise
