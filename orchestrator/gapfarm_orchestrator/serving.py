"""`gapfarm serve`: the planner, unattended."""

import logging
import signal
import time
from contextlib import suppress

from gapfarm.errors import Unreachable
from gapfarm.settings import Settings
from gapfarm.store.database import Database
from gapfarm.unattended import log_to_stderr
from gapfarm_orchestrator.planning.planner import Planner

log = logging.getLogger(__name__)

_ROUND_S = 1.0


def serve(settings: Settings) -> None:
    """Upgrade the database if need be, then plan until stopped."""
    log_to_stderr(settings)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    db = Database(settings)
    planner = Planner(db)
    settings.home.mkdir(parents=True, exist_ok=True)
    healthy: bool | None = None
    with suppress(KeyboardInterrupt):
        while True:
            try:
                if not healthy:
                    db.migrate()
                    log.info("planning for %s", db.location)
                planner.advance_all()
                (settings.home / "serve.alive").touch()  # for a container's health check
                healthy = True
            except Unreachable as error:
                if healthy is not False:
                    log.warning("%s. Trying again until it answers.", error)
                healthy = False
            time.sleep(_ROUND_S)
