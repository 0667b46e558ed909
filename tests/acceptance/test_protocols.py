"""Fitting once and filling elsewhere, and filling with what a sweep picked."""

import numpy as np
import pandas as pd
import pytest

from tests.commands import QUICK_GAPS, gapfarm, results, sql, weather, write_sweep

pytestmark = pytest.mark.usefixtures("toys", "warm_worker")

VARIABLES = ["air_temp", "rel_humidity"]
NETWORK = {"hill": weather(40), "port": weather(40, seed=1) * 0.9, "town": weather(40, seed=2)}


def test_one_fit_serves_every_target_and_scenario_and_each_reports_its_cost(tmp_path):
    gaps = {"pattern": "faults", "rate": [0.03, 0.05]}
    keys = {"models": ["TimeOfDayMean", "EMB"], "variables": VARIABLES, "gaps": gaps, "fit": {}}
    gapfarm("run", write_sweep(tmp_path, NETWORK, **keys))
    rows = pd.DataFrame(results("trial"))
    moved, stayed = (rows[rows.model == model] for model in keys["models"])
    assert set(rows.station) == {"port", "town"} and len(moved) == len(stayed) == 4
    assert set(moved.fitted_on) == {"hill"} and set(stayed.fitted_on) == {"target"}
    [fit] = sql(
        "SELECT a.job_id, a.fit_s FROM attempts a JOIN jobs j ON j.id = a.job_id WHERE kind = 'fit'"
    )
    assert set(zip(moved.fit_job_id, moved.fit_s, strict=True)) == {tuple(fit.values())}
    assert moved.impute_s.nunique() == 4 and stayed.fit_job_id.isna().all()
    assert stayed.coverage.between(0.6, 1).all() and rows.acceptance.between(0, 1).all()
    assert gapfarm("rank", "trial", "--json").json["recommended"] in keys["models"]


def test_a_model_from_another_station_is_scored_in_the_targets_own_units(tmp_path):
    daily = weather(40)[["air_temp"]]
    daily["air_temp"] = 15 + 4 * np.sin(daily.index.hour * np.pi / 12)
    keys = {"models": "TimeOfDayMean", "gaps": QUICK_GAPS, "fit": {}}
    gapfarm("run", write_sweep(tmp_path, {"low": daily, "high": daily - 1.5}, **keys))
    [errors] = sql("SELECT * FROM variable_results")
    assert errors["mae_units"] == pytest.approx(1.5) and errors["acceptance"] == 1
    assert errors["mae"] == pytest.approx(1.5 / daily.air_temp.std(), rel=0.02)


def test_tuning_under_a_fit_uses_the_source_alone_and_is_shared_by_the_targets(tmp_path):
    keys = {"models": "TimeOfDayMean", "variables": VARIABLES, "gaps": QUICK_GAPS, "fit": {}}
    gapfarm("run", write_sweep(tmp_path, NETWORK, tune={"trials": 3, "block": "1d"}, **keys))
    rows = pd.DataFrame(results("trial"))
    trials, tested = rows[rows.kind == "trial"], rows[rows.kind == "benchmark"]
    assert trials.groupby("job_id").station.nunique().eq(2).all()
    assert set(trials.data_hash).isdisjoint(tested.data_hash) and tested.tuned.sum() == 2


def test_neighbours_reach_the_models_and_the_pick_fills_every_station(tmp_path):
    stations = {name: frame.copy() for name, frame in NETWORK.items()}
    stations["port"].iloc[300:400] = np.nan
    keys = {"variables": VARIABLES, "gaps": {"pattern": "outages", "rate": 0.1}, "neighbours": True}
    gapfarm("run", write_sweep(tmp_path, stations, models="baselines", **keys))
    errors = pd.DataFrame(results("trial")).groupby("model").mae.mean()
    assert errors["NeighbourRegression"] < errors["TimeOfDayMean"] / 3

    gapfarm("fill", "--sweep", "trial", "-o", tmp_path / "here")
    said = gapfarm("fill", "--sweep", "trial", "-o", tmp_path / "there", "--on-workers")
    assert said.out.count("Filled with NeighbourRegression") == 3
    here, there = (pd.read_csv(tmp_path / each / "port-filled.csv") for each in ("here", "there"))
    pd.testing.assert_frame_equal(here, there)
    assert np.abs(here.air_temp - NETWORK["port"].air_temp.to_numpy()).max() < 1.5
    assert [each["sweep"] for each in gapfarm("status", "--json").json] == ["trial"]

    port, bundle = tmp_path / "port.csv", tmp_path / "port.zip"
    around = ["--neighbour", tmp_path / "hill.csv", "--neighbour", tmp_path / "town.csv"]
    gapfarm("export", port, "--sweep", "trial", "--on-workers", "-o", bundle, *around)
    gapfarm("fill", port, "--bundle", bundle, "-o", tmp_path / "applied.csv", *around)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "applied.csv"), here)
