"""A worker's fault is the worker's: no model is blamed for it, and no job is lost to it."""

import re
import signal
import subprocess

import pytest

import gapfarm as library
from gapfarm.store.tables import jobs
from gapfarm_orchestrator.sweeps.submission import Submission
from tests.commands import QUICK_GAPS, gapfarm, refusal, results, status, write_sweep
from tests.farm import attempts, finished, running, until
from tests.worker.boards import orin_nano, write


def submit(folder, **keys):
    return gapfarm("run", write_sweep(folder, **{"gaps": QUICK_GAPS, **keys}), "--detach")


def faults():
    return {each["name"]: each["fault"] for each in gapfarm("workers", "--json").json}


def test_a_worker_takes_no_job_of_a_plug_in_or_revision_that_it_lacks(farm, tmp_path):
    farm.worker("bare", PYTHONPATH="")
    farm.worker("ahead", MOVING_REVISION="2")
    farm.wait_for("bare", "ahead")
    said = submit(tmp_path, models=["Moving", "TimeOfDayMean"], repeats=5)
    assert re.search(r"no live worker can run Moving revision 1\+\w{16} \(5 jobs\)", said.err)
    until(lambda: status().state == "waiting")
    assert (status().done, status().failed) == (5, 0)
    assert "no live worker can run Moving revision 1" in gapfarm("status").out

    farm.worker("sound")
    moving = [row for row in finished() if row["model"] == "Moving"]
    assert {(row["state"], row["worker"], row["attempts"]) for row in moving} == {
        ("done", "sound", 1)
    }


def test_a_worker_whose_torch_does_not_import_says_so_and_runs_the_rest(farm, tmp_path):
    (broken := tmp_path / "site" / "torch").mkdir(parents=True)
    (broken / "__init__.py").write_text("raise OSError('libcudnn.so.8: cannot open shared object')")
    farm.worker("broken", torch=True, before_path=broken.parent)
    farm.wait_for("broken")
    assert "libcudnn.so.8" in faults()["broken"]
    submit(tmp_path, name="light", models="Zero")
    assert finished("light")[0]["state"] == "done"
    said = submit(tmp_path, models=["Mean", "Zero"], gaps={"block": "2d"}, repeats=3)
    assert "broken is unhealthy" in said.err and "libcudnn" in gapfarm("status", "trial").out
    assert status().state == "waiting"

    farm.worker("sound", torch=True)
    assert {(row["state"], row["attempts"]) for row in finished()} == {("done", 1)}


def test_a_model_whose_library_one_worker_lacks_goes_to_another(farm, tmp_path):
    farm.workers("lacking")
    submit(tmp_path, models=["Needy", "Zero"], repeats=3)
    until(lambda: status().done == 3 and status().problems)
    assert "a_library_of_some_boards" in until(lambda: faults()["lacking"])

    (site := tmp_path / "site").mkdir()
    (site / "a_library_of_some_boards.py").write_text("from toy_models import Zero as Model")
    farm.worker("equipped", before_path=site)
    needy = [row for row in finished() if row["model"] == "Needy"]
    assert {(row["state"], row["worker"]) for row in needy} == {("done", "equipped")}
    handed_back = attempts(needy[0]["job_id"])[0]
    assert handed_back["outcome"] == "stopped" and "ModuleNotFoundError" in handed_back["error"]


@pytest.mark.parametrize(("revision", "fault"), [("2", "restart"), ("two", "cannot be used")])
def test_a_plug_in_that_changes_under_a_worker_is_not_run(farm, tmp_path, revision, fault):
    (site := tmp_path / "site").mkdir()
    farm.worker("stale", before_path=site)
    farm.wait_for("stale")
    (site / "sitecustomize.py").write_text(f"import os; os.environ['MOVING_REVISION']='{revision}'")
    submit(tmp_path, models="Moving")
    until(lambda: faults()["stale"] or status().ended)
    assert status().ended == 0 and fault in faults()["stale"]


