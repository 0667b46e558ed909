from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gapfarm.data.demo import station_files
from gapfarm.data.features import Scaling, calendar_features, speed_and_direction
from gapfarm.data.grid import to_series
from gapfarm.data.reading import read_frame, read_record
from gapfarm.data.series import Series
from gapfarm.data.span import between, most_complete
from gapfarm.models.interface import Encoder
from tests.series import noise


def gridded(step_s, stamps, **columns):
    series = to_series(read_frame(pd.DataFrame(columns, stamps)), step_s)
    return pd.DataFrame(series.values, series.stamps, series.variables)


def every(minutes, count, start="2024-01-01"):
    return pd.date_range(start, periods=count + 1, freq=f"{minutes}min")[1:]


def test_ten_minutes_become_fifteen_by_overlap():
    grid = gridded(900, every(10, 3), air_temp=[3.0, 6, 12], rain=[0.2, 0.4, 0.6])
    assert grid.air_temp.tolist() == pytest.approx([4, 10])
    assert grid.rain.tolist() == pytest.approx([0.4, 0.8])


def test_rain_is_summed_and_a_step_with_a_missing_reading_is_missing():
    grid = gridded(900, every(5, 6), rain=[0.2, 0.2, 0.2, 0.2, np.nan, 0.2])
    np.testing.assert_allclose(grid.rain, [0.6, np.nan])


@given(st.sampled_from([1, 5, 10, 15, 30]), st.sampled_from([15, 20, 60]), st.integers(0, 99))
def test_regridding_conserves_rain_and_the_mean(minutes, target, seed):
    rain, flux = np.random.default_rng(seed).random((2, 720 // minutes)).round(2)
    grid = gridded(60 * target, every(minutes, len(rain)), rain=rain, flux=flux)
    assert grid.rain.sum() == pytest.approx(rain.sum())
    assert grid.flux.mean() == pytest.approx(flux.mean())


def test_directions_are_averaged_as_vectors():
    grid = gridded(600, every(5, 2), wind_speed=[2.0, 2.0], wind_dir=[350, 10])
    _, direction = speed_and_direction(grid.wind_sin, grid.wind_cos)
    assert direction.tolist() == [0]


def test_a_calm_without_a_direction_is_an_observed_zero_vector():
    grid = gridded(300, every(5, 3), wind_speed=[0, 2.0, 2.0], wind_dir=["---", "90", "---"])
    np.testing.assert_allclose(grid.wind_sin, [0, 2, np.nan])


def test_a_change_of_rate_makes_up_no_gaps():
    stamps = every(15, 400).append(every(5, 600, "2024-01-05 04:00"))
    record = read_frame(pd.DataFrame({"flux": np.arange(1000.0)}, stamps))
    assert record.step_s == 900 and len(record.completed()) == 1000
    assert np.isfinite(to_series(record, 900).values).all()


@pytest.mark.parametrize(
    "late_s", [lambda n: 203 + 0 * n, lambda n: 25 * (n % 3)], ids=["phase", "jitter"]
)
def test_drifting_stamps_are_snapped_and_nothing_is_dropped(late_s):
    stamps = every(5, 60) + pd.to_timedelta(late_s(np.arange(60)), "s")
    assert gridded(300, stamps, flux=np.arange(60.0)).flux.tolist() == list(range(60))


def test_the_demos_impossible_wind_never_reaches_the_grid():
    record = read_record([station_files()[0]])
    speed = record.columns["wind_speed"]
    assert speed.raw[speed.rejected].round().tolist() == [469]
    series = to_series(record, 3600).select(["wind_speed", "wind_sin", "wind_cos"])
    assert np.nanmax(np.abs(series.values)) < 25


def test_span_is_the_most_complete_stretch_and_end_is_left_out():
    series = noise(100)
    series.values[[10, 35, 70]] = np.nan
    assert most_complete(series, 30 * 3600).start == datetime(2024, 1, 2, 12)
    assert len(between(series, datetime(2024, 1, 2), datetime(2024, 1, 3))) == 24


def test_a_series_is_stored_whole_and_known_by_its_content():
    series = noise(50, missing=0.1)
    assert Series.from_bytes(series.to_bytes()).digest == series.digest != noise(50).digest


def test_z_scores_use_visible_cells_and_features_follow_the_clock():
    assert Scaling.of(np.array([[1.0], [3], [np.nan]])).to_z(np.array([4.0])) == pytest.approx(
        2**0.5
    )
    features = calendar_features(np.array(["2024-04-01T06:00"], "datetime64[s]"))
    np.testing.assert_allclose(features, [[1, 0, 1, 0]], atol=0.02)


def test_another_seasons_calendar_stays_near_what_a_model_was_trained_on():
    summer = noise(100, start=datetime(2024, 7, 1))
    assert np.abs(Encoder.of(noise(500)).inputs(summer).calendar).max() <= 2.5
