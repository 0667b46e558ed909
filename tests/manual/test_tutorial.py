"""A reader who follows docs/guides sees what they show. `make tutorial` refreshes them."""

import re
from pathlib import Path

import pandas as pd
import pytest

from tests.manual import pictures
from tests.manual.pages import GUIDES
from tests.manual.tutorial import FOLLOWED, follow
from tests.manual.workspace import read_filled

MEASURED = ("Recommended", "standing")
"""These mark the outputs that hold times, and words and ranks that depend on them."""


def words(text):
    """Without numbers, whose last digits vary between machines."""
    return re.sub(r"[-─]*[\d─][\d.─]*( m?s\b)?", "", text).split()


@pytest.mark.slow
def test_the_guides_print_what_they_show_and_fill_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in FOLLOWED:
        for block, printed in follow(GUIDES / f"{name}.md").items():
            if any(mark in block.code for mark in MEASURED):
                picks = [re.findall("Recommended.*", text) for text in (printed, block.code)]
                assert picks[0] == picks[1] and printed.split()[0] == block.code.split()[0], block
            else:
                assert words(printed) == words(block.code), f"{block} is stale: run `make tutorial`"

    logged = pd.read_csv("newark.dat", skiprows=[0, 2, 3], index_col=0, na_values="NAN")
    filled = read_filled()
    assert len(filled) == 28 * 24 and filled.air_temp.notna().all()
    observed = filled.air_temp[filled.air_temp_flag == "observed"]
    assert observed.tolist() == pytest.approx(logged.AirTF_Avg.dropna().tolist())
    assert set(filled.air_temp_flag["2013-02-19 06:00:00":"2013-02-20 05:00:00"]) == {"filled"}
    assert filled.wind_speed["2013-02-12 08:00:00"] < 40 < 1000 < logged.WS_mph_Avg.max()
    assert "Recommended: StationFill" in Path("newark.html").read_text(encoding="utf-8")

    flags = [read_filled(path).rel_humidity_flag for path in ("earlier.csv", "live.csv")]
    assert [each["2013-02-06 00:00:00"] for each in flags] == ["provisional", "filled"]

    real = pictures.truth().air_temp[observed.index]
    assert real.tolist() == pytest.approx(observed.tolist(), abs=0.15)
    pictures.draw(tmp_path)
    assert {each.name for each in tmp_path.glob("*.svg")} == {
        each.name for each in GUIDES.glob("*.svg")
    }
