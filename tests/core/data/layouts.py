"""Writes a true record in a random layout, and judges what the reader makes of the file.

The layouts have misleading names, other sensors, unstated and wrong units, slips in the header, a
clock that is reset, and every kind of rain counter. `benchmarks.layouts` runs thousands of them.
"""

import csv
import io
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gapfarm.data.inspection import Summary
from gapfarm.data.quality.checks import QualityOptions, check_stations
from gapfarm.data.read_options import ReadOptions
from gapfarm.data.reading import read_record
from gapfarm.data.variables import STANDARD
from gapfarm.errors import InputError
from tests.core.data import gauges

RIGHT, ASKS, REFUSED, MISREAD = "right", "read, with a question", "refused", "misread in silence"
_LEAST_RAIN = 0.5
"""mm. A counter's total may be out by 3%, or by this much where little fell."""
_STUCK_ONLY = QualityOptions(skip_checks=["spike", "offset", "step", "dead_anemometer"])

NAMES = {
    "air_temp": "Air Temperature|Temp|AirTC_Avg|Temperatura|Lufttemperatur|TA|T_air|Outdoor Temp|"
    "Dry Bulb|Temp_2m|Tair|Asp_temp_1|TEMP_AVG|Temperatura do ar",
    "air_temp_max": "Max Temp|Tmax|AirT_Max|Temperatura máxima|High Temperature",
    "air_temp_min": "Min Temp|Tmin|AirT_Min|Temperatura mínima|Low Temperature",
    "dew_point": "Dew Point|Td|DewPt|Punto de rocío|Taupunkt|Tdew",
    "rel_humidity": "Humidity|RH|Relative Humidity|Humedad relativa|rel. Feuchte|RH_Avg|RelHum",
    "wind_speed": "Wind Speed|WS_Avg|wspd|Velocidad del viento|Windgeschwindigkeit|FF|WindSpd_10m",
    "wind_gust": "Gust|Wind Gust|WS_Max|Racha|Max Wind Speed",
    "wind_dir": "Wind Direction|WD|wdir|Dirección del viento|Windrichtung|WindDir_10m",
    "rain": "rain|Rain|Precipitation|Precip|Rain_Tot|Lluvia|Niederschlag|PRCP|Rainfall|Chuva",
    "pressure": "Pressure|BP|Barometer|Presión|Luftdruck|Station Pressure|Press",
}
COUNTER_NAMES = "Accumulated Rain|Precip_cum|Rain Total|Gauge Precipitation"
LEGENDS = {
    "air_temp": "Air temperature",
    "air_temp_max": "Maximum air temperature",
    "air_temp_min": "Minimum air temperature",
    "dew_point": "Dew point temperature",
    "rel_humidity": "Relative humidity",
    "wind_speed": "Mean wind speed",
    "wind_gust": "Highest gust",
    "wind_dir": "Wind direction",
    "rain": "Precipitation amount",
    "pressure": "Station pressure",
}
# Each unit's spelling, what it reads at 0 of the standard unit, and what at 1 more.
UNITS = {
    "°C": [("°C", 0, 1), ("degC", 0, 1), ("C", 0, 1), ("°F", 32, 1.8), ("K", 273.15, 1)],
    "%": [("%", 0, 1)],
    "m/s": [("m/s", 0, 1), ("km/h", 0, 3.6), ("mph", 0, 2.236936), ("knots", 0, 1.943844)],
    "°": [("deg", 0, 1), ("°", 0, 1)],
    "mm": [("mm", 0, 1), ("mm", 0, 1), ("in", 0, 1 / 25.4)],
    "hPa": [("hPa", 0, 1), ("mbar", 0, 1), ("kPa", 0, 0.1), ("Pa", 0, 100), ("inHg", 0, 0.02953)],
}
# Columns that are no standard variable: a name, a unit, a legend, and the range of their values.
DECOYS = [
    ("Leaf Temp", "°C", "Leaf temperature", 8, 22),
    ("PTemp", "°C", "Logger panel temperature", 10, 35),
    ("IceTemp2m", "°C", "Ice temperature", -9, -8),
    ("TemperatureRadSensor", "°C", "Radiometer temperature", 5, 30),
    ("Wind Chill", "°C", "Wind chill", -5, 20),
    ("Indoor Humidity", "%", "Indoor humidity", 30, 50),
    ("smd_wd", "mm", "Soil moisture deficit", 0, 70),
    ("wd_gauge", "cm", "Water depth", 5, 90),
    ("vv", "m", "Visibility", 2000, 40000),
    ("WD_SD", "deg", "Standard deviation of the wind direction", 3, 50),
    ("Day_H2O_mm", "", "Water used today", 0, 4),
    ("ET_mm", "", "Evapotranspiration", 0, 0.6),
    ("Rain Rate", "mm/h", "Rain rate", 0, 9),
    ("Vapor Pressure", "kPa", "Vapour pressure", 0.5, 2.5),
    ("Pressure Tendency", "hPa", "Pressure tendency", -2, 2),
    ("Snow Depth", "cm", "Snow depth", 0, 30),
    ("Batt_Min", "V", "Battery voltage", 12, 14),
    ("Net Solar", "W/m2", "Net radiation", 0, 900),
    ("ur", "Bq/m3", "Uranium daughters", 300, 900),
]
STAMPS = [
    {"timestamp": "%Y-%m-%d %H:%M:%S"},
    {"time": "%Y-%m-%dT%H:%M"},
    {"Fecha": "%d/%m/%Y %H:%M"},
    {"Date": "%m/%d/%Y", "Time": "%I:%M %p"},
    {"Datum": "%d.%m.%Y", "Zeit": "%H:%M"},
    {"Year": "%Y", "Month": "%m", "Day": "%d", "Hour": "%H", "Minute": "%M"},
    {"Year": "%Y", "DOY": "%j", "HHMM": "%H%M"},
]
DATES = [{"Date": "%Y-%m-%d"}, {"date": "%d-%b-%Y"}, {"Año": "%Y", "Mes": "%m", "Dia": "%d"}]


