"""A worker's time in one hardware class: joining, taking jobs, and leaving."""

import logging
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from sqlalchemy import Connection, select, true
from sqlalchemy.exc import DBAPIError

from gapfarm.errors import FarmError, Unreachable
from gapfarm.jobs import runtime_requirement
from gapfarm.measurement import HardwareFacts
from gapfarm.states import Cause
from gapfarm.store import artifacts, classes, queue, scheduling, schema, workers
from gapfarm.store.database import BusyDatabase, Database, now
from gapfarm.store.queue import AttemptResult
from gapfarm.store.tables import JobRow, WorkerRow
from gapfarm.unattended import until_reachable
from gapfarm.wording import storable
from gapfarm_worker.execution.attempt import JobExecution
from gapfarm_worker.execution.job_inputs import JobInputs
from gapfarm_worker.execution.runner import JobRunner
from gapfarm_worker.isolation.launcher import JobStopped, KeepGoing
from gapfarm_worker.service.health import Health


class Lease:
    """The heartbeat renews it, but only while the loop that watches the job keeps asking."""

    def __init__(self, job: JobRow, stopping: threading.Event) -> None:
        self._job, self._stopping = job, stopping
        self._asked = self._held = True

    def keep_going(self) -> bool:
        """True during an outage: if the job is taken meanwhile, the fence keeps its result out."""
        self._asked = True
        return self._held and not self._stopping.is_set()

    def renew(self, connection: Connection, lease_s: float) -> None:
        if self._asked:
            self._held = queue.renew(connection, self._job, lease_s)
            self._asked = False


log = logging.getLogger(__name__)

_FREE_SLOT_S, _EMBEDDED_FREE_SLOT_S = 1.0, 0.25
"""How often a busy worker looks for a job for a free slot."""
_EMBEDDED_BEAT_S = 2.0


