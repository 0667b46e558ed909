"""What `fill` gives back: the user's other columns, each format, the provenance and the gaps."""

import csv
import hashlib
import json

import netCDF4
import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pytest

import gapfarm
from gapfarm.data.reading import read_record
from gapfarm.data.record import Record
from gapfarm.errors import InputError
from gapfarm.filling import formats
from tests.commands import gapfarm as command
from tests.commands import refusal, weather

QUICK = "TimeOfDayMean"
HEAD = (
    '"TOA5","Hill","CR1000"\n'
    '"TIMESTAMP","RECORD","AirTC_Avg","Rain_Tot","Volt","Serial","Remark","air_temp_flag"\n'
    '"TS","RN","Deg F","in","V","","",""\n"","","Avg","Tot","Min","Smp","Smp","Smp"\n'
)
REMARKS = ["ok", "=1+1", 'said "hi", twice', "-2+3", "@home", "#N/A", "señal", ""]


def logger_lines(hours):
    for hour in hours:
        stamp = pd.Timestamp("2024-03-01") + pd.Timedelta(hours=hour)
        temp = "NAN" if hour == 30 else round(50 + 9 * np.sin(hour / 4), 1)
        volt, remark = "NAN" if hour == 3 else f"-{hour}.50", REMARKS[hour % 8].replace('"', '""')
        yield f'"{stamp}",{hour},{temp},{hour % 5 / 100},{volt},"007","{remark}",Q{hour}\n'


@pytest.fixture
def logger(tmp_path, monkeypatch):
    """Two files that overlap and come in the wrong order. Neither has the hours 10 to 12."""
    monkeypatch.chdir(tmp_path)
    files = {"late.dat": range(40, 72), "early.dat": [*range(10), *range(13, 45)]}
    for name, hours in files.items():
        (tmp_path / name).write_text(HEAD + "".join(logger_lines(hours)), encoding="utf-8")
    return list(files)