@dataclass(frozen=True)
class Case:
    content: bytes
    truth: pd.DataFrame
    """In standard units, at the times that a reader should keep."""
    headings: dict[str, str]
    units: dict[str, str]
    counter: str
    """Its kind and its mishap; empty where the file has each step's rain."""


def on_its_grid(station):
    """With a row for every step, and no time zone."""
    return station.tz_localize(None).asfreq(station.index.to_series().diff().median())


def case(seed, stations):
    """`stations` are frames of standard variables on a regular index."""
    generator = np.random.default_rng(seed)

    def pick(choices):
        return choices[generator.integers(len(choices))]

    truth = _some_of(pick(stations), generator)
    is_daily = truth.index[1] - truth.index[0] == pd.Timedelta("1D")
    style = pick(["brackets", "brackets", "square", "suffix", "row", "legend", "coded", "none"])
    units = {quantity: pick(choices) for quantity, choices in UNITS.items()}
    columns, true_units, headings, counter = [], {}, {}, ""
    for variable, values in truth.items():
        text, zero, scale = units[STANDARD[variable].unit]
        true_units[variable], name = text, pick(NAMES[variable].split("|"))
        if variable == "rain" and not is_daily and generator.random() < 0.6:
            kind, mishap = pick(gauges.KINDS), pick(gauges.MISHAPS)
            values = gauges.with_mishap(gauges.shown(values, kind, generator), mishap, generator)
            name, counter = pick([name, pick(COUNTER_NAMES.split("|"))]), f"{kind}, {mishap}"
        if generator.random() < 0.1:  # Headings outlive a change of the logger's units.
            text = {"K": "°C", "Pa": "hPa", "inHg": "hPa", "kPa": "mbar"}.get(text, text)
        name = f"c{len(headings) + 1}x" if style == "coded" else name
        headings[variable] = _heading(name, text, style)
        cells = (zero + scale * values).round(4 if scale < 0.2 else 2)
        columns.append((name, text, LEGENDS[variable], cells))
    columns += _decoys(truth.index, generator)
    columns = [columns[place] for place in generator.permutation(len(columns))]
    if is_daily and "air_temp_max" in truth:
        hours = [f"{hour}:{hour * 7 % 60:02}" for hour in generator.integers(11, 18, len(truth))]
        after = [legend for _, _, legend, _ in columns].index(LEGENDS["air_temp_max"]) + 1
        columns.insert(after, (pick(["Hora", "Time", "Time of Max"]), "", "", pd.Series(hours)))

    shown, kept = truth.index.to_series(), np.ones(len(truth), dtype=bool)
    if not (counter or is_daily) and generator.random() < 0.05:
        kept[len(kept) // 3 : len(kept) // 2] = False
        shown[~kept] -= shown[~kept].iloc[0] - pd.Timestamp(pick(["2000-01-01", "1990-01-01"]))
    stamps = {n: shown.dt.strftime(form) for n, form in pick(DATES if is_daily else STAMPS).items()}
    content = _as_file(stamps, columns, style, pick)
    return Case(content, truth[kept], headings, true_units, counter)


def _some_of(station, generator):
    """Some variables of one to six weeks, or their daily values for some months."""
    per_day = pd.Timedelta("1D") // (station.index[1] - station.index[0])
    is_daily = generator.random() < 0.15
    length = min(per_day * (90 if is_daily else generator.choice([7, 20, 45])), len(station))
    frame = station.iloc[generator.integers(len(station) - length + 1) :][:length]
    frame = frame[[name for name in NAMES if name in frame and frame[name].count() > length / 2]]
    if "rain" in frame:
        frame = frame.assign(rain=frame.rain.fillna(0).where(np.arange(length) > 0, 0))
    if is_daily and "air_temp" in frame:
        days = frame.resample("1D")
        frame = days.mean().drop(columns=["wind_dir", "wind_gust"], errors="ignore").round(1)
        frame = frame.assign(air_temp_max=days.air_temp.max(), air_temp_min=days.air_temp.min())
        frame = frame.assign(rain=days.rain.sum()) if "rain" in frame else frame
    if frame.columns.empty:  # The station was down.
        return _some_of(station, generator)
    chosen = generator.random(frame.shape[1]) < 0.75
    return frame.loc[:, chosen] if chosen.any() else frame


def _decoys(index, generator):
    for place in generator.choice(len(DECOYS), generator.integers(5), replace=False):
        name, unit, legend, low, high = DECOYS[place]
        walk = generator.normal(size=len(index)).cumsum()
        values = low + (high - low) * (walk - walk.min()) / np.ptp(walk)
        yield name, unit, legend, pd.Series(values.round(2))


def _heading(name, unit, style):
    form = {"brackets": "{} ({})", "square": "{} [{}]", "suffix": "{}_{}"}.get(style, "{}")
    return form.format(name, unit) if unit else name


def _as_file(stamps, columns, style, pick):
    separator, mark = pick([",.", ",.", ";,", ";.", "\t.", "\t,"])
    missing = pick(["", "", "NaN", "-9999", "---"])
    head = [[*stamps, *(_heading(name, unit, style) for name, unit, *_ in columns)]]
    if style == "row":
        head.append([""] * len(stamps) + [unit for _, unit, *_ in columns])
    if separator == "\t" and pick(range(8)) == 0:  # to line the names up in an editor
        head = [[*row[: len(stamps)], "", *row[len(stamps) :]] for row in head]
    if style in ("legend", "coded"):
        head[:0] = [[f"{name}: {text} ({unit})"] for name, unit, text, _ in columns if text] + [[]]
    head[:0] = pick([[], [], [["Ridge weather station"], ["Exported by the owner"], []]])
    cells = [each.tolist() for each in stamps.values()]
    for *_, values in columns:
        cells.append([missing if v != v else str(v).replace(".", mark) for v in values.tolist()])
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=pick(["\n", "\r\n"]))
    writer.writerows([*head, *list(zip(*cells, strict=True))[:: pick([1, 1, 1, -1])]])
    return text.getvalue().encode(pick(["utf-8", "utf-8", "utf-8-sig", "cp1252", "utf-16"]))


