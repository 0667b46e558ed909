"""What goes wrong with station files, and the right result for each."""

import time

import numpy as np
import pandas as pd
import pytest

from gapfarm.data.reading import read_record, read_records
from gapfarm.data.reading.opening import read_table
from gapfarm.errors import InputError
from tests.commands import weather
from tests.core.data.tables import hourly, stamps, values


def test_hour_24_is_the_midnight_that_starts_the_next_day(read):
    record = read("time,air_temp|2020-08-13 23:00,1|2020-08-13 24:00,2|2020-08-14 01:00,3")
    assert stamps(record)[1] == "2020-08-14T00:00"


AUTUMN = "time,air_temp|" + "|".join(
    f"2023-11-05 {clock},{n}"
    for n, clock in enumerate(["01:00", "01:30", "01:00", "01:30", "02:00"])
)


def test_a_clock_that_goes_back_gives_distinct_instants_with_a_zone(read):
    record = read(AUTUMN, time_zone="America/New_York")
    assert np.diff(record.times).tolist() == [1800] * 4 and values(record) == [0, 1, 2, 3, 4]


def test_a_clock_that_goes_back_without_a_zone_names_the_hour_and_the_option(read):
    with pytest.raises(InputError, match=r"2023-11-05 01:00 is repeated.*time_zone="):
        read(AUTUMN)


def test_a_clock_that_goes_forward_leaves_no_gap(read):
    text = (
        "time,air_temp|2023-03-12 01:00,1|2023-03-12 01:30,2|2023-03-12 03:00,3|2023-03-12 03:30,4"
    )
    assert len(read(text, time_zone="America/New_York").completed()) == 4


def test_overlapping_downloads_merge_and_conflicts_are_counted(read):
    lines = hourly(air_temp=np.arange(10.0)).splitlines()
    second = "|".join([lines[0], *lines[5:]]).replace(",5.0", ",5.5")
    record = read("|".join(lines[:8]), second)
    assert values(record) == [0, 1, 2, 3, 4, None, 6, 7, 8, 9]
    assert record.notes[0].startswith(
        "1 stamp repeated with conflicting values, first 2024-01-01 05:00"
    )


@pytest.mark.parametrize(
    ("days", "first"),
    [(["12/02/21", "13/02/21"], "2021-02-12"), (["21.04.08", "21.04.09"], "2021-04-08")],
)
def test_the_date_order_is_the_one_that_gives_a_regular_record(read, days, first):
    rows = [f"{day} {hour:02}:00,{hour}" for day in days for hour in range(24)]
    assert stamps(read("|".join(["time,air_temp", *rows])))[0] == f"{first}T00:00"


def test_where_two_date_orders_fit_both_are_named_and_the_option_settles_it(read):
    text = "time,air_temp|01/02/2021 10:00,1|01/02/2021 11:00,2"
    with pytest.raises(InputError, match=r"01 February 2021 \(dmy\) or 02 January.*date_order="):
        read(text)
    assert stamps(read(text, date_order="mdy"))[0] == "2021-01-02T10:00"


def test_sentinels_are_missing_but_99_degrees_and_999_hectopascals_are_values(read):
    markers = ["-999", "-9999", "-99999", "NAN", "---", "M", "MM"]
    air = [1, *markers, 2]
    record = read(hourly(air_temp=air, wind_speed=[99.0, *range(8)], wind_dir=99, pressure=999))
    assert values(record) == [1, *[None] * 7, 2]
    assert [values(record, name)[0] for name in ("wind_speed", "wind_dir", "pressure")] == [
        None,
        99,
        999,
    ]
    assert not any(column.rejected.any() for column in record.columns.values())


def test_a_dead_sensor_is_reported_and_the_indoor_one_never_takes_its_place(read):
    record = read(
        hourly(**{"Temp Out": ["---"] * 3, "In Temp": [21, 22, 23], "Out Hum": [50, 51, 52]})
    )
    assert values(record) == [None] * 3 and values(record, "rel_humidity") == [50, 51, 52]
    assert any("empty throughout" in note for note in record.notes)