def test_every_other_column_comes_through_on_its_row_and_text_stays_text(logger, tmp_path):
    command("fill", *logger, "-o", "out.csv", "--model", QUICK)
    with (tmp_path / "out.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    others = ["RECORD", "Volt", "Serial", "Remark", "air_temp_flag_input"]
    assert list(rows[0])[-5:] == others
    assert [rows[50][name] for name in others] == ["50", "-50.50", "007", REMARKS[2], "Q50"]
    assert [rows[11][name] for name in others] == [""] * 5
    assert (rows[3]["Volt"], rows[11]["air_temp_flag"]) == ("NAN", "filled")
    expected = ["ok", "'=1+1", REMARKS[2], "'-2+3", "'@home", "#N/A", "señal", ""]
    assert [row["Remark"] for row in rows[:8]] == expected


def test_a_workbook_has_numbers_dates_and_no_formula(logger):
    gapfarm.fill(logger, QUICK, output="out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    cells = {column[0].value: column[1:] for column in book["data"].columns}
    assert [(c.value, c.data_type) for c in cells["Remark"][:7]] == [(t, "s") for t in REMARKS[:7]]
    assert (cells["Volt"][2].value, cells["Serial"][0].value) == (-2.5, "007")
    assert cells["timestamp"][25].value == pd.Timestamp("2024-03-02 01:00")
    assert dict(book["about"].values)["model"] == QUICK


def test_netcdf_follows_the_cf_conventions(logger):
    frame = gapfarm.fill(logger, output="out.nc", intervals=True, time_zone="UTC-05:00")
    with netCDF4.Dataset("out.nc") as dataset:
        temp, flag, time = (dataset[name] for name in ("air_temp", "air_temp_flag", "time"))
        assert (temp.standard_name, temp.units) == ("air_temperature", "degF")
        assert temp.ancillary_variables == "air_temp_flag air_temp_lower air_temp_upper"
        meanings = dict(zip(flag.flag_values, flag.flag_meanings.split(), strict=True))
        assert [meanings[value] for value in flag[:]] == frame.air_temp_flag.tolist()
        assert str(netCDF4.num2date(time[0], time.units)) == "2024-03-01 05:00:00"
        assert dataset["rain"].cell_methods == "time: sum"
        assert list(dataset["Remark"][:8]) == REMARKS
        assert dataset["RECORD"][9:14].tolist() == [9, None, None, None, 13]
        about = json.loads(dataset.gapfarm)
        assert (about["model"], about["first_utc_offset_s"]) == ("StationFill", -5 * 3600)


@pytest.mark.parametrize("suffix", formats.FORMATS)
def test_every_format_reads_back_as_the_station(logger, suffix):
    filled = gapfarm.fill(logger, output=f"out{suffix}", intervals=True)
    again = gapfarm.read(f"out{suffix}")
    assert list(again) == ["air_temp", "rain"]
    assert again.index.tolist() == filled.timestamp.tolist()
    air_temp, rain = (filled[name].where(filled[f"{name}_flag"] == "observed") for name in again)
    np.testing.assert_allclose(again.air_temp, (air_temp - 32) / 1.8)
    np.testing.assert_allclose(again.rain, rain * 25.4)


@pytest.mark.parametrize("suffix", formats.FORMATS)
def test_earlier_fills_do_not_pass_for_readings(logger, suffix):
    first = gapfarm.fill(logger, QUICK, output=f"out{suffix}")
    again = gapfarm.fill(f"out{suffix}", QUICK)
    assert (first.air_temp_flag == "filled").any()
    for name in ("air_temp", "air_temp_flag", "rain", "rain_flag", "Serial"):
        pd.testing.assert_series_equal(again[name], first[name])


def test_a_network_takes_no_earlier_fill_for_a_reading(logger):
    first = gapfarm.fill(logger, QUICK, output="out.csv")
    again = gapfarm.fill_network({"a": "out.csv", "b": logger}, QUICK)["a"]
    assert again.air_temp_flag.tolist() == first.air_temp_flag.tolist()


def test_netcdf_text_comes_through_and_does_not_displace_the_times(tmp_path):
    with netCDF4.Dataset(tmp_path / "in.nc", "w") as dataset:
        dataset.createDimension("time", 48)
        for name, kind, unit, values in [
            ("time", "f8", "hours since 2024-03-01", np.arange(48)),
            ("air_temp", "f8", "degC", np.sin(np.arange(48))),
            ("date", str, "", np.array(["2020-01-01"] * 48, object)),
            ("remark", str, "", np.array(["fog", "007"] * 24, object)),
        ]:
            variable = dataset.createVariable(name, kind, "time")
            variable[:], variable.units = values, unit
    filled = gapfarm.fill(tmp_path / "in.nc", QUICK)
    expected = pd.date_range("2024-03-01", periods=48, freq="h", tz="UTC")
    assert filled.timestamp.tolist() == expected.tolist()
    assert filled.remark.tolist() == ["fog", "007"] * 24


def test_a_vendors_other_columns_do_not_make_the_output_that_vendors(tmp_path):
    stamps = pd.date_range("2024-03-01 00:30", periods=20, freq="h")
    totals = np.cumsum([0, 0.2, 0.1, 0, 0] * 4).round(2)
    frame = pd.DataFrame({"date": stamps, "dailyrainin": totals, "baromrelin": 29.9})
    gapfarm.fill(frame, QUICK, variables=["rain"], output=tmp_path / "out.csv")
    assert gapfarm.read(tmp_path / "out.csv").rain.sum() == pytest.approx(1.2 * 25.4)


def test_a_frames_other_columns_keep_their_types(tmp_path):
    station = weather(3)
    others = pd.DataFrame(
        {
            "visit": station.index.shift(5, freq="D"),
            "door open": np.arange(72) % 2 == 0,
            "count": np.arange(72) + 2**60,
            "sky": pd.Categorical(["clear", "fog", "007"] * 24),
            "note": [" 1 ", "=A1", None] * 24,
        },
        station.index,
    )
    given = station.join(others).sample(frac=1, random_state=0)
    filled = gapfarm.fill(given, QUICK, output=tmp_path / "out.parquet")
    for frame in (filled, pd.read_parquet(tmp_path / "out.parquet")):
        back = frame.set_index("timestamp")[list(others)]
        pd.testing.assert_frame_equal(
            back[list(others)[:4]], others.iloc[:, :4], check_freq=False, check_index_type=False
        )
        assert back.note.fillna("none").tolist() == [" 1 ", "=A1", "none"] * 24
    assert json.loads(pq.read_schema(tmp_path / "out.parquet").metadata[b"gapfarm"])["sources"]
    with_a_hole = gapfarm.fill(given.drop(station.index[5]), QUICK)
    assert with_a_hole["count"][4:7].tolist() == [2**60 + 4, pd.NA, 2**60 + 6]


def test_a_named_index_is_a_column_like_any_other():
    station = weather(2).reset_index().set_index(pd.Index([f"r{n}" for n in range(48)], name="key"))
    assert gapfarm.fill(station, QUICK).key[47] == "r47"


def test_decimal_commas_become_points_and_a_long_tables_codes_stay_with_their_variable(tmp_path):
    lines = ["time;height;variable;value;code"]
    for hour in range(1, 4):
        lines += [
            f"2024-03-01 0{hour}:00;1.200,5;{n};{hour},5;{n[0]}{hour}" for n in ("air_temp", "rain")
        ]
    (tmp_path / "long.csv").write_text("\n".join(lines))
    row = gapfarm.fill(tmp_path / "long.csv", QUICK).iloc[1]
    assert row[["height", "air_temp code", "rain code"]].tolist() == [1200.5, "a2", "r2"]


def test_a_stored_station_keeps_its_other_columns(logger, tmp_path):
    stored = Record.from_bytes(read_record([tmp_path / name for name in logger]).to_bytes())
    pd.testing.assert_frame_equal(gapfarm.fill(stored, QUICK), gapfarm.fill(logger, QUICK))


def test_the_provenance_lies_beside_a_csv_file_and_is_the_same_each_time(logger, tmp_path):
    def written():
        command("fill", *logger, "-o", "out.csv", "--model", "EMB", "--param", "imputations=3")
        return [(tmp_path / name).read_bytes() for name in ("out.csv", "out.csv.json")]

    assert written() == written()
    about = json.loads((tmp_path / "out.csv.json").read_text())
    assert (about["model"], about["params"]["imputations"]) == ("EMB", 3)
    assert about["gapfarm"] == gapfarm.version()
    hashes = {name: hashlib.sha256((tmp_path / name).read_bytes()).hexdigest() for name in logger}
    assert {each["name"]: each["sha256"] for each in about["sources"]} == hashes
    assert about["other_columns"]["Volt"]["unit"] == "V"


@pytest.mark.parametrize("name", ["out.txt", "out", "out.csv.gz", "out.xls"])
def test_another_extension_is_refused_before_anything_is_read(name, tmp_path):
    assert ".csv, .xlsx, .parquet or .nc" in refusal("fill", "absent.csv", "-o", tmp_path / name)


def test_a_record_too_long_for_a_sheet_is_refused_before_the_training(tmp_path):
    stamps = pd.to_datetime(["2020-01-01 00:00", "2020-01-01 00:01", "2020-01-01 00:02"])
    station = pd.DataFrame({"air_temp": [1.0, 2, 3, 4]}, [*stamps, pd.Timestamp("2022-01-01")])
    with pytest.raises(InputError, match="a sheet holds 1,048,575 rows, and there are 1,052,641"):
        gapfarm.fill(station, output=tmp_path / "out.xlsx")


def test_the_list_of_gaps_says_how_long_each_is_and_what_filled_it(tmp_path):
    station, near = weather(20), weather(20, seed=1)
    station.iloc[100:102, 0] = station.iloc[200:248, 0] = station.iloc[300:400, 0] = np.nan
    near.iloc[200:248] = np.nan
    options = {"neighbours": [near], "max_gap": "3d", "variables": ["air_temp"]}
    filled = gapfarm.fill(station, gaps=True, output=tmp_path / "out.csv", **options)
    gaps = pd.read_csv(tmp_path / "out.gaps.csv")
    assert (gaps.start[1], gaps.end[1]) == ("2024-03-09 08:00:00", "2024-03-11 07:00:00")
    assert gaps.hours.tolist() == [2, 48, 100]
    assert gaps.filled_by.tolist() == ["StationFill", "StationFill", "nothing"]
    assert gaps.sources.fillna("").tolist() == ["neighbour 1", "", ""]
    # The made-up noise is 0.3 °C, which no fill can know.
    assert 0.1 < gaps.expected_error[0] < gaps.expected_error[1] < 4
    assert np.isnan(gaps.expected_error[2])
    assert [gap["hours"] for gap in filled.attrs["gaps"]] == [2, 48, 100]


def test_closest_changes_only_rain_and_wind_and_the_default_says_what_it_is():
    station = weather(30)
    station.iloc[300:400] = np.nan
    default, closest = (gapfarm.fill(station, closest=each) for each in (False, True))
    assert default.air_temp.equals(closest.air_temp)
    assert default.wind_speed[300:400].std() > closest.wind_speed[300:400].std()
    said = ["plausible course" in " ".join(each.attrs["notes"]) for each in (default, closest)]
    assert said == [True, False]
