"""Servers and the orchestrator fail. Nobody restarts a worker, and no job is lost or doubled."""

import subprocess
import time

import psycopg
import pytest

from tests.commands import QUICK_GAPS, gapfarm, results, sql, start, write_sweep
from tests.farm import LEASE_S, finished, running, until
from tests.servers import Relay


def submit(folder, seconds=0.5, repeats=6):
    params = {"Sleeper": {"seconds": seconds}}
    path = write_sweep(folder, models="Sleeper", gaps=QUICK_GAPS, params=params, repeats=repeats)
    gapfarm("run", path, "--detach")


def assert_each_ran_once(count):
    assert [(row["state"], row["attempts"]) for row in finished()] == [("done", 1)] * count


def test_redis_flushed_again_and_again(farm, tmp_path):
    farm.workers("one", "two")
    submit(tmp_path)
    for _ in range(20):
        farm.redis.flush()
        time.sleep(0.1)
    assert_each_ran_once(6)


def test_redis_down_as_a_job_ends(farm, tmp_path):
    farm.workers("one")
    submit(tmp_path, seconds=1.0, repeats=3)
    running()
    farm.redis.kill()
    until(lambda: any(row["state"] == "done" for row in results("trial")))
    time.sleep(1)
    farm.redis.start()
    assert_each_ran_once(3)


def test_redis_down_while_workers_are_idle_is_shown_until_it_is_back(farm, tmp_path):
    farm.workers("one")
    farm.redis.stop()
    submit(tmp_path, seconds=0, repeats=1)
    status = until(lambda: (s := gapfarm("status", "trial", "--json").json)["problems"] and s)
    assert (status["state"], status["left_s"]) == ("waiting", None)
    assert status["problems"][0].startswith("one cannot use the broker at 127.0.0.1")
    shown = gapfarm("status").out
    assert "unhealthy: cannot use the broker" in shown and farm.redis.password not in shown
    farm.redis.start()
    assert_each_ran_once(1)
    until(lambda: gapfarm("workers", "--json").json[0]["fault"] is None)


def test_redis_silently_cut_off(farm, tmp_path):
    with Relay(farm.redis) as relay:
        farm.worker("one", GAPFARM_BROKER_URL=relay.url)
        submit(tmp_path, repeats=3)
        running()
        relay.cut()
        time.sleep(LEASE_S)
        relay.mend()
        assert_each_ran_once(3)


@pytest.mark.usefixtures("own_postgres")
@pytest.mark.parametrize("down_s", [0, 2 * LEASE_S], ids=["restarted", "down past a lease"])
def test_postgresql_crashing_lets_no_idle_worker_steal_a_healthy_job(farm, tmp_path, down_s):
    farm.workers("one", "two")
    submit(tmp_path, seconds=down_s + 2.0 * LEASE_S, repeats=1)
    running()
    farm.postgres.kill()
    time.sleep(down_s)
    farm.postgres.start()
    assert_each_ran_once(1)


@pytest.mark.usefixtures("own_postgres")
def test_a_result_waits_for_the_database_to_come_back(farm, tmp_path):
    farm.workers("one")
    submit(tmp_path, seconds=1.0, repeats=2)
    running()
    farm.postgres.stop()
    until(lambda: "Trying again" in farm.log("one"))
    farm.postgres.start()
    assert_each_ran_once(2)
    assert farm.postgres.password not in farm.log("one")


def test_an_orchestrator_killed_mid_submit_leaves_nothing_half_made(farm, tmp_path):
    path = write_sweep(tmp_path, models=["Zero", "Dial"], gaps=QUICK_GAPS, repeats=3)
    with psycopg.connect(farm.settings["GAPFARM_DATABASE_URL"]) as blocker:
        blocker.execute(
            "LOCK TABLE needs IN SHARE MODE"
        )  # written after the jobs, before the links
        submitter = start("run", path, "--detach")
        until(lambda: sql("SELECT pid FROM pg_locks WHERE NOT granted"))
        submitter.kill()
        submitter.wait()
    assert sql("SELECT id FROM jobs UNION SELECT id FROM sweeps") == []
    farm.worker("one")
    gapfarm("run", path)
    assert_each_ran_once(6)


def test_two_submitting_the_same_sweep_at_once_make_one(farm, tmp_path):
    path = write_sweep(tmp_path, models=["Zero", "Dial"], gaps=QUICK_GAPS, repeats=3)
    with psycopg.connect(farm.settings["GAPFARM_DATABASE_URL"]) as blocker:
        blocker.execute("LOCK TABLE sweeps IN SHARE MODE")
        rivals = [start("run", path, "--detach", stdout=subprocess.PIPE) for _ in range(2)]
        until(lambda: len(sql("SELECT pid FROM pg_locks WHERE NOT granted")) == 2)
    said = sorted(rival.communicate()[0].splitlines()[0] for rival in rivals)
    assert said == ["trial: 0 new jobs, 6 already there", "trial: 6 new jobs"]
    farm.worker("one")
    assert_each_ran_once(6)