def test_a_job_whose_inputs_cannot_be_read_fails_and_ends_no_worker(farm, tmp_path):
    submit(tmp_path, models=["Zero", "Dial"])
    with library.Farm().db.write() as connection:
        connection.execute(jobs.update().where(jobs.c.model == "Dial").values(spec={"kind": "new"}))
    farm.workers("one")
    causes = {row["model"]: row["cause"] for row in finished()}
    assert causes == {"Dial": "lost", "Zero": None} and faults() == {"one": None}


def test_embedded_a_job_that_cannot_run_ends_the_command_with_the_reason(toys, tmp_path):
    said = refusal("run", write_sweep(tmp_path, models=["Needy", "Zero"], gaps=QUICK_GAPS))
    assert "no live worker can run Needy" in said and "a_library_of_some_boards" in said
    assert [row["state"] for row in results("trial")] == ["queued", "done"]


def test_embedded_a_sweep_of_another_class_is_refused_and_not_waited_for(toys, tmp_path):
    farm, file = library.Farm(), write_sweep(tmp_path, models="Zero", gaps=QUICK_GAPS)
    submission = Submission.read(farm.db, file)
    with farm.db.planning_lock() as connection:
        submission.submit(connection, hardware=["old-laptop"])
    with pytest.raises(library.errors.FarmError, match=r'"old-laptop".*submit the sweep again'):
        farm.sweep("trial").wait()
    assert farm.submit(file).wait().done == 1


def test_an_instruction_that_this_processor_lacks_is_not_the_models_fault(toys, tmp_path):
    keys = {"models": "Crasher", "params": {"Crasher": {"signal": int(signal.SIGILL)}}}
    assert "Illegal instruction" in refusal("run", write_sweep(tmp_path, gaps=QUICK_GAPS, **keys))
    assert results("trial")[0]["state"] == "queued"


def test_a_worker_whose_temp_folder_fills_up_backs_off_and_then_recovers(
    farm, tmp_path, small_disk
):
    temp = small_disk("nr_inodes=20")
    farm.worker("one", TMPDIR=str(temp))
    farm.wait_for("one")
    subprocess.run(["touch", *map(str, range(20))], cwd=temp, capture_output=True)
    submit(tmp_path, models="Zero", repeats=3)
    assert "No space left on device" in until(lambda: faults()["one"])
    assert status().failed == 0

    for path in temp.iterdir():
        path.unlink()
    assert [row["state"] for row in finished()] == ["done"] * 3
    assert faults() == {"one": None}


def test_a_job_disturbed_by_something_that_passes_is_measured_again_by_itself(farm, tmp_path):
    board = orin_nano(tmp_path / "nano")
    farm.worker("nano", "--device", "cpu", GAPFARM_SYSFS_ROOT=str(board.sys))
    submit(tmp_path, models="Sleeper", params={"Sleeper": {"seconds": 1.0}})
    running()
    board.set_power("VDD_IN", 45)
    [first] = until(lambda: [each for each in results("trial") if each["state"] == "done"])
    board.set_power("VDD_IN", 4.8)
    assert first["disturbed"] and first["mae"] is not None and status().state == "running"

    [row] = finished(reruns=True)
    assert row["disturbed"] is None and row["power_w"] == pytest.approx(4.8, abs=0.1)
    assert row["mae"] == first["mae"] and row["attempts"] > 1


def test_while_the_cause_lasts_nothing_is_measured_again_and_no_race_waits(farm, tmp_path):
    throttle = farm.folder / "no-board/sys/class/thermal/cooling_device0"
    write(throttle / "type", "cpufreq-cpu0")
    write(throttle / "cur_state", 1)
    farm.workers("hot")
    gapfarm("run", write_sweep(tmp_path, models=["Zero", "Dial"], gaps=QUICK_GAPS, race={}))
    measured = {(row["disturbed"], row["attempts"]) for row in results("trial") if row["measured"]}
    assert measured == {("thermal throttling", 1)}

    write(throttle / "cur_state", 0)
    until(lambda: not any(row["disturbed"] for row in results("trial")))
    assert status().state == "finished"
