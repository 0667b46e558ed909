"""A reader who follows docs/tutorial.md sees what it shows. `make tutorial` refreshes the page."""

import re
from pathlib import Path

import pandas as pd
import pytest

from tests.manual.tutorial import follow

MEASURED = ("Recommended", "standing")
"""These mark the outputs that hold times, and words and ranks that depend on them."""


def words(text):
    """Without numbers, whose last digits vary between machines."""
    return re.sub(r"[-─]*[\d─][\d.─]*( m?s\b)?", "", text).split()


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows_and_fills_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for block, printed in follow().items():
        if any(mark in block.code for mark in MEASURED):
            assert re.findall("Recommended.*", printed) == re.findall("Recommended.*", block.code)
            assert printed.split()[0] == block.code.split()[0], block
        else:
            assert words(printed) == words(block.code), f"{block} is stale: run `make tutorial`"

    logged = pd.read_csv("newark.dat", skiprows=[0, 2, 3], index_col=0, na_values="NAN")
    filled = pd.read_csv("filled.csv", index_col=0)
    assert len(filled) == 28 * 24 and filled.air_temp.notna().all()
    observed = filled.air_temp[filled.air_temp_flag == "observed"]
    assert observed.tolist() == pytest.approx(logged.AirTF_Avg.dropna().tolist())
    assert set(filled.air_temp_flag["2013-02-19 06:00:00":"2013-02-20 05:00:00"]) == {"filled"}
    assert filled.wind_speed["2013-02-12 08:00:00"] < 40 < 1000 < logged.WS_mph_Avg.max()
    assert "Recommended: StationFill" in Path("newark.html").read_text(encoding="utf-8")
