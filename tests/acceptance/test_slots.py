"""Accuracy-only jobs share cores and leave the board, and no error changes for it."""

import pytest

import gapfarm as library
from tests.commands import QUICK_GAPS, gapfarm, refusal, results, sql, weather, write_sweep
from tests.farm import attempts, finished

pytestmark = pytest.mark.usefixtures("toys")

OVERLAPS = """
SELECT ja.measured OR jb.measured AS measured FROM attempts a, attempts b, jobs ja, jobs jb
WHERE ja.id = a.job_id AND jb.id = b.job_id AND a.job_id < b.job_id
AND a.started_at < b.ended_at AND b.started_at < a.ended_at AND ja.model IS NOT NULL"""
COSTS = ("fit_s", "impute_s", "time_s", "ram_mb", "rss_mb", "power_w", "energy_j", "disturbed")


def assert_only_accuracy_only_jobs_overlapped():
    assert {bool(pair["measured"]) for pair in sql(OVERLAPS)} == {False}


def test_errors_are_identical_whatever_the_slots_and_what_is_measured(tmp_path, request):
    keys = {"models": ["DLinear", "Careless"], "epochs": 2, "repeats": 3, "gaps": QUICK_GAPS}

    worker = library.Farm().start_worker(slots=3)
    request.addfinalizer(worker.wait)
    request.addfinalizer(worker.terminate)

    def run(**more):
        gapfarm("run", write_sweep(tmp_path, **keys, **more))
        return results("trial")

    shared, alone = run(), run(measure="all")
    assert_only_accuracy_only_jobs_overlapped()
    for before, after in zip(alone, shared, strict=True):
        for same in ("model", "repeat", "mae", "rmse", "r2", "n_parameters"):
            assert before[same] == after[same]
        assert before["measured"] and before["time_s"] > 0
        assert after["measured"] == (after["repeat"] == 0)
        assert after["measured"] != all(after[cost] is None for cost in COSTS)


def test_a_helper_runs_the_later_repeats_and_never_beside_a_measurement(farm, tmp_path):
    keys = {"models": ["Dial", "Keeper"], "repeats": 4, "gaps": QUICK_GAPS, "helpers": "desk"}
    keys |= {"params": {"Dial": {"seconds": 0.3}}, "fit": {"on": "past"}}
    path = write_sweep(tmp_path, {"hill": weather(100)}, **keys)
    farm.worker("helper", "--hardware=desk-0a1b2c")
    farm.wait_for("helper")
    assert 'hardware = ["CLASS"]' in refusal("run", path)
    farm.worker("board", "--hardware=orin")
    farm.wait_for("board")
    said = gapfarm("run", path, "--dry-run").out
    assert "Measured: 3 jobs, for each model's first repeat at each station." in said
    assert "Accuracy-only, without costs: 9 jobs, on desk." in said

    gapfarm("run", path, "--detach")
    placed = {(r["repeat"] == 0, r["hardware"], r["ran_on"], bool(r["time_s"])) for r in finished()}
    assert placed == {(True, "orin", "orin", True), (False, "orin", "desk-0a1b2c", False)}
    assert_only_accuracy_only_jobs_overlapped()


def test_a_job_that_runs_out_of_memory_beside_others_succeeds_alone(farm, tmp_path):
    farm.worker("one")
    params = {"Loner": {"folder": str(tmp_path)}}
    path = write_sweep(tmp_path, models="Loner", repeats=3, gaps=QUICK_GAPS, params=params)
    gapfarm("run", path, "--detach")
    rows = finished()
    assert {row["state"] for row in rows} == {"done"}
    errors = [each["error"] for row in rows for each in attempts(row["job_id"]) if each["error"]]
    assert errors == ["MemoryError, so it is tried again alone"]
