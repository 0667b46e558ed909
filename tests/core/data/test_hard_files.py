"""Made-up files in the layouts of real exports. Each stands for a kind that is easily misread."""

import unicodedata

import numpy as np
import pandas as pd
import pytest

from gapfarm.data.grid import to_series
from gapfarm.data.inspection import Summary
from gapfarm.data.reading import read_record
from gapfarm.data.variables import STANDARD
from gapfarm.errors import InputError
from tests.core.data.tables import HARD_FILES, hourly, stamps, table, values


def hard(name):
    return read_record([HARD_FILES / name])


def summary(name):
    return Summary.of(hard(name)).variables


@pytest.mark.parametrize(
    ("name", "column", "total_mm"),
    [
        ("daily_total_named_total.csv", "precipTotal (mm)", 48),
        ("special_reports_rain.csv", "HourlyPrecipitation", 6),
        ("rain_totals_spanish.csv", "Lluvia diaria(mm)", 3),
        ("power_rain_left_out.csv", "PRECTOTCORR", 75),
        ("knmi_daily.txt", "RH", 97),
        ("midnight_under_old_date.csv", "Rain (mm)", 4.5),
        ("weighing_gauge.csv", "Precipitation Accumulation (mm)", 15),
        ("counter_reads_zero.csv", "Precip cumulative (mm)", 15),
        ("counter_glitch.csv", "Rain Total (mm)", 15),
        ("counter_passes_990.csv", "precip_mm", 250),
        ("multi_day_total.csv", "Rainfall amount (millimetres)", 171.5),
        ("meteofrance_trace.txt", "rr1", 15),
        ("header_double_tab.txt", "PRECIP", 84.6),
        ("aemet_hour_of_maximum.csv", "Prec.", 31),
    ],
)
def test_rain_totals(name, column, total_mm):
    rain = summary(name)["rain"]
    assert (rain.column, rain.total) == (column, pytest.approx(total_mm))


@pytest.mark.parametrize(
    ("name", "variable", "column", "valid"),
    [
        ("daily_columns_beat_hourly.csv", "rel_humidity", "HourlyRelativeHumidity", 96),
        ("daily_columns_beat_hourly.csv", "wind_speed", "HourlyWindSpeed", 96),
        ("dhime_tmin.csv", "air_temp_min", "Temperatura mínima diaria", 17),
        ("dhime_tmax_and_tmin.csv", "air_temp_max", "Temperatura máxima diaria", 18),
        ("dhime_tmax_and_tmin.csv", "air_temp_min", "Temperatura mínima diaria", 17),
        ("dry_bulb_left_out.csv", "air_temp", "Dry-bulb (C)", 48),
        ("weatherlink_spanish.csv", "air_temp_max", "Temp. Alta - °C", 200),
        ("weatherlink_spanish.csv", "air_temp_min", "Temp. Baja - °C", 200),
        ("weatherlink_spanish.csv", "wind_gust", "Alta velocidad del viento - km/h", 200),
        ("knmi_daily.txt", "rel_humidity", "UG", 20),
        ("calm.csv", "wind_speed", "Wind Speed (km/h)", 24),
        ("trace_mark_in_temperature.csv", "air_temp", "Temp (C)", 95),
        ("trace_mark_in_temperature.csv", "rain", "Rain (mm)", 96),
        ("minus_99_in_own_column.csv", "soil_moisture", "soil_moisture", 23),
        ("last_line_half_written.dat", "air_temp", "AirTC_Avg", 95),
        ("meteofrance_trace.txt", "wind_speed", "ff", 120),
        ("meteofrance_trace.txt", "rain", "rr1", 120),
        ("legend_overruled.csv", "air_temp_max", "maxtp", 20),
        ("wrong_sensor_offered.dat", "air_temp", "Asp_temp_L", 120),
        ("clock_reset.csv", "air_temp", "air_temp", 216),
        ("ghcn_daily.csv", "wind_speed", "AWND", 20),
    ],
)
def test_columns_and_their_readings(name, variable, column, valid):
    found = summary(name)[variable]
    assert (found.column, found.valid) == (column, valid)


