"""Each fault is put into made-up weather, and so is each real extreme that resembles it."""

import numpy as np
import pandas as pd
import pytest

from gapfarm.data.grid import to_series
from gapfarm.data.quality.checks import QualityOptions, check_stations
from gapfarm.data.reading import read_frame, read_record
from gapfarm.data.record import Flag, Record
from tests.commands import weather
from tests.core.data.tables import HARD_FILES

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def station(days=90, step="1h", seed=0, front=0):
    """Stations with one `front` share their weather, and each sees most of the showers."""
    frame = weather(days, step, seed, front=front)
    if step == "1D":
        frame = weather(days, "1h", seed, front=front).resample(step).mean()
    own, shared = np.random.default_rng(100 + seed), np.random.default_rng(front)
    showers = shared.exponential(3, len(frame)) * (shared.random(len(frame)) < 0.04)
    frame["air_temp_max"] = frame.air_temp + own.uniform(0, 0.8, len(frame))
    frame["air_temp_min"] = frame.air_temp - own.uniform(0, 0.8, len(frame))
    frame["dew_point"] = frame.air_temp - (100 - frame.rel_humidity) / 5
    frame["wind_gust"] = frame.wind_speed * own.uniform(1.3, 1.8, len(frame))
    frame["pressure"] = 1013 - 2 * frame.wind_speed + own.normal(0, 0.1, len(frame))
    frame["rain"] = showers * own.uniform(0.3, 2, len(frame)) * (own.random(len(frame)) < 0.8)
    return frame.round(1)


def plain(**keywords):
    return station(**keywords).drop(columns=["air_temp_max", "air_temp_min", "dew_point"])


def flagged(frame, *neighbours, **options):
    """The rows of the first station that carry each flag, by variable and reason."""
    records = {str(index): read_frame(each) for index, each in enumerate([frame, *neighbours])}
    return flags_of(check_stations(records, QualityOptions(**options))["0"])


def flags_of(record):
    return {
        (name, Flag(flag).reason): np.flatnonzero(column.flags == flag).tolist()
        for name, column in record.columns.items()
        for flag in np.unique(column.flags[column.flags > Flag.MISSING])
    }


def add(frame, rows, **changes):
    for name, change in changes.items():
        frame.iloc[rows, frame.columns.get_loc(name)] += change
    return frame


def put(frame, rows, **values):
    for name, value in values.items():
        frame.iloc[rows, frame.columns.get_loc(name)] = value
    return frame


def days(first, stop):
    return list(range(24 * first, 24 * stop))


STEPS = [(2, "1min"), (10, "10min"), (90, "1h"), (90, "3h"), (400, "1D")]


@pytest.mark.parametrize(("length", "step"), STEPS)
@pytest.mark.parametrize("decimals", [0, 1])
def test_sound_weather_is_left_alone_at_any_step_and_resolution(length, step, decimals):
    frames = [station(length, step, seed).round(decimals) for seed in range(3)]
    assert flagged(frames[0]) == flagged(*frames) == {}


@pytest.mark.parametrize(("length", "step"), STEPS)
def test_spikes_are_rejected_at_any_step(length, step):
    frame = add(plain(days=length, step=step), [100], air_temp=38.6)
    assert flagged(add(frame, [200, 201], pressure=-110)) == {
        ("air_temp", "spike"): [100],
        ("pressure", "spike"): [200, 201],
    }


def test_a_spike_is_found_in_a_handful_of_readings_and_in_an_unknown_unit():
    stamps = pd.date_range("2024-03-01", periods=9, freq="h")
    values = [9.0, 9.1, 9.3, 9.4, 48.0, 9.6, 9.5, 9.9, 10.2]
    for name in ("air_temp", "Temp Out"):
        assert flagged(pd.DataFrame({name: values}, stamps)) == {("air_temp", "spike"): [4]}


