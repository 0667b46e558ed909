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
from gapfarm_worker.execution.attempt import JobExecution
from gapfarm_worker.execution.inputs import JobInputs
from gapfarm_worker.execution.runner import JobRunner
from gapfarm_worker.isolation.job_process import JobStopped

log = logging.getLogger(__name__)

_CANCEL_WITHIN_S = 2.0


@dataclass
class WorkerSession:
    db: Database
    runner: JobRunner
    worker: WorkerRow
    facts: HardwareFacts
    stopping: threading.Event
    """Setting this makes the worker hand the running job back and leave."""
    busy: bool = False
    refusal: FarmError | None = None
    """Why this worker must take no more jobs."""
    _renewed_at: float = field(default=0.0, init=False)

    @classmethod
    def begin(
        cls, db: Database, runner: JobRunner, *, name: str, hardware: str, stopping: threading.Event
    ) -> "WorkerSession":
        machine = runner.machine
        facts = machine.facts()
        reference = runner.measure_reference(lambda: not stopping.is_set())
        applicant = WorkerRow(
            name=name,
            host=machine.host,
            hardware=hardware,
            versions=machine.versions,
            board=machine.details(),
            idle_power_w=runner.observer.idle_power_w,
            reference_s=reference.fit_s if reference else None,
            reference_power_w=reference.fit_power_w if reference else None,
        )

        def join() -> WorkerRow:
            with db.planning_lock() as connection:
                if db.settings.embedded:  # It holds the lock, so any other worker is dead.
                    workers.mark_all_dead(connection)
                    queue.reap(connection, alone=True)
                worker = workers.join(connection, applicant, facts, db.settings.lease_s)
                links.adopt(connection, hardware)
                return worker

        worker = until_reachable(join, stopping)
        return cls(db=db, runner=runner, worker=worker, facts=facts, stopping=stopping)

    @property
    def lease_s(self) -> float:
        return self.db.settings.lease_s

    @property
    def mode_changed(self) -> bool:
        return self.runner.machine.facts() != self.facts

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
            if inputs := self._claim(job_id):
                self._record(inputs.job, self._run(inputs))
        except Unreachable as error:
            log.warning("job %d is left for later: %s", job_id, error)
        finally:
            self.busy = False

    def end(self) -> None:
        with suppress(Unreachable), self.db.write() as connection:
            workers.stay_alive(connection, self.worker, for_s=0)

    def _claim(self, job_id: int) -> JobInputs | None:
        with self.db.write() as connection:
            if not self.may_work(connection):
                return None
            job = queue.claim(connection, job_id, self.worker, self.lease_s)
            self._renewed_at = time.monotonic()
            return JobInputs.fetch(connection, job) if job else None

    def _run(self, inputs: JobInputs) -> AttemptResult | None:
        """Return None if the job is to be handed back."""
        job = inputs.job
        log.info("job %d: %s, attempt %d", job.id, job.model or job.kind, job.attempts)
        try:
            result = JobExecution(inputs, self.runner, lambda: self._keep_going(job)).run()
        except JobStopped:
            return None
        except InputError as error:
            return AttemptResult(Cause.ERROR, f"on this worker, {error}")
        except Exception as error:  # A fault of ours is still this job's result, and no more.
            trace = {artifacts.LOG: traceback.format_exc().encode()}
            return AttemptResult(Cause.ERROR, f"{type(error).__name__}: {error}", artifacts=trace)
        # Costs measured across two power modes belong to neither class.
        return None if self.mode_changed else result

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
            return True  # If the job is taken meanwhile, the fence will keep this result out.
        finally:
            self._renewed_at = time.monotonic()

    def _record(self, job: JobRow, result: AttemptResult | None) -> None:
        def write() -> str:
            with self.db.write() as connection:
                if result is None:
                    queue.release(connection, job)
                    return "stopped"
                if not queue.finish(connection, job, result):
                    return "discarded, since the job is not this worker's any more"
                return "done" if result.cause is None else f"{result.cause}: {result.error}"

        log.info("job %d: %s", job.id, until_reachable(write, self.stopping))
