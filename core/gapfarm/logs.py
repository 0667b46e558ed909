"""Logging for the commands that run unattended."""

import logging

from gapfarm.settings import Settings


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
