"""Sweeps that measure their models as deployed, with the real commands."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.commands import COMMAND, QUICK_GAPS, gapfarm, results, sql, weather, write_sweep
from tests.reanalysis import true_weather

pytestmark = pytest.mark.usefixtures("warm_worker")


@pytest.mark.skipif(not Path("/usr/bin/time").exists(), reason="GNU time is not installed")
def test_the_memory_is_the_real_commands_with_its_neighbour_and_reference(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stations = {"hill": weather(), "port": weather(seed=1)}
    stations = {name: frame.tz_localize("UTC") for name, frame in stations.items()}
    true_weather().tz_localize("UTC").to_csv("model.csv")
    keys = {"models": "NeighbourRegression", "neighbours": True, "reference": "model.csv"}
    gapfarm("run", write_sweep(tmp_path, stations, deployed=True, gaps=QUICK_GAPS, **keys))
    [row] = sql("SELECT * FROM deployed_results")
    log = gapfarm("logs", row["job_id"]).out
    assert "--neighbour=now/neighbour0.csv --reference=now/reference.csv --bundle" in log

    others = ["--neighbour", "port.csv", "--reference", "model.csv"]
    gapfarm("export", "hill.csv", "--sweep", "trial", "-o", "hill.zip", *others)
    stations["hill"].iloc[100:120] = np.nan
    stations["hill"].to_csv("later.csv")
    fill = [*COMMAND, "fill", "later.csv", "--bundle", "hill.zip", "-o", "filled.csv", *others]
    subprocess.run(["/usr/bin/time", "-f", "%M", "-o", "peak", *fill], check=True)
    peak_mb = int(Path("peak").read_text()) / 1024
    assert row["startup_ram_mb"] <= row["ram_mb"] == pytest.approx(peak_mb, rel=0.15)
    assert row["energy_j"] is None
    for share, pick in ((0.8, None), (1.2, "NeighbourRegression")):
        budget = ("--deploy", "impute", "--max-ram", share * peak_mb)
        assert gapfarm("rank", "trial", *budget, "--json").json["recommended"] == pick


def test_a_tuned_model_is_measured_as_export_would_set_it_up_and_failures_cost_no_result(
    toys, tmp_path
):
    tune = {"trials": 2, "check": False, "space": {"Dial": {"x": [1, 3], "y": [1]}}}
    keys = {"models": ["Dial", "Unsaved", "Raiser"], "gaps": QUICK_GAPS, "tune": tune}
    stations = {"hill": weather().eval("Tsoil = air_temp / 2")}
    keys |= {"variables": ["air_temp", "soil temp"], "columns": {"soil temp": "Tsoil"}}
    said = gapfarm("run", write_sweep(tmp_path, stations, deployed=True, **keys), expect=1).out
    assert "Unsaved deployed at hill" in said and "Raiser deployed" not in said
    rows = sql("SELECT * FROM deployed_results ORDER BY model, tuned")
    assert [(row["model"], row["state"], bool(row["worker"])) for row in rows] == [
        ("Dial", "done", True),
        ("Dial", "done", True),
        ("Raiser", "failed", False),
        ("Unsaved", "failed", True),
    ]
    assert [json.loads(row["params"])["x"] for row in rows[:2]] == [1, 3]
    assert "`gapfarm export` failed" in rows[3]["error"] and "saved" in rows[3]["error"]
    assert [row["state"] for row in results("trial") if row["model"] == "Unsaved"] == ["done"]
    ranking = gapfarm("rank", "trial", "--deploy", "impute", "--json").json
    assert (ranking["recommended"], list(ranking["undeployed"])) == ("Dial", ["Unsaved"])
