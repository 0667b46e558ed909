import pandas as pd
import pytest

from gapfarm.data.reading import read_frame
from gapfarm.data.summary import Summary


def test_rain_is_totalled_in_millimetres_without_its_gaps_and_rejected_values():
    stamps = pd.date_range("2024-03-01", periods=6, freq="1h")
    columns = {"Rain (in)": [0.5, 0, None, 0.25, -3, 0.25], "air_temp": [9, 8, 7, 8, 9, 10]}
    found = Summary.of(read_frame(pd.DataFrame(columns, stamps))).variables
    assert found["rain"].total == pytest.approx(25.4)
    assert found["air_temp"].total is None
