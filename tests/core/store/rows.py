"""Writes rows straight into the store, for tests that must know exactly what it holds."""

from gapfarm.store import tables, workers
from tests.mcdm.sweeps import FACTS

SERIES = "an empty series"
LERP = "Lerp revision 1"


def add_worker(connection, name="one", hardware="orin", host=None, abilities=(LERP,)):
    row = tables.WorkerRow(name=name, host=host or name, hardware=hardware, versions={}, board={})
    worker = workers.join(connection, row, FACTS, 60)
    workers.declare(connection, worker, abilities, fault=None)
    return worker


def add_job(connection, needs=(), **columns):
    """The id of a new job: a queued benchmark for the class "orin", unless `columns` differ."""
    if not connection.execute(tables.series.select()).first():
        connection.execute(tables.series.insert().values(digest=SERIES, rows=0, data=b""))
    defaults = {
        "key": "key",
        "hardware": "orin",
        "kind": "benchmark",
        "model": "Lerp",
        "seed": 0,
        "series": SERIES,
        "spec": {},
        "requirement": LERP,
        "result": columns.get("attempts", 1) if columns.get("state") == "done" else None,
        "work": 1,
        "timeout_s": 60,
        "place": 0,
    }
    insert = tables.jobs.insert().values(defaults | columns)
    job_id = connection.scalar(insert.returning(tables.jobs.c.id))
    for source_id in needs:
        need = {"job_id": job_id, "role": f"input{source_id}", "source_id": source_id}
        connection.execute(tables.needs.insert().values(need))
    return job_id
