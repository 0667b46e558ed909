"""A worker's hold on one job."""

import threading

from sqlalchemy import Connection

from gapfarm.store import queue
from gapfarm.store.tables import JobRow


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
