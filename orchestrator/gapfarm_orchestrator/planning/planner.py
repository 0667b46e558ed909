"""Advances the sweeps whose finished jobs can lead to new ones. `run` and `serve` loop it."""

import logging
import threading
from contextlib import suppress
from typing import Any

from gapfarm.errors import InputError, Unreachable
from gapfarm.files import make_folder
from gapfarm.store import schema
from gapfarm.store.broker import celery_app, dispatch
from gapfarm.store.database import Database
from gapfarm.store.progress import work_done
from gapfarm.store.sweeps import all_sweeps, get_sweep
from gapfarm.store.tables import SweepRow
from gapfarm.unattended import until_reachable
from gapfarm_orchestrator.planning.step import step

log = logging.getLogger(__name__)

_ROUND_S = 1.0


class Planner:
    """Keeps nothing that matters: any number may run, and any may be killed."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._app = None if db.settings.embedded else celery_app(db.settings)
        self._seen: dict[int, Any] = {}
        self._complaints: set[str] = set()

    def advance(self, name: str) -> None:
        """Plan the sweep's next jobs, if anything has happened that could lead to some."""
        with self._db.read() as connection:
            schema.check(connection)
            sweep = get_sweep(connection, name)
            if sweep is None or sweep.planned or sweep.cancelled:
                return
            state = (work_done(connection, sweep.id), sweep.spec, sweep.hardware)
        if self._seen.get(sweep.id) == state:
            return
        with self._db.planning_lock() as connection:
            if (sweep := get_sweep(connection, name)) is None or sweep.cancelled:
                return
            step(connection, sweep)
        self._seen[sweep.id] = state
        with suppress(Unreachable):  # idle workers look at the queue by themselves
            self.wake_workers(sweep)

    def advance_all(self) -> None:
        with self._db.read() as connection:
            schema.check(connection)
            names = [sweep.name for sweep in all_sweeps(connection) if not sweep.planned]
        for name in names:
            try:
                self.advance(name)
            except InputError as error:  # such as a plug-in model that this host lacks
                if (complaint := f'cannot plan "{name}": {error}') not in self._complaints:
                    self._complaints.add(complaint)
                    log.error("%s", complaint)

    def wake_workers(self, sweep: SweepRow) -> None:
        """Save idle workers the wait for their next look at the queue."""
        for hardware in sweep.hardware if self._app else ():
            dispatch(self._db, self._app, hardware)


def serve(db: Database, stopping: threading.Event) -> None:
    """Upgrade the database if need be, then plan until `stopping` is set."""
    planner = Planner(db)
    make_folder(db.settings.home)
    with suppress(Unreachable):  # stopped during an outage
        until_reachable(db.migrate, stopping)
        log.info("planning for %s", db.location)
        while not stopping.is_set():
            until_reachable(planner.advance_all, stopping)
            (db.settings.home / "serve.alive").touch()  # for a container's health check
            stopping.wait(_ROUND_S)
