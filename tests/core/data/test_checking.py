"""What a name or a header suggests is tested against the values."""

import numpy as np
import pandas as pd
import pytest

import gapfarm
from gapfarm.data.reading import read_record
from gapfarm.data.variables import STANDARD
from gapfarm.errors import InputError
from tests.commands import weather
from tests.core.data import gauges, layouts
from tests.core.data.tables import HARD_FILES, hourly, stamps, table, values

WEATHER = weather(4).reset_index(drop=True)
TEMP, WIND, DIRECTION = WEATHER.air_temp, WEATHER.wind_speed, WEATHER.wind_dir
PRESSURE = 1000 + WIND


def sources(record):
    return {name: column.source for name, column in record.columns.items() if name in STANDARD}


def units(record):
    return {name: record.columns[name].source_unit for name in sources(record)}


def notes(record):
    return " ".join(record.notes)


def made_up_station(seed, step):
    frame = weather(100, step, seed, start="2024-01-15", front=seed)
    return frame.assign(
        dew_point=frame.air_temp - (100 - frame.rel_humidity) / 5,
        wind_gust=1.5 * frame.wind_speed,
        pressure=1013 - 2 * frame.wind_speed,
        rain=gauges.showers(seed, step, days=100),
    ).round(1)


def assert_no_layout_is_misread(stations, seeds, path):
    found = {seed: layouts.verdict(layouts.case(seed, stations), path) for seed in seeds}
    assert not {seed: why for seed, (verdict, why) in found.items() if verdict == layouts.MISREAD}
    assert sum(verdict == layouts.REFUSED for verdict, _ in found.values()) <= len(seeds) / 10


def test_made_up_stations_in_random_layouts(tmp_path):
    stations = [made_up_station(0, "1h"), made_up_station(1, "30min")]
    assert_no_layout_is_misread(stations, range(36), tmp_path / "case.csv")


def test_real_stations_in_random_layouts(shared, tmp_path):
    paths = sorted((shared / "data" / "networks").rglob("*.csv"))[3:6]
    stations = [pd.read_csv(path, index_col=0, parse_dates=True) for path in paths]
    assert_no_layout_is_misread(
        list(map(layouts.on_its_grid, stations)), range(24), tmp_path / "case.csv"
    )


@pytest.mark.parametrize(
    ("heading", "cells", "variable", "truth"),
    [
        ("Temp (°C)", TEMP + 273.15, "air_temp", TEMP),
        ("Temp (°C)", TEMP * 1.8 + 32, "air_temp", TEMP),
        ("Temp", TEMP + 273.15, "air_temp", TEMP),
        ("air_temp", TEMP * 1.8 + 32, "air_temp", TEMP),
        ("Pressure (hPa)", PRESSURE / 33.8639, "pressure", PRESSURE),
        ("Baro", PRESSURE * 100, "pressure", PRESSURE),
    ],
)
def test_the_one_unit_that_the_values_allow_is_used_with_a_note(
    read, heading, cells, variable, truth
):
    record = read(hourly(**{heading: cells}))
    np.testing.assert_allclose(record.columns[variable].values, truth, atol=0.01)
    assert f'"{heading}" has values of' in notes(record)


def test_a_wrong_unit_casts_doubt_on_those_that_were_only_assumed(read):
    text = hourly(air_temp=TEMP * 1.8 + 32, wind_speed=WIND, pressure=PRESSURE, rain=0)
    expected = {"air_temp": "degF", "wind_speed": None, "rain": None, "pressure": "hPa"}
    assert units(read(text)) == expected
    assert units(read(hourly(**{"Air Temp (F)": TEMP, "Rain": 0})))["rain"] is None


def test_an_assumed_unit_is_said_to_be_unless_the_name_is_our_own(read):
    assert "assumed" in notes(read(hourly(**{"Air Temp": TEMP})))
    assert "assumed" in notes(read(table("D", tavg=TEMP, prcp=0, wpgt=WIND)))
    assert "wind_speed in m/s" in notes(read(hourly(Temperature=TEMP, wind_speed=WIND)))
    assert not read(hourly(air_temp=TEMP)).notes
    assert not read(hourly(**{"Air Temp": TEMP}), units={"air_temp": "degC"}).notes


def test_values_that_no_one_unit_fits_stop_a_main_variable_until_the_user_settles_it(read):
    text = hourly(**{"Wind Speed (m/s)": 10 * WIND, "Temp (C)": TEMP})
    with pytest.raises(InputError, match=r"cannot be wind_speed in m/s.*km/h or mph.*units="):
        read(text)
    assert units(read(text, units={"wind_speed": "km/h"}))["wind_speed"] == "km/h"
    assert list(sources(read(text, columns={"wind_speed": ""}))) == ["air_temp"]


