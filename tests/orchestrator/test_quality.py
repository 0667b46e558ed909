"""Quality control as users meet it: in `inspect`, `read`, `fill` and sweeps."""

import numpy as np
import pandas as pd
import pytest

import gapfarm as api
from gapfarm.store.database import Database
from gapfarm_orchestrator.sweeps.submission import Submission
from tests.commands import QUICK_GAPS, gapfarm, refusal, weather, write_sweep

OFFSET, SPIKE = list(range(24 * 20, 24 * 30)), 100
NEIGHBOURS = ("--neighbour", "east.csv", "--neighbour", "west.csv")
QUICK = ("--model", "TimeOfDayMean")


@pytest.fixture
def stations(tmp_path, monkeypatch):
    """The hill has a spike, and for ten days an offset too small to be seen without the others."""
    monkeypatch.chdir(tmp_path)
    frames = {name: weather(60, seed=seed) for seed, name in enumerate(("hill", "east", "west"))}
    frames["hill"].iloc[OFFSET, 0] += 4
    frames["hill"].iloc[SPIKE, 0] = 48
    for name, frame in frames.items():
        frame.to_csv(f"{name}.csv")
    return frames


def rows(cells):
    return np.flatnonzero(cells).tolist()


def filled(*options):
    gapfarm("fill", "hill.csv", "-o", "out.csv", *options)
    return pd.read_csv("out.csv")


def test_inspect_lists_and_draws_what_is_flagged(stations, tmp_path):
    assert api.inspect("hill.csv").variables["air_temp"].flagged == {"spike": 1}
    found = gapfarm("inspect", "hill.csv", *NEIGHBOURS, "--plot", "--json").json
    assert found["variables"]["air_temp"]["flagged"] == {"spike": 1, "offset": 240}
    assert [list(period.values()) for period in found["flagged_periods"]] == [
        ["air_temp", "rejected", "spike", "2024-03-05T04:00:00", "2024-03-05T04:00:00", 1],
        ["air_temp", "suspect", "offset", "2024-03-21T00:00:00", "2024-03-30T23:00:00", 240],
    ]
    assert "2024-03-21 00:00" in gapfarm("inspect", "hill.csv", "--plot", "a.png", *NEIGHBOURS).out
    for name in ("hill-flagged.png", "a.png"):
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")


def test_a_neighbour_of_another_year_is_said_to_be_of_no_use(stations):
    notes = api.inspect("hill.csv", neighbours=[weather(start="2020-01-01")]).notes
    assert "shares under 14 days" in notes[0]


def test_read_blanks_what_is_rejected_and_flags_what_is_suspect(stations):
    frame = api.read(stations["hill"], neighbours=[stations["east"], stations["west"]])
    assert rows(frame.air_temp.isna()) == [SPIKE]
    assert rows(frame.air_temp_flag == "suspect") == OFFSET
    assert api.read("hill.csv", skip_checks="spike").air_temp.iloc[SPIKE] == 48


def test_fill_replaces_the_rejected_keeps_the_suspect_and_loses_no_reading(stations):
    given, out = stations["hill"].air_temp.to_numpy(), filled(*NEIGHBOURS, *QUICK, "--plot")
    assert rows(out.air_temp_flag == "rejected") == rows(out.air_temp_reason == "spike") == [SPIKE]
    assert rows(out.air_temp_flag == "suspect") == rows(out.air_temp_reason == "offset") == OFFSET
    assert rows(~np.isclose(out.air_temp, given)) == [SPIKE] and out.air_temp[SPIKE] < 30
    assert out.air_temp_original.dropna().tolist() == pytest.approx(given[[SPIKE, *OFFSET]])
    assert "rel_humidity_reason" not in out
    reread = api.read("out.csv", skip_checks="all").air_temp.tolist()
    assert reread == pytest.approx(given.tolist(), abs=1e-9)


def test_suspect_readings_are_replaced_on_request_by_a_model_that_never_saw_them(stations):
    out = filled(*NEIGHBOURS, "--variables", "air_temp", "--replace-suspect")
    assert rows(out.air_temp_flag == "rejected") == [SPIKE, *OFFSET]
    error = out.air_temp[OFFSET] - (out.air_temp_original[OFFSET] - 4)
    assert error.abs().mean() < 0.5


def test_an_anemometer_that_is_dead_throughout_stays_in_the_output():
    out = api.fill(weather().assign(wind_speed=0.0), "TimeOfDayMean")
    assert set(out.wind_speed) == {0} and set(out.wind_speed_flag) == {"suspect"}


def test_marks_and_skipped_checks_reach_a_fill(stations, tmp_path):
    marks = "start,end,variable,mark,station\n2024-03-02,2024-03-02,rel_humidity,bad,\n"
    marks += "2024-03-21,2024-03-25,,good,hill\n,,,bad,hil\n"
    (tmp_path / "marks.csv").write_text(marks)
    options = (*NEIGHBOURS, *QUICK, "--marks", "marks.csv", "--skip-checks", "spike")
    said = gapfarm("fill", "hill.csv", "-o", "out.csv", *options)
    assert 'marks not used: no station "hil"' in said.err and "--replace-suspect" in said.err
    out = pd.read_csv("out.csv")
    assert rows(out.rel_humidity_reason == "marked_bad") == list(range(24, 48))
    assert rows(out.air_temp_flag != "observed") == OFFSET[120:]
    assert "is an input" in refusal("fill", "hill.csv", "-o", "marks.csv", *options)
    assert '--skip-checks: no check "spik"' in refusal(
        "inspect", "hill.csv", "--skip-checks", "spik"
    )


def test_a_sweep_neither_trains_nor_scores_on_faulty_readings(stations, tmp_path):
    def unseen(**keys):
        submission = Submission.read(Database.open(), write_sweep(tmp_path, stations, **keys))
        return rows(np.isnan(submission.stations["hill"]["test"].values[:, 0]))

    assert unseen(models="Lerp") == [SPIKE, *OFFSET]
    assert unseen(models="Lerp", skip_checks=["offset"]) == [SPIKE]
    assert unseen(models="Lerp", marks=[{"start": "2024-03-21", "mark": "good"}]) == [SPIKE]


def test_a_sweep_is_filled_under_its_own_marks_though_their_file_is_gone(
    warm_worker, stations, tmp_path
):
    (tmp_path / "marks.csv").write_text("end,variable,mark,station\n2024-03-01,air_temp,bad,east\n")
    keys = {"models": "Lerp", "gaps": QUICK_GAPS, "marks": "marks.csv", "skip_checks": "spike"}
    gapfarm("run", write_sweep(tmp_path, stations, **keys))
    (tmp_path / "marks.csv").unlink()
    frames = api.fill_sweep("trial", "Lerp")
    assert rows(frames["hill"].air_temp_flag != "observed") == OFFSET
    assert rows(frames["east"].air_temp_flag == "rejected") == list(range(24))