@pytest.mark.parametrize(
    ("name", "variable", "mean"),
    [
        ("knmi_daily.txt", "air_temp", 15.95),
        ("isd_value_comma_flag.csv", "air_temp", 19.89),
        ("isd_value_comma_flag.csv", "pressure", 1013.2),
        ("meteofrance_trace.txt", "air_temp", 12.34),
        ("lcd_departure_in_tenths.csv", "air_temp", 7.22),
        ("header_double_tab.txt", "air_temp_max", 28.98),
        ("header_double_tab.txt", "air_temp_min", 14.20),
        ("station.smet", "air_temp", 12.34),
        ("station.smet", "rel_humidity", 63.73),
        ("station.smet", "wind_speed", 3.29),
        ("legend_overruled.csv", "wind_speed", 3.11),
        ("meteostat_imperial.csv", "air_temp", -4.62),
    ],
)
def test_means(name, variable, mean):
    assert summary(name)[variable].mean == pytest.approx(mean, abs=0.005)


@pytest.mark.parametrize(
    ("name", "first", "last", "step"),
    [
        ("midnight_under_old_date.csv", "2024-05-14 01:00", "2024-05-17 00:00", "h"),
        ("year_doy_hour.txt", "2024-05-14 00:00", "2024-05-15 23:30", "30min"),
        ("compact_stamp.csv", "2024-05-14 00:00", "2024-05-15 23:00", "h"),
        ("daily_columns_beat_hourly.csv", "2024-05-14 00:54", "2024-05-17 23:54", "h"),
        ("monthly.csv", "2020-01-01", "2023-12-01", "MS"),
        ("aemet_hour_of_maximum.csv", "2015-03-01", "2015-03-31", "D"),
        ("year_doy_and_day_column.csv", "2024-04-01 01:00", "2024-04-06", "h"),
        ("clock_reset.csv", "2024-04-01 01:00", "2024-04-13", "h"),
    ],
)
def test_stamps(name, first, last, step):
    due = hard(name).completed().file_stamps
    np.testing.assert_array_equal(due, pd.date_range(first, last, freq=step))


def test_every_anemometer_of_a_mast_is_offered():
    with pytest.raises(InputError, match=r"Spd80mN.*Spd80mS.*Spd60mN.*Spd60mS.*wind_speed"):
        hard("mast_booms.txt")


def test_a_calm_is_a_speed_of_zero_and_has_no_direction():
    record = hard("calm.csv")
    assert values(record, "wind_speed")[6:10] == [0] * 4
    assert values(record, "wind_dir")[6:10] == [None] * 4


def test_a_half_written_last_line_is_noted_but_a_whole_one_needs_no_line_end(read):
    assert "half written" in hard("last_line_half_written.dat").notes[0]
    record = read(hourly(air_temp=[1, 2, 3], rain=[0, 0, 1]).rstrip())
    assert values(record) == [1, 2, 3] and not record.notes


@pytest.mark.parametrize(("last_cell", "expected"), [("1", None), ("12.5", 12.5)])
def test_a_short_row_within_a_file_is_skipped_only_if_its_number_is_cut_off(
    read, last_cell, expected
):
    lines = hourly(air_temp=np.arange(30) / 10 + 12, rain=0).splitlines()
    lines[6] = f"{lines[6].split(',')[0]},{last_cell}"
    assert values(read("|".join(lines)).completed())[4:7] == [12.4, expected, 12.6]


@pytest.mark.parametrize("step", ["MS", "ME", "QS", "YS", "YE"])
def test_months_and_years_follow_the_calendar_and_have_a_grid_row_each(read, step):
    lines = table(step, "1950-01-01", rain=np.arange(120.0)).splitlines()
    record = read("|".join(lines[:30] + lines[33:])).completed()
    due = pd.date_range("1950-01-01", periods=120, freq=step)
    np.testing.assert_array_equal(record.file_stamps, due)
    gridded = to_series(record, record.step_s).values[:, 0]
    np.testing.assert_allclose(gridded, [np.nan if 29 <= n < 32 else n for n in range(120)])


