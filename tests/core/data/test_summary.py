import numpy as np
import pandas as pd
import pytest

from gapfarm.data.inspection import Summary
from gapfarm.data.reading import read_frame
from tests.commands import weather


def test_rain_is_totalled_in_millimetres_without_its_gaps_and_rejected_values():
    stamps = pd.date_range("2024-03-01", periods=6, freq="1h")
    columns = {"Rain (in)": [0.5, 0, None, 0.25, -3, 0.25], "air_temp": [9, 8, 7, 8, 9, 10]}
    found = Summary.of(read_frame(pd.DataFrame(columns, stamps))).variables
    assert found["rain"].total == pytest.approx(25.4)
    assert found["air_temp"].total is None


def test_the_mean_is_over_time_where_the_logging_rate_changes():
    fast = pd.date_range("2024-03-01 00:05", "2024-03-02", freq="5min")
    slow = pd.date_range("2024-03-02 01:00", "2024-03-03", freq="1h")
    temperatures = np.r_[np.resize([9, 11], len(fast)), np.resize([19, 21], len(slow))]
    frame = pd.DataFrame({"air_temp": temperatures}, fast.append(slow))
    air = Summary.of(read_frame(frame)).variables["air_temp"]
    assert (air.mean, air.std) == pytest.approx((15, np.sqrt(26)))


@pytest.mark.parametrize(
    ("blank", "missing_share"),
    [
        (lambda frame: frame.wind_speed < 5, 0.0),
        (lambda frame: frame.index.day > 10, 0.5),
        (lambda frame: frame.index.day % 2 == 0, 0.5),
        (lambda frame: frame.index.hour % 2 == 0, 0.5),
    ],
    ids=["reported when gusty", "dead", "failing", "slower"],
)
def test_gusts_that_are_reported_only_when_they_occur_are_no_gaps(blank, missing_share):
    frame = weather()
    frame["wind_gust"] = (frame.wind_speed + 5).mask(blank(frame))
    gust = Summary.of(read_frame(frame)).variables["wind_gust"]
    assert gust.missing_share == pytest.approx(missing_share)