DAVIS = """\
                  Temp     Hi    Out   Wind   Wind
  Date    Time     Out   Temp    Hum  Speed    Dir   Rain
---------------------------------------------------------
27/05/24 11:30p   71.2   71.5     80    3.0    NNE   0.00
28/05/24 12:00a   70.1   71.2     81    0.0    ---   0.01
28/05/24 12:30a    ---    ---     82  120.0      W   0.00
"""


def test_with_no_units_stated_nothing_is_converted_or_checked_until_they_are(read):
    record = read(DAVIS)
    assert stamps(record) == ["2024-05-27T23:30", "2024-05-28T00:00", "2024-05-28T00:30"]
    assert values(record) == [71.2, 70.1, None] and record.columns["air_temp"].unit is None
    assert values(record, "wind_dir") == [22.5, None, 270]
    assert 'units={"air_temp": "degC"}' in record.notes[-1]
    stated = read(DAVIS, units={"air_temp": "F", "wind_speed": "m/s"})
    assert values(stated)[0] == 21.78 and values(stated, "wind_speed") == [3, 0, None]


TOA5 = """\
"TOA5","Ridge","CR1000","0","CR1000.Std.32","CPU:ridge.CR1","0","Hourly"
"TIMESTAMP","RECORD","PTemp_C","AirTC_Avg","RH","WS_ms_Avg","WindDir","Rain_mm_Tot"
"TS","RN","Deg C","Deg C","%","meters/second","degrees","mm"
"","","Smp","Avg","Smp","Avg","Smp","Tot"
"2024-01-13 01:00:00",0,30.1,10,55.5,2,90,0
"2024-01-13 02:00:00",1,30.2,"NAN",56.5,3,95,0.2
"""


@pytest.mark.parametrize(
    "text",
    [
        TOA5,
        'Plot Title: Ridge|"#","Date Time, GMT-05:00","Temp, °F (LGR S/N: 1)","RH, % (LGR S/N: 1)"'
        "|1,01/13/24 01:00:00 AM,50,55.5|2,01/13/24 02:00:00 AM,,56.5",
        "Fecha;Hora;Temperatura del aire (°C);Humedad relativa (%)"
        "|13/01/2024;01:00;10,0;55,5|13/01/2024;02:00;;56,5",
        "Data;Hora UTC;TEMPERATURA DO AR - BULBO SECO (°C);UMIDADE RELATIVA DO AR (%)"
        "|2024/01/13;0100 UTC;10;55,5|2024/01/13;0200 UTC;-9999;56,5",
        "Zeitstempel\tLufttemperatur [K]\trel. Feuchte [%]"
        "|13.01.2024 01:00\t283.15\t55.5|13.01.2024 02:00\t\t56.5",
        "STATIONS_ID;MESS_DATUM;QN;TT_TU;RF_TU;eor|44;2024011301;3;10.0;55.5;eor|44;2024011302;3;-999;56.5;eor",
        "station,valid,tmpf,relh|XYZ,2024-01-13 01:00,50.00,55.50|XYZ,2024-01-13 02:00,M,56.50",
        "time,variable,value,unit|2024-01-13 01:00,Air temperature,10,°C|2024-01-13 01:00,RH,55.5,%"
        "|2024-01-13 02:00,RH,56.5,%",
        "Year,DOY,Hour,AirT (C),RH|2024,13,100,10,0.555|2024,13,200,-7999,0.565",
    ],
    ids=["TOA5", "HOBO", "Spanish", "INMET", "German", "DWD", "ASOS", "long", "day of year"],
)
def test_vendors_and_languages_give_the_same_readings(read, text):
    record = read(text)
    assert stamps(record) == ["2024-01-13T01:00", "2024-01-13T02:00"]
    assert values(record) == [10, None] and values(record, "rel_humidity") == [55.5, 56.5]