def test_a_spike_is_found_at_either_end_and_beside_a_gap():
    frame = put(plain(), range(501, 560), air_temp=np.nan)
    rows = [0, 500, len(frame) - 1]
    assert flagged(add(frame, rows, air_temp=-35)) == {("air_temp", "spike"): rows}


def test_the_sound_reading_between_two_spikes_is_kept():
    assert flagged(add(plain(), [300, 302], air_temp=20)) == {("air_temp", "spike"): [300, 302]}


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("air_temp", 4),
        ("air_temp", -4),
        ("air_temp_max", -4),
        ("air_temp_min", 4),
        ("dew_point", 15),
        ("wind_speed", 12),
    ],
)
@pytest.mark.parametrize("rows", [[700], days(30, 33)], ids=["once", "for days"])
def test_a_contradiction_is_blamed_on_the_column_that_is_wrong(name, change, rows):
    found = flagged(add(station(), rows, **{name: change}), skip_checks="spike")
    assert found == {(name, "contradiction"): rows}


def test_the_gust_is_blamed_when_it_is_lost_in_a_strong_wind():
    frame = put(station(), [700], wind_speed=9, wind_gust=0.1)
    assert flagged(frame) == {("wind_gust", "contradiction"): [700]}


def test_a_temperature_that_sinks_below_the_dew_point_is_blamed_with_no_third_column():
    frame = station()[["air_temp", "dew_point"]]
    rows = list(range(700, 710))
    assert flagged(add(frame, rows, air_temp=-16)) == {("air_temp", "contradiction"): rows}


def test_swapped_columns_get_a_note_and_keep_their_readings():
    frame = station()[["wind_speed", "wind_gust"]].set_axis(["wind_gust", "wind_speed"], axis=1)
    (record,) = check_stations({"hill": read_frame(frame)}).values()
    assert flags_of(record) == {}
    assert "wind_speed exceeds wind_gust in most rows" in record.notes[0]


@pytest.mark.parametrize(
    ("name", "held", "stuck"),
    [
        ("air_temp", 12.3, True),
        ("air_temp", 0.0, True),
        ("air_temp", -0.1, False),
        ("rel_humidity", 100, False),
        ("wind_speed", 0, False),
        ("rain", 0, False),
    ],
)
def test_a_stuck_sensor_is_flagged_but_ice_fog_calm_and_drought_are_not(name, held, stuck):
    moving = list(5 + np.arange(10) / 10)
    stamps = pd.date_range("2024-03-01", periods=50, freq="h")
    found = flagged(pd.DataFrame({name: moving + [held] * 30 + moving}, stamps))
    assert found == ({(name, "stuck"): list(range(10, 40))} if stuck else {})


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("change", [8, -5])
def test_an_offset_is_suspect_at_the_station_that_has_it_and_no_other(count, change):
    faulty = add(plain(), days(30, 50), air_temp=change)
    others = [add(plain(seed=seed), slice(None), air_temp=-6) for seed in range(1, count + 1)]
    assert flagged(faulty, *others) == {("air_temp", "offset"): days(30, 50)}
    assert flagged(*others, faulty) == {}


def test_an_offset_is_found_from_neighbours_of_another_step_and_time_zone():
    faulty = add(plain(), days(30, 50), air_temp=8).tz_localize("UTC")
    zone = "Etc/GMT-9"
    others = [plain(step="10min", seed=s).tz_localize("UTC").tz_convert(zone) for s in (1, 2)]
    assert flagged(faulty, *others) == {("air_temp", "offset"): days(30, 50)}


def test_an_offset_is_found_in_daily_means():
    frames = [plain(days=200, step="1D", seed=seed) for seed in range(3)]
    add(frames[0], range(60, 80), air_temp=8)
    assert flagged(*frames) == {("air_temp", "offset"): list(range(60, 80))}


def test_a_drift_is_suspect_from_before_it_reaches_two_degrees():
    frame = add(plain(days=150), days(60, 120), air_temp=np.linspace(0, 6, 24 * 60))
    found = flagged(frame, plain(days=150, seed=1), plain(days=150, seed=2))
    assert set(days(80, 120)) <= set(found.pop(("air_temp", "offset"))) <= set(days(60, 120))
    assert found == {}


