"""A sweep from its file to its ranking, with no server."""

import csv
import io
import signal
import subprocess
from contextlib import ExitStack

import pytest

import gapfarm as library
from tests.commands import QUICK_GAPS, gapfarm, results, sql, start, weather, write_sweep
from tests.farm import Farm, finished, running, until

pytestmark = pytest.mark.usefixtures("toys")

MODELS = ["Lerp", "TRMF", "DLinear", "StationFill", "EMB"]


def test_a_farm_of_two_workers_gives_the_errors_of_the_embedded_one(
    warm_worker, postgres, tmp_path
):
    stations = {"hill": weather(), "port": weather(step="10min", seed=1, days=12)}
    path = write_sweep(tmp_path, stations, preset="edge46", models=MODELS, epochs=2)
    assert "10 of 10 jobs done\n\nRecommended: StationFill" in gapfarm("run", path).out
    embedded = library.results("trial")
    assert (embedded.ram_mb > 20).all() and embedded.power_w.isna().all()
    ranking = gapfarm("rank", "trial", "--json").json
    assert ranking["recommended"] == "StationFill"
    assert list(ranking["weights"]["entropy"]) == ["mae", "rmse", "ram_mb", "time_s"]
    by_variable = sql("SELECT job_id, sum(hidden_cells) AS n FROM variable_results GROUP BY job_id")
    assert {r["job_id"]: r["n"] for r in by_variable} == dict(
        embedded[["job_id", "hidden_cells"]].values
    )

    with Farm(tmp_path, postgres=postgres) as farm:
        farm.workers("one", "two", torch=True)
        gapfarm("run", path)
        remote = library.results("trial")
    assert set(remote.worker) == {"one", "two"}
    same = ["model", "station", "hidden_cells", "mae", "rmse", "r2", "data_hash", "params"]
    order = ["station", "model"]
    assert (
        remote.sort_values(order)[same].values.tolist()
        == embedded.sort_values(order)[same].values.tolist()
    )


def test_each_failure_is_a_row_with_its_cause_and_the_sweep_goes_on(warm_worker, tmp_path):
    keys = {
        "models": ["Crasher", "Hog", "Raiser", "Sleeper", "Zero"],
        "gaps": QUICK_GAPS,
        "params": {"Sleeper": {"seconds": 1.5}, "Raiser": {"message": "=1+1"}},
        "memory_limit_mb": 400,
    }
    said = gapfarm("run", write_sweep(tmp_path, timeouts={"Sleeper": "1s"}, **keys), expect=1)
    rows = results("trial")
    assert [row["cause"] for row in rows] == ["crash", "out_of_memory", "error", "timeout", None]
    assert "1 of 5 jobs done" in said.out
    assert "about to crash" in gapfarm("logs", rows[0]["job_id"]).out
    assert "4 jobs failed" in gapfarm("rank", "trial").out
    as_csv = gapfarm(
        "sql", "SELECT substr(error, 15) AS e FROM results WHERE model = 'Raiser'", "--csv"
    )
    assert list(csv.reader(io.StringIO(as_csv.out))) == [["e"], ["'=1+1"]]

    gapfarm("run", write_sweep(tmp_path, timeouts={"Sleeper": "1min"}, **keys), expect=1)
    assert [row["attempts"] for row in results("trial")] == [1, 1, 1, 2, 1]
    assert results("trial")[3]["state"] == "done"


def test_ctrl_c_loses_nothing_and_running_again_resumes(tmp_path):
    params = {"Sleeper": {"seconds": 0.7}}
    path = write_sweep(tmp_path, models="Sleeper", gaps=QUICK_GAPS, params=params, repeats=4)
    gapfarm("migrate")
    run = start(
        "run", path, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)
    )
    until(lambda: sql("SELECT job_id FROM results WHERE state = 'done'"))
    run.send_signal(signal.SIGINT)
    assert "the same command resumes" in run.communicate()[1]
    assert run.returncode == 130
    done = [row for row in results("trial") if row["state"] == "done"]
    assert 0 < len(done) < 4 and "running" not in {row["state"] for row in results("trial")}

    assert "0 new jobs, 4 already there" in gapfarm("run", path).out
    assert all(row in finished() for row in done)


def test_editing_queues_only_the_difference_and_another_sweep_reuses_results(tmp_path):
    def run(*options, **keys):
        return gapfarm("run", write_sweep(tmp_path, gaps=QUICK_GAPS, **keys), *options).out

    assert "2 new jobs; nothing was queued" in run("--dry-run", models=["Zero", "Dial"])
    assert sql("SELECT id FROM jobs") == []
    run("--detach", models=["Zero", "Dial"])
    finished()
    assert "3 new jobs, 1 already there, 1 dropped" in run(models=["Zero", "Sleeper"], repeats=2)
    assert "0 new jobs, 2 reused" in run(name="other", models=["Zero", "Dial"])
    assert "at the pace of" in run("--dry-run", models=["Zero", "Dial"], repeats=9)


def test_the_database_stays_open_while_jobs_run(tmp_path):
    """The last connection to close locks readers out, while it folds the log in and deletes it."""
    gapfarm("run", write_sweep(tmp_path, models="Zero", gaps=QUICK_GAPS, repeats=20), "--detach")
    until(lambda: sql("SELECT id FROM jobs WHERE state = 'done'"))
    looks = []
    while sql("SELECT id FROM jobs WHERE state = 'queued'"):
        looks.append((tmp_path / "home" / "gapfarm.db-wal").exists())
    assert len(finished()) == 20
    assert all(looks[:-1]) and len(looks) > 1  # the worker may have left by the last look


def sleepers(folder, name, seconds):
    params = {"Sleeper": {"seconds": seconds}}
    keys = {"name": name, "models": "Sleeper", "gaps": QUICK_GAPS, "params": params}
    return write_sweep(folder, file=f"{name}.toml", **keys)


def test_two_submissions_in_a_row_both_finish_on_one_worker_which_then_leaves(tmp_path):
    farm = library.Farm()
    files = [sleepers(tmp_path, "first", 0.2), sleepers(tmp_path, "second", 0.1)]
    sweeps = [farm.submit(file) for file in files]
    assert not any("paused" in note for note in sweeps[1].receipt.notes)
    assert [len(finished(sweep.name)) for sweep in sweeps] == [1, 1]
    until(lambda: farm.absent_workers())
    assert sql("SELECT has_left FROM workers") == [{"has_left": True}]


def test_the_worker_outlives_the_run_that_started_it_but_not_the_last_one(tmp_path):
    gapfarm("migrate")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with ExitStack() as stack:
        runs = {}
        for name, seconds in (("first", 600), ("second", 601)):
            runs[name] = stack.enter_context(
                start("run", sleepers(tmp_path, name, seconds), **quiet)
            )
            stack.callback(runs[name].kill)
            until(lambda: name in library.Farm().sweep_names())  # noqa: B023
        running("first")
        gapfarm("cancel", "first")
        assert runs["first"].wait(60) == 1
        assert running("second")[0]["attempts"] == 1 and runs["second"].poll() is None
    until(lambda: library.Farm().absent_workers())  # The second was killed.
    assert len(sql("SELECT id FROM workers")) == 1 and results("second")[0]["state"] == "queued"
    notes = library.Farm().submit(sleepers(tmp_path, "third", 0)).receipt.notes
    assert '"second" was left unfinished' in notes[-1] and finished("third")
