"""Two people on one farm: nothing that one does to a sweep harms the other's."""

import shutil
import time

import pandas as pd
import pytest

import gapfarm as library
from gapfarm_orchestrator.planning import planner
from gapfarm_orchestrator.sweeps.submission import Submission
from tests.commands import QUICK_GAPS, gapfarm, refusal, results, sql, status, weather, write_sweep
from tests.farm import attempts, finished, running, until


@pytest.fixture
def desks(tmp_path):
    for name in ("ana", "ben"):
        (tmp_path / name).mkdir()
    return tmp_path / "ana", tmp_path / "ben"


def submit(folder, *options, stations=None, **keys):
    keys = {"models": "Zero", "gaps": QUICK_GAPS, **keys}
    return gapfarm("run", write_sweep(folder, stations, **keys), "--detach", *options)


def sleeper(seconds):
    return {"models": "Sleeper", "params": {"Sleeper": {"seconds": seconds}}}


def test_a_name_that_another_holds_is_refused_unless_it_is_taken_over(farm, desks, monkeypatch):
    anas, bens = desks
    farm.workers("one")
    monkeypatch.setenv("LOGNAME", "ana")
    submit(anas)
    finished()
    monkeypatch.setenv("LOGNAME", "ben")
    other = write_sweep(bens, {"hill": weather() + 1}, models="Zero", gaps=QUICK_GAPS)
    for options in (["--detach"], ["--dry-run"]):
        said = refusal("run", other, *options)
        assert "held by ana@" in said and str(anas / "sweep.toml") in said and "--replace" in said
    write_sweep(anas, models=["Zero", "Dial"], gaps=QUICK_GAPS, file="sweep.toml")
    assert "held by ana@" in refusal("run", anas / "sweep.toml"), "her file, but not her edit"
    gapfarm("fill", "--sweep", "trial", "-o", anas / "filled")
    filled = pd.read_csv(anas / "filled" / "hill-filled.csv")
    assert filled.air_temp.tolist() == weather().air_temp.tolist()

    monkeypatch.setenv("LOGNAME", "ana")
    assert "1 new job, 1 already there" in gapfarm("run", anas / "sweep.toml", "--detach").out
    monkeypatch.setenv("LOGNAME", "ben")
    copy = shutil.copytree(anas, bens / "copy") / "sweep.toml"
    assert "0 new jobs, 2 already there" in gapfarm("run", copy, "--detach").out
    assert "Submitted by ana@" in gapfarm("status", "trial").out

    gapfarm("run", other, "--detach", "--replace")
    assert (status().submitter[:4], status().source) == ("ben@", str(other))


def test_no_sweep_can_steer_the_terminal_of_whoever_looks_at_it(toys, tmp_path, monkeypatch):
    def raise_in_colour(*_):
        raise ValueError("\x1b[31mred\x1b[0m")

    db = library.Farm().db
    (folder := tmp_path / "\x1b[2Jclear").mkdir()
    submission = Submission.read(db, write_sweep(folder, models="Dial", gaps=QUICK_GAPS, tune=TPE))
    with db.planning_lock() as connection:
        submission.submit(connection)
    monkeypatch.setattr(planner, "step", raise_in_colour)
    planner.Planner(db).advance("trial")
    assert status().source == str(tmp_path / "clear" / "sweep.toml")
    assert status().problems == ["its next jobs cannot be planned: ValueError: red"]


def test_a_result_stands_for_every_sweep_until_a_new_attempt_has_succeeded(farm, tmp_path):
    worker = farm.workers("one")["one"]
    for name in ("trial", "twin"):
        submit(tmp_path, name=name, repeats=2, **sleeper(1.0))
    before = [(row["state"], row["mae"], row["time_s"]) for row in finished()]

    def both_keep_their_results():
        for name in ("trial", "twin"):
            assert [(row["state"], row["mae"], row["time_s"]) for row in results(name)] == before
            assert gapfarm("rank", name, "--json").json["recommended"] == "Sleeper"
        assert status("twin").state == "finished"
        assert len(sql("SELECT DISTINCT job_id FROM variable_results")) == 2

    worker.terminate()
    worker.wait()
    assert "2 jobs queued again" in gapfarm("retry", "trial", "--finished").out
    assert status().queued == 2
    both_keep_their_results()
    gapfarm("cancel", "trial")
    both_keep_their_results()
    assert sql("SELECT id FROM jobs WHERE state <> 'done'") == []

    gapfarm("retry", "trial", "--finished")
    farm.worker("two")
    assert [row["worker"] for row in finished(reruns=True)] == ["two"] * 2
    assert [row["worker"] for row in results("twin")] == ["two"] * 2


def test_a_shared_job_gets_the_most_generous_limit_even_while_it_runs(farm, tmp_path):
    farm.workers("one")
    submit(tmp_path, name="hasty", timeout="3s", repeats=2, **sleeper(4.0))
    running("hasty")
    submit(tmp_path, timeout="4h", repeats=2, **sleeper(4.0))
    submit(tmp_path, name="hasty", timeout="1s", repeats=2, **sleeper(4.0))
    assert [row["state"] for row in finished()] == ["done", "done"]


