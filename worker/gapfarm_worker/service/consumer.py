"""Keeps a worker's session going: Celery wakes it for jobs, and a thread sends its heartbeat."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from celery.worker import state

from gapfarm.errors import Unreachable
from gapfarm.store import queue, scheduling, workers
from gapfarm.store.broker import TASK, celery_app, check_broker, dispatch, queue_name
from gapfarm.unattended import until_reachable
from gapfarm.wording import storable
from gapfarm_worker.hardware import board
from gapfarm_worker.service.session import WorkerSession

# The heartbeat: a worker's sign of life, and all else that it regularly tells or asks the database.
#
# In one connection it renews its leases, takes back the jobs of workers that give no such sign, and
# looks for work. Opening a connection costs the server far more than any of that.

log = logging.getLogger(__name__)


class Heartbeat:
    def __init__(self, session: WorkerSession) -> None:
        self._session = session
        self._contact_since = self._last_contact = -math.inf

    def run(self) -> None:
        """Beat until the session ends. This needs no broker, so a silent one delays no recovery."""
        session = self._session
        while not session.stopping.wait(session.beat_s):
            session.busy_db.let_go(unused_s=session.beat_s)
            readings = self._readings()
            try:
                with session.db.write() as connection:
                    draining = workers.stay_alive(
                        connection, session.worker, session.lease_s, **readings
                    )
                    session.renew_leases(connection)
                    if session.may_work(connection) and self._in_contact_for_a_lease():
                        for job_id in queue.reap(connection):
                            log.warning("job %d: its lease ran out", job_id)
                    may_start = not session.busy and scheduling.work_awaits_a_worker(connection)
                    if session.at_leisure and scheduling.put_off_for(connection, session.worker):
                        session.may_catch_up.set()
            except Unreachable:
                self._last_contact = -math.inf
                session.moved.set()  # The feeder reports an outage, and waits it out.
                continue
            if may_start:
                session.moved.set()
            if draining and not session.busy:
                log.info("drained")
                session.stopping.set()

    def _readings(self) -> dict[str, float | None]:
        """For whoever watches the farm. No result rests on them."""
        machine = self._session.runner.machine
        return {
            "power_w": machine.meter.latest_w() if machine.meter else None,
            "temperature_c": max(board.temperatures_c(machine.sysfs).values(), default=None),
        }

    def _in_contact_for_a_lease(self) -> bool:
        """Note that the database answers, and say whether it has done so for a whole lease."""
        now, lease_s = time.monotonic(), self._session.lease_s
        # A long silence is as bad as an error: this worker was frozen, or the call hung.
        if now - self._last_contact > lease_s / 2:
            self._contact_since = now
        self._last_contact = now
        return now - self._contact_since >= lease_s


# The Celery worker, which a message wakes when there are jobs to take.

_NO_JOB = 0
_STAND_BACK_S = 0.3
_BETWEEN_FEEDS_S = 0.1
_RECOVER_EVERY_S = 1.0


def consume(session: WorkerSession) -> None:
    """Take jobs until the session is stopped."""
    app = celery_app(session.db.settings)
    app.set_current()  # The solo pool looks its task up in the current app.
    faults: list[Exception] = []

    def or_stop(duty: Callable[..., None], *args: int) -> None:
        """A worker with a dead thread would look well and do nothing, so any fault ends it."""
        try:
            duty(*args)
        except Exception as fault:
            faults.append(fault)
            session.stopping.set()

    def keep_feeding() -> None:
        """Wakes idle workers, this one too, and so makes up for every message that gets lost."""
        worker = session.worker
        feed = partial(dispatch, session.busy_db, app, [worker.hardware], worker.host)
        embedded = session.db.settings.embedded
        session.moved.set()
        with suppress(Unreachable):  # The session ended during an outage.
            while not session.stopping.wait(_BETWEEN_FEEDS_S):
                session.recover_if_idle()
                # Nobody else can reach an embedded worker's broker, so it must keep looking.
                due = not session.busy if embedded else session.moved.wait(_RECOVER_EVERY_S)
                if due:
                    session.moved.clear()
                    until_reachable(feed, session.stopping)

    def keep_catching_up() -> None:
        while not session.stopping.is_set():
            session.may_catch_up.wait()
            session.catch_up()
            session.may_catch_up.clear()

    def watch_broker() -> None:
        """Celery waits for a lost broker in silence, so tell the farm why nothing starts here."""
        told = None
        while not session.stopping.wait(session.beat_s):
            fault = None
            try:
                check_broker(session.db.settings, app)
            except Unreachable as error:
                fault = storable(str(error))
            if fault != told:
                with suppress(Unreachable):
                    with session.db.write() as connection:
                        workers.report_broker(connection, session.worker, fault)
                    told = fault

    def take(job_id: int) -> None:
        if not session.take(job_id):  # Stand back, so that another worker gets the new message.
            session.stopping.wait(_STAND_BACK_S)

    @app.task(name=TASK, shared=False)
    def run(job_id: int) -> None:
        or_stop(take, job_id)

    def pass_on_stop() -> None:
        session.stopping.wait()
        state.should_stop = 0
        if session.db.settings.embedded:
            # Celery's polling loop would wait for a message twice more, for 2 s each time.
            for _ in range(2):
                app.send_task(TASK, [_NO_JOB], queue=queue_name(session.worker.hardware))

    def in_background(duty: Callable[[], None]) -> threading.Thread:
        thread = threading.Thread(target=or_stop, args=(duty,), daemon=True)
        thread.start()
        return thread

    heartbeat = in_background(Heartbeat(session).run)
    in_background(keep_feeding)
    catching_up = in_background(keep_catching_up)
    in_background(pass_on_stop)
    if not session.db.settings.embedded:
        in_background(watch_broker)
    # The controller, unlike `celery worker`, leaves signals and logging to us. The solo pool takes
    # no message while the session works; prefork's processes could not have children of their own.
    app.WorkController(
        hostname=f"gapfarm-{session.worker.id}@{session.worker.name}",
        queues=[queue_name(session.worker.hardware)],
        pool_cls="solo",
        concurrency=1,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()

    asked_to_stop = session.stopping.is_set()
    session.stopping.set()
    if session.busy:
        catching_up.join(session.lease_s)  # It hands its job back.
    heartbeat.join(session.lease_s)  # A last beat must not follow the goodbye.
    session.end()
    if faults:
        raise faults[0]
    if not asked_to_stop:
        raise RuntimeError("Celery stopped by itself")
