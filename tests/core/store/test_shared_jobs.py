"""Commands on sweeps that share jobs, in the orders that are easy to get wrong."""

import threading
import time

import pytest
from sqlalchemy import text

from gapfarm.states import Cause
from gapfarm.store import actions, links, progress, queue, sweeps
from gapfarm.store.actions import RetryFilter
from gapfarm.store.queue import AttemptResult
from tests.core.store.plans import ABILITIES, drain, job_states, planned, ready, submit
from tests.core.store.rows import add_job, add_worker


@pytest.fixture
def worker(db):
    with db.write() as connection:
        return add_worker(connection, abilities=ABILITIES)


def failing_fits(cause=Cause.ERROR):
    return lambda job: AttemptResult(cause, "no") if job.kind == "fit" else AttemptResult()


def test_jobs_planned_for_a_paused_sweep_wait_until_it_is_resumed(db, worker):
    """A trial that ends after `pause` leads to the next one, and that to the next."""
    submit(db, "a", planned(repeat=0))
    drain(db, worker)
    actions.pause(db, "a")
    with db.planning_lock() as connection:
        sweep = sweeps.find_sweep(connection, "a")
        links.reconcile(connection, sweep, planned(repeat=0) + planned(repeat=1))
    assert drain(db, worker) == []
    actions.resume(db, "a")
    assert drain(db, worker) == [("mask", None), ("benchmark", "Lerp")]


@pytest.mark.parametrize(
    "go_on", [lambda db: actions.resume(db, "a"), lambda db: submit(db, "a", planned(repeat=0))]
)
def test_a_job_does_not_wait_for_a_fit_that_failed_while_it_was_cancelled(db, worker, go_on):
    submit(db, "a", planned(repeat=0))
    submit(db, "b", planned(repeat=1))
    actions.cancel(db, "a")
    drain(db, worker, failing_fits())
    go_on(db)
    assert job_states(db, "a") == [("Lerp", "failed")]


def test_retrying_a_workers_failed_fit_runs_the_jobs_that_needed_it(db, worker):
    submit(db, "a", planned())
    drain(db, worker, failing_fits())
    assert actions.retry(db, "a", RetryFilter(workers=["one"])) == 2
    assert drain(db, worker) == [("fit", "Lerp"), ("benchmark", "Lerp")]


def test_retrying_one_model_leaves_anothers_failed_fit_alone(db, worker):
    submit(db, "a", planned("Lerp") + planned("Mean"))
    drain(db, worker, failing_fits())
    actions.retry(db, "a", RetryFilter(models=["Mean"]))
    assert drain(db, worker) == [("fit", "Mean"), ("benchmark", "Mean")]


def test_retrying_a_model_draws_its_failed_mask_again(db, worker):
    submit(db, "a", planned())
    drain(db, worker, lambda job: AttemptResult(None if job.model else Cause.CRASH, "no"))
    assert actions.retry(db, "a", RetryFilter(models=["Lerp"])) == 1
    assert drain(db, worker) == [("mask", None), ("benchmark", "Lerp")]


def test_a_retry_counts_the_jobs_that_another_sweep_has_queued_already(db, worker):
    submit(db, "a", planned())
    submit(db, "b", planned())
    drain(db, worker)
    actions.retry(db, "a", RetryFilter(finished=True))
    actions.pause(db, "a")
    assert actions.retry(db, "b", RetryFilter(finished=True)) == 2
    assert len(drain(db, worker)) == 2


def test_a_cancelled_sweep_has_its_results_back_though_another_goes_on_retrying_them(db, worker):
    for name in "ab":
        submit(db, name, planned())
    drain(db, worker)
    for name in "ab":
        actions.retry(db, name, RetryFilter(finished=True))
    actions.cancel(db, "a")
    with db.read() as connection:
        tallies = progress.tallies(connection, sweeps.find_sweep(connection, "a").id)
    assert {tally.state for tally in tallies} == {"done"}
    assert len(drain(db, worker)) == 2


@pytest.mark.parametrize("stop", [actions.pause, actions.cancel])
def test_a_retry_in_a_stopped_sweep_runs_its_jobs_and_what_they_wait_for_and_no_other(
    db, worker, stop
):
    submit(db, "a", planned("Lerp") + planned("Mean", repeat=1))
    with db.write() as connection:
        fit = queue.claim(connection, ready(connection)[1], worker, lease_s=600)
        queue.finish(connection, fit, AttemptResult(Cause.ERROR, "no"))
    stop(db, "a")
    assert actions.retry(db, "a", RetryFilter(models=["Lerp"])) == 2
    assert drain(db, worker) == [("mask", None), ("fit", "Lerp"), ("benchmark", "Lerp")]


def test_a_sweep_is_told_whose_jobs_go_before_its_own(db, worker):
    submit(db, "first", planned("Lerp"))
    submit(db, "second", planned("Mean"))
    with db.write() as connection:
        queue.claim(connection, ready(connection)[1], worker, lease_s=600)
        ahead = [progress.sweeps_ahead(connection, each) for each in sweeps.all_sweeps(connection)]
    assert ahead == [[], ["first"]]


def test_only_a_longer_timeout_runs_a_job_again(db, worker):
    submit(db, "a", planned(timeout_s=60))
    drain(db, worker, failing_fits(Cause.TIMEOUT))
    assert submit(db, "a", planned(timeout_s=30)).requeued == 0
    assert submit(db, "a", planned(timeout_s=90)).requeued == 2


@pytest.mark.parametrize(("kind", "runs"), [("benchmark", 3), ("fit", 3), ("smoke", 1)])
def test_a_job_is_measured_again_only_if_its_costs_are_used(db, worker, kind, runs):
    with db.write() as connection:
        add_job(connection, kind=kind)
    disturbed = AttemptResult(disturbances=["other programs used its core"], passing=True)
    assert len(drain(db, worker, lambda job: disturbed)) == runs


def test_a_mask_and_a_fit_may_fail_at_the_same_moment(db, worker):
    submit(db, "a", planned())
    with db.write() as connection:
        mask, fit = (queue.claim(connection, each, worker, 600) for each in ready(connection))

    def fail_the_fit():
        with db.write() as connection:
            queue.finish(connection, fit, AttemptResult(Cause.ERROR, "no fit"))

    other = threading.Thread(target=fail_the_fit)
    with db.write() as connection:
        queue.finish(connection, mask, AttemptResult(Cause.ERROR, "no mask"))
        other.start()
        time.sleep(0.5)
    other.join()
    with db.read() as connection:
        errors = connection.scalars(text("SELECT error FROM attempt_results")).all()
    assert sorted(errors, key=str) == ["a job that it needs failed: no mask", "no fit", "no mask"]