def test_an_offset_that_the_stations_own_maximum_proves_is_rejected():
    frame = add(station(), days(30, 50), air_temp=8)
    found = flagged(frame, station(seed=1), station(seed=2))
    assert found == {("air_temp", "contradiction"): days(30, 50)}


def test_a_coast_and_a_plain_may_part_with_the_seasons_and_an_offset_still_shows():
    frames = [plain(days=730, seed=seed)[["air_temp"]] for seed in range(3)]
    add(frames[0], slice(None), air_temp=6 * np.sin(2 * np.pi * np.arange(730 * 24) / 8766))
    assert flagged(*frames) == {}
    add(frames[0], days(260, 280), air_temp=8)
    assert flagged(*frames) == {("air_temp", "offset"): days(260, 280)}


def test_stations_with_other_weather_have_no_say():
    frame = put(station(days=365), days(100, 250), rain=0)
    assert flagged(frame, *(station(365, seed=n, front=n) for n in (1, 2, 3))) == {}


@pytest.mark.parametrize(
    ("name", "change", "rows"),
    [
        ("air_temp", 8, days(30, 50)),
        ("air_temp", -12, days(70, 90)),
        ("air_temp", 12, days(0, 15)),
        ("pressure", 25, days(55, 90)),
        ("pressure", -110, list(range(700, 712))),
    ],
)
def test_a_step_is_suspect_without_any_neighbour(name, change, rows):
    assert flagged(add(plain(), rows, **{name: change})) == {(name, "step"): rows}


def test_a_step_takes_along_the_extremes_whose_own_jump_is_spread_over_two_readings():
    rows = days(30, 50)
    frame = add(station().drop(columns="dew_point"), rows, air_temp=9, air_temp_max=9)
    add(frame, [rows[0] - 1, rows[-1] + 1], air_temp_max=4.5)
    assert flagged(frame) == {("air_temp", "step"): rows, ("air_temp_max", "step"): rows}


def test_a_dead_anemometer_is_suspect_sooner_where_something_else_measured_wind():
    def dead(length):
        return put(station(), days(30, 30 + length), wind_speed=0, wind_gust=0)

    def both(length):
        return {(n, "dead_anemometer"): days(30, 30 + length) for n in ("wind_speed", "wind_gust")}

    assert flagged(dead(12)) == both(12)
    assert flagged(dead(3)) == {}
    assert flagged(dead(3), station(seed=1)) == both(3)
    gusty = put(station(), days(30, 33), wind_speed=0.2)
    assert flagged(gusty) == {("wind_speed", "dead_anemometer"): days(30, 33)}


@pytest.mark.parametrize("count", [1, 3])
def test_a_blocked_gauge_is_suspect_even_if_it_trickles(count):
    frame = put(put(station(days=180), days(60, 90), rain=0), [24 * 70, 24 * 80], rain=0.2)
    found = flagged(frame, *(station(180, seed=seed) for seed in range(1, count + 1)))
    assert set(days(61, 89)) <= set(found.pop(("rain", "blocked_gauge"))) <= set(days(56, 94))
    assert found == {}


@pytest.mark.parametrize(("step", "length"), [("1min", 3), ("10min", 20), ("1h", 90)])
@pytest.mark.parametrize("lasts", [1, 2, 12])
def test_a_gust_front_survives(step, length, lasts):
    frame, fading = plain(days=length, step=step), np.linspace(1, 0.7, lasts)
    changes = {"air_temp": -11, "rel_humidity": 25, "wind_speed": 20, "wind_gust": 32}
    changes |= {"pressure": 4, "rain": 10}
    add(frame, range(1000, 1000 + lasts), **{n: size * fading for n, size in changes.items()})
    assert flagged(frame.assign(rel_humidity=frame.rel_humidity.clip(upper=100))) == {}


