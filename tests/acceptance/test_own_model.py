"""A model in one file reaches the workers by itself, and runs only by consent."""

import json
import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

import gapfarm as library
from gapfarm_orchestrator.planning.planner import Planner
from tests.commands import QUICK_GAPS, gapfarm, refusal, results, sql, status, weather, write_sweep
from tests.core.filling.test_bundles import ON_A_BOARD
from tests.farm import finished, until
from tests.manual.workspace import read_filled, ridge, write_model_files
from tests.orchestrator.test_archive import last_row, rewritten
from tests.web.client import Client

STATIONS = {"hill": weather(10)}
MARKING = """import os
open({marker!r}, "a").write(f"{{os.getpid()}}\\n")
import numpy as np
from gapfarm.models.entry import Entry
from gapfarm.models.interface import Imputation, Model

class Level(Model):
    def fit(self, train):
        pass

    def impute(self, target):
        return Imputation(np.nan_to_num(target.values, nan=self.params["level"]))

ENTRY = Entry(
    name="marking", family="own", runtime="numpy", factory=Level,
    params={{"level": 3.0}}, space={{"level": (0.0, 3.0)}},
)
"""
"""Each run of it leaves the process's id in a file. It needs no pandas, and so starts quickly."""


@pytest.fixture
def marker(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("marking.py").write_text(MARKING.format(marker=str(tmp_path / "ran")))
    return tmp_path / "ran"


def test_each_kind_runs_on_a_worker_that_accepts_code_and_on_no_other(farm, marker, monkeypatch):
    farm.workers("wary")
    files = [*write_model_files(Path()), "marking.py", "wanting.py"]
    Path("wanting.py").write_text("import a_library_of_some_boards\ndef fill(frame): pass")
    keys = {"models": [*files, "TimeOfDayMean"], "gaps": QUICK_GAPS, "epochs": 2}
    said = gapfarm("run", write_sweep(Path(), STATIONS, **keys), "--detach")
    until(lambda: status().state == "waiting")
    assert (status().done, status().failed, marker.exists()) == (1, 0, False)
    for text in (said.err, gapfarm("status").out):
        assert "start a worker with --accept-code" in " ".join(text.split())

    for name in files:  # No worker has ever seen them.
        Path(name).unlink()
    farm.worker("willing", "--accept-code", torch=True)
    until(lambda: status().done == len(files) and "unhealthy" in status().remark)
    assert "wanting.py, line 1: it needs a_library_of_some_boards" in status().remark
    rows = {row["model"]: row for row in results("trial")}
    assert rows.pop("wanting")["state"] in ("queued", "running")
    assert rows.pop("TimeOfDayMean")["worker"] == "wary"
    assert {(row["state"], row["worker"]) for row in rows.values()} == {("done", "willing")}
    assert all(0 < row["mae"] < 4 and row["ram_mb"] > 20 for row in rows.values())

    # A colleague's laptop runs none of it unasked, and the farm's workers do.
    monkeypatch.setenv("GAPFARM_HOME", "colleague")
    ridge().to_csv("new.csv")
    marker.unlink()
    fill = ("fill", "new.csv", "--sweep", "trial", "--model", "marking", "-o", "filled.csv")
    gapfarm("cancel", "trial")
    assert "--accept-code" in refusal(*fill) and not marker.exists()
    gapfarm(*fill, "--on-workers")
    assert read_filled().air_temp.notna().all() and marker.exists()


def test_the_guides_network_fills_from_its_bundle_without_torch_or_its_file(marker):
    write_model_files(Path())
    ridge().to_csv("new.csv")
    direct = library.fill("new.csv", "gapnet.py", params={"epochs": 2})
    said = gapfarm("export", "new.csv", "--model=gapnet.py", "--param=epochs=2", "-o", "net.zip")
    assert "It fills without torch" in said.out
    Path("gapnet.py").unlink()
    fills = json.dumps([["--bundle", "net.zip", "-o", "filled.csv"]])
    ran = subprocess.run([sys.executable, "-c", ON_A_BOARD, fills], capture_output=True, text=True)
    codes, modules = json.loads(ran.stdout.splitlines()[-1])
    assert codes == [0] and "gapfarm.models.own.executing" not in modules
    assert read_filled().air_temp.tolist() == pytest.approx(direct.air_temp.tolist(), abs=0.011)


def test_an_edit_runs_afresh_and_nothing_but_a_job_runs_the_file(warm_worker, marker):
    keys = {"models": ["marking.py", "Mean"], "gaps": QUICK_GAPS, "tune": {"trials": 2}}
    path, farm = write_sweep(Path(), STATIONS, **keys), library.Farm()
    assert "new jobs" in gapfarm("run", path, "--dry-run").out and not marker.exists()
    gapfarm("run", path)
    rows = {(row["model"], row["role"]): row for row in finished()}
    assert rows["marking", "tuned"]["params"] == {"level": 0.0}
    assert rows["marking", "tuned"]["mae"] == pytest.approx(rows["Mean", "compact"]["mae"])

    # Nothing that shows, plans, ranks or imports a sweep runs its code.
    marker.unlink()
    gapfarm("archive", "trial", "-o", "trial.zip")
    gapfarm("import", "trial.zip", "--name", "theirs")
    with farm.db.write() as connection:
        connection.exec_driver_sql("UPDATE sweeps SET planned = false")
    Planner(farm.db).advance_all()
    assert [each.more_to_plan for each in farm.status()] == [False, False]
    for command in ("rank", "status", "trials", "results"):
        assert gapfarm(command, "theirs").out
    gapfarm("compare", "trial", "theirs")
    with library.start_ui(farm, port=0) as page:
        for screen in ("/sweep", "/sweep/trials"):
            assert "marking" in Client(page.url).whole(screen, name="theirs").words

    # What came in an archive runs only once it is accepted.
    fill = ("fill", "--sweep", "theirs", "--model", "marking", "-o", "filled")
    unzipped = Path("unzipped.toml")
    unzipped.write_bytes(ZipFile("trial.zip").read("sweep.toml"))
    again = ("retry", "theirs", "--finished", "--model", "marking")
    for command in (("run", "trial.zip"), ("run", unzipped), ("resume", "theirs"), again, fill):
        assert "holds code (marking.py)" in refusal(*command)
    spec = sql("SELECT spec FROM jobs WHERE model = 'marking'")[0]["spec"]
    forged = last_row("jobs", spec=json.loads(spec) | {"source": "def fill(frame): pass"})
    assert "damaged" in refusal("import", rewritten("trial.zip", "forged.zip", forged))
    revived = rewritten(
        "trial.zip", "revived.zip", last_row("jobs", state="cancelled", result=None)
    )
    assert farm.import_sweep(revived, name="revived").status().state == "paused"
    as_the_page = {"data": ridge(), "model": "marking", "sweep": "trial", "accept_code": False}
    with pytest.raises(library.errors.InputError, match="holds code"):
        library.fill(**as_the_page, append=True, output="growing.csv")
    assert not marker.exists()
    library.fill(**as_the_page)
    assert str(os.getpid()) not in marker.read_text().split()
    gapfarm(*fill, "--accept-code")
    assert str(os.getpid()) in marker.read_text().split()
    gapfarm("resume", "theirs", "--accept-code")
    gapfarm(*fill)
    assert "0 new jobs" in gapfarm("run", "trial.zip", "--accept-code").out

    original = Path("marking.py").read_text()
    Path("marking.py").write_text(original.replace('["level"]', '["level"] + 1'))
    assert "has been edited since" in refusal(*fill[:2], "trial", "--model=marking.py", *fill[-2:])
    gapfarm("run", path)
    edited = {(row["model"], row["role"]): row for row in finished()}
    assert edited["Mean", "compact"] == rows["Mean", "compact"]
    assert edited["marking", "tuned"]["mae"] > 1.2 * rows["marking", "tuned"]["mae"]
    Path("marking.py").write_bytes(original.replace("\n", "\r\n").encode("utf-8-sig"))
    assert "0 new jobs" in gapfarm("run", path).out
    assert {(row["model"], row["role"]): row for row in finished()} == rows