@dataclass
class WorkerSession:
    db: Database
    busy_db: BusyDatabase
    """The same database, for claiming jobs, writing their results and waking idle workers."""
    runner: JobRunner
    worker: WorkerRow
    facts: HardwareFacts
    health: Health
    stopping: threading.Event
    """Setting this makes the worker hand its jobs back and leave."""
    refusal: FarmError | None = None
    """Why this worker must take no more jobs."""
    moved: threading.Event = field(default_factory=threading.Event, init=False)
    """Set when idle workers may have something to take."""
    may_catch_up: threading.Event = field(default_factory=threading.Event, init=False)
    """Set when it has nothing to do, and a job is waiting for a quiet machine."""
    leases: dict[tuple[int, int], Lease] = field(default_factory=dict, init=False)
    """Of its running jobs, by id and attempt."""
    _at_work: threading.Lock = field(default_factory=threading.Lock, init=False)
    _worked_at: float = field(default_factory=time.monotonic, init=False)

    @classmethod
    def begin(
        cls,
        db: Database,
        runner: JobRunner,
        *,
        name: str,
        hardware: str,
        slots: int,
        torch: bool,
        accept_code: bool,
        stopping: threading.Event,
    ) -> "WorkerSession":
        began_at = until_reachable(partial(_clock, db), stopping)
        machine = runner.machine
        facts = machine.facts()
        # Embedded, there is no other board to compare with, or to take a job instead.
        on_farm = not db.settings.embedded
        reference = runner.measure_reference(lambda: not stopping.is_set()) if on_farm else None
        health = Health(runner, torch=torch, accept_code=accept_code or not on_farm)
        health.review(lambda: not stopping.is_set(), prove=on_farm)
        if health.fault:
            log.warning("unhealthy: %s", health.fault)
        applicant = WorkerRow(
            name=name,
            host=machine.host,
            hardware=hardware,
            slots=slots,
            versions=machine.versions,
            board=machine.details() | {"padding_s": runner.padding_s},
            idle_power_w=runner.observer.idle_power_w,
            reference_s=reference.fit_s if reference else None,
            reference_power_w=reference.fit_power_w if reference else None,
        )

        # A board that has crashed comes back under its name, but two live workers may share one.
        while on_farm and until_reachable(partial(_in_doubt, db, name, began_at), stopping):
            if stopping.wait(0.5):
                raise JobStopped

        def join() -> WorkerRow:
            # An embedded worker holds the home's lock, so any other is dead.
            dead = workers.dead_namesakes(name) if on_farm else true()
            with db.planning_lock() as connection:
                workers.mark_dead(connection, dead)
                queue.reap(connection, dead)
                classes.make_room(connection, hardware, facts)
                worker = workers.join(connection, applicant, facts, db.settings.lease_s)
                workers.declare(connection, worker, health.abilities, health.fault)
                classes.adopt(connection, hardware)
                return worker

        worker = until_reachable(join, stopping)
        return cls(
            db=db,
            busy_db=BusyDatabase(db.settings, stall_s=db.settings.lease_s),
            runner=runner,
            worker=worker,
            facts=facts,
            health=health,
            stopping=stopping,
        )

    @property
    def lease_s(self) -> float:
        return self.db.settings.lease_s

    @property
    def beat_s(self) -> float:
        """The time between two heartbeats, and so the longest that a cancelled job runs on."""
        longest_s = _EMBEDDED_BEAT_S if self.db.settings.embedded else workers.BEAT_S
        return min(self.lease_s / 6, longest_s)

    @property
    def busy(self) -> bool:
        return self._at_work.locked()

    @property
    def at_leisure(self) -> bool:
        """Whether it has been idle for longer than a planner takes over a race's next jobs."""
        return not self.busy and time.monotonic() - self._worked_at > 2 * self.beat_s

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
        """Run jobs until none is left for this worker. False if `job_id` waits for another."""
        try:
            with self._at_work:
                if self._work():
                    self._worked_at = time.monotonic()
                    return True
            with self.db.write() as connection:
                return not queue.decline(connection, job_id)
        except Unreachable as error:
            log.warning("job %d is left for later: %s", job_id, error)
            return True
        finally:
            self.moved.set()

    def renew_leases(self, connection: Connection) -> None:
        """In the order in which jobs are always locked."""
        for _, lease in sorted(self.leases.copy().items()):
            lease.renew(connection, self.lease_s)

    def recover_if_idle(self) -> None:
        if self.health.has_rested and self._at_work.acquire(blocking=False):
            try:
                self._recover()
            finally:
                self._at_work.release()

    def catch_up(self) -> None:
        """Measure the jobs that were put off, while the machine is quiet and has no others."""
        if not self.runner.observer.is_quiet(for_s=self.beat_s / 2):
            return
        claim = partial(queue.claim_put_off, worker=self.worker, lease_s=self.lease_s)
        with suppress(Unreachable), self._at_work:
            while inputs := self._claim(claim):
                self._hold(inputs)
                if not self.runner.observer.is_quiet():
                    break
        self.moved.set()

    def end(self) -> None:
        self.busy_db.let_go()
        with suppress(Unreachable), self.db.write() as connection:
            workers.leave(connection, self.worker)

    def _work(self) -> bool:
        """Keep the slots filled. Returns whether there was anything to do."""
        look_s = _EMBEDDED_FREE_SLOT_S if self.db.settings.embedded else _FREE_SLOT_S
        running: set[Future[None]] = set()
        claim_next = partial(queue.claim_next, worker=self.worker, lease_s=self.lease_s)
        worked = False
        with ThreadPoolExecutor(self.worker.slots, "slot") as slots:
            try:
                while True:
                    if not running:
                        self._recover()
                    claim = partial(claim_next, beside_others=bool(running))
                    if len(running) < self.worker.slots and (inputs := self._claim(claim)):
                        worked = True
                        running.add(slots.submit(self._hold, inputs))
                        if not inputs.job.alone:
                            continue
                        wait(running)
                    if not running:
                        return worked
                    ended, running = wait(running, look_s, FIRST_COMPLETED)
                    for attempt in ended:
                        attempt.result()
            except BaseException:
                self.stopping.set()  # The other slots hand their jobs back.
                raise

    def _recover(self) -> None:
        """Once an unhealthy worker has rested, see whether it can run more again."""
        if self.health.has_rested:
            with suppress(JobStopped):
                self.health.review(lambda: not self.stopping.is_set(), prove=True)
                until_reachable(self._declare, self.stopping)

    def _claim(self, claim: Callable[[Connection], JobRow | None]) -> JobInputs | None:
        if self.stopping.is_set():
            return None
        # An outage is left to the feeder, which reports it and waits it out.
        with suppress(Unreachable), self.busy_db.write() as connection:
            if not self.may_work(connection):
                return None
            job = claim(connection)
            inputs = _fetch_or_lose(connection, job) if job else None
            others_may_start = scheduling.work_awaits_a_worker(connection)
            connection.commit()
            if others_may_start:
                self.moved.set()
            return inputs
        return None

    def _hold(self, inputs: JobInputs) -> None:
        attempt = inputs.job.id, inputs.job.attempts
        lease = self.leases[attempt] = Lease(inputs.job, self.stopping)
        try:
            self._attempt(inputs, lease.keep_going)
        finally:
            del self.leases[attempt]

    def _attempt(self, inputs: JobInputs, keep_going: KeepGoing) -> None:
        job = inputs.job
        if job.remeasures and not self.runner.observer.is_quiet():
            return self._put_off(job)
        log.info("job %d: %s, attempt %d", job.id, job.model or job.kind, job.attempts)
        try:
            result = self._run(inputs, keep_going)
            # A proof of the GPU would run out of memory in this company too.
            crowded = (
                result.cause == Cause.OUT_OF_MEMORY and not job.alone and self.worker.slots > 1
            )
            fault = None if crowded else self.health.own_fault(inputs.spec, result, keep_going)
        except JobStopped:
            return self._hand_back(job)
        except (OSError, MemoryError) as error:  # The job's own errors stay in its subprocess.
            requirement = runtime_requirement(inputs.spec.runtime)
            fault = self.health.note(requirement, f"{type(error).__name__}: {error}")
        if fault:
            log.warning("unhealthy: %s", fault)
            until_reachable(self._declare, self.stopping)
            return self._hand_back(job, self.health.fault)
        if result.passing:
            result = replace(result, quiet=self.runner.observer.is_quiet())
        # Costs measured across two power modes belong to neither class.
        return self._hand_back(job) if self.mode_changed else self._record(job, result)

    def _run(self, inputs: JobInputs, keep_going: KeepGoing) -> AttemptResult:
        if getattr(inputs.spec, "source", None) is not None and not self.health.accepts_code:
            # The queue offers it no such job, but consent must not rest on what a row says.
            return AttemptResult(Cause.ERROR, "it holds code, and this worker accepts none")
        try:
            return JobExecution(inputs, self.runner, keep_going, self.worker.slots).run()
        except (JobStopped, OSError, MemoryError):
            raise
        except Exception as error:  # A bug of ours would meet this job on any worker.
            return _raised(Cause.ERROR, error)

    def _declare(self) -> None:
        with self.db.write() as connection:
            workers.declare(connection, self.worker, self.health.abilities, self.health.fault)

    def _hand_back(self, job: JobRow, why: str | None = None) -> None:
        def write() -> None:
            with self.db.write() as connection:
                queue.release(connection, job, why)

        until_reachable(write, self.stopping)
        log.info("job %d: stopped, and handed back", job.id)

    def _put_off(self, job: JobRow) -> None:
        def write() -> None:
            with self.db.write() as connection:
                queue.put_off(connection, job)

        until_reachable(write, self.stopping)
        log.info("job %d: is measured again once the machine is quiet", job.id)

    def _record(self, job: JobRow, result: AttemptResult) -> None:
        def write() -> str:
            with self.busy_db.write() as connection:
                if not queue.finish(connection, job, result):
                    return "discarded, since the job is not this worker's any more"
                return "done" if result.cause is None else f"{result.cause}: {result.error}"

        log.info("job %d: %s", job.id, until_reachable(write, self.stopping))


def _clock(db: Database) -> float:
    with db.read() as connection:
        return connection.execute(select(now())).scalar_one()


def _in_doubt(db: Database, name: str, since: float) -> bool:
    with db.read() as connection:
        return workers.has_doubtful_namesake(connection, name, since)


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
