"""`fill --append`, as a timer runs it on a logger's file."""

import csv
import os
import signal
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gapfarm as library
from tests.commands import gapfarm, refusal, weather

LOG, OUT = Path("ridge.csv"), Path("filled.csv")
APPEND = ("fill", LOG, "-o", OUT, "--append")
LERP = (*APPEND, "--model", "Lerp")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def two_sensors(days, **more):
    return weather(days, **more)[["air_temp", "rel_humidity"]]


def log(frame, path=LOG):
    frame.to_csv(path, mode="a", header=not path.exists(), date_format="%Y-%m-%d %H:%M:%S")


def filled():
    return pd.read_csv(OUT, index_col="timestamp", parse_dates=True, float_precision="round_trip")


def settled():
    return {line for line in OUT.read_text().splitlines() if "provisional" not in line}


def flags(name, frame):
    return set(filled()[f"{name}_flag"][frame.index])


def forked(*arguments, die_at=None):
    """The command in a copy of this process. It may be killed at its nth sync or rename."""
    if pid := os.fork():
        return pid
    try:
        calls = iter(range(100))

        def mortal(call):
            def stand_in(*given):
                if next(calls) == die_at:
                    os.kill(os.getpid(), signal.SIGKILL)
                return call(*given)

            return stand_in

        os.fsync, os.replace = mortal(os.fsync), mortal(os.replace)
        gapfarm(*arguments)
        os._exit(0)
    finally:
        os._exit(1)


