"""Radiation, soil and the site: how they are read, and what quality control makes of them."""

import numpy as np
import pandas as pd
import pytest

import gapfarm
from gapfarm.data.record import Record
from gapfarm.data.site import Site
from gapfarm.data.sun import Sun
from gapfarm.data.variables import STANDARD
from gapfarm.errors import InputError
from tests.core.data.tables import hourly, table, values
from tests.sunlight import above_air, sunny_station

ALPS, TROMSO = (46.8, 10.8), (69.6, 19.0)
DAYS = sunny_station(30, *ALPS)


def standard(record):
    return {name: each.source_unit for name, each in record.columns.items() if name in STANDARD}


def flagged(frame, name="shortwave", **options):
    return gapfarm.inspect(frame, **options).variables[name].flagged


def notes(frame, **options):
    return " ".join(gapfarm.inspect(frame, **options).notes)


@pytest.mark.parametrize(
    ("heading", "variable", "unit"),
    [
        ("Solar Radiation (W/m²)", "shortwave", "W/m2"),
        ("Globalstrahlung [W m-2]", "shortwave", "W/m2"),
        ("Radiación solar (kJ/m2)", "shortwave", "kJ/m2/h"),
        ("SW_IN", "shortwave", "W/m2"),
        ("GHI", "shortwave", "W/m2"),
        ("shortwave_radiation (MJ/m²/day)", "shortwave", "MJ/m2/d"),
        ("Soil Temp 10 cm (°F)", "soil_temp_10cm", "degF"),
        ("Tsoil_0.025m (C)", "soil_temp_25mm", "degC"),
        ("Bodentemperatur 2 (°C)", "soil_temp_2", "degC"),
        ("soil_temp_north", "soil_temp_north", "degC"),
        ("Soil Moisture 4in (%)", "soil_moisture_4in", "vol%"),
        ("Humedad del suelo", "soil_moisture", "vol%"),
        ("Port 1 TEROS 12 m³/m³ Water Content", "soil_moisture_1", "vol%"),
        *((name, None, None) for name in ("Net Radiation (W/m2)", "SW_OUT (W/m2)", "Rn (W/m2)")),
        *((name, None, None) for name in ("Reflected Solar (W/m2)", "LW_IN (W/m2)", "PAR (W/m2)")),
        *((name, None, None) for name in ("Solar (umol/m2/s)", "Diffuse Horiz [W/m^2]")),
        *((name, None, None) for name in ("Solar Panel (V)", "Hi Solar Rad.", "SlrW_Std")),
        *((name, None, None) for name in ("Soil Heat Flux (W/m2)", "Soil Moisture (cb)")),
        *((name, None, None) for name in ("Soil Water Potential (kPa)", "soil_temp_5cm_flag")),
    ],
)
def test_a_heading_names_its_variable_and_the_values_their_unit(read, heading, variable, unit):
    record = read(hourly(**{heading: [21.0, 23.5, 27.0, 30.5, 33.0, 31.0]}))
    assert standard(record) == ({variable: unit} if variable else {})


def test_probes_with_one_name_are_all_kept(read):
    record = read(hourly(**{"SoilT east (C)": [5, 6], "SoilT west (C)": [7, 8]}))
    assert (values(record, "soil_temp_a"), values(record, "soil_temp_b")) == ([5, 6], [7, 8])


def test_a_unit_for_the_soil_holds_at_every_depth_that_has_none_of_its_own(read):
    text = hourly(**{f"Soil Temp {depth}": [41, 50] for depth in (1, 2, 3)})
    record = read(text, units={"soil_temp": "degF", "soil_temp_3": "degC"})
    assert [values(record, name) for name in record.columns] == [[5, 10], [5, 10], [41, 50]]


def test_an_energy_is_that_of_its_own_step(read):
    fast = table("10min", **{"Solar (MJ/m2)": [0.3] * 20})
    slow = table("h", "2024-01-01 04:10", **{"Solar (MJ/m2)": [1.8] * 20})
    for record in (read(fast, slow), read(fast + slow.partition("\n")[2])):
        assert values(record, "shortwave") == [500] * 40
        assert values(Record.from_bytes(record.to_bytes()), "shortwave") == [500] * 40


