import zipfile
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gapfarm.data import reference_files
from gapfarm.data.grid import to_series
from gapfarm.data.read_options import ReadOptions
from gapfarm.data.reading import read_frame, read_record
from gapfarm.data.reference import reference_over, with_reference
from gapfarm.data.reference_files import read_reference
from gapfarm.errors import InputError
from tests.reanalysis import era5, true_weather

WEATHER = true_weather()
COMPARED = ["air_temp", "pressure", "wind_speed", "rain"]


def on_station(sources, station=WEATHER, time_zone="UTC"):
    """The reference on the station's rows, and the notes."""
    record = read_frame(station.drop(columns="sun"), ReadOptions(time_zone=time_zone))
    record = with_reference(record, read_reference(sources))
    series = reference_over(record.reference, to_series(record, record.step_s))
    return pd.DataFrame(series.values, series.stamps, series.variables), " ".join(record.notes)


def assert_is_the_weather(found, weather=WEATHER):
    np.testing.assert_allclose(found[COMPARED], weather[COMPARED], atol=2e-3)


def saved(tmp_path, frame, name="era5.csv"):
    frame.to_csv(tmp_path / name)
    return tmp_path / name


def netcdf(path, cubes, **dimensions):
    """Each of `cubes` has time as its first axis, and then the `dimensions`."""
    with netCDF4.Dataset(path, "w") as dataset:
        seconds = WEATHER.index.to_numpy("datetime64[s]").astype(np.int64)
        for name, values in {"valid_time": seconds, **dimensions}.items():
            dataset.createDimension(name, len(values))
            dataset.createVariable(name, np.asarray(values).dtype, name)[:] = values
        dataset["valid_time"].units = "seconds since 1970-01-01"
        dataset.createVariable("number", "i8")[:] = 0
        if "expver" not in dimensions:
            releases = np.full(len(seconds), "0001", dtype=object)
            dataset.createVariable("expver", str, "valid_time")[:] = releases
        for name, cube in cubes.items():
            axes = ("valid_time", *dimensions)
            dataset.createVariable(name, "f4", axes, fill_value=np.nan)[:] = cube
    return path


@pytest.mark.parametrize("land", [False, True])
def test_either_convention_of_era5_gives_the_weather_back(tmp_path, land):
    found, notes = on_station([saved(tmp_path, era5(WEATHER, land=land))])
    assert_is_the_weather(found)
    np.testing.assert_allclose(found.ssrd, WEATHER.sun * 3600, atol=1e-3)
    direction = np.degrees(np.arctan2(found.wind_sin, found.wind_cos)) % 360
    np.testing.assert_allclose(direction, WEATHER.wind_dir, atol=1e-6)
    assert not notes


@given(seed=st.integers(0, 99), hours_east=st.integers(-12, 12), land=st.booleans())
def test_what_accumulates_is_undone_at_any_longitude(seed, hours_east, land):
    weather = true_weather(10, seed).shift(-hours_east, freq="h")["2024-03-02 01:00":]
    table = era5(weather, land=land)
    table.index = table.index.to_numpy("datetime64[s]").astype(np.int64)
    found = reference_files.standard_columns(table, 3600)
    np.testing.assert_allclose(found.rain, weather.rain, atol=1e-3)
    np.testing.assert_allclose(found.ssrd, weather.sun * 3600, atol=1e-3)


def test_names_in_capitals_are_era5s_still():
    assert_is_the_weather(on_station([era5(WEATHER).rename(columns=str.upper)])[0])


def test_humidity_follows_from_the_dew_point():
    # Saturation is 23.39 hPa at 20 °C, and 12.28 hPa at 10 °C.
    found, _ = on_station([era5(WEATHER).assign(t2m=293.15, d2m=283.15)])
    assert found.rel_humidity.to_numpy() == pytest.approx(100 * 12.28 / 23.39, abs=0.1)


def test_years_in_separate_files_share_a_running_total(tmp_path):
    table = era5(WEATHER, land=True)
    cut = int(np.flatnonzero((WEATHER.index.hour == 0) & (WEATHER.rain > 0))[0])
    files = [saved(tmp_path, table[cut:], "b.csv"), saved(tmp_path, table[:cut], "a.csv")]
    assert_is_the_weather(on_station(files)[0])


def test_a_zipped_grid_gives_the_point_that_the_station_follows(tmp_path):
    points = [era5(true_weather(seed=1)), era5(WEATHER) * np.nan, era5(WEATHER), era5(WEATHER)]
    points[3] = (points[0] + points[2]) / 2
    with zipfile.ZipFile(tmp_path / "download.zip", "w") as archive:
        for kind, names in {
            "accum": ["tp", "ssrd"],
            "instant": ["t2m", "sp", "u10", "v10"],
        }.items():
            cubes = {n: np.column_stack([p[n] for p in points]).reshape(-1, 2, 2) for n in names}
            path = netcdf(tmp_path / f"{kind}.nc", cubes, latitude=[47, 46.75], longitude=[7, 7.25])
            archive.write(path, path.name)
    found, notes = on_station([tmp_path / "download.zip"])
    assert_is_the_weather(found)
    assert "of its 3 points, the station follows latitude 46.75, longitude 7 best" in notes


