"""The queue's rules, one at a time: who may take a job, who may end it, and what it leaves."""

import time

import pytest
from sqlalchemy import select, text, true

from gapfarm.states import Cause, Departure
from gapfarm.store import queue, tables, workers
from gapfarm.store.queue import AttemptResult
from gapfarm.store.tables import ANY_HARDWARE, attempts, jobs
from tests.core.store.rows import add_job, add_worker

LEASE_S = 600
EXPIRED = -1
SCORE = {"variable": "air_temp", "unit": "°C", "hidden_cells": 4}
SCORE |= {"mae": 1, "rmse": 2, "mae_units": 3, "rmse_units": 6}


@pytest.fixture
def store(db):
    with db.write() as connection:
        yield connection


@pytest.fixture
def worker(store):
    return add_worker(store)


def row(store, job_id):
    return store.execute(jobs.select().where(jobs.c.id == job_id)).one()


def states(store, *job_ids):
    return [row(store, job_id).state for job_id in job_ids]


def history(store, job_id, column="outcome"):
    """One column of the job's attempts, oldest first."""
    query = f"SELECT {column} FROM attempt_results WHERE job_id = {job_id} ORDER BY attempt"
    return list(store.scalars(text(query)))


def change(store, job_id, **columns):
    store.execute(jobs.update().where(jobs.c.id == job_id).values(columns))


def start(store, worker, lease_s=LEASE_S, **columns):
    return queue.claim(store, add_job(store, **columns), worker, lease_s)


def offered(store, idle, republish_s):
    """What is published while so many workers are idle."""
    store.execute(tables.workers.update().values(draining=True))
    spare = [add_worker(store, "spare").id for _ in range(idle)]
    due = queue.due(store, "orin", republish_s)
    store.execute(tables.workers.update().values(draining=tables.workers.c.id.in_(spare)))
    return due


def run(store, worker, job_id, cause=None, error=None):
    job = queue.claim(store, job_id, worker, LEASE_S)
    assert queue.finish(store, job, AttemptResult(cause=cause, error=error))


def test_a_worker_takes_only_jobs_of_its_class_or_of_any(store):
    """A job run on another board would store that board's costs under the wrong class."""
    worker = add_worker(store, hardware="orin")
    for hardware in ["nano", "xavier", "orin-15w", tables.UNASSIGNED]:
        foreign = add_job(store, hardware=hardware)
        assert queue.claim(store, foreign, worker, LEASE_S) is None
        assert states(store, foreign) == ["queued"] and history(store, foreign) == []
    own, anyones = add_job(store, hardware="orin"), add_job(store, hardware=ANY_HARDWARE)
    assert offered(store, 9, 60) == [own, anyones]
    assert queue.claim(store, own, worker, LEASE_S).id == own
    assert queue.claim(store, anyones, worker, LEASE_S).id == anyones


def test_a_claim_takes_the_one_job_and_records_who_took_it_and_until_when(store, worker):
    before, job_id, after = add_job(store), add_job(store), add_job(store)
    job = queue.claim(store, job_id, worker, LEASE_S)
    assert (job.id, job.attempts) == (job_id, 1)
    assert states(store, before, job_id, after) == ["queued", "running", "queued"]
    assert job.lease_until == pytest.approx(time.time() + LEASE_S, abs=60)
    assert history(store, job_id) == ["running"] and history(store, job_id, "worker") == ["one"]
    assert history(store, job_id, "started_at") == [pytest.approx(time.time(), abs=60)]
    assert history(store, job_id, "ended_at") == [None]


def test_only_a_queued_job_with_a_place_is_offered_or_taken(store, worker):
    ended = [add_job(store, state=state) for state in ["running", "done", "failed", "cancelled"]]
    paused = add_job(store, place=None)
    assert offered(store, 9, 60) == []
    for job_id in [*ended, paused, 999]:
        assert queue.claim(store, job_id, worker, LEASE_S) is None


def test_a_job_waits_until_all_that_it_needs_is_done(store, worker):
    earlier = add_job(store, place=None)
    mask, fit = add_job(store, state="done"), add_job(store, place=None)
    job_id = add_job(store, needs=[mask, fit])
    add_job(store, needs=[earlier], place=None)
    for state in ["queued", "running", "failed", "cancelled"]:
        change(store, fit, state=state)
        assert offered(store, 9, 60) == []
        assert queue.claim(store, job_id, worker, LEASE_S) is None
    change(store, fit, state="done", result=1)
    free = add_job(store)
    add_job(store, needs=[earlier])
    assert offered(store, 9, 60) == [job_id, free]
    assert queue.claim(store, job_id, worker, LEASE_S).id == job_id