@pytest.mark.parametrize(
    ("column", "why"),
    [
        (0.8 * DAYS.shortwave - 60, "net radiation"),
        (300 + DAYS.shortwave / 10, "longwave"),
        (4 * DAYS.shortwave, "more than the sun gives"),
    ],
)
def test_a_guess_that_the_values_contradict_is_left_out(column, why):
    summary = gapfarm.inspect(DAYS[["air_temp"]].assign(Radiation=column))
    assert "shortwave" not in summary.variables and why in " ".join(summary.notes)


def test_megajoules_without_a_unit_do_not_pass_for_watts():
    hours = DAYS[["shortwave"]] * 0.0036
    assert gapfarm.inspect(hours).variables["shortwave"].unit is None
    days = sunny_station(365, *ALPS, step="24h").shortwave
    found = gapfarm.read((days * 0.0864).to_frame("srad"))
    np.testing.assert_allclose(found.shortwave, days)


@pytest.mark.parametrize(
    ("name", "column", "first"),
    [
        ("campbell_toa5_pasoh.dat", "SlrW_Avg", 207.5),
        ("campbell_toa5_resaved.csv", "RadTot_KZ_Avg", 0),
        ("inmet_new.csv", "RADIACAO GLOBAL (Kj/m²)", 350 / 3.6),
        ("jena_mpi_roof.csv", "SWDR (W/m²)", 723.71),
        ("nrel_midc.txt", "Global Horiz (platform) [W/m^2]", -2.74169),
        ("weatherlink_com.csv", "Solar Rad - W/m^2", 0),
    ],
)
def test_real_loggers(shared, name, column, first):
    path = shared / "data/loggers" / name
    found = gapfarm.inspect(path).variables["shortwave"]
    assert (found.column, found.flagged) == (column, {})
    assert gapfarm.read(path).shortwave.iloc[0] == pytest.approx(first)


@pytest.mark.parametrize(
    "head",
    [
        "LATITUDE:,-15.6|LONGITUDE:,-48.13|ALTITUDE:,1143|",
        "# Location: Latitude 15.6 S  Longitude 48.13 W  Elevation 1143 m|",
        "Latitude (degrees): -15.600|Longitude (degrees): -48.130|Elevation (m): 1143|",
        "latitude,longitude,elevation,timezone|-15.6,311.87,1143.0,GMT||",
    ],
)
def test_the_site_is_read_from_above_the_header(read, head):
    text = head + hourly(air_temp=[20, 21, 22], rain=[0, 0, 1], pressure=[900, 901, 902])
    assert read(text).site == Site(-15.6, -48.13, 1143)
    assert read(text, site="-15.61,-48.1").site == Site(-15.61, -48.1, 1143)
    assert "the station is at 15.6S 48.13W" in " ".join(read(text, site=(15.6, 48.13)).notes)


def test_the_site_is_read_from_columns_unless_the_station_moves(read):
    assert read(hourly(air_temp=[1, 2], lat=[5.5, 5.5], lon=[7, 7])).site == Site(5.5, 7)
    track = np.arange(10) / 10
    assert read(hourly(air_temp=track, lat=5 + track, lon=7 + track)).site is None


@pytest.mark.parametrize("site", ["46,8,10,8", "Vent", "-111.2,32.2", "46.8", (1, 2, 9999)])
def test_what_is_no_site_is_refused(site):
    with pytest.raises(InputError, match="site"):
        gapfarm.read(DAYS, site=site)


@pytest.mark.parametrize("latitude", [-89, -35, 0, 47, 69.6])
def test_the_light_above_the_air_is_spencers(latitude):
    stamps = pd.date_range("2023-01-01", "2024-01-01", freq="37h")
    found = Sun(latitude, 43_200 - 240 * 100).above_air(stamps.as_unit("s").asi8, 3600)
    np.testing.assert_allclose(found, above_air(stamps, latitude, 100), atol=9)


def test_a_days_light_above_the_air_is_that_of_fao_56():
    """Its example 8: 32.2 MJ/m² at 20° S on 3 September, with a solar constant of 1,367."""
    stamp = np.array(["2023-09-03T12"], "datetime64[s]").astype(int)
    assert Sun(-20, 0).above_air(stamp, 86_400) * 0.0864 == pytest.approx(32.2, rel=0.02)