def verdict(case, path):
    """What becomes of the file with no option, and why.

    It is read with a question if notes ask for some units or columns, all else is right, and the
    answers make the rest right.
    """
    path.write_bytes(case.content)
    try:
        record = _checked(path)
    except InputError as error:
        return REFUSED, str(error)
    if not np.array_equal(record.file_stamps, case.truth.index):
        return MISREAD, "the times"
    for name in sorted(record.columns.keys() & STANDARD.keys() - set(case.truth)):
        return MISREAD, f"{record.columns[name].source} as {name}"
    wrong = [name for name in case.truth if not _is_right(case, record, name)]
    for name in wrong:
        if not _is_asked_about(case, path, record, name):
            return MISREAD, f"{name}, from {case.headings[name]} {case.counter * (name == 'rain')}"
    return (ASKS, ", ".join(wrong)) if wrong else (RIGHT, "")


def _checked(path, **options):
    return check_stations({"": read_record([path], ReadOptions(**options))}, _STUCK_ONLY)[""]


def _is_right(case, record, name):
    column, truth = record.columns.get(name), case.truth[name]
    if column is None or column.source != case.headings[name] or column.conversion is None:
        return False
    if name == "rain" and case.counter:
        total = Summary.of(record).variables["rain"].total or 0
        return abs(total - truth.sum()) <= max(0.03 * truth.sum(), _LEAST_RAIN)
    found = column.in_standard_unit(column.amounts)
    return np.allclose(found, truth, atol=0.02, rtol=1e-4, equal_nan=True)


def _is_asked_about(case, path, record, name):
    column, heading = record.columns.get(name), case.headings[name]
    if column is None:
        is_asked = any(f'"{heading}"' in note for note in record.notes)
    else:
        is_asked = any(name in note and "unit" in note for note in record.notes)
        if column.source != heading:
            return False
    if is_asked:
        record = _checked(path, columns={name: heading}, units={name: case.units[name]})
    column = record.columns.get(name)
    # A counter that never moves cannot be told from a stuck gauge, and is flagged as one.
    is_flagged = name == "rain" and column and column.faulty.any() and not np.nansum(column.values)
    if name == "rain" and case.counter and "if it is a running total" in " ".join(record.notes):
        return True
    return is_flagged or (is_asked and _is_right(case, record, name))