def test_two_equally_likely_columns_are_named_and_the_option_settles_it(read):
    text = hourly(**{"Air Temp North (C)": [1, 2], "Air Temp South (C)": [3, 4]})
    with pytest.raises(InputError, match=r"North.*South.*equally likely.*columns="):
        read(text)
    assert values(read(text, columns={"air_temp": "air temp south (c)"})) == [3, 4]


def test_a_running_total_of_rain_becomes_amounts(read):
    record = read(hourly(**{"Daily Rain (mm)": [0, 0.2, 0.6, 0.6, 0.6, 1.0, 1.0, 1.2, 0, 0.2]}))
    assert values(record, "rain") == [0, 0.2, 0.4, 0, 0, 0.4, 0, 0.2, 0, 0.2]


def test_a_table_of_several_stations_gives_each_and_one_must_be_chosen(tmp_path):
    frames = {name: weather(2, seed=seed) for seed, name in enumerate(["hill", "port"])}
    pd.concat(frames, names=["station"]).to_csv(tmp_path / "all.csv")
    records = read_records([tmp_path / "all.csv"])
    assert {name: values(each) for name, each in records.items()} == {
        name: frame.air_temp.tolist() for name, frame in frames.items()
    }
    with pytest.raises(InputError, match=r"2 stations \(hill, port\).*station="):
        read_record([tmp_path / "all.csv"])


@pytest.mark.parametrize("year", [9999, 2190, 1970])
def test_a_stray_stamp_allocates_no_huge_grid(read, year):
    started = time.monotonic()
    record = read(weather(1, "1min").to_csv() + f"{year}-01-01 00:00:00,1,50,1,1")
    assert len(record.completed()) == 1440 and "skipped 1 row" in record.notes[0]
    assert time.monotonic() - started < 30


def test_a_record_past_the_limit_is_refused_before_it_is_gridded(read):
    rows = [f"{year}-01-01 00:00:{second:02},1" for year in (2000, 2020) for second in range(30)]
    with pytest.raises(InputError, match="over the limit of 12,000,000"):
        read("|".join(["time,air_temp", *rows]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no readings"),
        (b"time,air_temp\n", "no readings"),
        (b"2024-01-01 00:00,1\n2024-01-01 01:00,2\n", "header"),
        (b"%PDF-1.7", "a PDF document"),
        (b"LOCATION,Ridge,-,XYZ,IWEC,0,52.3,4.8,1.0,-2.0\r\nDESIGN CONDITIONS,0\r\n", "EPW"),
        (b"PK\x03\x04broken", "not a readable .xlsx"),
    ],
)
def test_what_is_no_station_file_is_refused_by_name(tmp_path, content, message):
    (tmp_path / "odd.csv").write_bytes(content)
    with pytest.raises(InputError, match=f"odd.csv: .*{message}"):
        read_record([tmp_path / "odd.csv"])


def test_a_table_without_times_gives_its_header_and_cells(tmp_path):
    text = (
        "Results\n\nmodel;RMSE;RAM (MB)\nMean;;12\nSAITS;0,31;2048\nBRITS;0,4;2010\nKNN;0,5;1950\n"
    )
    (tmp_path / "matrix.csv").write_text(text, encoding="utf-16")
    assert {
        f.name: f.cells.to_list() for f in read_table(tmp_path / "matrix.csv", timed=False).fields
    } == {
        "model": ["Mean", "SAITS", "BRITS", "KNN"],
        "RMSE": ["", "0,31", "0,4", "0,5"],
        "RAM (MB)": ["12", "2048", "2010", "1950"],
    }


@pytest.mark.parametrize("first_frost", [0, 1, 5, 40])
@pytest.mark.parametrize("others", [[], ["rel_humidity", "wind_speed", "wind_dir"]])
def test_a_typographers_minus_is_a_minus_wherever_it_first_comes(read, first_frost, others):
    station = weather(3)[["air_temp", *others]]
    station.iloc[first_frost::7, 0] = -1.7
    record = read(station.to_csv().replace(",-", ",\N{MINUS SIGN}"))
    assert values(record) == station.air_temp.tolist()
