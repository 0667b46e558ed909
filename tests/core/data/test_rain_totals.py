"""Rain that a file gives as a running total, as an overlapping window, or as a rate."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.core.data.tables import hourly, table, values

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
    return np.nansum(record.columns["rain"].values)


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
    # A reset goes unseen only if the first step of the new day has as much as the whole day before.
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


def test_a_lifetime_total_through_a_dry_spell_is_no_rain(read):
    assert total(read(hourly(**{"Total Rain (mm)": [312.4] * 48}))) == 0


def test_a_daily_file_has_each_days_rain_and_the_years_running_total(read):
    assert values(read(table("D", **{"Daily Rain (mm)": [1, 2, 2, 3]})), "rain") == [1, 2, 2, 3]
    assert values(read(table("D", **{"Yearly Rain (mm)": [1, 2, 2, 5]})), "rain") == [None, 1, 0, 3]


def test_the_rain_of_the_last_24_hours_is_not_summed_by_the_hour(read):
    record = read(hourly(**{"Rain 24h (mm)": [0, 1, 1, 1], "air_temp": [1, 2, 3, 4]}))
    assert "rain" not in record.columns and "no rain was recognised" in record.notes[0]


def test_a_rate_that_is_named_as_rain_becomes_amounts(read):
    text = table("10min", **{"Rain Rate (mm/h)": [0, 6, -999, 12]})
    assert values(read(text, columns={"rain": "Rain Rate (mm/h)"}), "rain") == [0, 1, None, 2]