@pytest.mark.parametrize(
    ("columns", "note"),
    [
        ({"Pressure (hPa)": WIND}, "cannot be pressure"),
        ({"Dir": DIRECTION // 10}, "tens of degrees"),
        ({"smd_wd": 10 * WIND}, "cannot be wind_dir"),
        ({"WDir2": DIRECTION, "WDir5": DIRECTION}, "equally likely"),
        ({"Max Temp (C)": TEMP - 5}, "exceeds"),
        ({"vv": 5000 * WIND}, "cannot be wind_speed"),
    ],
)
def test_a_doubt_about_a_minor_column_or_a_terse_code_leaves_it_out_with_a_note(
    read, columns, note
):
    record = read(hourly(**{"Temp (C)": TEMP}, **columns))
    assert list(sources(record)) == ["air_temp"] and note in notes(record)


def test_the_values_choose_among_equal_names_and_rule_out_proposals(read):
    assert sources(read(hourly(ff=WIND, vv=5000 * WIND))) == {"wind_speed": "ff"}
    assert "V10" not in notes(read(hourly(air_temp=TEMP, V10=5000 * WIND)))
    assert "no wind_speed" not in notes(read(hourly(air_temp=TEMP, Windrichting=DIRECTION)))


def test_a_sensor_that_was_dead_for_most_of_the_record_keeps_its_unit(read):
    record = read(hourly(**{"Temp (C)": TEMP.where(TEMP.index < 30, 6553.5)}))
    assert values(record)[:31] == [*TEMP[:30], None]


def test_rain_that_never_stops_is_refused(read):
    with pytest.raises(InputError, match="cannot be rain"):
        read(hourly(**{"Rain (mm)": weather(8).air_temp.to_numpy()}))


def test_a_legend_outranks_a_name(read):
    legend = "Temp: Soil temperature (C)|X1: Air temperature in degrees F, at 2 m above ground||"
    assert units(read(legend + hourly(Temp=TEMP, X1=TEMP))) == {
        "air_temp": "degF",
        "soil_temp": "degC",
    }
    legend = "Baro Trend: Change in pressure (hPa)|Baro: Station pressure (kPa)||"
    text = legend + hourly(**{"Baro Trend": WIND, "Baro": PRESSURE / 10})
    assert units(read(text)) == {"pressure": "kPa"}
    assert "wind_dir" not in read_record([HARD_FILES / "legend_overruled.csv"]).columns


def padded(name, separator):
    """As a spreadsheet saves it again."""
    rows = [line.split(separator) for line in (HARD_FILES / name).read_text().splitlines()]
    width = max(map(len, rows))
    return "\n".join(",".join([*row, *[""] * width][:width]) for row in rows)


def test_a_header_that_is_not_as_wide_as_its_rows_is_seen_through_a_spreadsheets_padding(read):
    assert values(read(padded("header_double_tab.txt", "\t")), "rain")[:2] == [1.4, 10.1]
    for text in (HARD_FILES / "merged_header.csv").read_text(), padded("merged_header.csv", ","):
        with pytest.raises(InputError, match="header on line 1 names 4 columns"):
            read(text)


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("Date,Tmax,Time|2024-01-13,5,14:10|2024-01-14,6,15:30", "2024-01-13T00:00"),
        ("Date,Time of Max,Tmax|2024-01-13,14:10,5|2024-01-14,15:30,6", "2024-01-13T00:00"),
        ("Date,Time,Tmax|2024-01-13,07:10,5|2024-01-14,07:30,6", "2024-01-13T07:10"),
        ("Date,Tmax,Time|2024-01-13,5,07:00|2024-01-14,6,07:00", "2024-01-13T07:00"),
        (
            "Date,Time,Tmax,Time|2024-01-13,7:00,5,9:00|2024-01-14,7:00,6,9:30",
            "2024-01-13T00:00",
        ),
        ("Year;DOY;Hour;Tmax|2024;13;900;5|2024;13;1.000;6", "2024-01-13T09:00"),
        ("Fecha,HR,Tmax|2024-01-13,45,5|2024-01-14,52,6", "2024-01-13T00:00"),
    ],
)
def test_only_the_time_of_reading_is_a_rows_time(read, text, first):
    assert stamps(read(text))[0] == first


def test_two_campaigns_years_apart_are_both_kept_with_a_note(read):
    record = read(table("h", "2015-06-01", air_temp=TEMP), table("h", "2021-06-01", air_temp=TEMP))
    assert len(record) == 2 * len(TEMP) and "no row lies between" in notes(record)


def test_smet_has_its_units_its_zone_and_its_marker_from_its_header(read):
    header = (
        "SMET 1.1 ASCII|[HEADER]|nodata = -1 # none|tz = -3.5|fields = timestamp TA TSG RH P PSUM|"
        "units_multiplier = 1 1 1 0.01 100 1|units_offset = 0 273.15 0 0 0 0|[DATA]|"
    )
    rows = "2024-01-13T01:00 10 270 80 900 0.5|# a comment|2024-01-13T02:00 -1.0 270 81 901 0 ; ok"
    record = read(header + rows)
    assert record.utc_offset_s == -3.5 * 3600 and not record.notes
    assert {name: values(record, name) for name in sources(record)} == {
        "air_temp": [10, None],
        "rel_humidity": [80, 81],
        "rain": [0.5, 0],
        "pressure": [900, 901],
    }
    with pytest.raises(InputError, match=r"SMET header.*multiplier 7"):
        read(header.replace(" 100 ", " 7 ") + rows)


def test_a_sensor_that_goes_wild_does_not_stop_a_growing_file(tmp_path):
    source, output = tmp_path / "ridge.csv", tmp_path / "filled.csv"
    humidity = np.r_[WEATHER.rel_humidity[:30], 500 + WEATHER.rel_humidity[30:]]
    for rows in (30, len(TEMP)):
        source.write_text(hourly(**{"Temp (C)": TEMP[:rows], "Humidity (%)": humidity[:rows]}))
        gapfarm.fill(source, "Lerp", output=output, append=True)
    assert pd.read_csv(output).air_temp.tolist() == TEMP.tolist()