def test_raising_a_timeout_runs_a_fit_again_and_then_the_jobs_that_need_it(farm, tmp_path):
    farm.workers("one")
    keys = {"models": "Keeper", "params": {"Keeper": {"seconds": 1.5}}, "fit": {}}
    keys["stations"] = {name: weather(seed=seed) for seed, name in enumerate("abc")}
    submit(tmp_path, timeout="1s", **keys)
    assert {row["error"][:26] for row in finished()} == {"a job that it needs failed"}
    submit(tmp_path, timeout="1min", **keys)
    until(lambda: status().state == "finished")
    assert [(row["state"], row["fit_s"] > 1) for row in results("trial")] == [("done", True)] * 2


def test_delete_takes_what_an_edit_dropped_and_spares_what_anothers_edit_did(farm, desks):
    farm.workers("one")
    for name, desk, seed in (("trial", desks[0], 1), ("other", desks[1], 3)):
        for edit in (0, 1):
            submit(desk, name=name, stations={"hill": weather(seed=seed + edit)})
            finished(name)
    gapfarm("delete", "trial", "--yes")
    assert len(sql("SELECT id FROM jobs")) == 4
    assert "1 reused" in submit(desks[1], name="other", stations={"hill": weather(seed=3)}).out
    gapfarm("delete", "other", "--yes")
    for table in ("jobs", "attempts", "artifacts", "series"):
        assert sql(f"SELECT count(*) AS n FROM {table}") == [{"n": 0}]


def test_a_job_is_not_shared_if_only_another_sweep_keeps_its_mask_alive(farm, tmp_path):
    """Two masks of one key exist here, and the first sweep's job waits for the first of them."""
    submit(tmp_path, name="first")
    gapfarm("cancel", "first")
    submit(tmp_path, name="second", models="Dial")
    gapfarm("resume", "first")
    submit(tmp_path)
    gapfarm("cancel", "first")
    farm.worker("one")
    assert [row["state"] for row in finished()] == ["done"]


TPE = {"trials": 3, "sampler": "tpe", "check": False}


def test_a_sweep_whose_planning_raises_is_set_aside_and_serve_goes_on(farm, tmp_path):
    # With one slot the second trial, for which the rule raises, is drawn after submission.
    farm.worker("one", torch=True, GAPFARM_SLOTS="1")
    farm.wait_for("one")
    submit(tmp_path, name="faulty", models="Divider", tune=TPE)
    serve = farm.serve()
    until(lambda: status("faulty").problems)
    serve.terminate()
    serve.wait()

    serve = farm.serve()
    submit(tmp_path, models="Dial", tune=TPE)
    assert sum(row["tuned"] for row in finished()) == 1 and serve.poll() is None
    assert "a rule of Divider raised ZeroDivisionError" in gapfarm("status").out
    with pytest.raises(library.errors.FarmError, match="ZeroDivisionError"):
        library.Farm().sweep("faulty").wait()


def test_serve_leaves_alone_a_sweep_whose_plug_in_it_does_not_have(farm, tmp_path):
    farm.workers("one", torch=True)
    submit(tmp_path, models="Moving", tune=TPE)
    until(lambda: status().state == "planning")
    jobs = sql("SELECT id, key FROM jobs ORDER BY id")
    wrong = {"has revision 2": {"MOVING_REVISION": "2"}, "lacks it": {"PYTHONPATH": ""}}
    for reason, settings in wrong.items():
        farm.serve(**settings)
        [problem] = until(lambda reason=reason: [p for p in status().problems if reason in p])
        assert "for revision 1+" in problem and "of Moving" in problem
    time.sleep(1.5)
    assert sql("SELECT id, key FROM jobs ORDER BY id") == jobs

    farm.serve()
    assert sum(row["tuned"] for row in finished()) == 1 and status().problems == []


def test_a_retry_that_is_cancelled_takes_no_tuned_result_away(farm, tmp_path):
    worker = farm.workers("one", torch=True)["one"]
    farm.serve()
    space = {"Dial": {"x": [1, 2, 3]}}
    keys = {"models": "Dial", "params": {"Dial": {"breaks_at": 2, "y": 1}}}
    submit(tmp_path, tune={"trials": 3, "check": False, "space": space}, **keys)
    rows = finished()
    [failed] = [row for row in rows if row["state"] == "failed"]
    worker.terminate()
    worker.wait()
    gapfarm("retry", "trial", "--finished")
    time.sleep(2.5)
    gapfarm("cancel", "trial")
    kept = [row for row in results("trial") if row["job_id"] != failed["job_id"]]
    assert kept == [row for row in rows if row is not failed]
    assert [each["outcome"] for each in attempts(failed["job_id"])] == ["failed"]
