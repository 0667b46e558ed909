"""An output that `fill --append` began under state format 1 goes on."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import gapfarm

SAMPLE = Path(__file__).with_name("append-1")
"""36 days at three hours, with a rain counter. The 6th of March is missing, and has been filled."""


@pytest.fixture(autouse=True)
def begun(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLE, tmp_path / "station"))


def append(*lines):
    with Path("ridge.csv").open("a") as log:
        log.writelines(f"{line}\n" for line in lines)
    gapfarm.fill("ridge.csv", "Lerp", output="filled.csv", append=True)
    return pd.read_csv("filled.csv", index_col="timestamp")


def test_its_settled_rows_stay_and_its_counter_goes_on():
    before = (SAMPLE / "filled.csv").read_text().partition("provisional")[0].rpartition("\n")[0]
    count = pd.read_csv("ridge.csv").iloc[-1, -1]
    filled = append(f"2024-04-06T00:00:00Z,14.5,{count + 2.5:.1f}")
    assert Path("filled.csv").read_text().startswith(before)
    assert filled.loc["2024-04-06 00:00:00", ["air_temp", "rain"]].tolist() == [14.5, 2.5]
    assert len(filled) == 36 * 8 + 1


def test_a_late_reading_replaces_one_of_its_fills():
    filled = append("2024-03-06T09:00:00Z,17.25,")
    row = filled.loc["2024-03-06 09:00:00"]
    assert (row.air_temp, row.air_temp_flag) == (17.25, "observed")
    revisions = pd.read_csv("filled.revisions.csv").query("variable == 'air_temp'")
    assert revisions.reading.tolist() == [17.25]
