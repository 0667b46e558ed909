"""The benchmark's bias, totals, spreads and extremes are those of the file that `fill` writes."""

import numpy as np
import pytest

import gapfarm as library
from gapfarm.store import artifacts
from gapfarm.store.database import Database
from gapfarm.store.sweeps import find_sweep
from tests.commands import gapfarm, sql, weather, write_sweep

VARIABLES = ["air_temp", "wind_speed", "rain"]


def test_a_sweep_scores_what_fill_gives_by_default_and_mae_stays_on_the_closest(
    warm_worker, tmp_path
):
    truth, generator = weather(40), np.random.default_rng(0)
    truth["rain"] = (generator.exponential(2, 960) * (generator.random(960) < 0.1)).round(1)
    truth = truth[VARIABLES]
    keys = {"variables": VARIABLES, "gaps": {"pattern": "outages", "rate": 0.25}}
    gapfarm("run", write_sweep(tmp_path, {"hill": truth}, models="StationFill", **keys))
    with Database.open().read() as connection:
        [case] = artifacts.sweep_cases(connection, find_sweep(connection, "trial").id)
    visible = truth.mask(case.mask.scored)
    filled, closest = (
        library.fill(visible, closest=each)[VARIABLES].set_axis(truth.index)
        for each in (False, True)
    )

    rows = {row["variable"]: row for row in sql("SELECT * FROM variable_results")}
    for name, row in rows.items():
        hidden = visible[name].isna()
        fills, wanted = filled[name][hidden], truth[name][hidden]
        expected = {
            "bias": (fills - wanted).mean(),
            "total_ratio": None if name == "air_temp" else fills.sum() / wanted.sum(),
            "spread_ratio": fills.std() / wanted.std(),
            "mae_units": (closest[name] - wanted).abs().mean(),
        }
        assert {key: row[key] for key in expected} == pytest.approx(expected, abs=0.01), name
    assert filled.rain.sum() > closest.rain.sum() + 5

    extremes = (each.air_temp.resample("D").agg(["min", "max"]) for each in (filled, truth))
    errors = np.subtract(*extremes).abs().mean(axis=1)
    expected = np.average(errors, weights=visible.air_temp.isna().resample("D").mean())
    assert rows["air_temp"]["extremes_mae"] == pytest.approx(expected, abs=0.01)

    gapfarm("report", "trial", "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f">{rows['rain']['total_ratio']:.2f}<" in page.partition("default fill of rain")[2]
