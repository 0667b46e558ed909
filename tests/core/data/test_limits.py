"""A small file that stands for gigabytes is read or refused without them."""

import gzip
import tracemalloc
import zipfile
from contextlib import contextmanager

import netCDF4
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gapfarm
from gapfarm.data.read_options import ReadOptions
from gapfarm.data.reading import read_record
from gapfarm.errors import InputError
from tests.commands import weather
from tests.core.data.tables import values


@contextmanager
def within_100_mb():
    """Of what Python and NumPy allocate."""
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def stations_netcdf(path, count, labels="i4", hours=3):
    """Station n reads n °C, if its label is a number. Otherwise only the times are written."""
    with netCDF4.Dataset(path, "w") as dataset:
        dataset.createDimension("time", hours)
        dataset.createDimension("station", count)
        time = dataset.createVariable("time", "i4", "time")
        time[:], time.units = np.arange(hours), "hours since 2024-01-01"
        station = dataset.createVariable("station", labels, "station")
        dimensions = ("time",) if labels is str else ("station", "time")
        readings = dataset.createVariable("air_temp", "f4", dimensions, zlib=True)
        if labels is str:
            readings.instance_dimension = "station"
            dataset.createVariable("rain", "f4", "time")
        else:
            station[:], readings[:] = np.arange(count), np.arange(count)[:, None] % 50


def workbook(path, cells):
    """Five hours of readings, and these other cells."""
    book = openpyxl.Workbook()
    for row in [["timestamp", "air_temp"], *([f"2024-01-01 0{n}:00", n] for n in range(5))]:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place].value, book.active[place].number_format = value, "0.0"
    book.save(path)


def workbook_of_styles(path):
    workbook(plain := path.with_name("plain.xlsx"), {})
    styles = b"<xf/>" * 1_000_000 + b"</cellXfs>"
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</cellXfs>", styles))


def parquet_of_nulls(path):
    times = pa.array(np.arange(400_000) * 60, pa.timestamp("s"))
    table = pa.table({"time": times} | {f"x{n}": pa.nulls(len(times), "f8") for n in range(60)})
    encoding = {"time": "DELTA_BINARY_PACKED"}
    pq.write_table(table, path, use_dictionary=False, column_encoding=encoding)


def bzip2_zip(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.csv", weather(1).to_csv())


DAYS = b"date,air_temp\n" + b"2024-01-01,1\n2024-01-02,2\n" * 200
WIDE = ",".join(["date", *(f"x{n}" for n in range(999))]) + f"\n2024-01-01{',1' * 999}" * 2
SWELLING = {
    "unwritten labels": lambda path: stations_netcdf(path, 50_000_000, labels=str),
    "many stations": lambda path: stations_netcdf(path, 30_000),
    "a far column": lambda path: workbook(path, {"XFD3": 1}),
    "a far corner": lambda path: workbook(path, {"BXA1": 1, "A120000": 1}),
    "styles": workbook_of_styles,
    "nulls": parquet_of_nulls,
    "blank lines": lambda path: path.write_text(WIDE + "\n" * 200_000),
    "one line": lambda path: path.write_bytes(gzip.compress(DAYS + b"12," * 5_000_000)),
    "bzip2": bzip2_zip,
}


@pytest.mark.parametrize("kind", SWELLING)
def test_a_small_file_that_would_swell_is_refused(kind, tmp_path):
    SWELLING[kind](path := tmp_path / "small")
    assert path.stat().st_size < 500_000
    with within_100_mb(), pytest.raises(InputError, match=r"over the limit|at most|Deflate"):
        read_record([path])


def test_one_station_can_be_chosen_from_any_number(tmp_path):
    stations_netcdf(tmp_path / "many.nc", 30_000)
    assert values(read_record([tmp_path / "many.nc"], ReadOptions(station="29987"))) == [37] * 3


def test_cells_that_are_only_formatted_change_nothing(tmp_path):
    places = ["XFD1", "XFD4", "A100000", *(f"XFD{row}" for row in range(400, 1400))]
    workbook(tmp_path / "formatted.xlsx", dict.fromkeys(places))
    with within_100_mb():
        record = read_record([tmp_path / "formatted.xlsx"])
    assert values(record) == [0, 1, 2, 3, 4] and len(record.originals[0].times) == 5


@pytest.mark.parametrize("role", ["station", "neighbour"])
def test_a_few_rows_that_lie_months_apart_are_not_stretched_over_millions_of_steps(role):
    minute = weather(1, "1s")[:60]
    apart = pd.concat([minute, minute.shift(120, freq="D")])
    assert len(gapfarm.read(apart)) == 120
    with within_100_mb(), pytest.raises(InputError, match="120 rows in 10,368,060 steps"):
        gapfarm.fill(apart) if role == "station" else gapfarm.fill(minute, neighbours=[apart])


def test_a_wide_logger_file_with_a_long_gap_is_limited_only_by_what_is_filled():
    hours = weather(2).assign(**{f"channel {n}": np.arange(48) % (n + 2) for n in range(60)})
    apart = pd.concat([hours, hours.shift(1000, freq="D")])
    assert gapfarm.fill(apart, "TimeOfDayMean").air_temp.count() == 1002 * 24
    with pytest.raises(InputError, match="96 rows in 24,048 steps"):
        gapfarm.fill(apart, variables=[f"channel {n}" for n in range(60)])
