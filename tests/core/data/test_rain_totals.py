"""Rain that a file gives as a running total, as an overlapping window, or as a rate."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gapfarm
from gapfarm.data.inspection import Summary
from gapfarm.data.reading import read_frame
from tests.core.data import gauges
from tests.core.data.tables import HARD_FILES, hourly, table, values

same_folder = settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])


def showers(seed, step):
    """Ten days, with showers of up to three hours that start at any time, and a dry start."""
    generator, per_hour = np.random.default_rng(seed), pd.Timedelta("1h") // pd.Timedelta(step)
    rain = np.zeros(240 * per_hour)
    for start in generator.integers(per_hour, len(rain) - 24 * per_hour, 8):
        shower = rain[start : start + generator.integers(1, 3 * per_hour + 1)]
        shower += 0.2 * generator.integers(1, 3, len(shower))
    return pd.Series(rain, pd.date_range("2024-01-01", periods=len(rain), freq=step)).round(1)


def total(record):
    return Summary.of(record).variables["rain"].total


@same_folder
@given(
    seed=st.integers(0, 999),
    step=st.sampled_from(["5min", "15min", "1h"]),
    reset_hour=st.sampled_from([0, 7, 9, 19]),
    name=st.sampled_from(["rain", "Precip (mm)", "Rain_mm_Tot"]),
)
def test_amounts_and_their_daily_running_total_give_the_same_rain(
    read, seed, step, reset_hour, name
):
    rain = showers(seed, step)
    running = rain.groupby((rain.index - pd.Timedelta(hours=reset_hour)).date).cumsum().round(1)
    assert total(read(table(step, **{name: rain.to_numpy()}))) == pytest.approx(rain.sum())
    # With too few resets to show their hour, one is missed if the new day starts as wet as the old.
    read_total = total(read(table(step, **{name: running.to_numpy()})))
    assert read_total == pytest.approx(rain.sum(), abs=0.81)


def test_showers_that_end_at_the_same_hour_every_afternoon_are_no_running_total(read):
    day = [0] * 14 + [1, 1, 1] + [0] * 7
    assert total(read(hourly(**{"Rain (mm)": day * 10}))) == 30


@pytest.mark.parametrize(
    "names",
    [
        "Rain Rate(mm/hr);Event Rain(mm);Hourly Rain(mm);Daily Rain(mm);Weekly Rain(mm);"
        "Monthly Rain(mm);Yearly Rain(mm)",
        "Tasa de lluvia(mm/hr);Evento de lluvia(mm);Lluvia por hora(mm);Lluvia diaria(mm);"
        "Lluvia semanal(mm);Lluvia mensual(mm);Lluvia anual(mm)",
        "Taxa de chuva(mm/hr);Evento de chuva(mm);Chuva horária(mm);Chuva diária(mm);"
        "Chuva semanal(mm);Chuva mensal(mm);Chuva anual(mm)",
        "Regenrate(mm/hr);Regenereignis(mm);Regen/Stunde(mm);Regen/Tag(mm);Regen/Woche(mm);"
        "Regen/Monat(mm);Regen/Jahr(mm)",
        "Regenintensität(mm/h);Ereignis Regen(mm);Stündlicher Regen(mm);Täglicher Regen(mm);"
        "Wöchentlicher Regen(mm);Monatlicher Regen(mm);Jährlicher Regen(mm)",
    ],
    ids=["English", "Spanish", "Portuguese", "German", "German adjectives"],
)
@pytest.mark.parametrize("daily", [True, False])
def test_of_a_consoles_totals_the_shortest_running_one_is_used(read, names, daily):
    rain, names = showers(1, "5min"), names.split(";")
    columns = [
        12 * rain,
        rain.cumsum(),
        rain.rolling(12, 1).sum(),
        rain.groupby(rain.index.date).cumsum(),
    ]
    columns += [rain.cumsum() + before for before in (5, 20, 300)]
    columns = {name: each.round(1).to_numpy() for name, each in zip(names, columns, strict=True)}
    record = read(table("5min", **{n: c for n, c in columns.items() if daily or n != names[3]}))
    assert record.columns["rain"].source == names[3 if daily else 4]
    assert total(record) == pytest.approx(rain.sum())


def test_a_storms_total_is_a_running_one_under_a_name_that_we_do_not_know(read):
    storm = [0, 1, 2, *[3] * 26, 0]
    assert total(read(hourly(**{"Spell Rain (mm)": storm * 3}))) == 9


@pytest.mark.parametrize(
    ("levels", "fell"),
    [
        ([20, 45, *[45] * 20, 0, 0, 0, 0, 60, 61], 61),
        ([5, 12, *[12] * 8, 0, 0, 17, 24], 24),
        ([30, 60, *[72] * 8, 78, 70, 85, 86], 86),
    ],
    ids=["zeros and then a leap", "zeros soon after rain", "a small dip in heavy rain"],
)
def test_a_storms_total_that_dips_and_returns_was_not_reset(read, levels, fell):
    earlier_storm = [0, 1, 2, *[3] * 26, 0]
    text = hourly(**{"Accumulated Rain (mm)": [*earlier_storm, *levels, *[fell] * 10]})
    assert total(read(text)) == 3 + fell


def test_a_months_total_starts_again_though_a_shower_soon_takes_it_past_the_old_one():
    levels = [0, 2, 5.4, *[5.4] * 45, 1.2, 1.2, 1.2, 7.2, *[8] * 44]
    hours = pd.date_range("2021-03-30", periods=96, freq="h")
    assert total(read_frame(pd.DataFrame({"Rain Total (mm)": levels}, hours))) == 5.4 + 8


def test_a_glitch_just_before_the_daily_reset_is_no_rain(read):
    day, glitchy = [0] * 8 + [0.2] * 16, [0] * 8 + [0.2] * 14 + [409.8, 0.2]
    text = hourly(**{"Daily Rain (mm)": [*day * 2, *glitchy, *day * 2]})
    assert total(read(text)) == pytest.approx(5 * 0.2)


def test_a_days_total_is_known_though_it_only_ever_rains_shortly_before_its_reset(read):
    days = [[0] * 3 + [depth] * 5 + [0] * 16 for depth in (1.6, 9.9, 0.6)]
    record = read(hourly(**{"Rain (mm)": [level for day in days for level in day]}))
    assert total(record) == pytest.approx(12.1)


def test_a_lifetime_total_through_a_dry_spell_is_no_rain(read):
    assert total(read(hourly(**{"Total Rain (mm)": [312.4] * 48}))) == 0


def test_a_daily_file_has_each_days_rain_and_the_years_running_total(read):
    assert values(read(table("D", **{"Daily Rain (mm)": [1, 2, 2, 3]})), "rain") == [1, 2, 2, 3]
    assert total(read(table("D", precip=[30] * 6 + [31, 33]))) == 3
    assert values(read(table("D", **{"Yearly Rain (mm)": [1, 2, 2, 5]})), "rain") == [None, 1, 0, 3]


def test_the_rain_of_the_last_24_hours_is_not_summed_by_the_hour(read):
    record = read(hourly(**{"Rain 24h (mm)": [0, 1, 1, 1], "air_temp": [1, 2, 3, 4]}))
    assert "rain" not in record.columns and "no rain was recognised" in record.notes[0]


def test_a_rate_that_is_named_as_rain_becomes_amounts(read):
    text = table("10min", **{"Rain Rate (mm/h)": [0, 6, -999, 12]})
    assert values(read(text, columns={"rain": "Rain Rate (mm/h)"}), "rain") == [0, 1, None, 2]


@pytest.mark.parametrize("step", ["10min", "1h"])
@pytest.mark.parametrize("mishap", gauges.MISHAPS)
@pytest.mark.parametrize("kind", gauges.KINDS)
def test_any_counter_gives_its_total_to_three_per_cent_even_when_named_rain(kind, mishap, step):
    for seed in range(2):
        rain, generator = gauges.showers(seed, step), np.random.default_rng(seed)
        level = gauges.with_mishap(gauges.shown(rain, kind, generator), mishap, generator)
        record = read_frame(level.round(2).to_frame("rain"))
        assert total(record) == pytest.approx(rain.sum(), rel=0.03)


@pytest.mark.parametrize("kind", gauges.KINDS)
def test_the_last_weeks_of_a_counter_give_the_same_amounts_as_the_whole(kind):
    rain, generator = gauges.showers(0, "1h", days=90), np.random.default_rng(1)
    level = gauges.with_mishap(gauges.shown(rain, kind, generator), "reads zero", generator)
    frame = level.round(2).to_frame("Accumulated rain (mm)")
    whole, recent = (read_frame(f).columns["rain"].amounts for f in (frame, frame[-28 * 24 :]))
    np.testing.assert_allclose(recent[-14 * 24 :], whole[-14 * 24 :], atol=1e-6)


def test_a_weighing_gauges_noise_makes_no_dry_hour_wet():
    rain = gauges.showers(3, "1h")
    level = gauges.shown(rain, "weighing", np.random.default_rng(3))
    found = read_frame(level.round(2).to_frame("rain")).columns["rain"].values
    far_from_rain = rain.rolling(7, center=True).sum().to_numpy() == 0
    assert np.nansum(found[far_from_rain]) < 0.15


@pytest.mark.parametrize(
    ("levels", "amounts"),
    [
        ([996, 997, 999.5, 1.5, 2], [None, 1, 2.5, 2, 0.5]),
        ([400, 400, 400, 60, 61], [None, 0, 0, None, 1]),
        ([40, 41, 41, 0, 1], [None, 1, 0, 0, 1]),
    ],
    ids=["wraps", "is set to another level", "is reset"],
)
def test_the_rain_of_the_step_in_which_a_counter_falls(read, levels, amounts):
    text = table("h", "2024-01-10 05:00", **{"Accumulated rain (mm)": [levels[0]] * 5 + levels})
    assert values(record := read(text), "rain")[6:] == amounts[1:]
    assert ("does not tell" in " ".join(record.notes)) == (None in amounts[1:])


def test_what_a_counter_gains_in_an_outage_is_shared_among_its_rows_and_the_absent_ones(read):
    lines = hourly(**{"Yearly Rain (mm)": [50] * 14 + [0, 0, 56, 56, 56, 56, 57]}).splitlines()
    rain = read("|".join(lines[:17] + lines[20:])).completed().columns["rain"]
    assert rain.amounts[13:].tolist() == [0, 1, 1, 1, 1, 1, 1, 1]
    assert np.flatnonzero(rain.shared).tolist() == list(range(14, 20))


@pytest.mark.parametrize(
    "text",
    [
        "Date,Rain (mm),Days of accumulation of rain|2024-01-04,1,1|2024-01-05,,|2024-01-06,,|"
        "2024-01-07,6,3|2024-01-08,0,|2024-01-09,,|2024-01-10,4,1",
        "Date,Rain (mm),Days of accumulation of rain|2024-01-04,1,1|2024-01-07,6,3|2024-01-08,0,|"
        "2024-01-10,4,1",
        "Date,PRCP (mm),DAPR,MDPR|2024-01-04,1,,|2024-01-07,,3,6|2024-01-08,0,,|2024-01-10,4,,",
        "Fecha;Lluvia (mm)|2024-01-04;1|2024-01-05;Acum|2024-01-06;Acum|2024-01-07;6|"
        "2024-01-08;Ip|2024-01-09;|2024-01-10;4",
        "Date,Rain (mm),Rain period|2024-01-04,1,1|2024-01-05,,|2024-01-06,,|2024-01-07,6,3|"
        "2024-01-08,0,|2024-01-10,4,1",
    ],
    ids=["a column of days", "absent days", "GHCN", "Acum", "a vaguer name"],
)
def test_a_total_of_several_days_is_shared_among_them_and_no_others(read, text):
    rain = read(text).completed().columns["rain"]
    np.testing.assert_array_equal(rain.amounts, [1, 2, 2, 2, 0, np.nan, 4])
    assert np.flatnonzero(rain.shared).tolist() == [1, 2, 3]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".nc"])
def test_a_fill_adds_nothing_to_a_shared_total_and_reads_back_the_same(tmp_path, suffix):
    source, output = HARD_FILES / "multi_day_total.csv", tmp_path / f"filled{suffix}"
    filled = gapfarm.fill(source, "Mean", output=output, replace_suspect=True)
    assert filled.rain.sum() == pytest.approx(171.5)
    assert filled.rain_flag[10:14].tolist() == ["shared"] * 3 + ["observed"]
    again = gapfarm.fill(output, "Mean")
    np.testing.assert_allclose(again.rain, filled.rain)
    assert again.rain_flag.tolist() == filled.rain_flag.tolist()
    month = gapfarm.summarise(output, "Mean", by="month").iloc[0]
    assert month.rain_total == month.rain_total_lower == month.rain_total_upper == 171.5


@pytest.mark.parametrize("trace", ["-0.1", "Tr.", "<0.1"])
def test_a_trace_code_is_no_gap(read, trace):
    assert values(read(hourly(**{"Precip (mm)": [1, trace, 0]})), "rain") == [1, 0, 0]


def test_a_routine_reports_amount_stands_over_a_special_ones(read):
    reports = ["00:53,FM-15,0.00", "01:10,FM-16,0.30", "01:30,FM-16,0.05", "01:53,FM-15,0.10"]
    reports += ["02:53,FM-16,0.50", "02:53,FM-15,0.20", "03:53,FM-15,0.00"]
    header = "STATION,DATE,REPORT_TYPE,HourlyPrecipitation"
    record = read("|".join([header, *(f"99999012345,2024-01-13T{row}" for row in reports)]))
    assert total(record) == pytest.approx(0.30 * 25.4)


def test_one_wet_spell_that_never_eases_may_be_a_running_total(read):
    assert "if it is a running total" in read(hourly(rain=[0, 0, 19, 22, 24, 30])).notes[0]
    assert not read(hourly(rain=[0, 0, 19, 22, 4, 30])).notes
