"""What a default sweep promises, and what the fill then delivers."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import gapfarm as library
from gapfarm_orchestrator.report.figures import style
from tests.commands import gapfarm, sql, weather, write_sweep

SCORED = weather(60)
TRUTH = SCORED.assign(pressure=1000 + weather(60, front=1).air_temp)
DOWN = np.arange(len(TRUTH)) % 101 >= 92
"""The logger fails whole, for nine hours in every 101."""
GAPPY = TRUTH.mask(np.outer(DOWN, [True] * TRUTH.shape[1]))


@pytest.fixture(scope="module")
def swept(tmp_path_factory, no_board):
    folder = tmp_path_factory.mktemp("promise")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GAPFARM_HOME", str(folder / "home"))
        patch.setenv("GAPFARM_SYSFS_ROOT", str(no_board))
        models = ["Mean", "TimeOfDayMean", "Lerp"]
        gapfarm("run", write_sweep(folder, {"hill": GAPPY}, models=models, repeats=3))
    return folder


@pytest.fixture
def folder(swept, own_farm, monkeypatch):
    monkeypatch.setenv("GAPFARM_HOME", str(swept / "home"))
    return swept


def test_the_fill_has_the_promised_errors_and_the_view_and_the_budgets_agree(folder):
    ranked = gapfarm("rank", "trial", "--json").json
    gaps = "own 14 gaps: half of the missing cells lie in gaps of 9 h or more, and 100% are lost"
    assert gaps in ranked["reasons"]["Gaps"]
    assert "wind_sin" not in ranked["reasons"]["Error"]
    filled = library.fill(folder / "hill.csv", sweep="trial")
    query = (
        "SELECT variable, avg(mae_units) AS mae FROM variable_results JOIN results USING (job_id)"
    )
    rows = sql(f"{query} WHERE model = '{ranked['recommended']}' GROUP BY variable")
    viewed = {row["variable"]: row["mae"] for row in rows}
    errors = {each["variable"]: each for each in ranked["recommendation"]["errors"]}
    assert list(errors) == list(SCORED)
    for name, promised in errors.items():
        off = (filled[name].to_numpy() - TRUTH[name].to_numpy())[DOWN]
        delivered = np.abs((off + 180) % 360 - 180).mean()
        assert promised["interval"][0] < delivered < promised["interval"][1]
        assert promised["mae"] == pytest.approx(delivered, rel=0.2)
        assert promised["mae"] == pytest.approx(viewed[name], rel=1e-5)
    budget = f"wind_dir={errors['wind_dir']['mae'] * 0.99}"
    over = gapfarm("rank", "trial", "--json", "--max-error", budget).json
    assert over["recommended"] != ranked["recommended"]


def test_the_default_model_fills_what_the_sweep_did_not_score_by_every_route(folder, tmp_path):
    hill, options = folder / "hill.csv", {"sweep": "trial", "model": "Lerp"}
    filled = library.fill(hill, gaps=True, **options)
    line = TRUTH.wind_speed.mask(DOWN).interpolate().to_numpy()
    assert filled.wind_speed.to_numpy() == pytest.approx(line, abs=0.01)
    off = [
        np.abs(each.to_numpy() - TRUTH.pressure.to_numpy())[DOWN].mean()
        for each in (filled.pressure, TRUTH.pressure.mask(DOWN).interpolate())
    ]
    assert off[0] < off[1] / 2
    assert filled.attrs["about"]["filled_by_default_model"] == ["pressure"]
    filled_by = {gap["variable"]: gap["filled_by"] for gap in filled.attrs["gaps"]}
    assert (filled_by["air_temp"], filled_by["pressure"]) == ("Lerp", "StationFill")
    assert any("StationFill: pressure" in note for note in filled.attrs["notes"])

    library.export(hill, tmp_path / "hill.zip", **options)
    bundled = library.fill(hill, bundle=tmp_path / "hill.zip")
    pd.testing.assert_frame_equal(bundled[list(TRUTH)], filled[list(TRUTH)], atol=0.02)
    for hours in (300, 400):
        frame = pd.read_csv(hill)[:hours]
        grown = library.fill(frame, output=tmp_path / "grown.csv", append=True, **options)
        assert grown.pressure.notna().all()


def test_a_naive_model_is_not_charged_for_pypots_but_a_budget_counts_the_whole_fill(folder):
    ram = library.results("trial").groupby("model").ram_mb.max()
    assert ram.max() < 100 and "PyPOTS" not in gapfarm("rank", "trial").out
    assert (
        gapfarm("rank", "trial", "--json", "--max-ram", ram.max() + 20).json["recommended"] is None
    )
    assert gapfarm("rank", "trial", "--json", "--max-ram", 250).json["recommended"]


def test_the_report_has_its_methods_and_the_export_starts_with_what_a_paper_needs(folder):
    gapfarm("report", "trial", "-o", folder / "report.html", "--export", folder / "paper")
    methods = (folder / "paper" / "text-methods.tex").read_text()
    assert f"{100 * (1 - DOWN.mean()):.1f}\\% complete at hill (2024-03-01 to 2024-04-29" in methods
    assert "3 repeats" in methods and "copies of each station's real gaps" in methods
    assert "Hwang, C. L." in methods and "PyPOTS" not in methods
    assert "complete at hill" in (folder / "report.html").read_text()
    table = pd.read_csv(folder / "paper" / "table-02-mae-by-model-and-variable.csv")
    assert list(table)[-2:] == ["wind_speed (m/s)", "wind_dir (°)"]


def test_other_gaps_than_the_stations_get_a_warning_and_pypots_a_footnote(warm_worker, tmp_path):
    path = write_sweep(tmp_path, {"hill": GAPPY}, preset="edge46", models="Lerp")
    said = " ".join(gapfarm("run", path).out.split())
    assert 'The gaps of "2%+7d" are unlike the real ones at hill' in said
    assert (
        "At hill, half of the missing cells lie in gaps of 9 h or more, and 100% are lost" in said
    )
    assert "The RAM of Lerp is nearly all that of importing PyPOTS" in said


def test_a_figure_grows_to_hold_its_labels():
    with style.styled():
        figure, _ = style.panels(["W" * 60], 1)
    widest = max(text.get_window_extent().x1 for text in figure.findobj(Text)) / figure.dpi
    page = re.search(rb'viewBox="0 0 ([\d.]+)', style.Plot("", "", figure).render("svg"))
    assert style.WIDTH_IN < widest < float(page[1]) / 72


def test_the_file_that_init_writes_for_a_daily_record_runs(warm_worker, tmp_path):
    hourly = weather(400).air_temp.resample("1D")
    pd.DataFrame({"tmax": hourly.max(), "tmin": hourly.min()}).to_csv(tmp_path / "daily.csv")
    gapfarm("init", tmp_path / "daily.csv", "-o", path := tmp_path / "daily.toml")
    assert "variables: air_temp_max, air_temp_min" in gapfarm("run", path, "--dry-run").err
    brief = 'models = ["Lerp", "DLinear"]\nepochs = 1\nrepeats = 1\ndeployed = false'
    path.write_text(re.sub(r"(?m)^models = .*", brief, path.read_text()).replace("\n[race]", ""))
    gapfarm("run", path)
    assert library.results("daily").state.tolist() == ["done"] * 2
