"""Workers die, freeze and are stopped. Every job still ends with exactly one result."""

import signal
import time

import psutil
import pytest

import gapfarm as library
from tests.commands import QUICK_GAPS, gapfarm, write_sweep
from tests.farm import LEASE_S, attempts, finished, running, until
from tests.worker.boards import Board
from tests.worker.jobs import alive, pids


@pytest.fixture
def submit(farm, tmp_path):
    def submit(seconds, model="Sleeper", **params):
        params = {model: {"seconds": seconds, **params}}
        path = write_sweep(tmp_path, models=model, gaps=QUICK_GAPS, params=params)
        gapfarm("run", path, "--detach")

    return submit


def outcomes(row):
    return [each["outcome"] for each in attempts(row["job_id"])]


def test_a_killed_worker_leaves_no_orphan_and_its_job_restarts_within_two_leases(
    farm, submit, tmp_path
):
    workers = farm.workers("one", "two")
    time.sleep(LEASE_S)  # a worker takes nothing over until it has seen the database for a lease
    submit(3.0, "Spawner", pid_file=str(tmp_path / "pids"))
    job = until(lambda: pids(tmp_path / "pids"))
    [row] = running()
    victim = workers[row["worker"]]
    family = [*job, *(child.pid for child in psutil.Process(victim.pid).children(recursive=True))]
    victim.kill()
    killed_at = time.time()
    until(lambda: not any(map(alive, family)), within_s=5)

    [row] = finished()
    assert outcomes(row) == ["lost", "done"]
    assert attempts(row["job_id"])[1]["started_at"] - killed_at < 2 * LEASE_S


def test_a_board_that_is_killed_goes_silent_and_takes_its_own_place_when_it_is_back(farm, submit):
    """Its lease outlasts the test, and its silence is made longer than the test would wait."""
    board, handle = farm.worker("one", GAPFARM_LEASE_S="3600"), library.Farm()
    submit(seconds=600)
    [job] = running()
    board.kill()
    board.wait()
    with handle.db.write() as connection:
        connection.exec_driver_sql("UPDATE workers SET heard_at = heard_at - 20")
    [card], status = handle.worker_statuses(), handle.sweep("trial").status()
    assert card.silent and card.heard_s > 20 and "silent for" in gapfarm("workers").out
    assert status.left_s is None and status.problems[0].startswith("one has not been heard for")

    board = farm.worker("one")
    until(lambda: outcomes(job) == ["lost", "running"])
    assert [(card.name, card.silent) for card in handle.worker_statuses()] == [("one", False)]
    assert handle.absent_workers() == []

    twin = farm.worker("one")  # A namesake of a live worker replaces nobody.
    until(lambda: len(handle.worker_statuses()) == 2)
    assert outcomes(job) == ["lost", "running"]
    twin.terminate()
    twin.wait()
    board.kill()
    gapfarm("cancel", "trial")
    assert outcomes(job) == ["lost", "stopped"]
    assert "one: left, last heard" in until(
        lambda: handle.absent_workers() and gapfarm("workers").out
    )


def test_a_worker_frozen_past_its_lease_writes_nothing_when_it_wakes_and_works_on(farm, submit):
    workers = farm.workers("one", "two")
    submit(2.0)
    [row] = running()
    sleeper = workers.pop(row["worker"])
    sleeper.send_signal(signal.SIGSTOP)
    [after] = finished()
    sleeper.send_signal(signal.SIGCONT)
    until(lambda: any(word in farm.log(row["worker"]) for word in ("discarded", "stopped")))
    assert finished() == [after]
    assert outcomes(after) == ["lost", "done"]

    workers.popitem()[1].kill()
    submit(0.1)
    assert finished()[0]["worker"] == row["worker"]


def test_sigterm_hands_the_job_back_at_once_and_does_not_count_against_it(farm, submit):
    workers = farm.workers("one", "two")
    submit(3.0)
    [row] = running()
    workers[row["worker"]].terminate()
    assert workers[row["worker"]].wait(10) == 0
    assert outcomes(finished()[0]) == ["stopped", "done"]


def test_the_jobs_of_all_slots_are_handed_back_or_lost_together_and_leave_no_orphan(farm, tmp_path):
    def two_are_running(worker):
        rows = [row for row in running() if row["worker"] == worker]
        return len(rows) == 2 and rows

    first = farm.workers("first")["first"]
    keys = {"models": "Sleeper", "params": {"Sleeper": {"seconds": 2.0}}, "repeats": 3}
    gapfarm("run", write_sweep(tmp_path, gaps=QUICK_GAPS, **keys), "--detach")
    rows = until(lambda: two_are_running("first"))
    first.terminate()
    second = farm.worker("second")
    until(lambda: two_are_running("second"))
    family = [child.pid for child in psutil.Process(second.pid).children(recursive=True)]
    second.kill()
    until(lambda: not any(map(alive, family)), within_s=5)
    farm.worker("third")
    finished()
    assert [outcomes(row) for row in rows] == [["stopped", "lost", "done"]] * 2


def test_a_job_many_leases_long_runs_once(farm, submit):
    farm.workers("one", "two")
    submit(4.0 * LEASE_S)
    assert outcomes(finished()[0]) == ["done"]


def test_a_job_that_kills_every_worker_fails_after_three_and_the_sweep_goes_on(farm, tmp_path):
    workers = farm.workers("one", "two", "three", "four")
    gapfarm("run", write_sweep(tmp_path, models=["Assassin", "Zero"], gaps=QUICK_GAPS), "--detach")
    assassin, zero = finished()
    assert (assassin["state"], assassin["cause"], zero["state"]) == ("failed", "lost", "done")
    assert outcomes(assassin) == ["lost", "lost", "failed"]
    assert sum(process.poll() is None for process in workers.values()) == 1


def test_a_board_follows_its_power_mode_and_no_result_spans_two(farm, submit, tmp_path):
    board = Board(tmp_path / "board", "NVIDIA Jetson Orin Nano Developer Kit")
    farm.worker("one", "--device", "cpu", GAPFARM_SYSFS_ROOT=str(board.sys))
    farm.wait_for("one")
    submit(3.0)
    [row] = running()
    board.set_mode(0)
    until(lambda: "as class orin-nano-15w" in farm.log("one"))
    assert "no live worker of class orin-nano-25w" in gapfarm("status", "trial").out
    board.set_mode(1)
    assert finished()[0]["hardware"] == row["hardware"]
    assert outcomes(row) == ["stopped", "done"]
