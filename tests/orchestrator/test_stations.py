import json

import numpy as np
import pytest
from scipy import stats

from tests.commands import gapfarm, refusal, weather, write_sweep


def test_every_logger_file_reads_without_options_as_expected(shared):
    folder = shared / "data" / "loggers"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        found = gapfarm("inspect", folder / name, "--json").json
        assert [found[key].replace("T", " ") for key in ("first", "last")] == [
            expected["first"],
            expected["last"],
        ]
        assert (found["step_s"], found["rows"]) == (60 * expected["step_minutes"], expected["rows"])
        for variable, column in expected["columns"].items():
            read = found["variables"].get(variable)
            if column is None:
                assert read is None, (name, variable)
                continue
            assert (read["column"], read["valid"]) == (column["name"], column["valid"]), name
            if "states no units" not in expected["notes"] and read["valid"]:
                assert read["unit"] == column["unit"].split()[0], (name, variable)
        assert found["variables"]["air_temp"]["mean"] == pytest.approx(
            expected["mean_temp_degC"], abs=1e-4
        )


def test_inspect_counts_gaps_and_flags_and_gives_the_shape(tmp_path):
    frame = weather()
    frame.iloc[5, 0], frame.iloc[100:130, 0] = 99.5, np.nan
    frame.drop(frame.index[200:203]).to_csv(tmp_path / "hill.csv")
    air = gapfarm("inspect", tmp_path / "hill.csv", "--json").json["variables"]["air_temp"]
    assert air["gaps"] == {"up to 1 h": 1, "up to 1 d": 1, "up to 7 d": 1, "longer": 0}
    assert (air["flagged"], air["missing_share"]) == ({"impossible": 1}, pytest.approx(34 / 480))
    valid = frame.air_temp.drop(frame.index[[5, 200, 201, 202]]).dropna()
    assert (air["skewness"], air["kurtosis"]) == pytest.approx(
        (stats.skew(valid), stats.kurtosis(valid))
    )
    assert "air_temp: flagged: 1 impossible" in gapfarm("inspect", tmp_path / "hill.csv").out
    assert "Europe/Berlin" in refusal(
        "inspect", tmp_path / "hill.csv", "--time-zone", "Europe/Berln"
    )


def test_stored_stations_are_charted_and_can_be_swept_and_filled(tmp_path):
    weather().to_csv(tmp_path / "hill.csv")
    weather(start="2024-03-11").to_csv(tmp_path / "later.csv")
    gapfarm("data", "add", tmp_path / "hill.csv")
    gapfarm("data", "add", tmp_path / "later.csv", "--name", "[red]port")
    assert "--replace" in refusal("data", "add", tmp_path / "hill.csv")
    listing = gapfarm("data", "list").out
    port, hill = (line.split("|")[1] for line in listing.splitlines() if "|" in line)
    assert port.startswith(" " * 18) and port.endswith("█" * 36) and hill == port[::-1]
    assert "[red]port" in listing and "All run from 2024-03-11 to 2024-03-20" in listing

    path = write_sweep(tmp_path, models="Lerp")
    path.write_text(path.read_text().replace("hill.csv", "[red]port"))
    assert "[red]port: 20 d from 2024-03-11" in gapfarm("run", path, "--dry-run").err
    gapfarm("fill", "hill", "--model", "TimeOfDayMean", "-o", tmp_path / "out.csv")
    gapfarm("data", "remove", "hill")
    assert [each["name"] for each in gapfarm("data", "list", "--json").json] == ["[red]port"]
