"""A worker's sign of life, and all else that it regularly has to tell or ask the database.

In one connection it renews its leases, takes back the jobs of workers that give no such sign, and
looks for work. Opening a connection costs the server far more than any of that.
"""

import logging
import math
import time

from gapfarm.errors import Unreachable
from gapfarm.store import queue, turns, workers
from gapfarm_worker.hardware import state
from gapfarm_worker.service.session import WorkerSession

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
                    may_start = not session.busy and turns.work_awaits_a_worker(connection)
                    if session.at_leisure and turns.put_off_for(connection, session.worker):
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
            "temperature_c": max(state.temperatures_c(machine.sysfs).values(), default=None),
        }

    def _in_contact_for_a_lease(self) -> bool:
        """Note that the database answers, and say whether it has done so for a whole lease."""
        now, lease_s = time.monotonic(), self._session.lease_s
        # A long silence is as bad as an error: this worker was frozen, or the call hung.
        if now - self._last_contact > lease_s / 2:
            self._contact_since = now
        self._last_contact = now
        return now - self._contact_since >= lease_s
