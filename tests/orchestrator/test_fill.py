import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import gapfarm as api
from tests.commands import gapfarm, refusal, results, weather, write_sweep


@pytest.fixture
def hill(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = weather(10).assign(**{"=SUM(A1)": np.arange(240.0)})
    frame.iloc[100:120] = np.nan
    frame.to_csv("hill.csv")
    return tmp_path / "hill.csv"


def test_the_default_fill_needs_neither_torch_nor_a_farm(hill, tmp_path):
    code = "import sys; sys.modules['torch'] = None; import gapfarm_orchestrator.cli.app as app"
    code += "; app.main()"

    def without_torch(*options):
        command = [sys.executable, "-c", code, "fill", hill, "-o", "out.csv", *options]
        return subprocess.run(command, capture_output=True, text=True)

    assert "Filled with StationFill" in without_torch("--plot", "--intervals").stdout
    written = {path.name for path in tmp_path.iterdir()} - {"hill.csv"}
    assert written == {"out.csv", "out.csv.json", "out.png"}
    assert pd.read_csv("out.csv").air_temp_upper.notna().sum() == 20
    refused = without_torch("--model", "DLinear")
    assert refused.returncode == 2 and "worker" in refused.stderr


def test_the_input_is_never_written_over_by_any_name(hill):
    before = hill.read_bytes()
    hill.with_name("link.csv").symlink_to(hill)
    for output in ("./hill.csv", "link.csv"):
        assert "never written over" in refusal("fill", hill, "-o", output)
    assert "never written over" in refusal("export", hill, "-o", hill)
    assert hill.read_bytes() == before


def test_a_failed_write_leaves_the_earlier_output_and_no_draft(hill, tmp_path, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "out.csv").write_text("earlier")
    monkeypatch.setattr("os.fsync", disk_full)
    assert "No space left" in refusal("fill", hill, "-o", "out.csv", "--model", "TimeOfDayMean")
    assert {p.name: p.read_text() for p in tmp_path.glob("*.*") if p != hill} == {
        "out.csv": "earlier"
    }


def test_a_columns_name_stays_text_in_a_spreadsheet(hill, tmp_path):
    gapfarm("fill", hill, "-o", "out.csv", "--variables", "=SUM(A1),air_temp")
    header = (tmp_path / "out.csv").read_text().splitlines()[0]
    assert header.startswith("timestamp,'=SUM(A1),'=SUM(A1)_flag,air_temp,air_temp_flag,")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "StationFil"], 'did you mean "StationFill"'),
        (["--variables", "air_tmp"], 'did you mean "air_temp"'),
        (["--model", "EMB", "--param", "imputations=0"], "a whole number, 1 or more"),
        (["--model", "TimeOfDayMean", "--intervals"], "gives none"),
        (["--model", "NeighbourRegression"], "--neighbour"),
        (["--max-gap", "7"], "not a duration"),
        (["--max-ram", "100"], "only with --sweep"),
        (["--sweep", "coast"], 'no sweep "coast"'),
        (["--bundle", "hill.csv"], "not a bundle"),
        (["--unit", "air_temp=mph"], "not a unit of air_temp"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(hill, options, message):
    assert message in refusal("fill", hill, "-o", "out.csv", *options)
    assert not hill.with_name("out.csv").exists()


def test_a_sweeps_pick_fills_with_the_parameters_that_it_tuned(warm_worker, hill, tmp_path):
    tune = {"trials": 3, "space": {"DLinear": {"epochs": [20, 30], "learning_rate": [0.01]}}}
    gapfarm(
        "run", write_sweep(tmp_path, {"port": weather()}, models="DLinear", epochs=1, tune=tune)
    )
    [params] = [row["params"] for row in results("trial") if row["tuned"]]
    assert params["epochs"] > 1

    def filled(*options):
        gapfarm("fill", hill, "-o", "out.csv", "--variables", "air_temp,rel_humidity", *options)
        return pd.read_csv("out.csv").air_temp.tolist()

    stated = [f"--param={name}={json.dumps(value)}" for name, value in params.items()]
    picked = filled("--sweep", "trial")
    assert picked == filled("--model", "DLinear", *stated)
    assert picked != filled("--model", "DLinear", "--param=epochs=1")


def test_a_home_folder_is_expanded_and_a_gap_of_no_length_fills_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    station = weather(3)
    station.iloc[30] = np.nan
    api.export(station, "~/m.zip", "Mean")
    filled = api.fill(station, bundle="~/m.zip", max_gap=pd.Timedelta(0), output="~/out.csv")
    assert filled.air_temp_flag[30] == "empty" and (tmp_path / "out.csv").exists()
    assert api.init("~/out.csv", "~/sweep.toml") == tmp_path / "sweep.toml"


def test_a_network_fills_daily_data_with_the_window_that_a_sweep_would_choose(tmp_path):
    days = pd.date_range("2024-01-01", periods=120, name="timestamp")
    daily = pd.DataFrame({"air_temp": 10 + 5 * np.sin(np.arange(120) / 4)}, index=days)
    daily.iloc[50:53] = np.nan
    network = {"model": "DLinear", "params": {"epochs": 1}}
    filled = api.fill(daily, **network)
    assert filled.air_temp.notna().all() and filled.attrs["about"]["window_s"] == 8 * 86400
    api.export(daily, tmp_path / "daily.zip", **network)
    from_bundle = api.fill(daily, bundle=tmp_path / "daily.zip")
    assert from_bundle.air_temp.tolist() == pytest.approx(filled.air_temp.tolist(), abs=0.01)
    with pytest.raises(api.errors.InputError, match="needs a window of"):
        api.fill(daily, window="24h", **network)