@pytest.mark.parametrize("hours", [2, 18, 24 * 6])
def test_a_foehn_survives_though_the_neighbours_stay_cold(hours):
    frame = add(plain(), range(700, 700 + hours), air_temp=15, wind_speed=9, wind_gust=16)
    put(frame, range(700, 700 + hours), rel_humidity=np.resize([22, 25, 19], hours))
    assert flagged(frame) == flagged(frame, plain(seed=1), plain(seed=2)) == {}


@pytest.mark.parametrize(("warmer", "moister"), [(10, -25), (-9, 20)], ids=["foehn", "cold pool"])
def test_the_dew_point_survives_with_the_rest_of_a_valleys_own_weather(warmer, moister):
    frames = [station(seed=seed)[["air_temp", "rel_humidity", "dew_point"]] for seed in range(3)]
    add(frames[0], days(30, 36), dew_point=-9)
    assert flagged(*frames) == {("dew_point", "offset"): days(30, 36)}
    add(frames[0], days(30, 36), air_temp=warmer, rel_humidity=moister)
    frames[0] = frames[0].assign(rel_humidity=frames[0].rel_humidity.clip(upper=100))
    assert flagged(*frames) == {}


def test_a_front_between_two_synoptic_readings_is_no_step():
    frame = pd.DataFrame(index=plain(step="3h").index).assign(pressure=np.sin(np.arange(720) / 9))
    assert flagged(add(frame + 1005, range(500, 650), pressure=8.5)) == {}


@pytest.mark.parametrize("hours", [2, 3])
def test_a_short_foehn_or_squall_that_only_one_sensor_saw_survives(hours):
    rows = list(range(700, 700 + hours))
    assert flagged(add(plain()[["air_temp"]], rows, air_temp=15)) == {}
    assert flagged(add(plain()[["wind_speed"]], rows, wind_speed=22)) == {}
    assert flagged(add(plain()[["air_temp"]], rows, air_temp=35)) == {("air_temp", "spike"): rows}


def test_a_cold_front_that_only_a_thermometer_saw_survives():
    assert flagged(add(plain()[["air_temp"]], days(60, 90), air_temp=-13)) == {}


def test_the_eye_of_a_hurricane_survives():
    fall = [-2, -4, -7, -11, -17, -26, -41, -68, -43, -27, -18, -11, -7, -4, -2]
    assert flagged(add(plain()[["pressure"]], range(700, 715), pressure=fall)) == {}


@pytest.mark.parametrize(("depth", "radius_h"), [(60, 2), (90, 1), (80, 0.5), (40, 0.7)])
@pytest.mark.parametrize("late_h", [0.01, 0.25, 0.5, 0.75])
def test_a_cyclone_survives_wherever_its_eye_falls_between_two_readings(depth, radius_h, late_h):
    distance = np.abs(np.arange(-36, 36) + late_h) / radius_h
    fall = depth * (1 - np.exp(-(distance**-1.6)))  # Holland's profile
    frame = pd.DataFrame(index=plain().index).assign(pressure=1010 + np.sin(np.arange(2160) / 2))
    assert flagged(add(frame, range(700, 772), pressure=-fall)) == {}
    assert flagged(add(frame, [715], pressure=-110)) == {("pressure", "spike"): [715]}


def test_a_gale_bears_out_a_cyclone_that_one_synoptic_reading_caught():
    frame = add(plain(step="3h")[["pressure", "wind_speed"]], [300], pressure=-60)
    assert flagged(frame) == {("pressure", "spike"): [300]}
    put(frame, range(298, 303), wind_speed=[15, 27, 9, 29, 16])
    assert flagged(frame) == {}
    assert flagged(add(frame, [300], pressure=-100)) == {("pressure", "spike"): [300]}


def test_the_hourly_minimum_follows_a_short_foehn_an_hour_late():
    frame = add(station(), range(700, 703), air_temp=15, wind_speed=9, wind_gust=16)
    add(put(frame, range(700, 703), rel_humidity=22), range(700, 704), air_temp_max=15)
    assert flagged(add(frame, [701, 702], air_temp_min=15)) == {}


