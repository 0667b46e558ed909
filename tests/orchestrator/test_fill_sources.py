"""Fills from a reference, and from a whole network."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import gapfarm
from gapfarm.errors import InputError
from tests.commands import gapfarm as command
from tests.commands import refusal, results, weather, write_sweep
from tests.reanalysis import era5, true_weather

TRUTH = true_weather()
GAP = slice(300, 400)


def station(truth=TRUTH):
    """Colder than the model, and warmed by the sun. Its clock is five hours behind UTC."""
    noise = np.random.default_rng(1).normal(0, 0.1, len(truth))
    frame = truth[["air_temp", "pressure"]].shift(-5, freq="h")
    return frame.assign(air_temp=(frame.air_temp - 3 + noise).round(2))


def error(filled, rows=GAP):
    return np.abs(filled.air_temp.to_numpy() - station().air_temp.to_numpy())[rows].mean()


@pytest.fixture
def place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gappy = station()
    gappy.iloc[GAP] = np.nan
    gappy.to_csv("hill.csv")
    era5(TRUTH, land=True).to_csv("era5.csv")


def test_a_reference_fills_an_outage_and_is_not_written(place):
    said = command("fill", "hill.csv", "--reference", "era5.csv", "-o", "out.csv")
    assert "5h behind the reference's" in said.err
    filled = pd.read_csv("out.csv")
    assert error(filled) < 0.4 < 1 < error(gapfarm.fill("hill.csv"))
    assert list(filled) == ["timestamp", "air_temp", "air_temp_flag", "pressure", "pressure_flag"]
    assert "never written over" in refusal(
        "fill", "hill.csv", "--reference", "era5.csv", "-o", "era5.csv"
    )


def test_a_column_that_the_station_lacks_informs_the_fill():
    cloud = true_weather(seed=5).air_temp
    own = station().assign(air_temp=lambda frame: frame.air_temp + cloud.to_numpy())
    gappy = own.copy()
    gappy.iloc[GAP, 0] = np.nan
    errors = [
        np.abs(gapfarm.fill(gappy, reference=table).air_temp - own.air_temp.to_numpy())[GAP].mean()
        for table in (era5(TRUTH).assign(tcc=cloud), era5(TRUTH))
    ]
    assert errors[0] < errors[1] / 2


def test_a_bundle_remembers_the_clock_that_a_day_could_not_show(place):
    gapfarm.export("hill.csv", "hill.zip", "NeighbourRegression", reference="era5.csv")
    day = station()[:24].copy()
    day.iloc[8:16] = np.nan
    filled = gapfarm.fill(day, bundle="hill.zip", reference="era5.csv")
    assert np.abs(filled.air_temp - station().air_temp[:24].to_numpy()).max() < 0.4
    gapfarm.export("hill.csv", "hill.zip", "TimeOfDayMean", reference="era5.csv")
    with pytest.raises(InputError, match="fitted with a reference, so give reference="):
        gapfarm.fill(day, bundle="hill.zip")


def test_a_sweep_gives_its_models_the_reference_and_never_scores_it(warm_worker, place, tmp_path):
    models = ["NeighbourRegression", "TimeOfDayMean"]
    keys = {"models": models, "variables": ["air_temp"], "reference": "era5*.csv"}
    command("run", write_sweep(tmp_path, {"hill": pd.read_csv("hill.csv", index_col=0)}, **keys))
    errors = {row["model"]: row["mae"] for row in results("trial")}
    assert errors["NeighbourRegression"] < errors["TimeOfDayMean"] / 5
    (tmp_path / "era5.csv").unlink()
    options = {"model": "NeighbourRegression", "on_workers": True}
    filled = gapfarm.fill_sweep("trial", **options)["hill"]
    assert error(filled) < 0.2
    assert list(filled) == ["timestamp", "air_temp", "air_temp_flag", "pressure", "pressure_flag"]


@pytest.fixture
def network(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = ["hill.csv", "old port.csv", "vale.csv"]
    for seed, name in enumerate(files):
        frame = weather(12, seed=seed).iloc[:, :2]
        frame.iloc[60 * seed + 20 : 60 * seed + 60] = np.nan
        frame.to_csv(name)
    return files


def test_a_script_fills_a_network_with_the_numbers_of_single_fills(network, tmp_path):
    script = f"""
import sys, gapfarm
print("started")
gapfarm.fill_network({network}, output="out", intervals=True, progress=print)
assert not {{"torch", "sqlalchemy"}} & set(sys.modules)
"""
    (tmp_path / "script.py").write_text(script)
    said = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=True)
    assert said.stdout.splitlines() == ["started", *(f"{n} of 3 stations filled" for n in range(4))]
    neighbours = ["--neighbour", network[0], "--neighbour", network[2]]
    command("fill", network[1], *neighbours, "--intervals", "-o", "one.csv")
    for ending in (".csv", ".csv.json"):
        written = (tmp_path / "out" / f"old port-filled{ending}").read_text()
        assert written == (tmp_path / f"one{ending}").read_text()


def test_stations_that_never_met_are_filled_from_one_that_knew_both(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    whole = weather(12)
    stations = {"old": whole[:100], "whole": whole, "new": whole[200:]}
    filled = gapfarm.fill_network(stations, "NeighbourRegression")
    assert list(filled) == list(stations)
    assert 'neighbour "new" does not overlap the station in time' in filled["old"].attrs["notes"]


def test_a_bad_file_or_a_stray_station_is_named_and_nothing_is_written(network, tmp_path):
    (tmp_path / "notes.csv").write_text("no weather here")
    weather(3, start="2020-01-01").to_csv("stray.csv")
    for file, message in [
        ("notes.csv", "notes.csv: "),
        ("stray.csv", 'station "stray": neighbour "hill" does not overlap'),
        ("hill.csv", 'two stations are called "hill"'),
    ]:
        assert message in refusal("fill", *network, file, "--network", "-o", "out")
    assert "two stations or more" in refusal("fill", "hill.csv", "--network", "-o", "out")
    assert "into a folder" in refusal("fill", *network, "--network", "-o", "out.csv")
    assert not (tmp_path / "out").exists()
