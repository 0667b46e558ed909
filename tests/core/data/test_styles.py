"""Any regular record reads back the same, however it was written."""

import tempfile
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gapfarm.data.reading import read_record
from gapfarm.data.units import UNITS

HEADINGS = [
    ("timestamp", "air_temp", "rel_humidity", "wind_speed"),
    ("Date Time", "Outside Temperature (°F)", "Humidity (%)", "Wind Speed (mph)"),
    ("Fecha", "Temperatura [°C]", "Humedad [%]", "Velocidad del viento [km/h]"),
    ("Data", "Temperatura do ar (°C)", "Umidade relativa (%)", "Vento, velocidade (m/s)"),
    ("Datum", "Lufttemperatur (K)", "Relative Feuchte (%)", "Windgeschwindigkeit (kn)"),
]
THEIR_UNITS = [("degC", "m/s"), ("degF", "mph"), ("degC", "km/h"), ("degC", "m/s"), ("K", "knot")]
DATES = [
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%SZ",
    "%d/%m/%Y %H:%M",
    "%m/%d/%Y %I:%M %p",
    "%d.%m.%Y %H:%M",
    "%d-%b-%Y %H:%M",
    "%b %d, %Y %H:%M",
    "%Y%m%d%H%M",
]


@st.composite
def records(draw):
    """Three days or more, since one day cannot show its date order."""
    step = draw(st.sampled_from(["10min", "15min", "30min", "1h", "3h"]))
    day = draw(st.dates(datetime(1995, 1, 1).date(), datetime(2035, 1, 1).date()))
    stamps = pd.date_range(day, day + pd.Timedelta(days=draw(st.integers(3, 5))), freq=step)
    generator = np.random.default_rng(draw(st.integers(0, 999)))
    values = generator.uniform([-30, 5, 0.1], [30, 100, 20], (len(stamps), 3)).round(2)
    values[1:-1][generator.random(values[1:-1].shape) < 0.1] = np.nan
    return pd.DataFrame(values, stamps)


def in_dialect(frame, dialect):
    temperature, speed = (UNITS[name] for name in THEIR_UNITS[dialect])
    columns = (
        frame.index,
        temperature.from_standard(frame[0]).round(6),
        frame[1],
        speed.from_standard(frame[2]).round(6),
    )
    return pd.DataFrame(dict(zip(HEADINGS[dialect], columns, strict=True)))


def assert_reads_back(frame, name, write):
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder) / name)
        record = read_record([Path(folder) / name])
    np.testing.assert_array_equal(record.file_stamps, frame.index)
    assert list(record.columns) == list(HEADINGS[0][1:])
    read = np.column_stack([column.values for column in record.columns.values()])
    np.testing.assert_allclose(read, frame, atol=1e-5)


@settings(max_examples=100)
@given(
    frame=records(),
    dialect=st.integers(0, len(HEADINGS) - 1),
    marks=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", ",,"]),
    dates=st.sampled_from(DATES),
    case=st.sampled_from([str, str.upper, str.lower]),
    missing=st.sampled_from(["", "NaN", "-9999", "---", "#N/A"]),
    title=st.sampled_from(["", "Ridge station\nExported by the owner\n\n"]),
    order=st.sampled_from([1, -1]),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
)
def test_text(frame, dialect, marks, dates, case, missing, title, order, ending, encoding):
    table = in_dialect(frame, dialect).rename(columns=case)[::order]
    style = {"sep": marks[0], "decimal": marks[1], "date_format": dates, "na_rep": missing}
    text = title + table.to_csv(index=False, lineterminator=ending, **style)
    assert_reads_back(frame, "a.csv", lambda path: path.write_bytes(text.encode(encoding)))


@pytest.mark.parametrize(("suffix", "writer"), [("xlsx", "to_excel"), ("parquet", "to_parquet")])
@settings(max_examples=6)
@given(frame=records(), dialect=st.integers(0, len(HEADINGS) - 1))
def test_workbooks_and_parquet(suffix, writer, frame, dialect):
    write = getattr(in_dialect(frame, dialect), writer)
    assert_reads_back(frame, f"a.{suffix}", lambda path: write(path, index=False))
