import numpy as np
import pandas as pd
import pytest

from gapfarm.data.read_options import find_zone
from gapfarm.data.timing import offsets_at, offsets_of_stamps


def seconds(stamps):
    return stamps.tz_localize(None).to_numpy("datetime64[s]").astype(np.int64)


# Their clocks change at 02:00, at midnight, by half an hour, and never.
@pytest.mark.parametrize(
    "name", ["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "UTC-05:00"]
)
def test_offsets_are_those_that_pandas_finds(name):
    zone, stamps = find_zone(name), pd.date_range("2023-01-01", "2024-01-01", freq="30min")
    shown = stamps.tz_localize("UTC").tz_convert(zone)
    assert (offsets_at(seconds(stamps), zone) == seconds(shown) - seconds(stamps)).all()
    before, after = offsets_of_stamps(seconds(stamps), zone)
    for offsets, first_time in ((before, True), (after, False)):
        local = stamps.tz_localize(zone, np.full(len(stamps), first_time), nonexistent="NaT")
        assert (local.isna() == (before < after)).all()
        expected = seconds(stamps) - seconds(local.tz_convert("UTC"))
        assert (offsets == expected)[local.notna()].all()
