"""Measured jobs have their machine to themselves, and accuracy-only ones share it or leave it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from sqlalchemy import select, text

from gapfarm.states import Cause
from gapfarm.store import actions, links, queue, sweeps, workers
from gapfarm.store.queue import AttemptResult
from gapfarm.store.tables import ANY_HARDWARE, jobs
from tests.core.store.plans import ABILITIES, drain, job_states, planned, state_of, submit
from tests.core.store.rows import add_job, add_worker
from tests.farm import until

SHARED = {"measured": False, "alone": False}
ON_POSTGRESQL = pytest.mark.parametrize("db", ["postgresql"], indirect=True)


@pytest.fixture
def store(db):
    with db.write() as connection:
        yield connection


def take(store, worker):
    return queue.claim_next(store, worker, 600, beside_others=False)


def take_all(store, worker):
    return list(iter(lambda: take(store, worker), None))


def end(store, *running, cause=None):
    for job in running:
        assert queue.finish(store, job, AttemptResult(cause, cause and "it failed"))


def accuracy_only(plan):
    return [
        replace(job, measured=False, fit=job.fit and replace(job.fit, measured=False))
        for job in plan
    ]


def test_a_machine_empties_for_a_measured_job_even_if_another_worker_has_it(store):
    board = add_worker(store, "board", host="desk")
    other = add_worker(store, "other", hardware="nano", host="desk")
    early = [add_job(store, hardware="nano", **SHARED) for _ in range(2)]
    running = take_all(store, other)
    assert [job.id for job in running] == early

    measured, late = add_job(store), add_job(store, hardware="nano", **SHARED)
    for job in running:  # The later job would keep the machine busy for ever.
        assert (take(store, board), take(store, other)) == (None, None)
        assert queue.due(store, "orin", 60) == queue.due(store, "nano", 60) == []
        end(store, job)
    assert take(store, other) is None and queue.due(store, "orin", 60) == [measured]
    job = take(store, board)
    assert job.id == measured and take(store, other) is None
    end(store, job)
    assert take(store, other).id == late


def test_an_empty_machine_measures_first_unless_another_sweep_is_ahead(store):
    worker = add_worker(store)
    shared, measured = add_job(store, **SHARED), add_job(store)
    urgent = add_job(store, place=-1, **SHARED)
    order = []
    while job := take(store, worker):
        order.append(job.id)
        end(store, job)
    assert order == [urgent, measured, shared]


def test_an_empty_machine_draws_all_masks_before_it_measures(store):
    worker = add_worker(store)
    measured, mask = add_job(store), add_job(store, hardware=ANY_HARDWARE, **SHARED)
    first = take(store, worker)
    end(store, first)
    assert (first.id, take(store, worker).id) == (mask, measured)


def test_a_cancelled_job_holds_its_machine_until_it_has_stopped(store):
    one, two = (add_worker(store, name, host="desk") for name in "ab")
    add_job(store, **SHARED)
    job = take(store, one)
    store.execute(jobs.update().values(state="cancelled"))
    measured = add_job(store)
    assert take(store, two) is None
    queue.release(store, job)
    assert take(store, two).id == measured


@pytest.mark.parametrize("cause", [Cause.OUT_OF_MEMORY, Cause.TIMEOUT, Cause.LOST])
def test_what_company_may_have_caused_is_tried_again_alone(store, cause):
    worker = add_worker(store)
    unlucky, _ = (add_job(store, **SHARED) for _ in range(2))
    first, second = take_all(store, worker)
    add_job(store, **SHARED)
    end(store, first, cause=cause)
    assert take(store, worker) is None
    end(store, second)
    [again] = take_all(store, worker)
    assert (again.id, again.measured) == (unlucky, False)
    end(store, again, cause=Cause.OUT_OF_MEMORY)
    assert store.scalar(select(jobs.c.state).where(jobs.c.id == unlucky)) == "failed"


def test_a_measured_result_serves_for_accuracy_and_never_the_reverse(db):
    with db.write() as connection:
        worker = add_worker(connection, abilities=ABILITIES)
    assert submit(db, "measured", planned("Lerp")).new == 2
    changes = submit(db, "quick", accuracy_only(planned("Lerp") + planned("Mean")))
    assert (changes.reused, changes.new) == (2, 2)
    drain(db, worker)
    changes = submit(db, "measured", planned("Lerp") + planned("Mean"))
    assert (changes.kept, changes.reused, changes.new) == (2, 0, 2)
    assert job_states(db, "quick") == [("Lerp", "done"), ("Mean", "done")]
    assert submit(db, "quick", planned("Mean")).reused == 2


def test_a_job_that_has_yet_to_run_is_measured_only_while_a_sweep_needs_that(db):
    def measured():
        with db.read() as connection:
            return set(connection.scalars(select(jobs.c.measured).where(jobs.c.model == "Lerp")))

    for name in "ab":
        submit(db, name, planned())
    assert submit(db, "a", accuracy_only(planned())).kept == 2 and measured() == {True}
    assert submit(db, "b", accuracy_only(planned())).kept == 2 and measured() == {False}


def test_a_live_helper_takes_the_accuracy_only_jobs_of_the_sweeps_that_name_it(db):
    submit(db, "helped", planned("Lerp") + accuracy_only(planned("Mean")))
    submit(db, "unhelped", accuracy_only(planned("Lerp", repeat=1)))
    with db.write() as connection:
        sweeps.set_helpers(connection, sweeps.find_sweep(connection, "helped").id, ["desk"])
        board = add_worker(connection, "board", abilities=ABILITIES)
        helper = add_worker(connection, "helper", hardware="desk", abilities=ABILITIES)

        def models_run_by(worker):
            models = []
            while job := take(connection, worker):
                end(connection, job)
                models += [job.model] if job.model else []
            return models

        assert models_run_by(board) == ["Lerp"] * 3
        with connection.begin_nested() as meanwhile:
            workers.stay_alive(connection, helper, for_s=-1)
            assert models_run_by(board) == ["Mean"] * 2
            meanwhile.rollback()
        assert models_run_by(helper) == ["Mean"] * 2
        ran = text("SELECT hardware, ran_on FROM results WHERE model = 'Mean'")
        assert connection.execute(ran).all() == [("orin", "desk")]
    assert submit(db, "unhelped", accuracy_only(planned("Mean"))).new == 2


def test_what_was_put_off_is_measured_last_and_leaves_its_sweep_finished(db):
    busy = AttemptResult(disturbances=["other programs held the job up"], passing=True, quiet=False)
    with db.write() as connection:
        worker = add_worker(connection, abilities=ABILITIES)
    submit(db, "a", planned("Lerp"))
    drain(db, worker, lambda job: busy if job.model else AttemptResult())

    with db.write() as connection:
        sweep = sweeps.find_sweep(connection, "a")

        def catch_up():
            return queue.claim_put_off(connection, worker, 600)

        for hindrance in ({"planned": False}, {"paused": True}, {"cancelled": True}):
            with connection.begin_nested() as meanwhile:
                sweeps.save_sweep(connection, "a", **hindrance)
                assert catch_up() is None
                meanwhile.rollback()
        add_job(connection, key="another")
        assert catch_up() is None
        end(connection, take(connection, worker))

        queue.put_off(connection, catch_up())  # The machine is busy again.
        for kind in ("fit", "benchmark"):
            job = catch_up()
            assert job.kind == kind and state_of(connection, sweep) == "finished"
            assert catch_up() is None
            end(connection, job)
        assert catch_up() is None
        assert connection.scalars(text("SELECT disturbed FROM results")).all() == [None]


def blocked(db):
    with db.read() as connection:
        return connection.scalar(text("SELECT count(*) FROM pg_locks WHERE NOT granted"))


@ON_POSTGRESQL
@pytest.mark.parametrize("command", [actions.cancel, actions.pause])
def test_stopping_a_sweep_does_not_deadlock_with_its_failing_fit(db, command):
    submit(db, "a", planned())
    with db.write() as connection:
        worker = add_worker(connection, abilities=ABILITIES)
        end(connection, take(connection, worker))  # the mask or the fit, whichever comes first
        source = take(connection, worker)
    # Its row has just been rewritten, so a scan of the table meets the job that waits for it first.
    with ThreadPoolExecutor() as pool:
        with db.write() as finishing:
            assert queue.renew(finishing, source, 600)
            stopping = pool.submit(command, db, "a")
            until(lambda: blocked(db))
            end(finishing, source, cause=Cause.ERROR)
        stopping.result()
    assert job_states(db, "a") == [("Lerp", "failed")]


@ON_POSTGRESQL
def test_no_command_waits_for_the_planning_of_another_sweep(db):
    submit(db, "busy", planned("Lerp"))
    done = threading.Event()

    def commands():
        submit(db, "other", planned("Mean", repeat=1))
        for command in (actions.pause, actions.resume, actions.cancel, actions.delete):
            command(db, "other")
        done.set()

    with ThreadPoolExecutor() as pool, db.planning_lock("busy") as connection:
        sweeps.refresh_demand(connection, sweeps.in_sweep(sweeps.find_sweep(connection, "busy").id))
        pool.submit(commands)
        assert done.wait(60)
        own = pool.submit(actions.pause, db, "busy")
        until(lambda: blocked(db))
        assert not own.done()


@ON_POSTGRESQL
@pytest.mark.parametrize("command", [actions.cancel, actions.delete])
def test_a_sweep_keeps_the_jobs_that_it_takes_up_while_their_other_sweep_is_stopped(db, command):
    submit(db, "a", planned())
    with ThreadPoolExecutor() as pool:
        with db.planning_lock("b") as connection:
            sweep = sweeps.save_sweep(connection, "b", spec={}, hardware=["orin"])
            assert links.reconcile(connection, sweep, planned()).reused == 2
            stopping = pool.submit(command, db, "a")
            until(lambda: blocked(db))
        stopping.result()
    assert job_states(db, "b") == [("Lerp", "queued")]