@pytest.mark.parametrize("site", [ALPS, None])
def test_faults_are_flagged_and_nights_below_zero_are_not(site):
    light = DAYS.shortwave.where(DAYS.shortwave > 0, -4.0)
    assert flagged(DAYS.assign(shortwave=light), site=site) == {}
    light.iloc[[36, 60, 96]] = 2500, -400, 600  # The last is at midnight.
    light.iloc[240:408] = 0
    found = flagged(DAYS.assign(shortwave=light), site=site)
    assert (found.pop("impossible"), found.pop("above_sun")) == (2, 1)
    assert found == {"no_daylight": pytest.approx(156, abs=2)}  # from a morning to an evening
    assert "wrong" not in notes(DAYS.assign(shortwave=light), site=site)


@pytest.mark.parametrize("site", [TROMSO, None])
@pytest.mark.parametrize("step", ["1h", "24h"])
def test_the_polar_night_is_no_fault_but_a_dark_week_in_june_is(site, step):
    year = sunny_station(365, *TROMSO, "2023-08-01", step)[["shortwave"]].round()
    assert flagged(year, site=site) == {} and "wrong" not in notes(year, site=site)
    year.loc["2024-06-10":"2024-06-16", "shortwave"] = 0
    assert flagged(year, site=site) == {"no_daylight": (year.index.month == 6).sum() * 7 // 30}


@pytest.mark.parametrize("site", [ALPS, None])
def test_blank_nights_are_zero_and_an_outage_is_still_one_gap(site):
    light = DAYS.shortwave.where(DAYS.shortwave > 1)
    assert gapfarm.inspect(light.to_frame(), site=site).variables["shortwave"].missing_share == 0
    light.iloc[240:408] = np.nan
    gaps = gapfarm.inspect(light.to_frame(), site=site).variables["shortwave"].gaps
    assert gaps["up to 7 d"] == 1 and sum(gaps.values()) == 1


def test_nights_on_which_the_whole_logger_was_down_are_gaps():
    """As when its battery runs flat each evening."""
    station = DAYS[["shortwave"]].assign(air_temp=10 + DAYS.shortwave / 100)
    found = gapfarm.inspect(station.where(DAYS.shortwave > 1, axis=0), site=ALPS).variables
    assert found["shortwave"].missing_share == found["air_temp"].missing_share > 0.2


def test_a_night_that_is_missing_once_is_a_gap():
    frame = DAYS.drop(columns="air_temp")
    frame.iloc[44:50, 0] = np.nan
    assert gapfarm.read(frame, site=ALPS).shortwave.isna().sum() == 6


@pytest.mark.parametrize(
    ("frame", "site", "said"),
    [
        (DAYS, (46.8, -100), r"7\.\d h earlier"),
        (DAYS.shift(freq="2h"), ALPS, r"(2\.\d|1\.9) h later"),
        (DAYS.tz_localize(None).shift(freq="7h"), ALPS, "strongest at about 18:00"),
        (sunny_station(30, *ALPS, "2023-06-01"), (-46.8, 10.8), "does not follow the sun"),
        (sunny_station(30, *ALPS, "2023-12-01"), (-46.8, 10.8), "does not follow the sun"),
        (sunny_station(200, *ALPS, step="24h"), (-46.8, 10.8), "does not follow the sun"),
    ],
)
def test_a_wrong_site_or_clock_is_noticed_and_costs_no_reading(frame, site, said):
    assert pd.Series([notes(frame, site=site)]).str.count(said).item() == 1
    assert flagged(frame, site=site) == {}


@pytest.mark.parametrize("shift", ["0min", "-30min", "-1h"])
def test_a_stamp_may_be_the_end_the_middle_or_the_start_of_its_hour(shift):
    assert notes(DAYS.shift(freq=shift), site=ALPS) == ""


def test_faults_of_the_soil_are_flagged():
    frame = DAYS.copy()
    frame.iloc[100, 2], frame.iloc[300:520, 2], frame.iloc[100:110, 3] = 55, 12.5, 0
    assert flagged(frame, "soil_temp_10cm") == {"stuck": 220, "spike": 1}
    assert flagged(frame, "soil_moisture_10cm") == {"dropout": 10}