def test_the_final_and_the_preliminary_release_are_joined(tmp_path):
    final = np.arange(len(WEATHER)) < 500
    cubes = {
        name: np.column_stack([cells.where(final), cells.where(~final)])[:, :, None, None]
        for name, cells in era5(WEATHER).items()
    }
    path = netcdf(tmp_path / "era5.nc", cubes, expver=[1, 5], latitude=[47.0], longitude=[7.0])
    assert_is_the_weather(on_station([path])[0])


def test_open_meteo_keeps_its_own_offset_and_its_other_columns(tmp_path):
    table = pd.DataFrame(
        {
            "temperature_2m (°F)": WEATHER.air_temp * 1.8 + 32,
            "precipitation (mm)": WEATHER.rain,
            "surface_pressure (hPa)": WEATHER.pressure,
            "wind_speed_10m (km/h)": WEATHER.wind_speed * 3.6,
            "shortwave_radiation (W/m²)": WEATHER.sun,
        }
    ).shift(freq="330min")
    text = table.rename_axis("time").to_csv(date_format="%Y-%m-%dT%H:%M")
    head = "latitude,longitude,elevation,utc_offset_seconds,timezone,timezone_abbreviation\n"
    head += "19.0,72.9,8.0,19800,Asia/Kolkata,GMT+5:30\n\n"
    (tmp_path / "meteo.csv").write_text(head + text, encoding="utf-8")
    found, _ = on_station([tmp_path / "meteo.csv"])
    assert_is_the_weather(found)
    np.testing.assert_allclose(found["shortwave_radiation (W/m²)"], WEATHER.sun)


@pytest.mark.parametrize(("clock", "hours"), [("UTC", 0), ("LST", -5)])
def test_power_stamps_the_start_of_each_hour(tmp_path, clock, hours):
    starts = WEATHER.index + pd.Timedelta(hours=hours - 1)
    table = pd.DataFrame(
        {"YEAR": starts.year, "MO": starts.month, "DY": starts.day, "HR": starts.hour}
    ).assign(
        T2M=WEATHER.air_temp.to_numpy(),
        PS=WEATHER.pressure.to_numpy() / 10,
        WS10M=WEATHER.wind_speed.to_numpy(),
        PRECTOTCORR=WEATHER.rain.to_numpy(),
    )
    head = f"-BEGIN HEADER-\nDates (month/day/year): 03/01/2024 through 03/31/2024 in {clock}\n"
    head += "PRECTOTCORR     MERRA-2 Precipitation Corrected (mm/hour)\n-END HEADER-\n"
    (tmp_path / "power.csv").write_text(head + table.to_csv(index=False))
    assert_is_the_weather(on_station([tmp_path / "power.csv"])[0])


@pytest.mark.parametrize("hours", [-11, -3, 0, 13])
def test_an_unknown_clock_is_found_from_the_weather_and_said(hours):
    found, notes = on_station([era5(WEATHER)], WEATHER.shift(hours, freq="h"), time_zone=None)
    assert_is_the_weather(found)
    assert "time zone is unknown" in notes
    assert (f"is {abs(hours)}h {'ahead' if hours > 0 else 'behind'}" in notes) == bool(hours)


def test_a_stated_zone_is_used_unless_the_weather_contradicts_it():
    local = WEATHER.shift(-5, freq="h")
    found, notes = on_station([era5(WEATHER)], local, "America/Bogota")
    assert_is_the_weather(found)
    assert not notes
    found, notes = on_station([era5(WEATHER)], local, "UTC+05:00")
    assert_is_the_weather(found)
    assert "5h ahead of the reference's, yet the weather shows it 5h behind" in notes


def test_a_few_days_do_not_overrule_a_stated_zone():
    assert on_station([era5(WEATHER)], WEATHER[:100].shift(5, freq="h"))[1] == ""


def test_a_six_hourly_reference_shows_the_clock_too():
    notes = on_station([era5(WEATHER)[5::6]], time_zone=None)[1]
    assert "is the same as the reference's" in notes


def test_powers_netcdf_may_keep_solar_time(tmp_path):
    solar = WEATHER.shift(-4, fill_value=0)
    cubes = {"T2M": solar.air_temp, "PS": solar.pressure / 10, "WS10M": solar.wind_speed}
    path = netcdf(tmp_path / "power.nc", cubes | {"PRECTOTCORR": solar.rain})
    assert_is_the_weather(on_station([path], WEATHER[4:-4])[0], WEATHER[4:-4])


def test_a_clock_that_nothing_shows_is_asked_for():
    with pytest.raises(InputError, match=r"time zone is unknown.*time_zone="):
        on_station([era5(WEATHER)], WEATHER[:30], time_zone=None)


@pytest.mark.parametrize("time_zone", [None, "UTC"])
def test_another_year_is_refused(time_zone):
    with pytest.raises(InputError, match=r"from 2025-03-01\) does not overlap"):
        on_station([era5(WEATHER).shift(365, freq="D")], time_zone=time_zone)


