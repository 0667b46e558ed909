"""A worker's time in one hardware class: joining, taking jobs one at a time, and leaving."""

import logging
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from gapfarm.errors import FarmError, Unreachable
from gapfarm.jobs import runtime_requirement
from gapfarm.measurement import HardwareFacts
from gapfarm.states import Cause
from gapfarm.store import artifacts, links, queue, schema, workers
from gapfarm.store.database import Database
from gapfarm.store.queue import AttemptResult
from gapfarm.store.tables import JobRow, WorkerRow
from gapfarm.unattended import until_reachable
from gapfarm.wording import storable
from gapfarm_worker.execution.attempt import JobExecution
from gapfarm_worker.execution.inputs import JobInputs
from gapfarm_worker.execution.runner import JobRunner
from gapfarm_worker.isolation.job_process import JobStopped, KeepGoing
from gapfarm_worker.service.health import Health

log = logging.getLogger(__name__)

_CANCEL_WITHIN_S = 2.0


@dataclass
class WorkerSession:
    db: Database
    runner: JobRunner
    worker: WorkerRow
    facts: HardwareFacts
    health: Health
    stopping: threading.Event
    """Setting this makes the worker hand the running job back and leave."""
    refusal: FarmError | None = None
    """Why this worker must take no more jobs."""
    _at_work: threading.Lock = field(default_factory=threading.Lock, init=False)
    _renewed_at: float = field(default=0.0, init=False)

    @classmethod
    def begin(
        cls,
        db: Database,
        runner: JobRunner,
        *,
        name: str,
        hardware: str,
        torch: bool,
        stopping: threading.Event,
    ) -> "WorkerSession":
        machine = runner.machine
        facts = machine.facts()
        reference = runner.measure_reference(lambda: not stopping.is_set())
        health = Health(runner, torch=torch)
        # Embedded, no other worker could take a job instead, so its first job is proof enough.
        health.review(lambda: not stopping.is_set(), prove=not db.settings.embedded)
        if health.fault:
            log.warning("unhealthy: %s", health.fault)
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
                workers.declare(connection, worker, health.abilities, health.fault)
                links.adopt(connection, hardware)
                return worker

        worker = until_reachable(join, stopping)
        return cls(
            db=db, runner=runner, worker=worker, facts=facts, health=health, stopping=stopping
        )

    @property
    def lease_s(self) -> float:
        return self.db.settings.lease_s

    @property
    def busy(self) -> bool:
        return self._at_work.locked()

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

    def take(self, job_id: int) -> bool:
        """Run the job, if it is there to be had. False if it waits for another worker."""
        try:
            with self._at_work:
                if inputs := self._claim(job_id):
                    self._attempt(inputs)
                    return True
            with self.db.write() as connection:
                return not queue.decline(connection, job_id)
        except Unreachable as error:
            log.warning("job %d is left for later: %s", job_id, error)
            return True

    def recover(self) -> None:
        """Once an unhealthy worker has rested, see whether it can run more again."""
        if self.health.has_rested:
            with self._at_work, suppress(JobStopped):
                self.health.review(lambda: not self.stopping.is_set(), prove=True)
                until_reachable(self._declare, self.stopping)

    def end(self) -> None:
        with suppress(Unreachable), self.db.write() as connection:
            workers.stay_alive(connection, self.worker, for_s=0)

    def _claim(self, job_id: int) -> JobInputs | None:
        with self.db.write() as connection:
            if not self.may_work(connection):
                return None
            job = queue.claim(connection, job_id, self.worker, self.lease_s)
            self._renewed_at = time.monotonic()
            return _fetch_or_lose(connection, job) if job else None

    def _attempt(self, inputs: JobInputs) -> None:
        job = inputs.job
        log.info("job %d: %s, attempt %d", job.id, job.model or job.kind, job.attempts)
        keep_going = partial(self._keep_going, job)
        try:
            result = self._run(inputs, keep_going)
            fault = self.health.own_fault(inputs.spec, result, keep_going)
        except JobStopped:
            return self._hand_back(job)
        except (OSError, MemoryError) as error:  # The job's own errors stay in its subprocess.
            requirement = runtime_requirement(inputs.spec.runtime)
            fault = self.health.note(requirement, f"{type(error).__name__}: {error}")
        if fault:
            log.warning("unhealthy: %s", fault)
            until_reachable(self._declare, self.stopping)
            return self._hand_back(job, self.health.fault)
        # Costs measured across two power modes belong to neither class.
        return self._hand_back(job) if self.mode_changed else self._record(job, result)

    def _run(self, inputs: JobInputs, keep_going: KeepGoing) -> AttemptResult:
        try:
            return JobExecution(inputs, self.runner, keep_going).run()
        except (JobStopped, OSError, MemoryError):
            raise
        except Exception as error:  # A bug of ours would meet this job on any worker.
            return _raised(Cause.ERROR, error)

    def _declare(self) -> None:
        with self.db.write() as connection:
            workers.declare(connection, self.worker, self.health.abilities, self.health.fault)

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

    def _hand_back(self, job: JobRow, why: str | None = None) -> None:
        def write() -> None:
            with self.db.write() as connection:
                queue.release(connection, job, why)

        until_reachable(write, self.stopping)
        log.info("job %d: stopped, and handed back", job.id)

    def _record(self, job: JobRow, result: AttemptResult) -> None:
        def write() -> str:
            with self.db.write() as connection:
                if not queue.finish(connection, job, result):
                    return "discarded, since the job is not this worker's any more"
                return "done" if result.cause is None else f"{result.cause}: {result.error}"

        log.info("job %d: %s", job.id, until_reachable(write, self.stopping))


def _fetch_or_lose(connection: Connection, job: JobRow) -> JobInputs | None:
    """Inputs that this worker cannot read count as a loss, so that the others get their turn."""
    try:
        return JobInputs.fetch(connection, job)
    except DBAPIError:
        raise
    except Exception as error:  # Were the worker to end here, the job would end each one in turn.
        log.warning("job %d: its inputs cannot be read: %r", job.id, error)
        queue.finish(connection, job, _raised(Cause.LOST, error))
        return None


def _raised(cause: Cause, error: Exception) -> AttemptResult:
    trace = {artifacts.LOG: storable(traceback.format_exc()).encode()}
    return AttemptResult(cause, storable(f"{type(error).__name__}: {error}"), artifacts=trace)
