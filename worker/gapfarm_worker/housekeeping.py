"""What a worker does besides jobs: its heartbeat, recovering lost jobs, and feeding the broker."""

import logging
import time

from celery import Celery

from gapfarm.errors import Unreachable
from gapfarm.store import queue, workers
from gapfarm.store.broker import dispatch
from gapfarm_worker.shift import Shift

log = logging.getLogger(__name__)

_IDLE_ROUND_S = 1.0
_LOCAL_ROUND_S = 0.1


class Contact:
    """Tells whether the database has answered, without a break, for a whole lease."""

    def __init__(self, lease_s: float) -> None:
        self._lease_s = lease_s
        self._since = self._last = -float("inf")

    def made(self, now: float) -> bool:
        # A long silence is as bad as an error: this worker was frozen, or the call hung.
        if now - self._last > self._lease_s / 2:
            self._since = now
        self._last = now
        return now - self._since >= self._lease_s

    def broken(self) -> None:
        self._last = -float("inf")


class Housekeeper:
    def __init__(self, shift: Shift, app: Celery) -> None:
        self._shift = shift
        self._app = app
        self._contact = Contact(shift.lease_s)
        self._trouble = False

    def watch_leases(self) -> None:
        """Until the shift ends. Apart from `feed`, so that a silent broker delays no recovery."""
        shift = self._shift
        while not shift.stopping.wait(min(shift.lease_s / 6, 5)):
            try:
                with shift.db.write() as connection:
                    draining = workers.stay_alive(connection, shift.worker, shift.lease_s)
                    if shift.may_work(connection) and self._contact.made(time.monotonic()):
                        for job_id in queue.reap(connection):
                            log.warning("job %d: its lease ran out", job_id)
            except Unreachable:
                self._contact.broken()
                continue
            if draining and not shift.busy:
                log.info("drained")
                shift.stopping.set()

    def feed_while_idle(self) -> None:
        """Until the shift ends. This is what makes up for every message that gets lost."""
        shift = self._shift
        while not shift.stopping.is_set():
            if not shift.busy:
                self.feed()
            shift.stopping.wait(_LOCAL_ROUND_S if shift.db.settings.embedded else _IDLE_ROUND_S)

    def feed(self) -> None:
        try:
            dispatch(self._shift.db, self._app, self._shift.worker.hardware)
        except Unreachable as error:
            if not self._trouble:
                log.warning("%s. Trying again until it answers.", error)
            self._trouble = True
        else:
            self._trouble = False
