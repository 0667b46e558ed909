"""Every unit's factor, against SciPy's constants and never against the table that holds it."""

import numpy as np
import pytest
from scipy import constants

from gapfarm.data.units import UNITS, find_unit, units_of

READINGS = np.array([-40.0, 0.0, 1.0, 98.6])
HPA = constants.hecto

# What 1 of each unit is worth in the standard unit of its quantity.
FACTORS = {
    "°C": {"degC": 1, "degF": constants.degree_Fahrenheit, "K": 1, "0.1degC": constants.deci},
    "%": {"%": 1, "fraction": 1 / constants.centi},
    "m/s": {
        "m/s": 1,
        "km/h": constants.kmh,
        "mph": constants.mph,
        "knot": constants.knot,
        "ft/s": constants.foot,
        "0.1m/s": constants.deci,
    },
    # Compass points are words, which the reader has turned into degrees already.
    "°": {"deg": 1, "10deg": constants.deka, "rad": 1 / constants.degree, "compass16": 1},
    "mm": {
        "mm": 1,
        "cm": constants.centi / constants.milli,
        "in": constants.inch / constants.milli,
        "metre": 1 / constants.milli,
        "0.1mm": constants.deci,
        "0.01in": constants.inch / 100 / constants.milli,
    },
    "hPa": {
        "hPa": 1,
        "kPa": constants.kilo / HPA,
        "Pa": 1 / HPA,
        "inHg": constants.mmHg * constants.inch / constants.milli / HPA,
        "mmHg": constants.mmHg / HPA,
        "psi": constants.psi / HPA,
        "0.1hPa": constants.deci,
    },
    # An energy is given as though its step were one second.
    "W/m²": {
        "W/m2": 1,
        "kW/m2": constants.kilo,
        "J/m2": 1,
        "kJ/m2": constants.kilo,
        "MJ/m2": constants.mega,
        "J/cm2": 1 / constants.centi**2,
        "Wh/m2": constants.hour,
        "kWh/m2": constants.kilo * constants.hour,
        "langley": constants.calorie / constants.centi**2,
    },
    "m³/m³": {"m3/m3": 1, "vol%": constants.centi},
}
EXPECTED = {name: (to, factor) for to, units in FACTORS.items() for name, factor in units.items()}


def in_standard_unit(name, values):
    if scale := {"degF": "Fahrenheit", "K": "Kelvin"}.get(name):
        return constants.convert_temperature(values, scale, "Celsius")
    return values * EXPECTED[name][1]


@pytest.mark.parametrize("name", sorted({*UNITS, *EXPECTED}))
def test_a_unit_converts_both_ways_as_scipy_does(name):
    assert name in EXPECTED, "give the new unit a factor from an outside source"
    unit, standard = UNITS[name], in_standard_unit(name, READINGS)
    assert unit.standard == EXPECTED[name][0]
    # SciPy's mmHg is the torr, which is 1.4 parts in ten million short of the conventional one.
    assert unit.to_standard(READINGS) == pytest.approx(standard, rel=2e-7)
    assert unit.from_standard(standard) == pytest.approx(READINGS, rel=2e-7, abs=1e-9)


SPELLINGS = {
    "degC": ["°C", "ºC", "℃", "Deg C", "oC", "degrees Celsius", "grados C"],
    "degF": ["°F", "℉", "*F", "deg. F", "Fahrenheit"],
    "K": ["°K", "Kelvin"],
    "%": ["% RH", "percent"],
    "fraction": ["0-1"],
    "m/s": ["m s-1", "m s⁻¹", "metres per second", "m/sec"],
    "km/h": ["kph", "km h-1", "Km/hr"],
    "mph": ["mp/h", "MPH", "mi/h", "miles per hour"],
    "knot": ["kt", "kts", "kn", "Knots", "Knoten", "nudos"],
    "ft/s": ["fps", "feet per second"],
    "deg": ["°", "Degrees", "° true"],
    "rad": ["radians"],
    "mm": ["millimetres", "l/m²", "kg/m2"],
    "cm": ["CM"],
    "in": ["in.", "inches"],
    "hPa": ["mb", "mbar", "HPA"],
    "kPa": ["KPA"],
    "Pa": ["Pascal"],
    "inHg": ["in Hg", "inches Hg"],
    "mmHg": ["mm Hg", "Torr"],
    "psi": ["PSI"],
    "0.1degC": ["0.1 °C"],
    "0.1m/s": ["0.1 m/s"],
    "0.1mm": ["0.1 mm"],
    "0.01in": ["0.01 in", "0.01 inches"],
    "0.1hPa": ["0.1 hPa"],
}


def test_a_spelling_names_the_unit_that_people_mean_by_it():
    meant = {text: name for name, texts in SPELLINGS.items() for text in [name, *texts]}
    assert {text: getattr(find_unit(text), "name", None) for text in meant} == meant
    assert [find_unit(text) for text in ["", "furlong", "max"]] == [None] * 3


QUANTITIES = {
    "air_temp": "°C",
    "rel_humidity": "%",
    "wind_speed": "m/s",
    "wind_dir": "°",
    "rain": "mm",
    "pressure": "hPa",
}


@pytest.mark.parametrize(("variable", "standard"), QUANTITIES.items())
def test_a_variable_comes_in_the_units_of_its_quantity_the_standard_one_first(variable, standard):
    names = [unit.name for unit in units_of(variable)]
    assert set(names) == set(FACTORS[standard])
    assert names[0] == next(iter(FACTORS[standard]))
