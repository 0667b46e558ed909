"""The embedded farm's one worker, which lives for as long as anybody is following a sweep.

Three kinds of file lock under the home keep track of that. The system frees each when its last
holder dies, and a child process can inherit one, so that it is never free in between.

| Lock                      | Is held                                                           |
|---------------------------|-------------------------------------------------------------------|
| `Settings.worker_lock`    | For the worker, from before it starts                             |
| `Settings.following_lock` | By every follower together. The worker leaves once it can take it |
| `following/SWEEP`         | By that sweep's followers together                                |
"""

import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from sqlalchemy import true

from gapfarm.errors import FarmError
from gapfarm.jobs import fingerprint
from gapfarm.store import actions, workers
from gapfarm.store.database import Database
from gapfarm.store.sweeps import all_sweeps, get_sweep
from gapfarm.unattended import lock_alone, open_lock, share_lock
from gapfarm_orchestrator.sweeps import processes
from gapfarm_orchestrator.sweeps.status import Status


class LocalWorker:
    """One follower's use of the worker. It starts one whenever the home has none."""

    def __init__(self, db: Database, sweep: str) -> None:
        self._db, self._sweep = db, sweep
        self._command = processes.worker_command("--while-followed")
        self._process: subprocess.Popen[bytes] | None = None
        with ExitStack() as held:
            # This waits for any worker that is just leaving.
            self._following = held.enter_context(share_lock(db.settings.following_lock))
            self._following_it = held.enter_context(share_lock(_lock_of(db, sweep)))
            self._held = held.pop_all()

    def __enter__(self) -> "LocalWorker":
        return self

    def __exit__(self, *_: object) -> None:
        """A worker that others still need is left alone, and so are the jobs that it runs."""
        with self._held:
            if self._process and lock_alone(self._following):
                self._process.terminate()  # it hands its jobs back
                self._process.wait()
            elif self._process:
                processes.let_go(self._process)

    def follow_in_background(self) -> None:
        """Hand this follower's place, and the worker, to a process that outlives this one."""
        command = [sys.executable, "-m", f"{__package__}.following", self._sweep]
        held = [self._following, self._following_it]
        processes.let_go(processes.start(self._db.settings, command, holding=held))
        if self._process:
            processes.let_go(self._process)
            self._process = None

    def keep_running(self) -> None:
        settings = self._db.settings
        if self._process and self._process.poll() is None:
            return
        if self._process and self._process.returncode > 0:
            raise FarmError(f"the local worker stopped: {processes.last_words(settings)}")
        self._process = None
        with open_lock(settings.worker_lock) as lock:
            if lock_alone(lock):
                with self._db.write() as connection:
                    workers.mark_dead(connection, true())
                self._process = processes.start(settings, self._command, holding=[lock])

    def hardware(self) -> str:
        """The worker's class, which it knows once it has looked at this machine."""
        while True:
            self.keep_running()
            with self._db.read() as connection:
                if live := workers.live_workers(connection):
                    return live[0].hardware
            time.sleep(0.05)


def pause_abandoned(db: Database) -> list[str]:
    """Pause the unfinished sweeps that nobody follows, which would otherwise run first."""
    with db.read() as connection:
        names = [sweep.name for sweep in all_sweeps(connection)]
    abandoned = []
    for name in names:
        # While this is held, nobody can begin to follow the sweep.
        with open_lock(_lock_of(db, name)) as lock:
            if lock_alone(lock) and _is_unsettled(db, name):
                actions.pause(db, name)
                abandoned.append(name)
    return abandoned


def _is_unsettled(db: Database, name: str) -> bool:
    with db.read() as connection:
        sweep = get_sweep(connection, name)
        return sweep is not None and not Status.of(connection, sweep).settled


def _lock_of(db: Database, sweep: str) -> Path:
    return db.settings.home / "following" / fingerprint(sweep)[:16]
