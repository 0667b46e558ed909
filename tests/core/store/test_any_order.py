"""Three sweeps that share jobs, under commands and results that come in a random order."""

import random
from contextlib import suppress

import pytest
from sqlalchemy import text

from gapfarm.errors import InputError
from gapfarm.states import Cause, SweepState
from gapfarm.store import actions, queue, sweeps
from gapfarm.store.actions import RetryFilter
from gapfarm.store.database import Database
from gapfarm.store.queue import AttemptResult
from tests.core.store.plans import ABILITIES, MODELS, drain, planned, ready, state_of, submit
from tests.core.store.rows import add_worker

RESULTS = [
    *[AttemptResult()] * 4,
    AttemptResult(disturbances=["other programs used its core"], passing=True),
    AttemptResult(disturbances=["other programs still do"], passing=True, quiet=False),
    *(AttemptResult(cause, "no") for cause in (Cause.ERROR, Cause.TIMEOUT, Cause.LOST)),
]
RETRIES = [RetryFilter(), RetryFilter(finished=True), RetryFilter(models=["Lerp"])]
WAITING_FOR_EVER = text(
    "SELECT j.id FROM jobs j JOIN needs n ON n.job_id = j.id JOIN jobs s ON s.id = n.source_id"
    " WHERE j.state = 'queued' AND s.state IN ('failed', 'cancelled')"
)


def command(db, rng, name):
    cases = rng.sample([(model, repeat) for model in MODELS for repeat in (0, 1)], k=2)
    timeout_s = rng.choice([60, 120])
    plan = [job for model, repeat in cases for job in planned(model, repeat, timeout_s)]
    commands = [
        *[lambda: submit(db, name, plan)] * 3,
        *[lambda: actions.retry(db, name, rng.choice(RETRIES))] * 2,
        lambda: actions.pause(db, name),
        lambda: actions.resume(db, name),
        lambda: actions.cancel(db, name),
        lambda: actions.delete(db, name),
    ]
    with suppress(InputError):  # There is no such sweep yet, or no such model in it.
        rng.choice(commands)()


def work(db, rng, worker, running):
    with db.write() as connection:
        for _ in range(3):
            if (ids := ready(connection)) and rng.random() < 0.8:
                running.append(queue.claim(connection, rng.choice(ids), worker, lease_s=600))
            elif job := queue.claim_put_off(connection, worker, lease_s=600):
                running.append(job)
            if running and rng.random() < 0.8:
                job = running.pop(rng.randrange(len(running)))
                queue.finish(connection, job, rng.choice(RESULTS))


def look(db):
    """For each sweep: its state, the jobs that have a result, and whether any has failed."""
    ended = text(
        "SELECT j.id, j.result FROM jobs j JOIN links l ON l.job_id = j.id"
        " WHERE l.sweep_id = :id AND (j.result IS NOT NULL OR j.state = 'failed')"
    )
    seen = {}
    with db.read() as connection:
        assert connection.execute(WAITING_FOR_EVER).all() == []
        for sweep in sweeps.all_sweeps(connection):
            rows = connection.execute(ended, {"id": sweep.id}).all()
            results = {job_id for job_id, result in rows if result}
            seen[sweep.name] = state_of(connection, sweep), results, len(results) < len(rows)
    return seen


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_no_result_is_lost_no_sweep_harms_another_and_every_wanted_one_finishes(empty_farm, seed):
    db, rng, running = Database.open(), random.Random(seed), []
    with db.write() as connection:
        worker = add_worker(connection, abilities=ABILITIES)

    after = look(db)
    for _ in range(60):
        name = rng.choice(["a", "b", "c", None, None])
        command(db, rng, name) if name else work(db, rng, worker, running)
        before, after = after, look(db)
        for other in before.keys() - {name}:
            state, results, has_failures = before[other]
            new_state, new_results, _ = after[other]
            assert results <= new_results
            # A failed job that one sweep runs again runs again for all that share it.
            assert new_state == state or has_failures or name is None

    with db.write() as connection:
        for job in running:
            queue.finish(connection, job, AttemptResult())
    for name in after:
        if rng.random() < 0.7:
            actions.resume(db, name)
    drain(db, worker)
    with db.read() as connection:
        for sweep in sweeps.all_sweeps(connection):
            if not (sweep.paused or sweep.cancelled):
                assert state_of(connection, sweep) == SweepState.FINISHED
                left = text("SELECT state FROM results WHERE sweep = :name")
                assert set(connection.scalars(left, {"name": sweep.name})) <= {"done", "failed"}

    for name in after:
        actions.delete(db, name)
    with db.read() as connection:
        for table in ("jobs", "attempts", "series"):
            assert connection.scalar(text(f"SELECT count(*) FROM {table}")) == 0