def test_a_draining_worker_takes_nothing_and_the_others_go_on(store):
    first, draining, last = (add_worker(store, name) for name in ["a", "b", "c"])
    workers.drain(store, "b")
    assert start(store, draining) is None
    assert start(store, first) and start(store, last)


def test_the_head_of_the_queue_is_offered_by_place_and_then_by_age(store):
    late = add_job(store, place=7)
    older = add_job(store, place=2, hardware=ANY_HARDWARE)
    newer = add_job(store, place=2)
    urgent = add_job(store, place=-(2**32))
    assert offered(store, 1, EXPIRED) == [urgent]
    assert offered(store, 3, EXPIRED) == [urgent, older, newer]
    assert offered(store, 9, EXPIRED) == [urgent, older, newer, late]


def test_a_job_is_offered_again_only_once_its_message_is_old_or_was_used(store, worker):
    first, second, third = add_job(store), add_job(store), add_job(store)
    assert offered(store, 2, 300) == [first, second]
    assert offered(store, 2, 300) == []
    change(store, first, published_at=time.time() - 200)
    change(store, second, published_at=time.time() - 400)
    assert offered(store, 2, 300) == [second]
    queue.release(store, queue.claim(store, first, worker, LEASE_S))
    assert offered(store, 3, 300) == [first, third]


def test_a_lease_is_renewed_from_now_and_only_for_its_own_job(store, worker):
    before, job, after = (start(store, worker, EXPIRED) for _ in range(3))
    assert queue.renew(store, job, LEASE_S)
    assert row(store, job.id).lease_until == pytest.approx(time.time() + LEASE_S, abs=60)
    assert sorted(queue.reap(store)) == [before.id, after.id]


def test_a_result_is_stored_whole_under_its_own_attempt(store, worker):
    before, stopped, after = (start(store, worker) for _ in range(3))
    queue.release(store, stopped)
    job = queue.claim(store, stopped.id, worker, LEASE_S)
    result = AttemptResult(
        metrics={"mae": 0.25},
        disturbances=["too hot", "swapping"],
        variables=[SCORE],
        artifacts={"fills": b"\0\1", "trace": b"\2"},
    )
    assert queue.finish(store, job, result)
    assert states(store, before.id, job.id, after.id) == ["running", "done", "running"]
    assert history(store, before.id) == history(store, after.id) == ["running"]
    assert history(store, job.id) == ["stopped", "done"]
    assert history(store, job.id, "mae") == [None, 0.25]
    assert history(store, job.id, "disturbed") == [None, "too hot; swapping"]
    assert history(store, job.id, "ended_at") == [pytest.approx(time.time(), abs=60)] * 2
    scores = store.execute(text("SELECT job_id, mae_units, rmse_units FROM variable_results"))
    assert scores.all() == [(job.id, 3, 6)]
    stored = store.execute(tables.artifacts.select().order_by("name")).all()
    assert stored == [(job.id, 2, "fills", b"\0\1"), (job.id, 2, "trace", b"\2")]


def test_a_models_failure_is_a_result_and_is_not_tried_again(store, worker):
    for cause in [Cause.ERROR, Cause.NON_FINITE, Cause.TIMEOUT, Cause.OUT_OF_MEMORY, Cause.CRASH]:
        job_id = add_job(store)
        run(store, worker, job_id, cause, "it\0 broke")
        assert states(store, job_id) == history(store, job_id) == ["failed"]
        assert history(store, job_id, "cause") == [cause.value]
        assert history(store, job_id, "error") == ["it broke"]
        assert row(store, job_id).losses == 0