def test_a_spike_in_all_three_temperatures_is_rejected_in_all():
    names = ["air_temp", "air_temp_max", "air_temp_min"]
    frame = add(station(), [700], **dict.fromkeys(names, 25))
    assert flagged(frame) == {(name, "spike"): [700] for name in names}


def test_pressure_in_steps_of_ten_hectopascals_is_neither_stuck_nor_spiking():
    frame = add(station(365)[["pressure"]], slice(None), pressure=4)
    put(frame, days(100, 200), pressure=1010)
    assert flagged(frame.round(-1)) == {}


def test_a_thermometer_in_whole_degrees_may_rest_for_a_day_at_sea():
    frame = (plain(days=200, step="10min")[["air_temp"]].rolling(288).mean() / 3).round().dropna()
    assert flagged(frame) == {}


def test_a_cloudburst_survives_and_does_not_fault_the_dry_gauges_around_it():
    wet, dry = put(station(), [700, 701], rain=[140, 95]), station(seed=1)
    assert flagged(wet, dry) == flagged(dry, wet) == {}


def test_a_calm_week_in_a_valley_survives_though_the_ridge_is_windy():
    valley, ridge = plain(), plain(seed=1)
    light_air = np.random.default_rng(0).choice([0, 0, 0, 0.2, 0.4], 24 * 7)
    assert flagged(put(valley.copy(), days(30, 37), wind_speed=light_air), ridge) == {}
    valley.loc[valley.index.hour < 12, ["wind_speed", "wind_gust"]] = 0
    put(valley, days(30, 37), wind_speed=0, wind_gust=0)
    assert flagged(valley) == flagged(valley, ridge) == {}


def test_a_calm_that_the_neighbours_share_survives():
    frames = [put(plain(seed=seed), days(30, 42), wind_speed=0, wind_gust=0) for seed in range(2)]
    assert flagged(*frames) == {}


def test_a_dry_season_survives_though_a_few_showers_reach_the_neighbours():
    frames = [put(station(365, seed=seed), days(100, 250), rain=0) for seed in range(3)]
    put(frames[1], [24 * 130, 24 * 170, 24 * 200], rain=12)
    put(frames[2], [24 * 150, 24 * 220], rain=6)
    assert flagged(frames[0]) == flagged(*frames) == {}


def test_any_check_can_be_turned_off_and_a_second_run_starts_afresh():
    frame = put(add(plain(), [100], air_temp=25), [300], wind_gust=468)
    spike, impossible = {("air_temp", "spike"): [100]}, {("wind_gust", "impossible"): [300]}
    assert flagged(frame, skip_checks="Spike") == impossible
    assert flagged(frame, skip_checks="impossible") == spike | {("wind_gust", "spike"): [300]}
    checked = check_stations({"hill": read_frame(frame)})
    assert flags_of(check_stations(checked)["hill"]) == spike | impossible
    assert flags_of(check_stations(checked, QualityOptions(skip_checks="all"))["hill"]) == {}
    with pytest.raises(ValueError, match='no check "spikes"; did you mean "spike"'):
        QualityOptions(skip_checks="spikes")