@pytest.mark.parametrize(
    "text",
    ["Date,rain|2020-11,1|2020-12,2|2021-01,3", "Year,Month,rain|2020,11,1|2020,12,2|2021,1,3"],
)
def test_a_month_may_have_no_day(read, text):
    assert stamps(read(text)) == ["2020-11-01T00:00", "2020-12-01T00:00", "2021-01-01T00:00"]


@pytest.mark.parametrize("form", ["%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%d:%H%M"])
def test_digits_are_stamps_under_any_heading_but_a_stations_number_is_not(read, form):
    due = pd.date_range("2024-05-14", periods=30, freq="h")
    rows = [f"21010120,{time:{form}},{n}" for n, time in enumerate(due)]
    np.testing.assert_array_equal(read("|".join(["code,AAAAMMJJHH,air_temp", *rows])).stamps, due)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("old_date", [False, True])
def test_midnight_is_placed_by_the_order_of_the_rows(read, order, old_date):
    due = pd.date_range("2024-05-14 00:30", periods=120, freq="30min")
    rows = [f"{time - pd.Timedelta(seconds=int(old_date)):%F},{time:%H:%M},1" for time in due]
    np.testing.assert_array_equal(read("|".join(["Date,Time,flux", *rows[::order]])).stamps, due)


def test_a_second_download_that_starts_again_at_midnight_is_not_moved(read):
    lines = hourly(air_temp=np.arange(20.0)).splitlines()
    assert values(read("|".join(lines[:16] + lines[1:]))) == list(range(20))


@pytest.mark.parametrize(
    ("readings", "marker", "missing"),
    [
        ([0.2, 0.3], -99, True),
        ([0, 900], -99.9, True),
        ([0, 40], 999, True),
        ([-80, 50], -99, False),
        ([0, 1200], 999, False),
    ],
)
def test_a_marker_in_any_column_is_missing_only_far_from_the_readings(
    read, readings, marker, missing
):
    record = read(hourly(flux=[*readings, marker]))
    assert values(record, "flux") == [*readings, None if missing else marker]


def test_minus_99_fahrenheit_is_a_marker_but_minus_99_tenths_are_a_frost(read):
    assert values(read(hourly(**{"Temp (F)": [50, -99, 41]}))) == [10, None, 5]
    assert values(read("STN,YYYYMMDD,TG|260,20240113,10|260,20240114,-99")) == [1, -9.9]


def test_rows_under_a_header_with_other_names_are_not_read_as_the_first_ones(read):
    first = hourly(air_temp=[1, 2, 3], rel_humidity=[50, 51, 52])
    same = table("h", "2024-01-01 03:00", air_temp=[4], rel_humidity=[53])
    other = table("h", "2024-01-01 04:00", rel_humidity=[54, 55], air_temp=[5, 6])
    record = read(first + same + other)
    assert values(record) == [1, 2, 3, 4] and "other columns starts on line 7" in record.notes[0]


@pytest.mark.parametrize(
    ("heading", "variable"),
    [
        ("Lämpötila", "air_temp"),
        ("Bulb 7 (°F)", "air_temp"),
        ("Luchtvochtigheid", "rel_humidity"),
        ("FF10", "wind_speed"),
        ("Boom A (m/s)", "wind_speed"),
        ("Neerslag", "rain"),
        ("RR", "rain"),
        ("Rain Rate (mm/h)", "rain"),
    ],
)
def test_a_column_that_might_be_a_main_variable_is_read_or_pointed_to(read, heading, variable):
    text = hourly(**{heading: [1, 0, 3], "pressure": [990, 991, 992]})
    record = read(text)
    advice = f'columns={{"{variable}": "{heading}"}}'
    assert variable in record.columns or any(advice in note for note in record.notes)
    assert not any(advice in note for note in read(text, columns={variable: heading}).notes)