def test_a_finer_station_gets_a_line_between_hours_and_each_hours_rain_shared_out():
    station = WEATHER.resample("10min").interpolate()
    found, _ = on_station([era5(WEATHER)], station)
    np.testing.assert_allclose(found.air_temp, station.air_temp, atol=1e-6)
    hourly = found.rain.resample("h", closed="right", label="right").sum()
    np.testing.assert_allclose(hourly[1:], WEATHER.rain[1:], atol=1e-6)


@pytest.mark.parametrize("stamp", ["left", "right"])
def test_a_daily_station_gets_its_own_days(stamp):
    weather = true_weather(90)
    days = weather.resample("D", closed="right", label=stamp)
    station = days.mean().assign(rain=days.rain.sum())
    assert_is_the_weather(on_station([era5(weather)], station, time_zone=None)[0], station)


def test_a_daily_reference_covers_the_day_of_its_date():
    days = WEATHER.rain.resample("D", closed="right").sum()
    found, _ = on_station([days.to_frame()])
    np.testing.assert_allclose(found.rain.resample("D", closed="right").sum(), days, atol=1e-6)


def test_the_shared_sample_is_read_as_it_is(shared):
    folder = shared / "data" / "reanalysis"
    record = read_record([folder / "plaffeien.csv"])
    aligned = with_reference(record, read_reference([folder / "era5.csv"])).reference
    assert aligned.alignment.shift_s == 0
    table = pd.read_csv(folder / "era5.csv", index_col="time", parse_dates=True)
    rain = aligned.series.select(["rain"]).values
    assert np.nansum(rain) == pytest.approx(1000 * table.tp.at_time("00:00")[1:].sum(), rel=0.01)


DOWNLOADS = Path(__file__).with_name("downloads")


def downloaded(*paths):
    """The reference on the station's rows, and the weather from which both were made."""
    station = pd.read_csv(DOWNLOADS / "station.csv", index_col=0, parse_dates=True)
    return on_station(list(paths), station.assign(sun=0))[0], true_weather(20)


@pytest.mark.parametrize(
    ("name", "others"),
    [
        ("era5-plain", ["ssrd"]),
        ("era5-with-avg", ["avg_sdswrf", "ssrd"]),
        ("era5-accum-without-tp", ["e", "ssr"]),
        ("land-series-plain", []),
        ("land-series-with-soil", ["swvl1"]),
    ],
)
def test_the_members_of_a_download_are_one_product_zipped_or_not(name, others, tmp_path):
    zipfile.ZipFile(DOWNLOADS / f"{name}.zip").extractall(tmp_path)
    for paths in ([DOWNLOADS / f"{name}.zip"], sorted(tmp_path.iterdir())):
        found, truth = downloaded(*paths)
        assert [each for each in found if each not in truth] == others
        assert found[others].notna().all(axis=None)
        np.testing.assert_allclose(found.air_temp, truth.air_temp, atol=0.01)


def test_a_mean_rate_belongs_to_the_hour_before_its_stamp():
    station = WEATHER.resample("30min").interpolate()
    found, _ = on_station([era5(WEATHER).assign(avg_sdswrf=np.arange(len(WEATHER)))], station)
    assert found.avg_sdswrf.iloc[2:4].tolist() == [1.25, 1.75]


@pytest.mark.parametrize("place", [{}, {"latitude": 50, "longitude": 8}])
def test_a_table_of_another_place_or_source_is_no_part_of_era5(place):
    other = WEATHER[["sun"]].assign(**place)
    with pytest.raises(InputError, match="a reference is one product"):
        read_reference([era5(WEATHER).assign(**dict.fromkeys(place, 7)), other])


def by_day(rain):
    """The total of each day, under the midnight that ends it."""
    return rain.groupby(rain.index.ceil("D")).sum()


def test_era5_lands_midnight_holds_the_rain_of_the_day_before():
    found, truth = downloaded(DOWNLOADS / "land-00utc.csv")
    assert by_day(found.rain)["2024-03-02"] == pytest.approx(3.68)
    np.testing.assert_allclose(by_day(found.rain), by_day(truth.rain), atol=1e-6)
    midnights = truth.index.hour == 0
    np.testing.assert_allclose(found.air_temp[midnights], truth.air_temp[midnights], atol=1e-6)


@pytest.mark.parametrize("step", ["h", "D"])
@pytest.mark.parametrize(("kind", "days"), [("midnights", 6), ("midnights", 30), ("dates", 30)])
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_weather_tells_midnights_from_daily_statistics(step, kind, days, seed):
    weather = true_weather(days, seed)
    dated = weather.resample("D", closed="right", label="left")
    dated = dated.mean().assign(rain=dated.rain.sum())
    table = era5(weather, land=True).at_time("00:00") if kind == "midnights" else era5(dated)
    found, notes = on_station([table], weather if step == "h" else dated)
    rain = by_day(found.rain) if step == "h" else found.rain
    np.testing.assert_allclose(rain, dated.rain, atol=1e-3)
    assert ("one hour of each day" in notes) == (kind == "midnights")
