import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gapfarm
from gapfarm.errors import InputError
from gapfarm.models import catalogue
from tests.commands import weather
from tests.core.models.records import small

pytestmark = pytest.mark.filterwarnings("ignore:::torch", "ignore:::pypots")

nan = np.nan


def hourly(**columns):
    frame = pd.DataFrame(columns)
    return frame.set_index(pd.date_range("2024-01-01", periods=len(frame), freq="h"))


def holed(frame, share=0.1, seed=0):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


@pytest.mark.slow
@settings(max_examples=15)
@given(
    seed=st.integers(0, 999),
    share=st.floats(0, 0.6),
    model=st.sampled_from(["StationFill", "EMB", "TimeOfDayMean"]),
    step=st.sampled_from(["10min", "1h", "3h"]),
    imperial=st.booleans(),
)
def test_observed_cells_survive_and_every_other_is_filled_within_limits(
    seed, share, model, step, imperial
):
    frame = holed(weather(4, step, seed), share, seed)
    frame["rain"] = holed(weather(4, step, seed + 1).air_temp - 18, share, seed).clip(0).round(1)
    units = {"air_temp": "degF", "wind_speed": "knot", "rain": "cm"} if imperial else {}
    kept = np.arange(len(frame)) % 11 != 5
    filled = gapfarm.fill(frame[kept], model, units=units).set_index("timestamp")
    assert list(filled.index) == list(frame.index)
    for name, given_values in frame.items():
        observed = given_values.notna().to_numpy() & kept
        assert filled[name][observed].tolist() == given_values[observed].tolist()
        assert filled[f"{name}_flag"].tolist() == np.where(observed, "observed", "filled").tolist()
    assert filled.rel_humidity.between(0, 100).all() and filled.wind_dir.between(0, 360).all()
    assert (filled[["rain", "wind_speed"]] >= 0).all(axis=None)


def test_a_direction_is_filled_across_north_and_a_speed_without_one_is_kept():
    frame = hourly(wind_speed=[3, nan, 3, 7.7, 3, 0], wind_dir=[356, nan, 2, nan, 2, nan])
    filled = gapfarm.fill(frame, "Lerp")
    assert filled.wind_dir[1] == pytest.approx(359, abs=0.1) and filled.wind_speed[1] == 3
    assert filled.wind_speed[3] == 7.7 and filled.wind_dir_flag[3] == "filled"
    assert filled.wind_dir_flag[5] == "observed" and np.isnan(filled.wind_dir[5])


def test_a_long_gaps_speed_does_not_shrink_with_the_mean_vector():
    frame = hourly(wind_speed=5 + np.arange(200) % 3 / 10, wind_dir=np.arange(200) * 97 % 360.0)
    frame.iloc[80:130] = nan
    assert gapfarm.fill(frame, variables=["wind_sin", "wind_cos"]).wind_speed.min() >= 4.9


def test_fills_respect_limits_and_one_another_and_observations_beyond_them_stay():
    frame = hourly(
        air_temp=[10, 4, 10, nan, 10],
        dew_point=[8, nan, 8, 13, 8],
        air_temp_max=[11, 5, 11, nan, 11],
        rel_humidity=[104, nan, 104, 90, 91],
    )
    filled = gapfarm.fill(frame, "Lerp")
    assert (filled.dew_point[1], filled.air_temp[3], filled.air_temp_max[3]) == (4, 13, 13)
    assert filled.rel_humidity.tolist()[:3] == [104, 100, 104]
    assert gapfarm.fill(frame, "Lerp", variables=["dew_point"]).dew_point[1] == 4


def test_a_rejected_value_is_replaced_and_a_gap_over_the_limit_is_left_whole():
    frame = weather(60)[["air_temp"]]
    frame.iloc[10], frame.iloc[50 : 50 + 168], frame.iloc[400 : 400 + 720] = 77.7, nan, nan
    filled = gapfarm.fill(frame, max_gap="7d")
    counts = filled.air_temp_flag.value_counts()
    assert (counts["rejected"], counts["filled"], counts["empty"]) == (1, 168, 720)
    assert filled.air_temp[10] < 30
    assert filled.air_temp.isna().equals(filled.air_temp_flag == "empty")


