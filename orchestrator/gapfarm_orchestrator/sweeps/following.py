"""A user's hold on a running sweep: the same on a farm and embedded, but for the local worker."""

import dataclasses
import sys
import time
from contextlib import ExitStack, suppress
from copy import copy

from gapfarm.errors import FarmError, GapfarmError, InputError, Unreachable
from gapfarm.measurement import readable
from gapfarm.states import SweepState
from gapfarm.store.database import Database
from gapfarm.store.progress import ended_with_none_queued
from gapfarm.store.sweeps import find_sweep
from gapfarm.store.tables import UNASSIGNED
from gapfarm.unattended import until_reachable
from gapfarm_orchestrator.planning.planner import Planner
from gapfarm_orchestrator.sweeps.local_worker import LocalWorker, pause_abandoned
from gapfarm_orchestrator.sweeps.status import Progress, Status
from gapfarm_orchestrator.sweeps.submission import Receipt, Submission, helper_notes

_LOCAL_LOOK_S, _REMOTE_LOOK_S = 0.25, 1.0


class SweepRun:
    """Leaving it stops the local worker, unless others need that. A farm goes on regardless."""

    def __init__(self, db: Database, name: str) -> None:
        self.db = db
        self.name = name
        self._planner = Planner(db)
        self._held = ExitStack()
        self._local: LocalWorker | None = None
        if db.settings.embedded:
            self._local = self._held.enter_context(LocalWorker(db, name))

    def __enter__(self) -> "SweepRun":
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def kept_open(self) -> "SweepRun":
        """A run that takes over this one's worker, so that leaving this one does not stop it."""
        successor = copy(self)
        successor._held = self._held.pop_all()
        return successor

    def follow_in_background(self) -> None:
        """Leave an embedded sweep its worker and planner, until it ends. A farm has its own."""
        if self._local:
            self._local.follow_in_background()

    def local_hardware(self) -> str | None:
        """The class of the embedded worker, once it has started. None on a farm."""
        return self._local.hardware() if self._local else None

    def submit(
        self, submission: Submission, priority: int | None = None, *, replace: bool = False
    ) -> Receipt:
        notes, hardware = submission.notes, []
        if self._local:
            for name in pause_abandoned(self.db):
                notes.append(
                    f'"{name}" was left unfinished, and is paused until you run or resume it.'
                )
            hardware = [self._local.hardware()]
            if others := set(submission.spec.hardware) - {*hardware, *map(readable, hardware)}:
                raise InputError(
                    f'hardware: the only worker is this machine, of class "{hardware[0]}", so '
                    f'nothing would run on "{min(others)}"; remove the key, or set the farm\'s '
                    "two URLs"
                )
        with self.db.planning_lock(self.name) as connection:
            sweep, changes = submission.submit(connection, hardware, priority, replace=replace)
            notes += helper_notes(connection, submission.spec)
        if changes.dropped and not sweep.planned:
            notes.append(
                "A race or a search starts over, and takes back the dropped jobs it needs."
            )
        if submission.spec.code and not self._local:
            files = ", ".join(f"{model}.py" for model in submission.spec.code)
            notes.append(f"{files}: only for workers that were started with --accept-code.")
        try:
            self._planner.wake_workers(sweep)
        except Unreachable as error:
            notes.append(f"{error}. The jobs are queued, and workers will find them.")
        return Receipt([*notes, *self._status().problems], changes)

    def follow(self, progress: Progress) -> Status:
        """Plan and report until the sweep settles, riding out any absence of the database."""
        status = self._status()

        def report_outage(error: Unreachable) -> None:
            progress(dataclasses.replace(status, problems=[str(error)]))

        while True:
            started, ended = time.monotonic(), self._ended()
            status = until_reachable(self._advanced, on_outage=report_outage)
            # Jobs may have ended since this step. The next plans on, so nobody else is awaited.
            plans_on = status.state == SweepState.PLANNING and not status.problems
            progress(dataclasses.replace(status, state=SweepState.RUNNING) if plans_on else status)
            if status.settled:
                return status
            if self._is_stuck(status):
                raise FarmError(f"{self.name}: {'; '.join(status.problems)}")
            if self._local:
                self._local.keep_running()
                if status.state != SweepState.RUNNING:
                    self._refuse_other_classes(status.unserved, own=self._local.hardware())
            # Looking takes the CPU from a local worker's jobs, so keep it to a small share.
            self._rest(min(20 * (time.monotonic() - started), 5), ended)

    def _rest(self, seconds: float, ended: int | None) -> None:
        """But only until a worker could be waiting for next jobs, which a new result may bring."""
        glance_s = _LOCAL_LOOK_S if self._local else _REMOTE_LOOK_S
        deadline = time.monotonic() + seconds
        time.sleep(glance_s)
        while time.monotonic() < deadline and self._ended() in (None, ended):
            time.sleep(glance_s)

    def _ended(self) -> int | None:
        with suppress(Unreachable), self.db.read() as connection:
            return ended_with_none_queued(connection, find_sweep(connection, self.name).id)
        return None

    def _is_stuck(self, status: Status) -> bool:
        """On a farm, another worker or planner may yet join that can do what these cannot."""
        if status.state == SweepState.PLANNING:
            return self.name in self._planner.failed or bool(self._local and status.problems)
        return bool(self._local and status.unrunnable)

    def _refuse_other_classes(self, unserved: list[str], own: str) -> None:
        if others := set(unserved) - {own, UNASSIGNED}:
            raise FarmError(
                f'{self.name}: its jobs are for the hardware class "{min(others)}", and this '
                f'machine is of class "{own}"; submit the sweep again to run it here'
            )

    def _advanced(self) -> Status:
        self._planner.advance(self.name)
        return self._status()

    def _status(self) -> Status:
        with self.db.read() as connection:
            return Status.of(connection, find_sweep(connection, self.name))


if __name__ == "__main__":  # what `LocalWorker.follow_in_background` starts
    with SweepRun(Database.open(), sys.argv[1]) as run, suppress(GapfarmError):  # `status` says why
        run.follow(lambda status: None)
