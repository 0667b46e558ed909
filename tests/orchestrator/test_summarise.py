from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gapfarm
from gapfarm.data.reading import read_frame
from gapfarm.data.record import Flag
from gapfarm.errors import InputError
from gapfarm.filling.filled import FilledRecord, FillRules
from gapfarm.filling.imputing import fit_and_impute
from gapfarm.filling.inputs import FillInput
from gapfarm.filling.pick import Pick
from gapfarm.filling.summary import SummaryRules, summary_of
from tests.commands import gapfarm as command
from tests.commands import refusal, weather

HARD = Path(__file__).parents[1] / "core" / "data" / "hard-files"
QUICK = {"model": "TimeOfDayMean", "skip_checks": "all"}


def summary(frame, **options):
    return gapfarm.summarise(frame, **QUICK | options).set_index("period")


def hours(start, periods, freq="h", **columns):
    return pd.DataFrame(columns, pd.date_range(start, periods=periods, freq=freq))


def test_the_command_agrees_with_the_filled_file_and_bounds_only_what_was_filled(tmp_path):
    station = weather(20).assign(rain=np.random.default_rng(0).exponential(1, 480).round(1))
    station.iloc[102:160] = np.nan
    station.to_csv(tmp_path / "hill.csv")
    command("summarise", tmp_path / "hill.csv", "--by", "day", "-o", tmp_path / "days.csv")
    days = pd.read_csv(tmp_path / "days.csv", index_col="period")
    statistics = [f"air_temp_{name}" for name in ("mean", "min", "max")]
    expected = [name + side for name in statistics for side in ("", "_lower", "_upper")]
    assert list(days)[:10] == [*expected, "air_temp_filled_share"]
    assert list(days)[-4:] == [
        "rain_total",
        "rain_total_lower",
        "rain_total_upper",
        "rain_filled_share",
    ]
    filled = gapfarm.fill(tmp_path / "hill.csv").set_index("timestamp")
    np.testing.assert_allclose(days.air_temp_mean, filled.air_temp.resample("D").mean(), atol=1e-4)
    rain = filled.rain[1:].resample("D", closed="right").sum()
    np.testing.assert_allclose(days.rain_total, rain, atol=1e-4)
    assert days.air_temp_filled_share[3:8].tolist() == pytest.approx([0, 0.75, 1, 2 / 3, 0])
    for name in ("air_temp_mean", "rain_total"):
        uncertain = days[f"{name}_lower"] < days[f"{name}_upper"]
        assert np.flatnonzero(uncertain).tolist() == [4, 5, 6]
    assert days.air_temp_max["2024-03-02"] == station.air_temp["2024-03-02"].max()


def test_rain_belongs_to_the_day_on_which_it_fell():
    station = hours("2024-01-31 01:00", 48, rain=0.0)
    station.loc["2024-02-01 00:00", "rain"] = 5
    assert summary(station).rain_total.to_dict() == {"2024-01-31": 5, "2024-02-01": 0}
    late = summary(station.shift(freq="-45min").shift(1, fill_value=0))
    assert late.rain_total.to_dict() == {"2024-01-31": 3.75, "2024-02-01": 1.25}


def test_a_daily_records_rows_count_for_their_dates():
    station = hours("2024-01-01", 60, "D", rain=1.0, air_temp=np.arange(60.0))
    months = summary(station, by="month")
    assert months.rain_total.to_dict() == {"2024-01": 31, "2024-02": 29}
    assert months.air_temp_max.tolist() == [30, 59]


def test_days_follow_the_stations_clock():
    station = hours("2024-03-29 23:00", 72, rain=1.0).tz_localize("UTC")
    local = station.tz_convert("Europe/Berlin").tz_localize(None)
    days = summary(local, time_zone="Europe/Berlin").rain_total
    assert days.to_dict() == {"2024-03-30": 24, "2024-03-31": 23, "2024-04-01": 24}
    station = hours("2024-01-01 06:00", 48, rain=[1.0] * 24 + [0.0] * 24).tz_localize("UTC")
    assert summary(station, time_zone="America/Bogota").rain_total.tolist() == [24, 0]


def test_a_part_of_a_period_or_an_empty_cell_gives_no_number():
    station = hours("2024-01-01 12:00", 96, rain=1.0, air_temp=np.sin(np.arange(96)))
    station.iloc[40:50] = np.nan
    days = gapfarm.summarise(station, max_gap="6h", **QUICK)
    for name in ("rain_total", "air_temp_mean", "air_temp_max_upper"):
        assert days[name].notna().tolist() == [False, True, False, True, False]
    notes = " ".join(days.attrs["notes"])
    assert "only a part of 2024-01-01 and 2024-01-05" in notes and "rain in 1 day" in notes


