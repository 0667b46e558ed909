"""Which sweeps measure their models as deployed, and on which class a readable name falls."""

import json

import pytest

from gapfarm.errors import InputError
from gapfarm.states import Cause
from gapfarm.store import classes, sweeps
from gapfarm.store.database import Database
from gapfarm.store.queue import AttemptResult
from gapfarm_orchestrator.planning.planner import Planner
from gapfarm_orchestrator.planning.step import step
from gapfarm_orchestrator.sweeps.submission import Submission
from gapfarm_orchestrator.sweeps.sweep_file import parse_sweep
from tests.commands import sql, weather, write_sweep
from tests.core.store.plans import drain
from tests.core.store.rows import add_worker

pytestmark = pytest.mark.usefixtures("empty_farm")

LOW, HIGH = "orin-nano-15w-3fa2c1", "orin-nano-25w-77b0e4"


def submit(folder, stations=None, *, smoke=False, **keys):
    db = Database.open()
    path = write_sweep(folder, stations, **{"models": ["Mean", "DLinear"], **keys})
    submission = Submission.read(db, path, smoke=smoke)
    with db.planning_lock() as connection:
        return submission.submit(connection)


def join(hardware):
    with Database.open().planning_lock() as connection:
        add_worker(connection, hardware, hardware)
        classes.adopt(connection, hardware)


def test_only_a_file_without_a_preset_measures_by_default(tmp_path):
    def deployed(**keys):
        return parse_sweep({"name": "a", "stations": "a.csv", **keys}, tmp_path).deployed

    assert deployed() and deployed(preset="edge46", deployed=True)
    assert not deployed(preset="edge46") and not deployed(deployed=False)


def test_each_model_is_measured_once_a_class_on_the_longest_station_and_last(tmp_path):
    stations = {"hill": weather(), "port": weather(30)}
    _, changes = submit(tmp_path, stations, deployed=True, repeats=3, hardware=["a", "b"])
    rows = sql("SELECT * FROM deployed_results ORDER BY hardware, model")
    assert [(row["hardware"], row["model"]) for row in rows] == [
        (hardware, model) for hardware in "ab" for model in ("DLinear", "Mean")
    ]
    assert {(row["station"], row["series_rows"]) for row in rows} == {("port", 720)}
    [grid] = sql("SELECT count(*) AS jobs, max(job_id) AS last FROM results")
    assert changes.new == grid["jobs"] == 24 and grid["last"] < min(row["job_id"] for row in rows)


def test_neither_a_smoke_run_nor_a_race_without_finalists_measures_any(tmp_path):
    submit(tmp_path, deployed=True, smoke=True)
    submit(tmp_path, deployed=True, race={})
    assert sql("SELECT * FROM deployed_results") == []


def test_a_race_measures_its_finalists_only(tmp_path):
    sweep, _ = submit(tmp_path, models=["DLinear", "TCN"], deployed=True, race={})
    db, abilities = Database.open(), ["the numpy runtime"]
    abilities += [f"{model} revision {number}" for model, number in sweep.revisions.items()]
    with db.planning_lock() as connection:
        worker = add_worker(connection, abilities=abilities)
        classes.adopt(connection, "orin")

    def result(job):
        if job.model == "TCN":
            return AttemptResult(Cause.ERROR, "it diverged")
        return AttemptResult(metrics={"mae": 1, "fit_s": 1, "impute_s": 1, "ram_mb": 1})

    for _round in range(7):
        drain(db, worker, result)
        Planner(db).advance("trial")
    assert sql("SELECT model FROM deployed_results") == [{"model": "DLinear"}]


def test_a_sweep_that_was_stored_without_the_key_gains_the_jobs_only_when_run_again(tmp_path):
    sweep, _ = submit(tmp_path)
    del sweep.spec["deployed"]
    with Database.open().planning_lock() as connection:
        step(connection, sweeps.save_sweep(connection, "trial", spec=sweep.spec))
    assert sql("SELECT * FROM deployed_results") == []
    _, changes = submit(tmp_path, deployed=True)
    assert (changes.kept, len(sql("SELECT * FROM deployed_results"))) == (2, 2)


def test_a_readable_name_waits_for_the_first_worker_in_that_mode(tmp_path):
    def classes():
        [stored] = sql("SELECT hardware FROM sweeps")
        jobs = sql("SELECT hardware FROM results UNION SELECT hardware FROM deployed_results")
        assert sorted(row["hardware"] for row in jobs) == json.loads(stored["hardware"])
        return json.loads(stored["hardware"])

    keys = {"hardware": ["orin-nano-15w", "orin-nano-25w"], "deployed": True}
    join(HIGH)
    submit(tmp_path, **keys)
    join("orin-nano-15w-pinned-clocks-0b1d2e")
    assert classes() == ["orin-nano-15w", HIGH]
    join(LOW)
    join("orin-nano-15w-a1a1a1")
    assert classes() == [LOW, HIGH]
    assert submit(tmp_path, **keys)[1].kept == 4
    with pytest.raises(InputError, match=f'could be "{LOW}" or "orin-nano-15w-a1a1a1"'):
        submit(tmp_path, name="later", **keys)


def test_a_class_that_was_given_the_readable_name_keeps_it(tmp_path):
    join("orin-nano-15w")
    submit(tmp_path, hardware="orin-nano-15w")
    join(LOW)
    assert {row["hardware"] for row in sql("SELECT * FROM results")} == {"orin-nano-15w"}


def test_one_class_cannot_be_named_in_both_ways(tmp_path):
    with pytest.raises(InputError, match="name each in full"):
        submit(tmp_path, hardware=["orin-nano-15w", LOW])
