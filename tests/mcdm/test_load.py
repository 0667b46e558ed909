"""What the ranking reads from the store."""

from sqlalchemy import select

from gapfarm.store.tables import attempts, jobs, needs
from gapfarm_mcdm.load import load_sweep
from tests.core.store.rows import add_job
from tests.mcdm.sweeps import MadeSweep


def test_a_stored_fits_board_is_that_of_the_attempt_whose_costs_the_job_took():
    """Another board's offset would be taken off the fit's power."""
    made = MadeSweep(stations=["hill"], repeats=1)
    for name in ("one", "first", "second"):
        made.join(name)
    made.add("SAITS", 0.1, fit_s=12.3)
    with made.db.write() as connection:
        job_id = connection.scalar(select(jobs.c.id).where(jobs.c.model == "SAITS"))
        digest = made.series["hill"].digest
        fit_id = add_job(connection, kind="fit", state="done", attempts=2, series=digest)
        connection.execute(needs.insert().values(job_id=job_id, role="fit", source_id=fit_id))
        for number, (name, fit_s) in enumerate([("first", 12.3), ("second", 12.9)], start=1):
            row = {"job_id": fit_id, "number": number, "worker_id": made.workers[name][0]}
            row |= {"outcome": "done", "started_at": 0, "fit_s": fit_s}
            connection.execute(attempts.insert(), row)
    assert load_sweep("made", made.db).table.fit_worker.tolist() == ["first"]
