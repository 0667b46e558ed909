"""A worker's hold on one job."""

import threading
import time

from gapfarm.errors import Unreachable
from gapfarm.store import queue
from gapfarm.store.database import Database
from gapfarm.store.tables import JobRow

_CANCEL_WITHIN_S = 2.0


class Lease:
    def __init__(self, db: Database, job: JobRow, stopping: threading.Event) -> None:
        self._db, self._job, self._stopping = db, job, stopping
        self._renewed_at = time.monotonic()

    def keep_going(self) -> bool:
        """Renews it from the loop that watches the subprocess, so that both live or neither."""
        if self._stopping.is_set():
            return False
        lease_s = self._db.settings.lease_s
        if time.monotonic() - self._renewed_at < min(lease_s / 4, _CANCEL_WITHIN_S):
            return True
        try:
            with self._db.write() as connection:
                return queue.renew(connection, self._job, lease_s)
        except Unreachable:
            return True  # If the job is taken meanwhile, the fence will keep this result out.
        finally:
            self._renewed_at = time.monotonic()
