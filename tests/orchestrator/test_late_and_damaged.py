"""Mishaps of a growing file that real loggers have, each with its right result."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gapfarm as library
from tests.commands import gapfarm, refusal, weather

HARD = Path(__file__).parents[1] / "core" / "data" / "hard-files"
LOG, OUT = Path("ridge.csv"), Path("filled.csv")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def log(frame, path=LOG):
    frame.to_csv(path, mode="a", header=not path.exists(), date_format="%Y-%m-%d %H:%M:%S")


def append(model="Lerp", **options):
    notes = library.fill(LOG, model, output=OUT, append=True, **options).attrs["notes"]
    filled = pd.read_csv(OUT, index_col="timestamp", parse_dates=True)
    filled.attrs["notes"] = " ".join(notes)
    return filled


def air(days, **more):
    return weather(days, **more)[["air_temp"]]


def showers(index, seed=0):
    rng = np.random.default_rng(seed)
    wet = np.convolve(rng.random(len(index)) < 0.05, [1, 1], "same") > 0
    return pd.Series(wet * rng.exponential(2, len(index)).round(1), index)


def test_provisional_readings_count_in_a_summary_and_outlast_another_fill():
    record = air(3, start="2024-03-01 01:00").assign(rain=[0] * 69 + [2, 5, 9])
    log(record)
    assert append().rain_flag[-2:].tolist() == ["provisional"] * 2
    assert library.summarise(OUT, "Lerp").rain_total.tolist() == [0, 0, 16]
    assert library.fill(OUT, "Lerp").rain[-3:].tolist() == [2, 5, 9]


@pytest.mark.parametrize("first", [4, 60])
def test_a_counter_that_rests_for_weeks_never_settles_as_rain(first):
    rain = np.zeros(24 * 24)
    rain[500:510] = 4.3
    record = air(24).assign(**{"Precip (mm)": (12.4 + rain.cumsum()).round(1)})
    for rows in np.split(np.arange(len(record)), [first, 240, 480, 505]):
        log(record.iloc[rows])
        filled = append()
        assert filled.rain[filled.rain_flag != "provisional"].sum() <= 43.01
    assert filled.rain.sum() == pytest.approx(43)


@pytest.mark.parametrize("reads", [np.nan, 0])
def test_a_counter_that_is_back_after_days_gives_the_rain_of_its_outage(reads):
    record = air(20)
    rain = showers(record.index)
    record["Precip (mm)"] = (100 + rain.cumsum()).round(1)
    record.iloc[200:300, 1] = reads
    for rows in np.split(np.arange(len(record)), [200, 250, 295]):
        log(record.iloc[rows])
        filled = append()
    assert filled.rain[1:].sum() == pytest.approx(rain[1:].sum(), abs=0.01)


def test_three_rows_a_month_ahead_settle_nothing_and_cost_no_reading():
    record = air(8)
    log(record[:72])
    append()
    log(record[72:75].shift(30, "D"))
    assert set(append().air_temp_flag[72:-3]) == {"provisional"}
    log(record[72:])
    assert append().air_temp[: len(record)].tolist() == record.air_temp.tolist()
    assert not Path("filled.revisions.csv").exists()


def test_identical_lines_in_the_hour_that_comes_twice_are_both_kept():
    stamps = pd.date_range("2024-10-26 12:00", periods=48, freq="h", tz="Europe/Berlin")
    record = air(2).set_axis(stamps.tz_localize(None).rename("timestamp")).assign(rain=0.0)
    record.iloc[14:16] = [9.5, 0.4]
    for rows in (record[:15], record[15:24]):
        log(rows)
        filled = append(time_zone="Europe/Berlin")
    assert filled.rain.sum() == 0.8
    # Both wait for a day of rows, which could still show that one belongs to the other hour.
    assert list(filled.air_temp_flag) == ["observed"] * 14 + ["provisional"] * 2 + ["observed"] * 8
    log(record[24:])
    filled = append(time_zone="Europe/Berlin")
    assert filled.rain.sum() == 0.8 and set(filled.air_temp_flag) == {"observed"}


def test_a_note_may_have_a_line_break():
    content = (HARD / "append_note_with_line_break.csv").read_bytes()
    for size in (300, len(content)):
        LOG.write_bytes(content[:size])
        filled = append()
    assert len(filled) == 48 and filled.note.iloc[0] == "cleaned\nall well"


@pytest.mark.parametrize(
    "line",
    [
        b"2024-03-03 00:00:00,\xff\xfe,50",
        b"timestamp,Temp\xc3\xa9ra",
        b"2024-03-03 00:00:00,5 km/h,50\n2024-03-03 00:00:00,5 K,50",
    ],
)
def test_a_damaged_line_costs_no_other_in_a_growing_file_or_a_whole_one(line):
    record = weather(4)[["air_temp", "rel_humidity"]]
    written = record.set_axis(["Température (°C)", "Humidité RH (%)"], axis=1)
    options = {"columns": dict(zip(record, written, strict=True))}
    log(written[:48])
    append(**options)
    with LOG.open("ab") as file:
        file.write(line + b"\n")
    append(**options)
    log(written[49:])
    tables = [append(**options)]
    if b"km/h" not in line:  # Where a user is there to see it, that is refused.
        tables.append(library.fill(LOG, "Lerp", **options))
    for filled in tables:
        assert filled.air_temp[49:].tolist() == record.air_temp[49:].tolist()


def test_a_changed_file_is_refused_and_nothing_of_it_is_lost():
    record = air(4)
    log(record[:48])
    append()
    with LOG.open("a") as file:
        record[48:].assign(twin=1.5).set_axis(["Temp 1 (C)", "Temp 2 (C)"], axis=1).to_csv(file)
    assert "Temp 2" in refusal("fill", LOG, "-o", OUT, "--append", "--model", "Lerp")


def test_another_stations_file_with_a_rotated_name_is_not_read():
    record = air(6)
    log(record[:48])
    append()
    log(record[48:60])
    LOG.rename("ridge_1.csv")
    log(air(6, seed=1), Path("ridge_2.csv"))
    log(record[100:])
    filled = append()
    assert set(filled.air_temp_flag[60:100]) == {"filled"} and "ridge_2" in filled.attrs["notes"]


def test_rows_from_before_the_first_are_put_before_it():
    record = air(6)
    log(record[60:])
    append()
    log(record[:50])
    filled = append()
    assert filled.index.equals(record.index) and set(filled.air_temp_flag[50:60]) == {"filled"}


def test_a_bundle_of_wind_components_or_of_another_order_goes_on():
    record = air(6).assign(wind_sin=weather(6).wind_speed, wind_cos=-weather(6, seed=1).wind_speed)
    for rows, names in ((record[:70], list(record)), (record[70:], list(record)[::-1])):
        library.export(record, "b.zip", "TimeOfDayMean", variables=names)
        log(rows[1:])
        filled = append(None, bundle="b.zip")
    assert filled.wind_sin_flag.value_counts().to_dict() == {"observed": 142, "filled": 1}


@pytest.mark.parametrize("way", ["bundle", "earlier record", "plain fill"])
def test_rain_keeps_its_total_through_a_long_outage(way):
    record = air(400, step="3h")
    rain = showers(record.index)
    record["rain"] = rain[:1600]
    library.export(record[:1600], "b.zip", "TimeOfDayMean")
    if way == "plain fill":
        filled = library.fill(record[1600:], bundle="b.zip")
    else:
        model, bundle = (None, "b.zip") if way == "bundle" else ("TimeOfDayMean", None)
        for rows in np.split(np.arange(len(record)), range(1600, 3200, 400)):
            log(record.iloc[rows])
            filled = append(model, bundle=bundle)
    fills = filled.rain[-1200:]
    assert fills.mean() == pytest.approx(rain[:1600].mean(), rel=0.25)
    assert (fills == 0).mean() == pytest.approx((rain == 0).mean(), abs=0.1)


def test_a_folder_that_is_moved_goes_on(tmp_path, monkeypatch):
    log(air(3)[:40])
    append()
    monkeypatch.chdir(shutil.copytree(tmp_path, tmp_path.with_name(f"{tmp_path.name}-moved")))
    log(air(3)[40:])
    gapfarm("fill", LOG, "-o", OUT, "--append", "--model", "Lerp")
    assert append().air_temp.tolist() == air(3).air_temp.tolist()


def test_a_date_that_suits_either_order_fixes_none():
    record = air(4, start="2024-03-03")
    for rows in (record[:20], record[20:]):
        rows.to_csv(LOG, mode="a", header=not LOG.exists(), date_format="%m/%d/%Y %H:%M")
        filled = append()
    assert filled.index.equals(record.index)


@pytest.mark.parametrize("live", ["st1.csv", "st1_20240309.csv"])
def test_a_rotated_files_digits_may_differ_but_not_the_stations(live):
    record, options = air(8), {"output": OUT, "append": True}
    log(record[:48], Path(live))
    library.fill(live, "Lerp", **options)
    Path(live).rename("st1_20240302.csv")
    log(record[48:96], Path("st1_20240304.csv"))
    log(air(8, seed=1)[96:120], Path("st2_20240305.csv"))
    log(record[120:], Path(live))
    flags = library.fill(live, "Lerp", **options).air_temp_flag
    assert flags.tolist() == ["observed"] * 48 + ["filled"] * 24 + ["observed"] * 72


def test_readings_with_stamps_days_ahead_give_way_when_their_time_comes():
    record = air(8)
    log(record[:72])
    append()
    log(record[72:75].shift(84, "h"))
    for rows in np.split(np.arange(72, len(record)), [60, 83]):
        append()
        log(record.iloc[rows])
    assert set(append().air_temp_reason[156:159]) == {"conflicting"}


def test_late_rows_take_their_rain_out_of_a_shared_total_whose_file_is_gone():
    record = air(90, step="3h")
    rain = showers(record.index)
    rain.iloc[100:110] = 6.0
    record["Precip (mm)"] = (100 + rain.cumsum()).round(1)
    log(record[:700].drop(record.index[100:120]))
    append()
    LOG.unlink()
    log(pd.concat([record[100:110], record[700:]]))
    assert append().rain[1:].sum() == pytest.approx(rain[1:].sum(), abs=0.01)


def test_rows_that_are_sent_again_across_the_hour_that_comes_twice_change_nothing():
    stamps = pd.date_range("2024-10-26 12:00", periods=48, freq="30min", tz="Europe/Berlin")
    record = air(1, step="30min").set_axis(stamps.tz_localize(None).rename("timestamp"))
    log(pd.concat([record[:34], record[26:]]))
    assert append(time_zone="Europe/Berlin").air_temp.tolist() == record.air_temp.tolist()


def test_a_garbled_reading_at_the_top_of_a_new_file_is_no_header():
    record = air(4)
    log(record[:48])
    append()
    LOG.rename("ridge.csv.1")
    LOG.write_bytes(b"\xff\xff03-03 00:00:00,14.2\n" + record[49:].to_csv(header=False).encode())
    assert append().air_temp[49:].tolist() == record.air_temp[49:].tolist()