def test_an_attempt_that_was_replaced_changes_nothing(store, worker):
    stale = start(store, worker, EXPIRED)
    queue.reap(store)
    fresh = queue.claim(store, stale.id, add_worker(store, "two"), LEASE_S)
    late = AttemptResult(metrics={"mae": 9.0}, variables=[SCORE], artifacts={"fills": b"late"})
    assert not queue.renew(store, stale, EXPIRED)
    assert not queue.finish(store, stale, late)
    queue.release(store, stale)
    assert queue.reap(store) == [] and history(store, stale.id) == ["lost", "running"]
    assert queue.finish(store, fresh, AttemptResult(metrics={"mae": 0.5}))
    assert history(store, stale.id, "mae") == [None, 0.5]
    assert not store.execute(tables.artifacts.select()).all()
    assert not store.execute(tables.variable_scores.select()).all()


def test_a_result_that_is_sent_twice_counts_once(store, worker):
    job = start(store, worker)
    assert queue.finish(store, job, AttemptResult(metrics={"mae": 0.5}, variables=[SCORE]))
    assert not queue.finish(store, job, AttemptResult(metrics={"mae": 9.0}, variables=[SCORE]))
    queue.release(store, job)
    assert states(store, job.id) == history(store, job.id) == ["done"]
    assert history(store, job.id, "mae") == [0.5]


def test_a_cancelled_job_stays_cancelled_however_its_attempt_ends(store, worker):
    finished, released = start(store, worker), start(store, worker)
    store.execute(jobs.update().values(state="cancelled"))
    assert not queue.renew(store, finished, LEASE_S)
    assert not queue.finish(store, finished, AttemptResult(metrics={"mae": 0.5}))
    queue.release(store, released)
    assert states(store, finished.id, released.id) == ["cancelled", "cancelled"]
    assert history(store, finished.id) == history(store, released.id) == ["stopped"]


def test_being_stopped_never_counts_against_a_job(store, worker):
    job_id = add_job(store)
    for _ in range(4):
        queue.release(store, queue.claim(store, job_id, worker, LEASE_S))
    queue.claim(store, job_id, worker, EXPIRED)
    queue.reap(store)
    assert states(store, job_id) == ["queued"]
    assert history(store, job_id) == ["stopped"] * 4 + ["lost"]


def test_only_running_jobs_whose_lease_ran_out_are_taken_back(store, worker):
    healthy, abandoned = start(store, worker), start(store, worker, EXPIRED)
    states_at_rest = ["queued", "done", "failed", "cancelled"]
    at_rest = [add_job(store, state=state, lease_until=0) for state in states_at_rest]
    assert queue.reap(store) == [abandoned.id]
    assert states(store, healthy.id, abandoned.id) == ["running", "queued"]
    assert queue.reap(store, dead=true()) == [healthy.id]
    assert states(store, *at_rest) == states_at_rest


def test_a_job_fails_with_its_third_lost_worker_and_a_retry_gives_it_three_more(store):
    job_id = add_job(store)
    waiting = add_job(store, needs=[job_id])

    def lose(name):
        queue.claim(store, job_id, add_worker(store, name), EXPIRED)
        queue.reap(store)
        return row(store, job_id).state

    assert [lose(name) for name in "abc"] == ["queued", "queued", "failed"]
    assert history(store, job_id) == ["lost", "lost", "failed"]
    assert history(store, job_id, "cause") == ["lost"] * 3
    for number, error in enumerate(history(store, job_id, "error"), start=1):
        assert f"loss {number}" in error
    assert states(store, waiting) == ["failed"]
    assert queue.requeue(store, jobs.c.id == job_id) == 1
    assert [lose(name) for name in "def"] == ["queued", "queued", "failed"]


def test_a_retry_queues_only_the_chosen_jobs_that_have_ended(store):
    ids = [add_job(store, state=state) for state in ["done", "failed", "running", "cancelled"]]
    spared = add_job(store, state="failed")
    assert queue.requeue(store, jobs.c.id.in_(ids)) == 2
    assert states(store, *ids, spared) == ["queued", "queued", "running", "cancelled", "failed"]


