"""A worker's time in one hardware class: joining, taking jobs one at a time, and leaving."""

import logging
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass, field

from sqlalchemy import Connection

from gapfarm.errors import FarmError, InputError, Unreachable
from gapfarm.measurement import HardwareFacts
from gapfarm.states import Cause
from gapfarm.store import artifacts, links, queue, schema, workers
from gapfarm.store.database import Database
from gapfarm.store.queue import AttemptResult
from gapfarm.store.tables import JobRow, WorkerRow
from gapfarm.unattended import until_reachable
from gapfarm_worker.lab import Lab
from gapfarm_worker.tasks import Task

log = logging.getLogger(__name__)

_CANCEL_WITHIN_S = 2.0


@dataclass
class Shift:
    db: Database
    lab: Lab
    worker: WorkerRow
    facts: HardwareFacts
    stopping: threading.Event
    """Set to hand the running job back and leave."""
    busy: bool = False
    refusal: FarmError | None = None
    """Why this worker must take no more jobs."""
    _renewed_at: float = field(default=0.0, init=False)

    @classmethod
    def begin(
        cls, db: Database, lab: Lab, name: str, hardware: str, stopping: threading.Event
    ) -> "Shift":
        facts = lab.facts()
        reference = lab.reference(lambda: not stopping.is_set())
        applicant = WorkerRow(
            name=name,
            host=lab.host,
            hardware=hardware,
            versions=lab.versions(),
            board=lab.board(),
            idle_power_w=lab.idle_power_w,
            reference_s=reference.fit_s if reference else None,
            reference_power_w=reference.fit_power_w if reference else None,
        )

        def join() -> WorkerRow:
            with db.planning_lock() as connection:
                if db.settings.embedded:  # it holds the lock, so any other worker is dead
                    workers.mark_all_dead(connection)
                    queue.reap(connection, alone=True)
                worker = workers.join(connection, applicant, facts, db.settings.lease_s)
                links.adopt(connection, hardware)
                return worker

        return cls(db, lab, until_reachable(join, stopping), facts, stopping)

    @property
    def lease_s(self) -> float:
        return self.db.settings.lease_s

    @property
    def mode_changed(self) -> bool:
        return self.lab.facts() != self.facts

    def may_work(self, connection: Connection) -> bool:
        """Whether board and farm are still those that this worker joined; if not, it stops."""
        try:
            schema.check(connection)
        except FarmError as error:
            self.refusal = error
        if self.refusal or self.mode_changed:
            self.stopping.set()
        return not self.stopping.is_set()

    def take(self, job_id: int) -> None:
        """Run the job, if it is still there to be had."""
        self.busy = True
        try:
            if task := self._claim(job_id):
                self._record(task.job, self._run(task))
        except Unreachable as error:
            log.warning("job %d is left for later: %s", job_id, error)
        finally:
            self.busy = False

    def end(self) -> None:
        with suppress(Unreachable), self.db.write() as connection:
            workers.stay_alive(connection, self.worker, for_s=0)

    def _claim(self, job_id: int) -> Task | None:
        with self.db.write() as connection:
            if not self.may_work(connection):
                return None
            job = queue.claim(connection, job_id, self.worker, self.lease_s)
            self._renewed_at = time.monotonic()
            return Task.fetch(connection, job) if job else None

    def _run(self, task: Task) -> AttemptResult | None:
        job = task.job
        log.info("job %d: %s, attempt %d", job.id, job.model or job.kind, job.attempts)
        try:
            ending = task.run(self.lab, lambda: self._keep_going(job))
        except InputError as error:
            return AttemptResult(Cause.ERROR, f"on this worker, {error}")
        except Exception as error:  # a fault of ours is still this job's result, and no more
            trace = {artifacts.LOG: traceback.format_exc().encode()}
            return AttemptResult(Cause.ERROR, f"{type(error).__name__}: {error}", artifacts=trace)
        # Costs measured across two power modes belong to neither class.
        return None if self.mode_changed else ending

    def _keep_going(self, job: JobRow) -> bool:
        """Renews the lease from the loop that watches the subprocess, so both live or neither."""
        if self.stopping.is_set():
            return False
        if time.monotonic() - self._renewed_at < min(self.lease_s / 4, _CANCEL_WITHIN_S):
            return True
        try:
            with self.db.write() as connection:
                return queue.renew(connection, job, self.lease_s)
        except Unreachable:
            return True  # if the job is taken meanwhile, the fence will keep this result out
        finally:
            self._renewed_at = time.monotonic()

    def _record(self, job: JobRow, ending: AttemptResult | None) -> None:
        def write() -> str:
            with self.db.write() as connection:
                if ending is None:
                    queue.release(connection, job)
                    return "stopped"
                if not queue.finish(connection, job, ending):
                    return "discarded, since the job is not this worker's any more"
                return "done" if ending.cause is None else f"{ending.cause}: {ending.error}"

        log.info("job %d: %s", job.id, until_reachable(write, self.stopping))
