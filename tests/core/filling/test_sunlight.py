"""Fills of shortwave and soil, alone and with each other feature."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gapfarm
from gapfarm.data.loading import Loader, Station
from gapfarm.data.reading import read_frame
from tests.sunlight import above_air, sunny_station

ALPS = (46.8, 10.8)
TRUTH = sunny_station(30, *ALPS)
OUTAGE = (TRUTH.index >= "2023-03-12") & (TRUTH.index < "2023-03-19")
GAPPY = TRUTH.mask(np.broadcast_to(OUTAGE[:, None], TRUTH.shape))
LIGHT = GAPPY[["air_temp", "shortwave"]]
TOP = above_air(TRUTH.index, *ALPS)


def assert_under_the_sun(values, top, slack=0.0):
    """The two formulas for the sun differ by a few W/m², and by a minute at dawn."""
    values = np.asarray(values, float)
    assert (values >= 0).all() and (values[top == 0] <= slack + 0.1).all()
    assert (values <= top + 9 + 5 * slack).all()
    assert (values[top > 400] > 0).mean() > 0.5


@pytest.mark.parametrize(("site", "slack"), [(ALPS, 0), (None, 3), ((46.8, -100), 3)])
@pytest.mark.parametrize("model", ["StationFill", "Mean", "Lerp"])
def test_no_fill_bound_or_draw_is_lit_by_night(model, site, slack):
    frame = LIGHT.assign(shortwave=TRUTH.shortwave.mask(np.roll(OUTAGE, 12)))  # from noon to noon
    rows = frame.shortwave.isna().to_numpy()
    filled = gapfarm.fill(frame, model, site=site, intervals=model == "StationFill")
    for name in filled.columns.intersection(["shortwave", "shortwave_lower", "shortwave_upper"]):
        assert_under_the_sun(filled[name][rows], TOP[rows], slack)
    for _, drawn in gapfarm.draws(frame, 3, model, site=site).groupby("draw"):
        assert_under_the_sun(drawn.shortwave[rows], TOP[rows], slack)


def test_soil_is_filled_by_default_and_a_week_of_light_keeps_its_total():
    frame = GAPPY.assign(air_temp=TRUTH.air_temp)
    filled = gapfarm.fill(frame).set_index("timestamp")[OUTAGE]
    np.testing.assert_allclose(filled[list(TRUTH)].mean(), TRUTH[OUTAGE].mean(), rtol=0.1)


@pytest.mark.parametrize("site", [ALPS, None])
def test_a_summer_that_was_never_seen_gets_a_summers_light(site):
    truth = sunny_station(240, *ALPS, "2022-11-15", "3h")[["shortwave"]]
    summer = truth.index >= "2023-04-15"
    filled = gapfarm.fill(truth.mask(summer[:, None]), site=site)
    assert filled.shortwave[summer].sum() == pytest.approx(truth[summer].sum().item(), rel=0.1)


def test_a_neighbours_clouds_are_followed():
    other = TRUTH[["shortwave"]] * np.random.default_rng(0).normal(0.9, 0.03, (len(TRUTH), 1))
    alone, helped = (
        (gapfarm.fill(GAPPY[["shortwave"]], **options).shortwave.to_numpy() - TRUTH.shortwave).abs()
        for options in ({}, {"neighbours": [other]})
    )
    assert helped.sum() < alone.sum() / 3


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".nc"])
def test_an_output_keeps_its_site_and_the_light_of_its_readings(tmp_path, suffix):
    kilojoules = (LIGHT.shortwave * 3.6).where(TOP > 5).to_frame("Global radiation (kJ/m2)")
    output = tmp_path / f"out{suffix}"
    filled = gapfarm.fill(kilojoules, "Lerp", output=output, site=(46.8, 10.8, 2659))
    assert set(filled.shortwave_unit) == {"kJ/m2/h"}
    assert gapfarm.inspect(output).site == "46.8N 10.8E 2659m"
    again = gapfarm.read(output).shortwave
    np.testing.assert_allclose(again[TOP > 50], LIGHT.shortwave[TOP > 50], atol=1e-6)
    assert (again[(TOP <= 5) & ~OUTAGE] == 0).all()


def test_rows_of_a_faster_stretch_are_dark_until_the_sun_is_up():
    hourly, fast = LIGHT[:"2023-03-11"], sunny_station(2, *ALPS, "2023-03-11 23:10", "10min")
    frame = pd.concat([hourly, fast[["air_temp"]]])
    filled = gapfarm.fill(frame, "TimeOfDayMean", site=ALPS).shortwave[len(hourly) :]
    assert_under_the_sun(filled, above_air(fast.index, *ALPS, "10min"), slack=1)


def test_a_dead_sensor_follows_the_sun_that_its_bundle_has_seen(tmp_path):
    gapfarm.export(TRUTH[["air_temp", "shortwave"]], tmp_path / "b.gapfarm", "Mean")
    later = sunny_station(3, *ALPS, "2023-03-31")[["air_temp"]].assign(shortwave=np.nan)
    filled = gapfarm.fill(later, bundle=tmp_path / "b.gapfarm")
    assert_under_the_sun(filled.shortwave, above_air(later.index, *ALPS), slack=3)


def test_a_column_that_is_asked_for_by_its_heading_stays_the_files_own(tmp_path):
    frame = LIGHT.rename(columns={"shortwave": "Solar (kJ/m2)"})
    options = {"variables": ["air_temp", "Solar (kJ/m2)"]}
    gapfarm.export(frame, tmp_path / "b.gapfarm", "TimeOfDayMean", **options)
    for filled in (
        gapfarm.fill(frame, "TimeOfDayMean", **options),
        gapfarm.fill(frame, bundle=tmp_path / "b.gapfarm"),
    ):
        assert [name for name in filled if "olar" in name or "short" in name] == [
            "Solar (kJ/m2)",
            "Solar (kJ/m2)_flag",
        ]
        assert filled["Solar (kJ/m2)"].notna().all()


def test_a_growing_file_ends_with_dark_nights_and_its_readings(tmp_path):
    logged = (LIGHT.shortwave * 3.6).where(TOP > 5).round(1).to_frame("Solar (kJ/m2)")
    logged = logged.assign(air_temp=TRUTH.air_temp)
    for rows in (100, 130, 300, 500):
        logged[:rows].to_csv(tmp_path / "in.csv")
        gapfarm.fill(tmp_path / "in.csv", "Mean", output=tmp_path / "out.csv", append=True)
    light, outage = pd.read_csv(tmp_path / "out.csv").shortwave / 3.6, OUTAGE[:500]
    np.testing.assert_allclose(light[~outage], TRUTH.shortwave[:500][~outage], atol=4)
    assert_under_the_sun(light[outage], TOP[:500][outage], slack=3)


def test_a_station_that_was_stored_with_plain_numbers_gets_their_units():
    record = read_frame(TRUTH.assign(soil_moisture_10cm=100 * TRUTH.soil_moisture_10cm))
    plain = {
        name: replace(column, source_unit=None, conversion=None)
        for name, column in record.columns.items()
        if name != "air_temp"
    }
    found = gapfarm.read(replace(record, columns=record.columns | plain, notes=()))
    np.testing.assert_allclose(found.to_numpy(float), TRUTH)


def test_a_stored_station_keeps_its_site_or_takes_one():
    stored = Loader.of(Station(LIGHT), site=ALPS).read()["station"]
    assert gapfarm.inspect(stored.from_bytes(stored.to_bytes())).site == "46.8N 10.8E"
    assert gapfarm.inspect(read_frame(LIGHT), site=ALPS).site == "46.8N 10.8E"