def test_a_failure_reaches_all_that_wait_for_it_with_its_latest_reason(store, worker):
    earlier_mask, mask, later_mask, sound_mask = (add_job(store) for _ in range(4))
    run(store, worker, sound_mask)
    for job_id in [earlier_mask, mask, later_mask]:
        run(store, worker, job_id, Cause.ERROR, "an old reason")
    queue.requeue(store, jobs.c.id != sound_mask)
    for job_id in [earlier_mask, later_mask]:
        run(store, worker, job_id, Cause.ERROR, "another mask's reason")
    fit = add_job(store, needs=[mask, sound_mask])
    benchmark = add_job(store, needs=[fit])
    unrelated = add_job(store, needs=[sound_mask])
    at_rest = [add_job(store, needs=[mask], state=state) for state in ["done", "cancelled"]]
    run(store, worker, mask, Cause.TIMEOUT, "too slow")
    assert states(store, fit, benchmark, unrelated) == ["failed", "failed", "queued"]
    assert states(store, *at_rest) == ["done", "cancelled"]
    because = "a job that it needs failed: "
    assert history(store, fit, "error") == [because + "too slow"]
    assert history(store, benchmark, "error") == [because + because + "too slow"]
    assert history(store, fit) == ["failed"] and history(store, fit, "cause") == ["error"]

    # Each failure that is passed on is an attempt of its own, and the job points at the latest.
    queue.requeue(store, jobs.c.id == fit)
    queue.fail_dependents(store)
    assert history(store, fit, "attempt") == [1, 2] and row(store, fit).attempts == 2


def test_a_cost_is_disturbed_only_by_a_live_worker_that_used_the_same_host_meanwhile(store):
    def disturbed(host, *, neighbour_on, ended_s, alive_s=60, hardware="orin"):
        """The neighbour's times are in seconds after our job's start."""
        neighbour = add_worker(store, f"beside {host}", host=neighbour_on)
        theirs = start(store, neighbour)
        job = start(store, add_worker(store, host), hardware=hardware)
        [started] = history(store, job.id, "started_at")
        ended_at = None if ended_s is None else started + ended_s
        attempt = attempts.update().where(attempts.c.job_id == theirs.id)
        store.execute(attempt.values(ended_at=ended_at))
        life = tables.workers.update().where(tables.workers.c.id == neighbour.id)
        store.execute(life.values(alive_until=started + alive_s))
        queue.finish(store, job, AttemptResult())
        return history(store, job.id, "disturbed")[0]

    assert disturbed("b", neighbour_on="b", ended_s=None) == "another job ran on the same host"
    assert disturbed("c", neighbour_on="c", ended_s=1) == "another job ran on the same host"
    assert disturbed("d", neighbour_on="d", ended_s=-1) is None
    assert disturbed("e", neighbour_on="e", ended_s=0) is None
    assert disturbed("f", neighbour_on="elsewhere", ended_s=None) is None
    assert disturbed("far", neighbour_on="farther", ended_s=None) is None
    assert disturbed("g", neighbour_on="g", ended_s=None, alive_s=-1) is None
    assert disturbed("h", neighbour_on="h", ended_s=None, hardware=ANY_HARDWARE) is None


def test_two_workers_on_one_host_disturb_each_other(store):
    running = [start(store, add_worker(store, name, host="board")) for name in ["a", "b"]]
    store.execute(attempts.update().values(started_at=attempts.c.started_at - 10))
    for job in running:
        queue.finish(store, job, AttemptResult())
    assert list(store.scalars(select(attempts.c.disturbed))) == [
        "another job ran on the same host",
        "another job ran on the same host",
    ]


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_housekeeping_passes_over_jobs_that_another_transaction_holds(db):
    """Otherwise one board whose link died in a transaction would stall all the others."""
    with db.write() as store:
        worker = add_worker(store)
        add_worker(store, "idle"), add_worker(store, "idle")
        held, free = add_job(store), add_job(store)
        held_lost, free_lost = start(store, worker, EXPIRED), start(store, worker, EXPIRED)
    with db.write() as stalled, db.write() as store:
        assert queue.claim(stalled, held, worker, LEASE_S)
        assert queue.renew(stalled, held_lost, LEASE_S)
        store.execute(text("SET lock_timeout = '5s'"))
        assert queue.due(store, "orin", 60) == [free]
        assert queue.reap(store) == [free_lost.id]


def test_a_job_is_offered_and_given_only_to_a_worker_that_has_declared_its_requirement(store):
    worker = add_worker(store, abilities=["SAITS revision 2"])
    older, runnable = (add_job(store, requirement=f"SAITS revision {n}") for n in (1, 2))
    assert queue.due(store, "orin", 60) == [runnable]
    assert queue.claim(store, older, worker, LEASE_S) is None
    assert queue.decline(store, runnable) and queue.due(store, "orin", 60) == [runnable]
    assert queue.claim(store, runnable, worker, LEASE_S) and not queue.decline(store, runnable)