def test_direction_is_a_mean_of_vectors_and_means_are_by_time():
    station = hours("2024-01-01", 24, wind_dir=[350.0, 30.0] * 12, wind_speed=2.0)
    day = summary(station).iloc[0]
    assert day.wind_dir_mean == pytest.approx(10) and "wind_dir_max" not in day
    slow = hours("2024-01-01 00:00", 13, air_temp=10.0)
    fast = hours("2024-01-01 12:10", 71, "10min", air_temp=20.0)
    assert summary(pd.concat([slow, fast])).air_temp_mean.iloc[0] == pytest.approx(15, abs=0.3)


def test_the_bounds_allow_for_a_suspect_gauge_being_wrong():
    rain = np.random.default_rng(0).exponential(1, 480).round(1)
    rain[241:337] = 0
    record = read_frame(hours("2024-01-01", 480, rain=rain))
    blocked = record.columns["rain"].flagged((np.arange(480) - 241) // 96 == 0, Flag.BLOCKED_GAUGE)
    given = FillInput.of(replace(record, columns={"rain": blocked}), Pick())
    filled = FilledRecord(given, fit_and_impute(given), FillRules())
    day = summary_of(filled, SummaryRules())[0].iloc[11]
    assert day.rain_total == day.rain_total_lower == 0 and day.rain_total_upper > 10


def test_an_earlier_fill_does_not_pass_for_readings(tmp_path):
    station = weather(5)
    station.iloc[24:36] = np.nan
    gapfarm.fill(station, "TimeOfDayMean", output=tmp_path / "filled.csv")
    pd.testing.assert_frame_equal(summary(tmp_path / "filled.csv"), summary(station))


def test_a_mistake_is_named(tmp_path):
    hours("2024-01-01", 30, "7D", air_temp=np.arange(30.0)).to_csv(tmp_path / "weeks.csv")
    for options, message in [
        (["--by", "week", "-o", tmp_path / "out.csv"], "choose from day, month"),
        (["-o", tmp_path / "out.csv"], "a step of 7 d makes no whole days"),
        (["-o", tmp_path / "out.nc"], ".csv, .xlsx or .parquet"),
        (["-o", tmp_path / "weeks.csv"], "never written over"),
    ]:
        assert message in refusal("summarise", tmp_path / "weeks.csv", *options)


@pytest.mark.parametrize("suffix", [None, ".csv", ".nc"])
def test_a_loggers_averages_and_daily_table_count_for_the_day_that_they_cover(suffix, tmp_path):
    def station(name):
        if suffix:
            gapfarm.fill(HARD / name, output=tmp_path / f"out{suffix}", **QUICK)
        return tmp_path / f"out{suffix}" if suffix else HARD / name

    months = summary(station("daily_table_at_midnight.dat"), by="month")
    assert months.rain_total.to_dict() == {"2024-04": 45, "2024-05": 3}
    days = summary(gapfarm.read(station("mean_ending_at_midnight.dat")))
    assert days.air_temp_mean.tolist() == pytest.approx([10, 20, 10, 20])


def test_a_day_may_start_at_nine(tmp_path):
    command(
        "summarise", HARD / "rain_day_0900.csv", "--day-start", "9:00", "-o", tmp_path / "d.csv"
    )
    rain = pd.read_csv(tmp_path / "d.csv", index_col="period").rain_total
    assert rain[rain > 0].to_dict() == {"2024-04-02": 4, "2024-04-03": 6, "2024-04-05": 2}
    with pytest.raises(InputError, match="cannot move the days"):
        summary(hours("2024-01-01", 60, "D", rain=1.0), day_start="09:00")


def test_a_daily_neighbour_that_is_stamped_at_its_end_lends_the_same_day(tmp_path):
    days = hours("2024-01-01", 200, "D", air_temp=np.random.default_rng(0).normal(10, 4, 200))
    logger = days.shift(freq="D").assign(RECORD=1)
    logger.set_axis(["AirTC_Avg", "RECORD"], axis=1).rename_axis("TIMESTAMP").to_csv(
        tmp_path / "logger.dat"
    )
    gappy = days.drop(days.index[90:100])
    filled = gapfarm.fill(gappy, "NeighbourRegression", neighbours=[tmp_path / "logger.dat"])
    np.testing.assert_allclose(filled.air_temp[90:100], days.air_temp[90:100], atol=0.2)


def test_rain_that_is_shared_out_over_days_may_have_fallen_on_any_of_them():
    rain = np.zeros(240)
    rain[[10, 11, 60, 150, 151]] = 2, 1, 12, 3, 1
    station = hours("2024-01-01 01:00", 240, **{"Total Rain (mm)": 50 + rain.cumsum()})
    station.iloc[36:83] = np.nan  # From noon of the 2nd to noon of the 4th.
    days = summary(station)[["rain_total_lower", "rain_total", "rain_total_upper"]]
    expected = [[0, 3, 12], [0, 6, 12], [0, 3, 12], [0, 0, 0], [0, 0, 0], [4, 4, 4]]
    np.testing.assert_allclose(days[1:7], expected, atol=1e-3)
