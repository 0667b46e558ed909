"""Which jobs a sweep measures, what its dry run says of that, and the planner's short step."""

import random
from dataclasses import replace

import pytest

import gapfarm as library
from gapfarm.store import classes, queue, tables, workers
from gapfarm.store.database import Database
from gapfarm.store.queue import AttemptResult
from gapfarm.store.sweeps import find_sweep
from gapfarm_orchestrator.planning import planner
from gapfarm_orchestrator.planning.step import step
from gapfarm_orchestrator.sweeps.submission import Submission
from tests.commands import QUICK_GAPS, gapfarm, results, weather, write_sweep
from tests.core.store.plans import ready
from tests.mcdm.sweeps import FACTS

pytestmark = pytest.mark.usefixtures("empty_farm")

ABILITIES = ("DLinear revision 1", "the numpy runtime", "the pypots runtime")


def submit(folder, **keys):
    db = Database.open()
    keys = {"models": "DLinear", "repeats": 2, "gaps": QUICK_GAPS, **keys}
    submission = Submission.read(db, write_sweep(folder, {"hill": weather(100)}, **keys))
    with db.planning_lock("trial") as connection:
        submission.submit(connection)
    return db


def join(meter=None):
    row = tables.WorkerRow(name="one", host="one", hardware="orin", versions={}, board={})
    with Database.open().planning_lock() as connection:
        worker = workers.join(connection, row, replace(FACTS, meter=meter), 600)
        workers.declare(connection, worker, ABILITIES, fault=None)
        classes.adopt(connection, "orin")
    return worker


FIRST, EVERY = {("compact", 0)}, {("compact", 0), ("compact", 1)}
TRIALS = {("trial", 0), ("trial", 1)}


@pytest.mark.parametrize("joins_first", [True, False])
@pytest.mark.parametrize(
    ("meter", "keys", "measured"),
    [
        (None, {}, FIRST),
        (None, {"measure": "all"}, EVERY | TRIALS),
        (None, {"tune": {"trials": 1, "pool": "none", "objective": "price"}}, FIRST | TRIALS),
        ("INA3221", {}, EVERY | TRIALS),
        ("INA3221", {"measure": "first"}, FIRST),
        ("INA3221", {"helpers": "desk", "hardware": "orin"}, FIRST),
    ],
)
def test_what_is_measured_follows_the_keys_and_the_sensor(
    tmp_path, meter, keys, measured, joins_first
):
    if joins_first:
        join(meter)
    submit(tmp_path, **{"tune": {"trials": 1, "pool": "none"}, **keys})
    if not joins_first:
        join(meter)
    assert {(row["role"], row["repeat"]) for row in results("trial") if row["measured"]} == measured


def test_a_dry_run_pads_a_short_fit_and_its_impute_by_three_seconds_each(tmp_path):
    join("INA3221")
    path = write_sweep(tmp_path, models=["Lerp", "Mean"], repeats=5)
    [estimate] = library.Farm().dry_run(path).estimates
    assert estimate.padding_s == 10 * 6 < estimate.worker_s < 70
    said = gapfarm(
        "run", write_sweep(tmp_path, models="Lerp", repeats=5, measure="first"), "--dry-run"
    )
    assert "Accuracy-only, without costs: 4 jobs" in said.out
    assert "of which 6 s is padding for the meter" in said.out


def test_short_steps_leave_a_whole_step_nothing_to_add(tmp_path, monkeypatch):
    worker, generator, whole_steps = join(), random.Random(0), []
    db = submit(tmp_path, repeats=3, tune={"trials": 3, "pool": "none"}, fit={"on": "past"})
    monkeypatch.setattr(planner, "step", lambda *given: whole_steps.append(step(*given)))
    planning, ended = planner.Planner(db), 0
    while True:
        planning.advance("trial")
        with db.write() as connection, connection.begin_nested() as trying:
            before = connection.execute(tables.links.select()).all()
            step(connection, find_sweep(connection, "trial"))
            assert set(connection.execute(tables.links.select())) == set(before)
            trying.rollback()
        with db.write() as connection:
            if not (ids := ready(connection)):
                break
            job = queue.claim(connection, generator.choice(ids), worker, 600)
            queue.finish(connection, job, AttemptResult(metrics={"mae": generator.random()}))
        ended += 1
    assert library.Farm().sweep("trial").status().state == "finished"
    assert len(whole_steps) < ended / 3
