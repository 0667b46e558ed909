"""The embedded farm's one worker, run as a child of whoever is following a sweep."""

import os
import subprocess
import time

from filelock import FileLock, Timeout
from sqlalchemy import true

from gapfarm.errors import FarmError
from gapfarm.jobs import fingerprint
from gapfarm.store import actions, workers
from gapfarm.store.database import Database
from gapfarm.store.sweeps import all_sweeps
from gapfarm_orchestrator.sweeps import processes
from gapfarm_orchestrator.sweeps.status import Status


class LocalWorker:
    """Starts a worker whenever this home has none, and stops it on exit."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._lock = FileLock(db.settings.worker_lock, blocking=False)
        self._command = processes.worker_command("--parent", str(os.getpid()))
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> "LocalWorker":
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            self._process.terminate()  # it hands its job back
            self._process.wait()

    def keep_running(self) -> None:
        if self._process and self._process.poll() is None:
            return
        if self._process and self._process.returncode > 0 and not _is_held(self._lock):
            raise FarmError(f"the local worker stopped: {processes.last_words(self._db.settings)}")
        self._process = None
        try:
            with self._lock, self._db.write() as connection:
                workers.mark_dead(connection, true())
        except Timeout:
            return
        self._process = processes.start(self._db.settings, self._command)

    def hardware(self) -> str:
        """The worker's class, which it knows once it has looked at this machine."""
        while True:
            self.keep_running()
            with self._db.read() as connection:
                if live := workers.live_workers(connection):
                    return live[0].hardware
            time.sleep(0.05)


def following_lock(db: Database, sweep: str) -> FileLock:
    """Held by a process that follows the sweep, for as long as it lives."""
    return FileLock(db.settings.home / "following" / fingerprint(sweep)[:16], blocking=False)


def pause_abandoned(db: Database, but: str) -> list[str]:
    """Pause the unfinished sweeps that nobody follows, which would otherwise run first."""
    with db.read() as connection:
        abandoned = [
            sweep.name
            for sweep in all_sweeps(connection)
            if sweep.name != but
            and not Status.of(connection, sweep).settled
            and not _is_held(following_lock(db, sweep.name))
        ]
    for name in abandoned:
        actions.pause(db, name)
    return abandoned


def _is_held(lock: FileLock) -> bool:
    try:
        with lock:
            return False
    except Timeout:
        return True