def test_a_dry_record_gets_no_rain_from_a_noisy_model():
    frame = holed(weather(5).assign(rain=0.0))
    assert gapfarm.fill(frame, "DLinear", params={"epochs": 1}).rain.eq(0).all()


def test_the_clock_keeps_its_summer_time_and_the_output_reads_back_the_same():
    frame = holed(weather(6, start="2023-10-26")).tz_localize("UTC").tz_convert("Europe/Berlin")
    local = frame.tz_localize(None).rename(columns={"air_temp": "Temperature (°F)"})
    filled = gapfarm.fill(local, "Lerp", time_zone="Europe/Berlin")
    assert filled.timestamp.tolist() == frame.index.tolist()
    assert str(filled.timestamp.dt.tz) == "Europe/Berlin"
    again = gapfarm.fill(filled, "Lerp")
    assert again.air_temp_unit[0] == "degF" and again.air_temp.equals(filled.air_temp)


def test_neighbours_of_another_step_help_and_intervals_hold_the_value():
    truth, frame = weather(30), weather(30)
    frame.iloc[300:400] = nan

    def error(**options):
        filled = gapfarm.fill(frame, variables=["air_temp"], intervals=True, **options)[300:400]
        assert filled.air_temp.between(filled.air_temp_lower, filled.air_temp_upper).all()
        return np.abs(filled.air_temp - truth.air_temp.to_numpy()[300:400]).mean()

    assert error(neighbours=[weather(30, "10min", seed=1)]) < error() / 2
    with pytest.raises(InputError, match="does not overlap"):
        error(neighbours=[weather(start="2020-01-01")])


@pytest.mark.parametrize("name", catalogue.groups()["all"])
def test_a_reloaded_bundle_reproduces_the_original_output(name, tmp_path):
    entry = catalogue.entry(name)
    frame = holed(weather(2)[["air_temp", "rel_humidity"]])
    around = {"neighbours": [weather(2, seed=1)]} if entry.needs_neighbours else {}
    gapfarm.export(frame, tmp_path / "model.zip", name, onnx=False, params=small(entry), **around)
    reloaded = gapfarm.fill(frame, bundle=tmp_path / "model.zip", **around)
    original = gapfarm.fill(frame, name, params=small(entry), **around)
    pd.testing.assert_frame_equal(reloaded, original, rtol=0, atol=0)
    assert ("fitted again" in " ".join(reloaded.attrs["notes"])) != entry.transfers


def test_a_bundle_fills_new_data_from_what_it_learnt_and_refuses_another_kind(tmp_path):
    path = tmp_path / "model.zip"
    gapfarm.export(hourly(air_temp=np.arange(48.0) % 24), path, "TimeOfDayMean")
    assert zipfile.ZipFile(path).namelist() == ["bundle.json", "model.npz"]
    new = hourly(**{"Air Temp (F)": [90, nan, 95, 99]})
    assert gapfarm.fill(new, bundle=path).air_temp[1] == pytest.approx(33.8)
    with pytest.raises(InputError, match="for a step of 1 h, and this record's is 10 min"):
        gapfarm.fill(weather(1, "10min"), bundle=path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match="damaged"):
        gapfarm.fill(new, bundle=path)


@pytest.mark.parametrize("values", [[10132] * 5, [1013.25] * 5, [3, 20003, 40003, 60003, 80003]])
def test_rounding_keeps_the_digits_of_a_constant_or_a_wide_column(values):
    frame = hourly(level=[*values[:2], nan, *values[3:]])
    assert gapfarm.fill(frame, "Lerp").level.tolist() == values


def test_every_month_gets_a_whole_months_rain():
    frame = pd.DataFrame({"rain": 100.0}, pd.date_range("2021-01-01", periods=24, freq="MS"))
    frame.iloc[[2, 4, 7]] = nan
    assert gapfarm.fill(frame, "Lerp").rain.tolist() == [100] * 24
