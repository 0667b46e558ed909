"""Steering sweeps and workers on a farm."""

import time

import psycopg

from tests.commands import QUICK_GAPS, gapfarm, refusal, results, sql, write_sweep
from tests.farm import attempts, finished, running, until
from tests.worker.boards import orin_nano
from tests.worker.jobs import alive, pids


def submit(folder, *options, name="trial", seconds=0.0, pid_file=None, **keys):
    params = {"seconds": seconds} | ({"pid_file": str(pid_file)} if pid_file else {})
    keys = {"models": "Sleeper", "gaps": QUICK_GAPS, "params": {"Sleeper": params}, **keys}
    return gapfarm("run", write_sweep(folder, name=name, **keys), "--detach", *options)


def states(sweep="trial"):
    return [row["state"] for row in results(sweep)]


def test_a_sweep_without_workers_says_so_and_a_joining_worker_takes_it(farm, tmp_path):
    assert "no live worker" in submit(tmp_path).err
    assert "no live worker" in gapfarm("status").out
    farm.worker("late")
    assert finished()[0]["worker"] == "late"
    assert "1/1" in gapfarm("status", "trial", "--watch").out


def test_a_priority_sweep_overtakes_and_pause_resume_and_drain_work(farm, tmp_path):
    workers = farm.workers("one")
    assert [each["name"] for each in gapfarm("workers", "--json").json] == ["one"]
    submit(tmp_path, seconds=1.0, repeats=6, measure="all")
    running()
    assert "Sleeper" in gapfarm("status").out
    submit(tmp_path, "--priority", 5, name="quick")
    finished("quick")
    gapfarm("pause", "trial")
    until(lambda: "running" not in states())
    paused = states()
    time.sleep(1.5)
    assert states() == paused and paused.count("queued") >= 2

    gapfarm("resume", "trial")
    [row] = running()
    gapfarm("drain", "one")
    assert workers["one"].wait(20) == 0
    assert [each["outcome"] for each in attempts(row["job_id"])] == ["done"]
    assert gapfarm("workers", "--json").json == []


def test_cancel_stops_a_running_job_within_seconds_unless_another_sweep_wants_it(farm, tmp_path):
    farm.workers("one")
    for name in ("trial", "twin"):
        submit(tmp_path, name=name, seconds=60.0, pid_file=tmp_path / "pid")
    [job] = until(lambda: pids(tmp_path / "pid"))
    gapfarm("cancel", "trial")
    time.sleep(2)
    assert alive(job) and (states(), states("twin")) == (["cancelled"], ["running"])
    gapfarm("cancel", "twin")
    until(lambda: not alive(job), within_s=5)

    gapfarm("delete", "trial", "--yes")
    assert sql("SELECT count(*) AS n FROM jobs") == [{"n": 2}]
    gapfarm("delete", "twin", "--yes")
    assert sql("SELECT key FROM jobs UNION SELECT digest FROM series") == []


def test_overlapping_jobs_are_marked_and_retry_measures_them_again(farm, tmp_path):
    workers = farm.workers("one", "two")
    submit(tmp_path, seconds=2.0, repeats=2, measure="all")
    assert {row["disturbed"] for row in finished()} == {"another job ran on the same host"}
    assert "disturbed" in gapfarm("rank", "trial").out
    workers["two"].terminate()
    workers["two"].wait()
    assert "2 jobs queued again" in gapfarm("retry", "trial", "--disturbed").out
    for row in finished(reruns=True):
        assert row["disturbed"] is None
        assert [each["outcome"] for each in attempts(row["job_id"])] == ["done", "done"]
    assert "0 jobs queued again; --finished" in gapfarm("retry", "trial").out
    assert [(row["state"], row["attempts"]) for row in results("trial")] == [("done", 2)] * 2
    assert 'no worker "two"' in refusal("retry", "trial", "--finished", "--worker", "two")


def test_a_sweep_runs_whole_on_each_class_and_they_are_ranked_apart(farm, tmp_path):
    farm.worker("one", "--hardware", "slow")
    farm.worker("two", "--hardware", "fast")
    farm.wait_for("one", "two")
    path = write_sweep(tmp_path, models=["Zero", "Dial"], gaps=QUICK_GAPS)
    assert 'hardware = ["fast", "slow"]' in refusal("run", path)
    submit(tmp_path, models=["Zero", "Dial"], hardware=["slow", "fast"])
    assert [(r["hardware"], r["worker"]) for r in finished()] == [("fast", "two")] * 2 + [
        ("slow", "one")
    ] * 2
    picks = gapfarm("rank", "trial", "--json").json["recommended_by_hardware"]
    assert picks == {"slow": "Zero", "fast": "Zero"}


def test_a_worker_of_another_protocol_says_so_and_takes_no_job(farm, tmp_path):
    submit(tmp_path)
    with psycopg.connect(farm.settings["GAPFARM_DATABASE_URL"]) as connection:
        connection.execute("UPDATE farm SET protocol = protocol + 1")
        connection.commit()
        assert farm.worker("old").wait(30) == 2
        assert connection.execute("SELECT count(*) FROM attempts").fetchone() == (0,)
    assert "protocol version 2 and this gapfarm has 1: upgrade" in farm.log("old")


def test_a_board_with_a_sensor_gives_power_energy_and_a_trace(farm, tmp_path):
    board = orin_nano(tmp_path / "nano")
    farm.worker("nano", "--device", "cpu", GAPFARM_SYSFS_ROOT=str(board.sys))
    submit(tmp_path, seconds=0.2)
    [row] = finished(reruns=True)  # Other tests may starve the sampler, which disturbs the job.
    assert row["power_w"] > 0 and row["power_samples"] > 150
    assert abs(row["energy_j"] / (row["power_w"] * row["time_s"]) - 1) < 1e-6
    assert "power_w" in gapfarm("rank", "trial", "--json").json["weights"]["hybrid"]
    gapfarm("report", "trial", "-o", tmp_path / "report.html")
    assert "Power trace of Sleeper" in (tmp_path / "report.html").read_text()