def test_a_file_in_which_nothing_is_recognised_says_so(read):
    assert "no temperature, humidity, wind or rain" in read(hourly(XQ=[1, 2], ZB=[3, 4])).notes[0]


def test_a_main_variable_that_holds_text_is_not_dropped_in_silence(read):
    record = read(hourly(**{"Temp (C)": ["1.5 est", "2.5 est"], "pressure": [990, 991]}))
    assert any('holds text such as "1.5 est"' in note for note in record.notes)


def test_no_note_points_to_soil_or_indoor_sensors_or_to_what_another_file_has(read):
    others = {"Soil Temp (C)": [1, 2], "Indoor Humidity (%)": [40, 41], "Snow (cm)": [0, 1]}
    assert not read(hourly(wind_speed=[1, 2], **others)).notes
    assert not read(hourly(air_temp=[1, 2], RR=[0, 1]), hourly(rain=[0, 1])).notes


SPRING = "time,air_temp|" + "|".join(f"2023-03-DAY {h:02}:00,{h}" for h in (0, 1, 3, 4, 5))


@pytest.mark.parametrize(("day", "zone"), [("12", "America/New_York"), ("26", "Europe/Berlin")])
def test_a_skipped_spring_hour_gets_a_hint_until_a_zone_is_given(read, day, zone):
    text = SPRING.replace("DAY", day)
    assert f'time_zone="{zone}"' in read(text).notes[0]
    assert not read(text, time_zone=zone).notes and not read(SPRING.replace("DAY", "14")).notes


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y"])
def test_years_of_months_are_not_the_first_days_of_each_january(read, form):
    due = pd.date_range("2020-01-01", periods=36, freq="MS")
    record = read("|".join(["Date,rain", *(f"{month:{form}},1" for month in due.delete(7))]))
    np.testing.assert_array_equal(record.completed().stamps, due)


@pytest.mark.parametrize(
    "name",
    ["knmi_daily.txt", "power_rain_left_out.csv", "special_reports_rain.csv", "dhime_tmin.csv"],
)
def test_a_vendor_is_known_whatever_the_order_and_spelling_of_its_columns(read, name):
    frame = pd.read_csv(HARD_FILES / name, dtype=str).iloc[:, ::-1]
    frame.columns = [column.replace("_", " ").lower() for column in frame.columns]
    record, plain = read(unicodedata.normalize("NFD", frame.to_csv(index=False))), hard(name)
    for variable in plain.columns.keys() & STANDARD.keys():
        assert values(record, variable) == values(plain, variable)


def test_a_first_row_without_a_stamp_is_reported(read):
    record = read("time,air_temp,rain|,1,0|2024-01-01 01:00,2,0|2024-01-01 02:00,3,0")
    assert values(record) == [2, 3] and "skipped 1 row" in record.notes[0]


def test_the_word_of_is_not_degrees_fahrenheit(read):
    columns = read(hourly(**{"Temperature of air": [1, 2], "Dew point oF": [3, 4]})).columns
    assert (columns["air_temp"].source_unit, columns["dew_point"].source_unit) == (None, "degF")


@pytest.mark.parametrize("hours", [(7, 13, 18), (0, 12, 18), (9, 15)])
def test_a_station_that_is_read_a_few_times_a_day_is_due_at_those_times_only(read, hours):
    every_hour = pd.date_range("2024-01-01", periods=24 * 20, freq="h")
    due = every_hour[every_hour.hour.isin(hours)]
    rows = [f"{time},{time.hour}" for time in due.delete([4, 20, 21, 22, 23])]
    np.testing.assert_array_equal(read("|".join(["time,flux", *rows])).completed().stamps, due)


def test_a_column_of_units_in_tenths_is_no_variable(read):
    record = read(hourly(air_temp=[162, 154], air_temp_unit="0.1degC"))
    assert list(record.columns) == ["air_temp"] and values(record) == [16.2, 15.4]
