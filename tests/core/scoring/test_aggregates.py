from datetime import datetime

import numpy as np
import pytest

from gapfarm.gaps.mask import Mask
from gapfarm.scoring.delivered import aggregates, as_delivered
from tests.series import series_of

nan = np.nan
SIX_HOURS = 6 * 3600


def scored(name, truth, fills, withheld=(), **options):
    """`fills` has the value given to each hidden row. The first row is at midnight."""
    series = series_of(np.array(truth)[:, None], [name], **{"step_s": SIX_HOURS, **options})
    filled, rows = np.full((len(truth), 1), 99.0), np.arange(len(truth))[:, None]
    filled[list(fills), 0] = list(fills.values())
    mask = Mask(np.isin(rows, list(fills)), np.isin(rows, withheld))
    return aggregates(series, filled, mask)[name]


def test_bias_totals_and_spreads_cover_the_hidden_cells_only():
    found = scored("rain", [0, 8, 50, nan, 0, 0], {0: 1, 1: 3})
    assert (found.bias, found.fill_total, found.truth_total) == (-2, 4, 8)
    assert (found.fill_spread, found.truth_spread) == (1, 4)


@pytest.mark.parametrize("name", ["air_temp", "wind_sin", "rel_humidity", "soil_temp"])
def test_what_does_not_count_up_from_zero_has_no_total(name):
    found = scored(name, [1, 2, 3], {0: 2})
    assert (found.bias, found.fill_total, found.truth_total) == (1, None, None)


def test_a_truth_that_does_not_vary_has_a_spread_of_exactly_zero():
    assert scored("air_temp", [0.1] * 3, {0: 1, 1: 2, 2: 3}).truth_spread == 0


def test_extremes_take_in_a_days_observed_cells_and_weigh_it_by_its_hidden_share():
    truth = [10, 12, 20, 14, *(8, 9, 18, 11), *(1, 2, 3, 4)]
    found = scored("air_temp", truth, {0: 13, 1: 13, 2: 15, 3: 14, 6: 10})
    # The first day is off by 5 and 3. The second's highest is now its observed 11, and 8 stands.
    assert found.extremes_days == 1.25
    assert found.extremes_mae == pytest.approx((4 + 3.5 / 4) / 1.25)


def test_days_are_the_stations_and_one_that_is_cut_short_or_lacks_readings_is_left_out():
    truth = [5, 5, *(1, 2, 3, 4), *(1, nan, 3, 4), *(1, 2, 3, 4)]
    fills = {1: 50, 5: 6, 8: 50, 12: 50}
    found = scored("air_temp", truth, fills, withheld=[13], start=datetime(2024, 1, 1, 12))
    assert (found.extremes_mae, found.extremes_days) == (1, 0.25)


def test_a_gust_at_midnight_closes_a_day_and_only_the_highest_counts():
    found = scored("wind_gust", [30, 2, 3, 4, 9], {1: 0, 4: 5})
    assert (found.extremes_mae, found.extremes_days) == (4, 0.5)


def test_daily_data_has_no_daily_extremes():
    found = scored("air_temp", [1, 2, 3], {1: 5}, step_s=86_400)
    assert (found.extremes_mae, found.extremes_days) == (None, 0)


def test_fills_are_held_within_limits_and_in_order():
    names = ["rel_humidity", "wind_speed", "wind_gust"]
    visible = series_of([[50, 1, 2], [60, 2, 3], [nan, nan, 4], [nan, nan, nan]], names)
    given = np.array([[50, 1, 2], [60, 2, 3], [104, 6, 4], [-3, 5, 1]], dtype=float)
    assert as_delivered(given, visible)[2:].tolist() == [[100, 4, 4], [0, 5, 5]]