def ending(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_month_in_steps_with_random_kills_keeps_every_reading_and_every_settled_row():
    rng, month = np.random.default_rng(0), weather(30, "30min")
    library.export(weather(5, "30min", start="2024-02-01"), "b.zip", "TimeOfDayMean")
    month = month.mask(rng.random(month.shape) < 0.02)
    month.iloc[500:1000, 0] = np.nan
    content = month.drop(month.index[200:230]).to_csv().encode()
    cuts = [*np.sort(rng.integers(2000, len(content), 30)), len(content)]
    command, seen, endings, took_s = (*APPEND, "--bundle", "b.zip"), set(), [], 0.1
    for step, (start, stop) in enumerate(zip([0, *cuts], cuts, strict=False)):
        if step == 17:  # The rotation follows a line that no run has seen.
            end = content.index(b"\n", start) + 1
            with LOG.open("ab") as file:
                file.write(content[start:end])
            LOG.rename("ridge.csv.1")
            LOG.write_bytes(content[: content.index(b"\n") + 1])
            start = end
        with LOG.open("ab") as file:
            file.write(content[start:stop])
        began = time.monotonic()
        if step % 3 == 0:
            pair = [forked(*command), forked(*command)]
            assert list(map(ending, pair)) == [0, 0]
            took_s = time.monotonic() - began
        elif step % 3 == 1:
            endings.append(ending(forked(*command, die_at=step // 3)))
        else:
            pid = forked(*command)
            time.sleep(rng.uniform(0, took_s))
            os.kill(pid, signal.SIGKILL)
            endings.append(ending(pid))
        assert seen <= settled()
        seen = settled()
    assert set(endings) <= {0, -signal.SIGKILL} and endings.count(-signal.SIGKILL) >= 8
    month.iloc[200:230] = np.nan
    result = filled()
    assert result.index.equals(month.index) and result[month.columns].notna().all().all()
    pd.testing.assert_frame_equal(
        result[month.columns].where(month.notna()), month, check_freq=False
    )
    assert flags("air_temp", month.dropna()) == {"observed"}
    assert flags("air_temp", month.iloc[500:1000]) == {"filled"}
    assert not list(Path().glob(".[0-9]*"))


def test_a_power_cut_may_tear_whatever_was_not_synced(monkeypatch):
    """The state is on disk before the output is touched, and mends any end of it."""
    record, order, sync = two_sensors(4), [], os.fsync
    record.iloc[40:50, 0] = np.nan
    log(record[:45])
    gapfarm(*LERP)
    before, safe = OUT.read_bytes(), OUT.read_bytes().index(b"2024-03-02 16:00")
    log(record[45:])

    def watched(descriptor):
        synced = Path(f"/proc/self/fd/{descriptor}").resolve()
        order.append(("folder" if synced.is_dir() else synced.suffix, OUT.read_bytes() == before))
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", watched)
    gapfarm(*LERP)
    assert order[1:4] == [(".state", True), ("folder", True), (".csv", False)]
    after = OUT.read_bytes()
    for torn in (before, after[: safe + 7], after[:safe].ljust(len(after), b"\0")):
        OUT.write_bytes(torn)
        gapfarm(*LERP)
        assert OUT.read_bytes() == after


def test_a_gap_is_provisional_then_revised_then_settled():
    record = two_sensors(5)
    gap = record[45:51]
    record.loc[gap.index, "air_temp"] = np.nan
    log(record[:48])
    gapfarm(*LERP)
    assert filled().air_temp[-3:].tolist() == [record.air_temp.iloc[44]] * 3
    assert flags("air_temp", record[45:48]) == {"provisional"}
    log(record[48:60])
    revised = library.fill(LOG, "Lerp", output=OUT, append=True)
    assert revised.timestamp.tolist() == record.index[45:60].tolist()
    assert revised.attrs["counts"]["air_temp"] == {"provisional": 6, "observed": 9}
    log(record[60:])
    gapfarm(*LERP)
    assert flags("air_temp", gap) == {"filled"}
    assert np.allclose(filled().air_temp, record.air_temp.interpolate(), atol=0.011)
    assert "no new line" in gapfarm(*LERP).out
    assert library.fill(LOG, "Lerp", output=OUT, append=True).empty


def test_a_run_reads_and_writes_as_much_of_an_old_file_as_of_a_young_one():
    def traffic():
        counts = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
        return np.array([int(counts["rchar"]), int(counts["wchar"])])

    used = []
    for days in (400, 1200):
        record = two_sensors(days).assign(remark="x" * 20)
        LOG.unlink(missing_ok=True)
        OUT.unlink(missing_ok=True)
        log(record[:-1])
        gapfarm(*LERP)
        log(record[-1:])
        before = traffic()
        gapfarm(*LERP)
        used.append(traffic() - before)
    assert (used[1] < 1.1 * used[0]).all() and len(filled()) == len(record)


def test_a_spike_and_a_stuck_sensor_are_caught_one_row_at_a_time():
    record = two_sensors(5)
    record.iloc[72, 0] += 14
    record.iloc[78:, 0] = record.iloc[78, 0]
    log(record[:72])
    for row in (*range(72, 80), 84, 100):
        log(record[len(pd.read_csv(LOG)) : row + 1])
        before = settled() if OUT.exists() else set()
        gapfarm(*LERP)
        assert before <= settled()
        if row == 72:
            assert filled().iloc[72][["air_temp", "air_temp_flag"]].tolist() == [
                record.iloc[72, 0],
                "provisional",
            ]
    spike = filled().iloc[72]
    assert (spike.air_temp_flag, spike.air_temp_reason) == ("rejected", "spike")
    assert spike.air_temp_original == record.iloc[72, 0] > spike.air_temp + 10
    assert set(filled().air_temp_reason[80:]) == {"stuck"}


def test_backfilled_and_repeated_rows_and_a_rewritten_file():
    record = two_sensors(8)
    old, recent = record[20:24], record[100:110]
    log(record[:120].drop([*old.index, *recent.index]))
    gapfarm(*LERP)
    before = settled()
    log(pd.concat([record[115:121], recent, old]))
    fills = filled().air_temp[old.index].tolist()
    assert "replaced 8 settled fills" in gapfarm(*LERP).err
    assert flags("air_temp", old) == flags("air_temp", recent) == {"observed"}
    revisions = pd.read_csv("filled.revisions.csv").query("variable == 'air_temp'")
    assert revisions.timestamp.tolist() == old.index.astype(str).tolist()
    assert (revisions.fill.tolist(), revisions.reading.tolist()) == (fills, old.air_temp.tolist())
    before = {line for line in before if "filled" not in line}
    LOG.unlink()
    log(record[50:150])
    assert "Left out" not in gapfarm(*LERP).err
    LOG.write_text(record[150:].to_csv(header=False))
    gapfarm(*LERP)
    assert before <= settled() and filled().air_temp.equals(record.air_temp)


def test_a_new_program_with_another_unit_and_damaged_lines():
    record = two_sensors(6)
    log(record[:50])
    gapfarm(*LERP)
    later = pd.DataFrame({"Battery": 12.6, "Air Temp (F)": record.air_temp * 1.8 + 32})[51:]
    with LOG.open("a") as file:
        file.write('"2024-03-03 02:\n\0\0\0' + later.to_csv())
    said = gapfarm(*LERP).err
    assert "1 line that cannot be read" in said and "begun without them: Battery" in said
    assert np.allclose(filled().air_temp[51:], record.air_temp[51:])
    assert filled().air_temp_flag.iloc[50] == "filled" and filled().rel_humidity.notna().all()


@pytest.mark.parametrize("zone", ["Europe/Berlin", None])
def test_the_hour_that_comes_twice(zone):
    record = two_sensors(2, step="30min", start="2024-10-26").tz_localize("UTC")
    local = record.tz_convert("Europe/Berlin").tz_localize(None)
    for rows in np.split(np.arange(len(record)), [47, 49, 50, 51, 52]):
        log(local.iloc[rows])
        gapfarm(*LERP, *(["--time-zone", zone] if zone else []))
    result = pd.read_csv(OUT)
    if zone:
        assert pd.to_datetime(result.timestamp, utc=True).tolist() == record.index.tolist()
    assert result.air_temp.tolist() == local.air_temp.tolist()
    assert result.timestamp.str[:19].tolist() == local.index.astype(str).tolist()


def test_a_stamp_far_ahead_or_behind_settles_nothing():
    record = two_sensors(4)
    log(record[:50])
    gapfarm(*LERP)
    for days, words in ((60, "clock leaps"), (-8000, "clock right")):
        log(record[50:51].shift(days, "D"))
        assert words in gapfarm(*LERP).err
    log(record[50:])
    gapfarm(*LERP)
    assert filled().air_temp.equals(record.air_temp)


def test_a_rain_counter_is_carried_across_runs_a_rotation_and_a_dry_month():
    record = two_sensors(75)
    rain = pd.Series(0.0, record.index)
    rain.iloc[[*range(20, 200, 7), 239, 240, 241, 1700]] = 0.4
    record["Rain (mm)"] = (500 + rain.cumsum()).round(1)
    for number, rows in enumerate(np.split(np.arange(len(record)), [240, 241, 1200, 1600, 1700])):
        if number == 1:
            LOG.unlink()
        log(record.iloc[rows])
        gapfarm(*LERP)
    assert np.allclose(filled().rain[1:], rain[1:])


@pytest.mark.parametrize("bundle", [[], ["--bundle", "b.zip"]], ids=["fitted", "bundle"])
def test_a_sensor_that_stays_dead_is_filled_from_the_others(bundle):
    truth = two_sensors(110, step="3h")
    record = truth.assign(air_temp=truth.air_temp[:200])
    library.export(truth[:200], "b.zip")
    for rows in np.split(np.arange(len(record)), [200, 800]):
        log(record.iloc[rows])
        said = gapfarm(*APPEND, *bundle)
    assert "filled throughout: air_temp" in said.err
    by_hour = truth.air_temp[:200].groupby(truth.index.hour[:200]).mean()
    error = (filled().air_temp - truth.air_temp)[800:].abs().mean()
    assert error < 0.5 * np.abs(by_hour[truth.index.hour].to_numpy() - truth.air_temp)[800:].mean()
    assert filled().air_temp_flag[200:].tolist().count("provisional") <= 8 * 8


def test_a_plain_fill_from_a_bundle_outlives_dead_sensors_here_and_next_door():
    old, new = (weather(6, start=day).eval("radiation = 20 * air_temp") for day in ("2023", "2024"))
    names = ["air_temp", "rel_humidity", "wind_speed", "wind_dir", "radiation"]
    dead = new.assign(wind_speed=np.nan, radiation=np.nan)
    for model in ("StationFill", "Lerp"):
        library.export(old, "b.zip", model, variables=names, neighbours=[old + 1])
        result = library.fill(dead, bundle="b.zip", neighbours=[new.assign(air_temp=np.nan)])
        assert set(result.radiation_flag) == set(result.wind_speed_flag) == {"filled"}
        assert result.wind_dir.tolist() == new.wind_dir.tolist()
        if model == "Lerp":
            assert np.allclose(result.radiation, old.radiation.mean(), atol=0.01)
        else:
            assert np.corrcoef(result.radiation, new.radiation)[0, 1] > 0.9


def test_growing_frames_with_a_neighbour_that_stops_and_a_gap_too_long():
    record, neighbour = weather(8), weather(8, seed=1)[:100]
    record.iloc[90:130, 0] = record.iloc[150:153, 2] = np.nan
    options = {
        "variables": ["air_temp", "wind_sin", "wind_cos"],
        "max_gap": "1d",
        "intervals": True,
    }
    for rows in (95, 125, 152, 192):
        library.fill(
            record[:rows], "EMB", output=OUT, append=True, neighbours=[neighbour[:rows]], **options
        )
    assert flags("air_temp", record[90:130]) == {"empty"}
    gap = filled()[150:153]
    assert set(gap.wind_speed_flag) == {"filled"} and (gap.wind_speed < gap.wind_speed_upper).all()


def test_a_plain_fills_output_is_continued_and_so_is_one_whose_state_is_lost():
    record = two_sensors(6)
    record.iloc[[10, 70], 0] = np.nan
    log(record[:40])
    gapfarm("fill", LOG, "-o", OUT, "--model", "Mean")
    mean = filled().air_temp.iloc[10]
    log(record[40:72])
    gapfarm(*LERP)
    before = settled()
    Path("filled.csv.state").write_bytes(b"PK")
    log(record[72:])
    gapfarm(*LERP)
    assert before <= settled() and filled().index.equals(record.index)
    assert filled().air_temp.iloc[10] == mean and flags("air_temp", record[70:71]) == {"filled"}


@pytest.mark.parametrize(
    "name",
    [
        "campbell_toa5_pasoh.dat",
        "davis_weatherlink_12h.txt",
    ],
)
def test_a_real_loggers_file_in_steps_has_the_readings_of_one_fill(shared, name):
    content = (shared / "data/loggers" / name).read_bytes().rstrip() + b"\n"
    for share in (0.6, 0.603, 0.8, 1):
        LOG.write_bytes(content[: int(share * len(content))])
        gapfarm(*LERP)
    gapfarm("fill", LOG, "-o", "whole.csv", "--model", "Lerp")
    steps, whole = (
        list(csv.DictReader(each.read_text("utf-8").splitlines()))
        for each in (OUT, Path("whole.csv"))
    )
    assert len(steps) == len(whole)
    for row, expected in zip(steps, whole, strict=True):
        if "filled" not in expected.values() and "provisional" not in row.values():
            assert row["timestamp"][:19] == expected.pop("timestamp")
            assert expected.items() <= row.items()


def test_what_cannot_be_appended_is_refused():
    log(two_sensors(2))
    OUT.write_text("my,own\n1,2\n")
    assert "not as `fill` wrote it" in refusal(*LERP) and OUT.read_text() == "my,own\n1,2\n"
    OUT.unlink()
    gapfarm(*LERP)
    assert "begun with no --intervals" in refusal(*APPEND, "--intervals")
    assert "begun with air_temp, rel_humidity" in refusal(*LERP, "--variables", "air_temp")
    assert "no time zone" in refusal(*LERP, "--time-zone", "UTC")
    assert "--plot cannot" in refusal(*LERP, "--plot")
    assert "CSV" in refusal("fill", LOG, "-o", "filled.nc", "--append")
    two_sensors(2).to_parquet("ridge.parquet")
    assert "plain text" in refusal("fill", "ridge.parquet", "-o", "other.csv", "--append")
