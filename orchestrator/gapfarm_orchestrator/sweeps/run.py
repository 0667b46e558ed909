"""A user's hold on a running sweep: the same on a farm and embedded, but for the local worker."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from filelock import Timeout

from gapfarm.errors import InputError, Unreachable
from gapfarm.store.database import Database
from gapfarm.store.links import Changes
from gapfarm.store.sweeps import find_sweep
from gapfarm_orchestrator.planning.planner import Planner
from gapfarm_orchestrator.sweeps.local_worker import LocalWorker, following_lock
from gapfarm_orchestrator.sweeps.status import Status
from gapfarm_orchestrator.sweeps.submission import Submission

_LOCAL_LOOK_S, _REMOTE_LOOK_S = 0.25, 1.0


class SweepRun(ExitStack):
    """Leaving it stops the local worker, if it started one. A farm goes on regardless."""

    def __init__(self, db: Database, name: str) -> None:
        super().__init__()
        self.db = db
        self.name = name
        self._planner = Planner(db)
        self._local: LocalWorker | None = None
        if db.settings.embedded:
            self._local = self.enter_context(LocalWorker(db))
            with suppress(Timeout):  # then someone else follows it too
                self.enter_context(following_lock(db, name))

    def local_hardware(self) -> str | None:
        """The class of the embedded worker, once it has started. None on a farm."""
        return self._local.hardware() if self._local else None

    def submit(self, submission: Submission, priority: int | None = None) -> Changes:
        hardware = list(filter(None, [self.local_hardware()]))
        if hardware and (others := set(submission.spec.hardware) - set(hardware)):
            raise InputError(
                f'hardware: the only worker is this machine, of class "{hardware[0]}", so nothing '
                f'would run on "{min(others)}"; remove the key, or set the farm\'s two URLs'
            )
        with self.db.planning_lock() as connection:
            sweep, changes = submission.submit(connection, hardware, priority)
        self._planner.wake_workers(sweep)
        return changes

    def follow(self) -> Iterator[Status | Unreachable]:
        """Plan and report until the sweep settles, riding out any absence of the database."""
        while True:
            started = time.monotonic()
            try:
                self._planner.advance(self.name)
                with self.db.read() as connection:
                    status = Status.of(connection, find_sweep(connection, self.name))
            except Unreachable as error:
                yield error
            else:
                yield status
                if status.settled:
                    return
            if self._local:
                self._local.keep_running()
            # Looking takes the CPU from a local worker's jobs, so keep it to a small share.
            rest_s = _LOCAL_LOOK_S if self._local else _REMOTE_LOOK_S
            time.sleep(max(rest_s, min(20 * (time.monotonic() - started), 5)))


def follow_in_background(db: Database, name: str) -> None:
    """Leave an embedded sweep its worker and planner, until it ends. A farm has its own."""
    if db.settings.embedded:
        with (db.settings.home / "worker.log").open("a") as log:
            subprocess.Popen(
                [sys.executable, "-m", "gapfarm_orchestrator", "follow", "--", name],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
