"""Indices, draws, and the period that a fill writes."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import gapfarm
from gapfarm.data.units import UNITS
from gapfarm.errors import InputError
from gapfarm.filling.indices import KINDS, IndexKind
from gapfarm_orchestrator.api.summaries import in_brief
from tests.commands import gapfarm as command
from tests.commands import refusal, weather

QUICK = {"model": "TimeOfDayMean", "skip_checks": "all"}
QUICKLY = ("--model", "TimeOfDayMean", "--skip-checks", "all")


def summary(frame, *index, **options):
    return gapfarm.summarise(frame, index=index, **QUICK | options).set_index("period")


def daily(start="2023-01-01", days=31, **columns):
    return pd.DataFrame(columns, pd.date_range(start, periods=days))


def decades(years):
    """Daily weather whose winters vary twice as much as its summers, and the chance of frost."""
    rng, days = np.random.default_rng(0), pd.date_range("1991-01-01", f"{1990 + years}-12-31")
    winter = np.cos(2 * np.pi * days.day_of_year.to_numpy() / 365.25)
    spells = np.convolve(rng.normal(size=len(days)), 0.7 * 0.7 ** np.arange(20), "same")
    lowest = 8 - 6 * winter + (3 + winter) * spells
    highest = lowest + rng.uniform(5, 11, len(days))
    chance = norm.cdf(-0.05, 8 - 6 * winter, (3 + winter) * 0.7 / np.sqrt(1 - 0.7**2))
    return pd.DataFrame({"air_temp_min": lowest, "air_temp_max": highest}, days).round(1), chance


def test_each_index_counts_what_the_manual_says_in_any_unit():
    station = daily(air_temp_min=5.0, air_temp_max=15.0, rain=0.0)
    station.iloc[:4] = [[-0.1, 30, 1], [0, 29.9, 0.9], [-3, 3, 25.4], [12, 32, 0]]
    imperial = (station * [1.8, 1.8, 1 / 25.4] + [32, 32, 0]).set_axis(
        ["air_temp_min (°F)", "air_temp_max (°F)", "rain (in)"], axis=1
    )
    names = ["frost_days", "hot_days", "wet_days", "degree_days"]
    for frame in (station, imperial):
        month = summary(frame, *names, by="month").iloc[0]
        for side in ("", "_lower", "_upper"):
            found = month[[name + side for name in names]].tolist()
            assert found == pytest.approx([2, 2, 2, 4.95 + 4.95 + 12])
        month = summary(frame, "hot_days:89F", "wet_days:1in", "degree_days:50°F", by="month")
        assert month[["hot_days", "wet_days", "degree_days_unit"]].iloc[0].tolist() == [
            1,
            1,
            "degF",
        ]
        assert month.degree_days.item() == pytest.approx(21.9 * 1.8)
    assert month.air_temp_mean_daily_min.item() == pytest.approx(imperial.iloc[:, 0].mean())


def test_chill_hours_of_a_daily_record_are_those_of_its_sine_wave():
    minutes = pd.date_range("2023-01-01", periods=2 * 1440, freq="min")
    fine = pd.DataFrame({"air_temp": 4 + 6 * np.sin(np.arange(2880) * np.pi / 720)}, minutes)
    hours = fine.air_temp.between(0, 7.2).sum() / 120
    for frame in (fine, daily(days=2, air_temp_min=-2.0, air_temp_max=10.0)):
        assert summary(frame, "chill_hours").chill_hours.tolist() == pytest.approx(
            [hours] * 2, 0.01
        )


def test_et0_is_that_of_the_worked_examples_in_fao_56():
    swing = np.tile([0, 1], 24)
    brussels = {
        "air_temp": 12.3 + (21.5 - 12.3) * swing,
        "rel_humidity": 84 - (84 - 63) * swing,
        "wind_speed (km/h)": 10.0,
        "shortwave (W/m2)": np.tile(np.repeat([0, 2 * 22.07 / 0.0864, 0], [6, 12, 6]), 2),
    }
    brussels = pd.DataFrame(brussels, pd.date_range("2015-07-06", periods=48, freq="h"))
    example_18 = summary(brussels, "et0:10", site="50.8,4.35,100")
    assert example_18.et0.iloc[0] == pytest.approx(3.88, abs=0.02)
    assert (
        "Radiation is measured, humidity comes from rel_humidity" in example_18.attrs["notes"][-1]
    )
    lyon = daily("2015-07-15", 2, air_temp_min=14.8, air_temp_max=26.6)
    example_20 = summary(lyon, "et0", site="45.72,4.8,200")
    assert example_20.et0.iloc[0] == pytest.approx(4.56, abs=0.02)
    assert "estimated from the range of temperature" in example_20.attrs["notes"][-1]


def test_hidden_winters_get_their_frost_days_and_bounds_that_hold():
    truth, chance_of_frost = decades(16)
    is_hidden = truth.index.month.isin([1, 2, 3]) & (truth.index.year % 2 == 1)
    station = truth[~is_hidden].reindex(truth.index)
    months = gapfarm.summarise(station, by="month", index="frost_days", skip_checks="all")
    true = (truth.air_temp_min < 0).resample("MS").sum().to_numpy()
    hidden, true = months[(cut := months.air_temp_min_filled_share == 1)], true[cut]
    assert hidden.frost_days.sum() == pytest.approx(chance_of_frost[is_hidden].sum(), rel=0.15)
    assert ((hidden.frost_days_lower <= true) & (true <= hidden.frost_days_upper)).mean() > 0.8
    assert (hidden.frost_days_upper - hidden.frost_days_lower).mean() < 4 * true.std()

    drawn = gapfarm.draws(station, 100, skip_checks="all")
    assert (drawn.air_temp_min <= drawn.air_temp_max).all()
    assert (drawn.air_temp_min < 0).sum() / 100 == pytest.approx(months.frost_days.sum())
    changes = drawn.air_temp_min[drawn.air_temp_min_flag == "filled"].diff().abs()
    assert changes.mean() == pytest.approx(truth.air_temp_min[is_hidden].diff().abs().mean(), 0.15)


def test_an_observers_frost_day_follows_the_clock_through_summer_time():
    stamps = pd.date_range("2024-03-29 08:00", "2024-04-02 08:00", freq="h", tz="UTC")
    station = pd.DataFrame({"air_temp": 5.0}, stamps)
    station.loc["2024-03-30 07:00"] = station.loc["2024-04-01 07:00"] = -1  # 08:00, and then 09:00.
    days = summary(
        station, "frost_days", "chill_hours", day_start="09:00", time_zone="Europe/Berlin"
    )
    assert days.frost_days[:4].tolist() == [1, 0, 0, 1]
    assert days.chill_hours[:4].tolist() == [23, 23, 24, 23]


def test_an_index_is_empty_unless_every_day_is_known():
    station = daily(days=100, air_temp_min=-1.0 - np.arange(100) % 3)
    station.iloc[40:44] = np.nan
    months = summary(station, "frost_days", by="month", max_gap="2d")
    np.testing.assert_array_equal(months.frost_days, [31, np.nan, 31, np.nan])
    months = summary(station, "frost_days", by="month", start="2023-02-10", end="2023-03-31")
    assert months.frost_days.fillna(-1).to_dict() == {"2023-02": -1, "2023-03": 31}


def gauge_down_for_two_days():
    rain = np.zeros(31 * 24)
    rain[[10, 11, 60, 150, 151]] = 2, 1, 12, 3, 1
    stamps = pd.date_range("2024-01-01 01:00", periods=len(rain), freq="h")
    station = pd.DataFrame({"Total Rain (mm)": 50 + rain.cumsum()}, stamps)
    station.iloc[36:83] = np.nan
    return station


def test_a_total_of_several_days_may_have_fallen_on_one():
    month = summary(gauge_down_for_two_days(), "wet_days", by="month").iloc[0]
    assert month.wet_days_lower <= 3 < month.wet_days_upper == 5


def test_a_new_index_is_one_row_and_gets_its_bounds(monkeypatch):
    row = IndexKind(
        lambda days, limit: np.heaviside(limit - days["rain"], 0),
        needs=(("rain",),),
        title="Dry days",
        meaning="counts the days with less than {} of rain",
        number="Rain below",
        default=1,
        limits=(0.05, 500),
        unit=UNITS["mm"],
    )
    monkeypatch.setitem(KINDS, "dry_days", row)
    month = summary(gauge_down_for_two_days(), "dry_days", by="month").iloc[0]
    # In truth 3 of the 31 days were wet, and the outage may have hidden up to 5.
    assert 26 == month.dry_days_lower < 28 <= month.dry_days_upper


def test_months_and_years_are_complete_by_the_wmos_rule():
    station = daily(days=730, air_temp=np.arange(730.0) % 9, rain=np.arange(730.0) % 2)
    missing = [
        *range(2, 6),
        *range(32, 37),
        *range(60, 80, 2),
        *range(91, 113, 2),
        *range(148, 154),
    ]
    station.iloc[missing] = np.nan
    months = summary(station, by="month")[:7]
    assert months.air_temp_wmo_complete.tolist() == [True, False, True, False, True, True, True]
    assert months.rain_wmo_complete.tolist() == [False] * 6 + [True]
    years = summary(station, by="year")
    assert years.air_temp_wmo_complete.to_dict() == {"2023": False, "2024": False}
    years = summary(station, by="year", start="2024-01-01", end="2024-12-31")
    assert years.air_temp_wmo_complete.item() and years.rain_total["2024"] >= 183


@pytest.fixture
def hill(tmp_path):
    station = weather(31)
    station.iloc[100:160] = np.nan
    station.to_csv(tmp_path / "hill.csv")
    return tmp_path / "hill.csv"


def test_the_command_prints_a_short_table_or_one_document(hill):
    arguments = ("summarise", hill, "--by", "month", "--index", "hot_days:15", *QUICKLY)
    [month] = command(*arguments, "--json").json["periods"]
    frame = pd.read_csv(hill, index_col=0, parse_dates=True)
    assert month["hot_days"] == summary(frame, "hot_days:15", by="month").hot_days.item()
    printed = command(*arguments)
    assert f"({month['hot_days_lower']:g} to {month['hot_days_upper']:g})" in printed.out
    assert "TimeOfDayMean gives no intervals" in printed.err
    assert len(command("summarise", hill, *QUICKLY).out.splitlines()) < 30
    assert "--max-ram" not in command("summarise", "--help").out


def test_the_short_table_judges_only_the_variables_behind_its_numbers():
    station = daily(air_temp_min=-1.0, air_temp_max=5.0, rain=2.0, soil_temp=np.nan)
    station.iloc[:3, 3], station.iloc[9:12, 2] = [3.0, 4.0, 5.0], np.nan

    def last_cells(*index):
        _, [row] = in_brief(gapfarm.summarise(station, by="month", index=index, **QUICK))
        return row[-2:]

    assert last_cells("frost_days") == ["0%", "yes"]
    assert last_cells("wet_days") == ["10%", "no"]  # Three days of 31.
    assert last_cells("frost_days", "wet_days") == last_cells() == ["10%", "partly"]


def test_a_networks_summaries_are_those_of_each_station_with_its_neighbours(hill, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    weather(31, seed=1).to_csv(vale := hill.with_name("vale.csv"))
    options = ("--index", "degree_days", "--model", "NeighbourRegression", "-o")
    command("summarise", hill, vale, "--network", *options, hill.parent / "all")
    command("summarise", hill, "--neighbour", vale, *options, hill.parent / "one.csv")
    found = (hill.parent / "all" / "hill-summary.csv").read_text()
    assert found == (hill.parent / "one.csv").read_text()


@pytest.mark.parametrize("suffix", [".csv", ".nc"])
def test_draws_differ_only_in_the_gaps_and_never_become_readings(hill, suffix):
    command("fill", hill, "--draws", 3, "-o", hill.with_name(f"out{suffix}"), *QUICKLY)
    drawn = pd.read_csv(path := hill.with_name("out.draws.csv"), parse_dates=["timestamp"])
    pd.testing.assert_frame_equal(drawn, gapfarm.draws(hill, 3, **QUICK), check_dtype=False)
    by_draw = drawn.pivot(index="timestamp", columns="draw", values="air_temp")
    assert list(by_draw) == [1, 2, 3]
    assert np.flatnonzero(by_draw.nunique(axis=1) > 1).tolist() == list(range(100, 160))
    for again in (path, drawn[drawn.draw == 2]):
        pd.testing.assert_frame_equal(gapfarm.read(again), gapfarm.read(hill))


def test_a_young_station_is_extended_from_its_neighbour():
    truth, vale = weather(30)[["air_temp"]], weather(30, seed=1)[["air_temp"]]
    options = {"neighbours": [vale], "start": "2024-03-03", "end": "2024-03-20", "gaps": True}
    filled = gapfarm.fill(truth["2024-03-10":], "NeighbourRegression", **options)
    assert filled.timestamp.tolist() == truth["2024-03-03":"2024-03-20"].index.tolist()
    assert filled.air_temp_flag.value_counts().to_dict() == {"observed": 264, "filled": 168}
    errors = filled.set_index("timestamp").air_temp - truth.air_temp
    assert errors[:"2024-03-09"].abs().mean() < truth.air_temp.std() / 4
    assert [(gap["rows"], gap["sources"]) for gap in filled.attrs["gaps"]] == [(168, "neighbour 1")]
    assert "Outside the period, so only learnt from: 240 rows." in filled.attrs["notes"]


@pytest.mark.parametrize(
    ("step", "zone"),
    [("MS", None), ("ME", None), ("D", None), ("D", "Europe/Berlin"), ("h", "Europe/Berlin")],
)
def test_added_rows_keep_the_records_rhythm(step, zone):
    stamps = pd.date_range(
        "2021-03-20" if step == "D" else "2021-03-27", periods=100, freq=step, tz=zone
    )
    station = pd.DataFrame({"air_temp": np.arange(100.0) % 7}, stamps.tz_localize(None))
    start, end = station.index[[0, -1]]
    filled = gapfarm.fill(station[40:80], start=start, end=end, time_zone=zone, **QUICK)
    assert filled.timestamp.tolist() == stamps.tolist()


def test_a_dead_sensor_has_no_draws_and_so_no_index(hill):
    gapfarm.export(hill, bundle := hill.with_name("hill.zip"), "TimeOfDayMean")
    dead = weather(5, start="2024-04-01").assign(air_temp=np.nan)
    draws = gapfarm.draws(dead, 2, bundle=bundle)
    assert draws.filter(like="air_temp").columns.empty and draws.rel_humidity.notna().all()
    assert "left out of the draws: air_temp" in draws.attrs["notes"][-1]
    with pytest.raises(InputError, match="need readings of air_temp"):
        gapfarm.summarise(dead, index="frost_days", bundle=bundle)
    days = gapfarm.summarise(dead, bundle=bundle)
    assert days.air_temp_mean.notna().all() and days.rel_humidity_mean_lower.notna().all()
    assert days.filter(regex="air_temp.*(lower|upper|min|max)").isna().all(axis=None)
    [gap] = gapfarm.fill(dead, bundle=bundle, gaps=True).attrs["gaps"]
    assert pd.isna(gap["expected_error"])


def test_a_dead_vane_takes_nothing_from_the_wind_speed(hill):
    gapfarm.export(hill, bundle := hill.with_name("hill.zip"), "TimeOfDayMean")
    days = gapfarm.summarise(weather(5, start="2024-04-01").assign(wind_dir=np.nan), bundle=bundle)
    assert days.wind_speed_mean_lower.notna().all() and days.wind_dir_mean_lower.isna().all()
    assert "With no valid reading here, and filled throughout: wind_dir" in days.attrs["notes"]


@pytest.mark.parametrize(
    ("start", "days", "has_seen"),
    [
        ("2023-12-10", 40, ["2025-01", "2025-02", "2025-11", "2025-12"]),
        ("2024-05-20", 60, ["2025-05", "2025-06", "2025-07", "2025-08"]),
        ("2023-03-01", 550, [f"2025-{month:02}" for month in range(1, 13)]),
    ],
)
def test_a_bundle_knows_a_dead_sensor_in_the_seasons_of_its_record(tmp_path, start, days, has_seen):
    """Those are its dates and 30 days on either side, which here hold the 15th of these months."""
    trained = weather(days, "1D", start=start)[["air_temp", "rel_humidity"]]
    gapfarm.export(trained, bundle := tmp_path / "daily.zip", "TimeOfDayMean")
    dead = weather(365, "1D", start="2025-01-01")[["air_temp", "rel_humidity"]]
    found = gapfarm.summarise(dead.assign(air_temp=np.nan), bundle=bundle).dropna(
        subset="air_temp_mean"
    )
    assert [day[:7] for day in found.period if day.endswith("-15")] == has_seen


def test_a_growing_files_dead_sensor_gets_wider_bounds_as_the_seasons_move_on(tmp_path):
    station = weather(200, "6h")[["air_temp", "rel_humidity"]]
    station.loc["2024-04-10":, "air_temp"] = np.nan
    for end in ("2024-04-09", "2024-04-20", "2024-09-15"):
        gapfarm.fill(station[:end], output=tmp_path / "out.csv", append=True, intervals=True)
    filled = pd.read_csv(tmp_path / "out.csv", index_col=0, parse_dates=True)
    width = filled.air_temp_upper - filled.air_temp_lower
    # Five months on, a yearly cycle of 10 degrees either way may have moved it by nearly 20.
    assert width["2024-04-10":"2024-04-15"].max() < 25 and width["2024-09-01":].min() > 38


def test_a_mistake_is_named(hill):
    out = ("-o", hill.with_name("out.csv"))
    for arguments, message in [
        (["summarise", "--index", "frost"], 'did you mean "frost_days"'),
        (["summarise", "--index", "degree_days:50"], "write degree_days:50F"),
        (["summarise", "--index", "hot_days:3mm"], "write it like hot_days:30"),
        (["summarise", "--index", "hot_days:25,hot_days:30"], "ask for it once"),
        (["summarise", "--index", "wet_days"], "wet_days needs rain"),
        (["summarise", "--index", "et0"], "--site 46.8"),
        (["fill", *out, "--draws", "0"], "a whole number from 1"),
        (["fill", *out, "--draws", "2", "--append"], "--draws cannot be used with --append"),
        (["fill", *out, "--end", "2024-04-05", "--append"], "--end cannot be used with --append"),
        (["fill", *out, "--start", "1/3/2024"], "year first"),
        (["fill", *out, "--start", "0224-03-01"], "too short to fill"),
        (["fill", *out, "--start", "2024-05-01"], "fewer than two rows"),
        (["fill", *out, "--start", "2024-03-09", "--end", "2024-03-01"], "must not come after"),
    ]:
        assert message in refusal(*arguments, hill)
    with pytest.raises(InputError, match="needs air_temp_min, or air_temp several times a day"):
        summary(daily(air_temp=np.arange(31.0)), "frost_days")


def with_extremes(days):
    station = weather(days)[["air_temp", "rel_humidity", "wind_speed"]]
    return station.assign(air_temp_max=station.air_temp + 1.5, air_temp_min=station.air_temp - 1.5)


@pytest.mark.parametrize("dead", ["air_temp_max", "air_temp_min", "air_temp", "rel_humidity"])
def test_a_sensor_that_dies_changes_no_figure_of_the_months_before(dead):
    station, index = with_extremes(93), ("hot_days:22", "frost_days:8", "degree_days", "et0")
    whole = summary(station, *index, by="month", site="46,10,500").loc["2024-03"]
    highest = station.air_temp_max.shift(-1).resample("D").max()  # Each is of the hour before.
    assert whole.hot_days == (highest.loc["2024-03"] >= 22).sum()
    station.loc["2024-04-02":, dead] = np.nan
    found = summary(station, *index, by="month", site="46,10,500").loc["2024-03"]
    pd.testing.assert_series_equal(found, whole)


def test_extremes_that_are_written_twice_a_day_give_way_to_the_hourly_readings():
    station = with_extremes(32)
    station.loc[station.index.hour % 12 > 0, "air_temp_max"] = np.nan
    month = summary(station, "hot_days:20", by="month")
    hot = station.air_temp.loc["2024-03"].resample("D").max() >= 20
    assert month.hot_days.iloc[0] == hot.sum()
    assert any("air_temp_max has too few readings" in note for note in month.attrs["notes"])


@pytest.mark.parametrize(
    ("index", "unfilled"), [("hot_days", "air_temp_max"), ("et0", "wind_speed")]
)
def test_an_index_never_does_without_a_sensor_that_was_merely_not_filled(index, unfilled):
    station, options = with_extremes(5), {"site": "46,10,500", "variables": ["air_temp"]}
    with pytest.raises(InputError, match=f"{unfilled}.*must be filled too"):
        summary(station, index, **options)
    assert summary(station, "chill_hours", **options).chill_hours.notna().any()


def test_a_season_that_was_never_seen_has_no_figures_unless_a_neighbour_shows_it():
    truth = weather(124)[["air_temp", "rel_humidity"]]
    station = truth.assign(air_temp=truth.air_temp[:"2024-04-05"])
    months = summary(station, "frost_days", by="month")[:4]
    assert months.frost_days.notna().tolist() == [True, True, False, False]
    assert months.air_temp_mean.notna().tolist() == [True, True, False, False]
    assert months.rel_humidity_mean.notna().all()
    assert any("never seen that time of year: air_temp" in note for note in months.attrs["notes"])
    assert any("may be far off" in note for note in gapfarm.fill(station, **QUICK).attrs["notes"])
    helped = summary(station, "frost_days", by="month", neighbours=[truth + 1])[:4]
    assert helped.frost_days.notna().all()


@pytest.mark.parametrize("unit", ["C", "F"])
def test_bounds_and_draws_allow_for_a_season_that_was_never_seen(unit):
    """Six weeks are read at six times of year, and the next five months filled."""
    days, held, spanned = pd.date_range("2023-01-01", periods=600, name="timestamp"), [], []
    degrees = 10 - 9 * np.cos(np.arange(600) * 2 * np.pi / 365)
    degrees += np.random.default_rng(0).normal(0, 1.5, 600)
    weather = pd.Series(degrees if unit == "C" else degrees * 1.8 + 32, days, name="air_temp")
    for first in range(0, 360, 60):
        truth = weather[first : first + 200].round(1)
        station, far = truth[:42].to_frame(), truth[80:]
        options = {"end": truth.index[-1].date(), "units": {"air_temp": unit}}
        filled = gapfarm.fill(station, intervals=True, **options).set_index("timestamp")[80:]
        held.append(far.between(filled.air_temp_lower.values, filled.air_temp_upper.values).mean())
        draws = gapfarm.draws(station, 40, **options).set_index("timestamp")
        means = draws[draws.index >= far.index[0]].groupby("draw").air_temp.mean()
        spanned.append(means.min() < far.mean() < means.max())
        assert (draws.air_temp[draws.index < truth.index[42]] == np.tile(truth[:42], 40)).all()
    assert np.mean(held) > 0.85 and all(spanned)


def test_sunlight_that_is_read_three_times_a_day_is_not_taken_for_the_days_mean():
    station = weather(10)[["air_temp"]]
    station["shortwave"] = 800 * np.sin((station.index.hour - 6) * np.pi / 12).to_numpy().clip(0)
    station = station[station.index.hour.isin([7, 13, 19])]
    with_sun, without = (
        summary(each, "et0", site="46,0,500").et0 for each in (station, station[["air_temp"]])
    )
    assert with_sun.notna().any() and with_sun.equals(without)
