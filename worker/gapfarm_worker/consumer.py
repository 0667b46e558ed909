"""Runs a shift as a Celery worker."""

import threading
from collections.abc import Callable

from celery.worker import state

from gapfarm.store.broker import TASK, celery_app, queue_name
from gapfarm_worker.housekeeping import Housekeeper
from gapfarm_worker.shift import Shift

_NO_JOB = 0


def consume(shift: Shift) -> None:
    """Take jobs until the shift is stopped."""
    app = celery_app(shift.db.settings)
    app.set_current()  # where the solo pool looks tasks up
    housekeeper = Housekeeper(shift, app)
    faults: list[Exception] = []

    def or_stop(duty: Callable[..., None], *args: int) -> None:
        """A worker with a dead thread would look well and do nothing, so any fault ends it."""
        try:
            duty(*args)
        except Exception as fault:
            faults.append(fault)
            shift.stopping.set()

    @app.task(name=TASK, shared=False)
    def run(job_id: int) -> None:
        or_stop(shift.take, job_id)
        if not shift.stopping.is_set():
            or_stop(housekeeper.feed)

    def pass_on_stop() -> None:
        shift.stopping.wait()
        state.should_stop = 0
        if shift.db.settings.embedded:
            # Celery's polling loop would wait for a message twice more, for 2 s each time.
            for _ in range(2):
                app.send_task(TASK, [_NO_JOB], queue=queue_name(shift.worker.hardware))

    threads = [
        threading.Thread(target=or_stop, args=(duty,), daemon=True)
        for duty in (housekeeper.watch_leases, housekeeper.feed_while_idle, pass_on_stop)
    ]
    for thread in threads:
        thread.start()
    # The controller, unlike `celery worker`, leaves signals and logging to us. The solo pool runs
    # a job in this thread; prefork's processes could not have children of their own.
    app.WorkController(
        hostname=f"gapfarm-{shift.worker.id}@{shift.worker.name}",
        queues=[queue_name(shift.worker.hardware)],
        pool_cls="solo",
        concurrency=1,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()

    asked_to_stop = shift.stopping.is_set()
    shift.stopping.set()
    threads[0].join(shift.lease_s)  # or a last heartbeat could follow the goodbye
    shift.end()
    if faults:
        raise faults[0]
    if not asked_to_stop:
        raise RuntimeError("Celery stopped by itself")
