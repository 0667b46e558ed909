import numpy as np
import pandas as pd
import pytest

from gapfarm.filling.formats import write_csv


@pytest.mark.parametrize("step", ["1h", "1D"])
@pytest.mark.parametrize("given_as", [dict, pd.DataFrame])
def test_a_table_is_written_as_pandas_writes_it(step, given_as, tmp_path):
    table = {
        "timestamp": pd.date_range("2024-03-01", periods=5, freq=step).to_numpy("datetime64[s]"),
        "value": np.array([1.0, np.nan, -1e-5, 0.1 + 0.2, 1e16]),
        "count": np.arange(5) - 2,
        "nothing": np.full(5, None),
        "a, b": np.array(['say "é"', None, "two\nlines", "x,y", "-1.5"], object),
    }
    write_csv(given_as(table), tmp_path / "ours.csv")
    pd.DataFrame(table).to_csv(tmp_path / "theirs.csv", index=False)
    assert (tmp_path / "ours.csv").read_bytes() == (tmp_path / "theirs.csv").read_bytes()