def test_a_board_that_keeps_dying_does_not_fail_a_job_that_another_has_yet_to_try(store):
    job_id = add_job(store)

    def lose(worker):
        assert queue.claim(store, job_id, worker, EXPIRED)
        queue.reap(store)
        return row(store, job_id).state

    assert [lose(add_worker(store, "flaky")) for _ in range(2)] == ["queued"] * 2
    assert queue.claim(store, job_id, add_worker(store, "flaky"), EXPIRED)
    sound = add_worker(store, "sound")
    queue.reap(store)
    assert states(store, job_id) == ["queued"]
    assert queue.claim(store, job_id, add_worker(store, "flaky"), EXPIRED) is None
    assert lose(sound) == "failed"


def test_a_lone_worker_that_loses_a_job_three_times_fails_it(store):
    job_id = add_job(store)
    add_worker(store, "of another class", hardware="nano")
    add_worker(store, "without the model", abilities=[])
    for _ in range(3):
        queue.claim(store, job_id, add_worker(store, "alone"), EXPIRED)
        queue.reap(store)
    assert history(store, job_id) == ["lost", "lost", "failed"]


def measure(store, worker, job_id, **result):
    queue.finish(store, queue.claim(store, job_id, worker, LEASE_S), AttemptResult(**result))
    return row(store, job_id).state, row(store, job_id).result


PASSING = {"disturbances": ["swapping"], "passing": True}


def test_a_passing_disturbance_is_measured_twice_more_at_most_and_after_other_jobs(store, worker):
    job_id, other = add_job(store), add_job(store)
    assert measure(store, worker, job_id, **PASSING) == ("queued", 1)
    assert offered(store, 9, EXPIRED) == [other, job_id]
    assert measure(store, worker, job_id, **PASSING) == ("queued", 2)
    assert measure(store, worker, job_id, **PASSING) == ("done", 3)
    assert measure(store, worker, other, disturbances=["not warmed up"]) == ("done", 1)


def test_a_busy_machine_leaves_the_job_done_and_what_shows_its_costs_follows_it(store, worker):
    fit = add_job(store)
    dependent = add_job(store, needs=[fit])
    store.execute(tables.needs.update().values(role="fit"))
    assert measure(store, worker, fit, **PASSING, quiet=False) == ("done", 1)
    assert measure(store, worker, dependent, disturbances=["in its fit, swapping"]) == ("done", 1)
    assert offered(store, 9, EXPIRED) == []
    assert row(store, fit).put_off and row(store, dependent).put_off


def test_a_clean_result_gives_way_only_to_another_clean_one(store, worker):
    job_id = add_job(store)
    assert measure(store, worker, job_id) == ("done", 1)
    for result, stands in [({"cause": Cause.TIMEOUT}, 1), ({"disturbances": ["hot"]}, 1), ({}, 4)]:
        queue.requeue(store, jobs.c.id == job_id)
        assert measure(store, worker, job_id, **result) == ("done", stands)
    assert history(store, job_id, "stands") == [False, False, False, True]


def test_a_job_waits_for_a_fit_that_is_measured_again_unless_that_is_paused(store, worker):
    fit = add_job(store)
    dependent = add_job(store, needs=[fit])
    measure(store, worker, fit, **PASSING)
    assert offered(store, 9, EXPIRED) == [fit]
    change(store, fit, place=None)
    assert offered(store, 9, EXPIRED) == [dependent]


def test_an_absent_worker_has_left_been_drained_or_vanished(store):
    gone = {name: add_worker(store, name) for name in ("back", "drained", "killed", "stopped")}
    workers.drain(store, "drained")
    for name in ("back", "drained", "stopped"):
        workers.leave(store, gone[name])
    add_worker(store, "back")
    store.execute(tables.workers.update().values(heard_at=tables.workers.c.heard_at - 100))
    workers.mark_dead(store, tables.workers.c.name == "killed")
    absent = workers.absent_workers(store, within_s=3600)
    assert [(each.name, each.departure) for each in absent] == [
        ("drained", Departure.DRAINED),
        ("killed", Departure.VANISHED),
        ("stopped", Departure.LEFT),
    ]
    assert 100 <= absent[1].heard_s < 160 and workers.absent_workers(store, within_s=50) == []
