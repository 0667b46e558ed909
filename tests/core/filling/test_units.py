"""Fills and their bounds come back in the unit of the file, whichever that is."""

import numpy as np
import pandas as pd
import pytest
from scipy import constants

import gapfarm
from tests.commands import weather
from tests.core.data.test_units import EXPECTED, FACTORS, QUANTITIES, in_standard_unit

nan = np.nan
GAP = slice(100, 106)


def hourly(**columns):
    frame = pd.DataFrame(columns)
    return frame.set_index(pd.date_range("2024-01-01", periods=len(frame), freq="h"))


@pytest.mark.parametrize(
    ("variable", "unit", "before", "between", "after"),
    [
        ("air_temp", "degF", 50, 59, 68),
        ("dew_point", "K", 280, 282, 284),
        ("air_temp_max", "0.1degC", 150, 175, 200),
        ("rel_humidity", "fraction", 0.5, 0.6, 0.7),
        ("wind_speed", "knot", 10, 15, 20),
        ("wind_gust", "km/h", 100, 110, 120),
        ("pressure", "inHg", 29.5, 29.75, 30),
        ("pressure", "Pa", 100_000, 100_500, 101_000),
    ],
)
def test_a_straight_line_passes_midway_in_the_files_own_unit(
    variable, unit, before, between, after
):
    frame = hourly(**{variable: [after, before, nan, after, before]})
    filled = gapfarm.fill(frame, "Lerp", units={variable: unit})
    assert filled[variable].tolist() == pytest.approx([after, before, between, after, before])
    assert set(filled[f"{variable}_unit"]) == {unit}


def test_a_fill_is_kept_in_order_with_a_variable_of_another_unit():
    """The line would put the dew point at 50 °F, above the air's 5 °C, which is 41 °F."""
    frame = hourly(air_temp=[15, 5, 15, 16], dew_point=[50, nan, 50, 51])
    filled = gapfarm.fill(frame, "Lerp", units={"air_temp": "degC", "dew_point": "degF"})
    assert filled.dew_point[1] == pytest.approx(41)


def in_unit(unit, standard):
    if scale := {"degF": "Fahrenheit", "K": "Kelvin"}.get(unit):
        return constants.convert_temperature(standard, "Celsius", scale)
    return standard / EXPECTED[unit][1]


def record(variable):
    """In standard units, with a gap. Rain falls throughout, since zero is zero in any unit."""
    frame = weather(8)
    frame["pressure"] = 990 + frame.air_temp
    frame["rain"] = frame.wind_speed + 1
    frame = frame[["wind_speed", "wind_dir"] if variable == "wind_dir" else [variable]].copy()
    frame.iloc[GAP] = nan
    return frame


@pytest.mark.parametrize(
    ("variable", "unit"),
    [
        (variable, unit)
        for variable, standard in QUANTITIES.items()
        for unit in list(FACTORS[standard])[1:]
        if unit != "compass16"
    ],
)
def test_the_same_weather_in_another_unit_gets_the_same_fills_and_bounds(variable, unit):
    standard = record(variable)
    other = standard.assign(**{variable: in_unit(unit, standard[variable].to_numpy())})
    standard_unit = next(iter(FACTORS[QUANTITIES[variable]]))
    expected = gapfarm.fill(standard, intervals=True, units={variable: standard_unit})[GAP]
    found = gapfarm.fill(other, intervals=True, units={variable: unit})[GAP]
    suffixes = [""] if variable == "wind_dir" else ["", "_lower", "_upper"]
    for column in (variable + suffix for suffix in suffixes):
        converted = in_standard_unit(unit, found[column].to_numpy())
        # Fills are rounded to the digits that the file has.
        rounding = 0.6 if variable == "wind_dir" else 0.02
        assert converted == pytest.approx(expected[column].to_numpy(), abs=rounding), column
        assert (expected[column] > 1).all()