def test_suspect_readings_stay_in_the_record_and_out_of_the_series():
    frame = add(plain(), days(30, 50), air_temp=8)
    stored = check_stations({"hill": read_frame(frame)})["hill"].to_bytes()
    record = Record.from_bytes(stored)
    air = record.columns["air_temp"]
    assert np.flatnonzero(air.suspect).tolist() == days(30, 50) and not air.rejected.any()
    assert air.raw.tolist() == frame.air_temp.tolist()
    gaps = np.isnan(to_series(record, 3600).select(["air_temp"]).values)
    assert np.flatnonzero(gaps).tolist() == days(30, 50)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_ragged_records_never_fail_and_only_readings_are_flagged(seed):
    random = np.random.default_rng(seed)
    records = {}
    for name in range(3):
        step = str(random.choice(["10min", "1h", "1h", "6h", "1D", "7D"]))
        frame = station(int(random.choice([21, 40])), step, name).iloc[random.integers(2) :]
        frame = frame.iloc[: random.choice([2, 3, 5, 30, 10_000, 10_000, 10_000])]
        for column in frame:
            rows = slice(*np.sort(random.integers(0, len(frame) + 1, 2)))
            values = frame[column].iloc[rows].to_numpy()
            put(frame, rows, **{column: random.choice([np.nan, 0, 1, 1]) * values})
            add(frame, rows, **{column: random.choice([0, 0, 9, 30])})
        records[str(name)] = read_frame(frame.mask(random.random(frame.shape) < 0.1).assign(x=1))
    for name, record in check_stations(records).items():
        for variable, column in record.columns.items():
            before = records[name].columns[variable]
            assert ((column.flags == Flag.MISSING) == (before.flags == Flag.MISSING)).all()


def test_the_real_stations_are_all_but_untouched(shared):
    groups = [[path] for path in (shared / "data" / "stations").glob("*.csv")]
    groups += [list(folder.glob("*.csv")) for folder in (shared / "data" / "networks").iterdir()]
    for paths in groups:
        records = {path.stem: read_record([path]) for path in paths}
        for name, record in check_stations(records).items():
            flags = np.concatenate([column.flags for column in record.columns.values()])
            assert (flags > Flag.MISSING).sum() < 0.003 * (flags == Flag.OBSERVED).sum(), name


@pytest.mark.parametrize(("step", "length", "rows"), [("10min", 10, 200), ("1h", 90, 30)])
def test_one_amount_of_rain_for_over_a_day_is_stuck_but_not_for_hours(step, length, rows):
    frame = put(plain(days=length, step=step), slice(100, 100 + rows), rain=0.2)
    assert flagged(put(frame, slice(500, 500 + rows // 3), rain=0.2)) == {
        ("rain", "stuck"): list(range(100, 100 + rows))
    }


def test_a_daily_amount_is_stuck_after_five_days_unless_it_is_dew():
    frame = put(plain(days=400, step="1D"), slice(100, 106), rain=2.4)
    frame = put(put(frame, slice(200, 204), rain=2.4), slice(300, 310), rain=0.2)
    assert flagged(frame) == {("rain", "stuck"): list(range(100, 106))}


def test_a_dead_probes_zeros_are_rejected_and_the_wind_and_rain_only_if_all_is_zero():
    frame = plain()[["air_temp", "rel_humidity", "wind_speed", "rain", "pressure"]]
    frame["air_temp"] -= 15
    probe, logger = list(range(100, 108)), list(range(300, 306))
    put(frame, probe + logger, air_temp=0, rel_humidity=0, wind_speed=0, rain=0)
    assert flagged(put(frame, logger, pressure=0)) == {
        ("air_temp", "dropout"): probe + logger,
        ("rel_humidity", "dropout"): probe + logger,
        ("wind_speed", "dropout"): logger,
        ("rain", "dropout"): logger,
        ("pressure", "impossible"): logger,
    }


def test_a_zero_that_the_weather_reaches_by_degrees_is_a_reading():
    frame = plain()[["air_temp", "rel_humidity"]]
    frame["rel_humidity"] = (frame.rel_humidity / 5 - 10).round().clip(0)
    frame["air_temp"] = (frame.air_temp - 15).round()
    assert (frame == 0).any().all() and not any("dropout" in key for key in flagged(frame))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("rain_stuck.csv", {("rain", "stuck"): 144}),
        ("zero_dropouts.csv", {("air_temp", "dropout"): 20, ("rel_humidity", "dropout"): 20}),
    ],
)
def test_hard_files(name, expected):
    found = flags_of(check_stations({"": read_record([HARD_FILES / name])})[""])
    assert {key: len(rows) for key, rows in found.items()} == expected
