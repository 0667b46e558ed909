"""Compressed and binary files: they read as the plain table does, or give one clear message."""

import gzip
import io
import zipfile

import netCDF4
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gapfarm.data import limits
from gapfarm.data.reading import read_record, read_records
from gapfarm.errors import InputError
from tests.commands import weather
from tests.core.data.tables import stamps, values

FRAME = weather(3)
CSV = FRAME.to_csv().encode()


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook():
    FRAME.to_excel(buffer := io.BytesIO())
    return buffer.getvalue()


def netcdf(sizes, variables, form="NETCDF4"):
    """Each variable is its dimensions, its values and its attributes."""
    dataset = netCDF4.Dataset("made", "w", format=form, memory=1024)
    for name, size in sizes.items():
        dataset.createDimension(name, size)
    for name, (dimensions, cells, attributes) in variables.items():
        cells, attributes = np.asarray(cells), dict(attributes)
        kind, fill = str if cells.dtype.kind == "U" else cells.dtype, attributes.pop("fill", None)
        variable = dataset.createVariable(name, kind, dimensions.split(), fill_value=fill)
        variable[:] = cells
        variable.setncatts(attributes)
    return bytes(dataset.close())


def station_netcdf(form):
    variables = {name: ("time", FRAME[name], {}) for name in FRAME}
    hours = ("time", np.arange(72.0), {"units": "hours since 2024-03-01"})
    return netcdf({"time": 72}, {"time": hours, **variables}, form)


CONTAINERS = {
    "gzip": lambda: gzip.compress(CSV, mtime=0),
    "zip": lambda: zipped(**{"data/a.csv": CSV, "Metadaten_Geraete.txt": "x", "__MACOSX/._a": "x"}),
    "xlsx": workbook,
    "zipped xlsx": lambda: zipped(book=workbook()),
    "Parquet": FRAME.to_parquet,
    "NetCDF-4": lambda: station_netcdf("NETCDF4"),
    "classic NetCDF": lambda: station_netcdf("NETCDF3_CLASSIC"),
    "gzipped NetCDF": lambda: gzip.compress(station_netcdf("NETCDF4"), mtime=0),
}


@pytest.fixture
def saved(tmp_path):
    def saved(content):
        (tmp_path / "ridge.csv.gz").write_bytes(content)
        return [tmp_path / "ridge.csv.gz"]

    return saved


@pytest.mark.parametrize("kind", CONTAINERS)
def test_every_container_gives_the_tables_readings_whatever_its_name(saved, kind):
    record = read_records(saved(CONTAINERS[kind]()))["ridge"]
    np.testing.assert_array_equal(record.stamps, FRAME.index)
    assert {name: values(record, name) for name in record.columns} == FRAME.to_dict("list")


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_download_that_was_cut_short_is_refused(saved, kind):
    content = CONTAINERS[kind]().rstrip(b"\0")  # NetCDF-4 is padded when it is made in memory.
    for share in (0.01, 0.5, 0.95):
        with pytest.raises(InputError, match=r"ridge.csv.gz: not a readable"):
            read_record(saved(content[: 4 + int(share * len(content))]))


@pytest.mark.parametrize("kind", ["gzip", "zip", "xlsx", "Parquet"])
def test_damaged_bytes_never_give_a_traceback(saved, kind):
    content, generator, refused = CONTAINERS[kind](), np.random.default_rng(0), 0
    for start in generator.integers(4, len(content), 25):
        try:
            read_record(saved(content[:start] + generator.bytes(20) + content[start + 20 :]))
        except InputError as error:
            refused += 1
            assert "\n" not in str(error)
    assert refused > 3


def parquet_of(texts, **options):
    columns = {"time": pd.date_range("2024", periods=len(texts), freq="h"), "remark": texts}
    pq.write_table(pa.table(columns), buffer := io.BytesIO(), compression="zstd", **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        lambda: gzip.compress(b"1," * 2**22),
        lambda: zipped(a=b"1," * 2**22),
        lambda: zipped(**{"[Content_Types].xml": b" " * 2**23}),
        lambda: parquet_of(["x" * 2**23]),
        lambda: parquet_of(["x" * 2**16] * 200),
        lambda: parquet_of(
            ["x" * 2**16] * 200,
            use_dictionary=False,
            column_encoding={"remark": "DELTA_BYTE_ARRAY"},
        ),
    ],
    ids=["gzip", "zip", "xlsx", "one long text", "a repeated text", "a shared prefix"],
)
def test_a_small_file_that_unpacks_to_a_huge_one_is_refused(saved, content, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 2**20)
    with pytest.raises(InputError, match="bytes when unpacked"):
        read_record(saved(content()))


def test_a_zip_of_several_tables_names_them(saved):
    with pytest.raises(InputError, match=r"2 files \('hill', 'port'\); unpack it"):
        read_record(saved(zipped(hill=CSV, port=CSV)))


TIME = ("time", [0.0, 60, 120], {"units": "minutes since 2024-01-13 00:00:00 -05:00"})


def test_netcdf_attributes_give_meaning_unit_scale_and_missing_values(saved):
    def point(cells, **attributes):
        return "time y x", np.reshape(cells, (3, 1, 1)), attributes

    packed = np.array([1000, -32768, 1100], np.int16)
    variables = {
        "time": TIME,
        "v1": point(
            packed,
            standard_name="air_temperature",
            units="K",
            fill=-32768,
            scale_factor=0.01,
            add_offset=273.15,
        ),
        "v2": point(
            [15.0] * 3,
            standard_name="air_temperature",
            units="degree_Celsius",
            cell_methods="time: maximum",
        ),
        "temp": point([4.0] * 3, standard_name="sea_water_temperature", units="degC"),
        "v3": point([0.8] * 3, long_name="Relative humidity", units="1"),
        "u": point([3.0] * 3, standard_name="eastward_wind", units="m s-1"),
        "v4": point([5.0] * 3, standard_name="wind_speed", units="m s**-1"),
        "v5": point([90.0] * 3, standard_name="wind_to_direction", units="degree"),
        "v6": point([0.002, 0, 0], standard_name="thickness_of_rainfall_amount", units="m"),
        "v7": point([99000.0] * 3, standard_name="surface_air_pressure", units="Pa"),
    }
    record = read_record(saved(netcdf({"time": 3, "y": 1, "x": 1}, variables)))
    assert (stamps(record)[0], record.utc_offset_s) == ("2024-01-13T05:00", 0)
    assert values(record) == [10, None, 11]
    assert {name: values(record, name)[0] for name in list(record.columns)[1:]} == {
        **{"air_temp_max": 15, "rel_humidity": 80, "wind_speed": 5, "rain": 2, "pressure": 990},
        **{"temp": 4, "u": 3, "v5": 90},
    }


NAMES = ("station", ["hill", "port"], {"cf_role": "timeseries_id"})
CHARACTERS = ("station letter", np.array([list("hill"), list("port")], "S1"), NAMES[2])


def ragged(hours, cells, **index):
    time = ("obs", np.array(hours, float), {"units": "hours since 2024-01-13"})
    return {"id": NAMES, "time": time, "air_temp": ("obs", cells, {}), **index}


@pytest.mark.parametrize(
    "variables",
    [
        {"id": NAMES, "time": TIME, "air_temp": ("station time", [[1, 2, 3], [4, 5, 6]], {})},
        {
            "id": CHARACTERS,
            "time": TIME,
            "air_temp": ("time station", [[1, 4], [2, 5], [3, 6]], {}),
        },
        ragged(
            [0, 1, 2] * 2, [1, 2, 3, 4, 5, 6], size=("station", [3, 3], {"sample_dimension": "obs"})
        ),
        ragged(
            [0, 0, 1, 1, 2, 2],
            [1, 4, 2, 5, 3, 6],
            index=("obs", [0, 1] * 3, {"instance_dimension": "station"}),
        ),
    ],
    ids=["by station", "by time", "contiguous", "indexed"],
)
def test_a_netcdf_file_of_several_stations_gives_each(saved, variables):
    sizes = {"time": 3, "station": 2, "letter": 4, "obs": 6}
    if "obs" in variables["time"][0]:
        del sizes["time"]
    records = read_records(saved(netcdf(sizes, variables)))
    assert {name: values(each) for name, each in records.items()} == {
        "hill": [1, 2, 3],
        "port": [4, 5, 6],
    }


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"time": TIME, "t2m": ("time x", np.ones((3, 2)), {})}, '"t2m" varies with x'),
        ({"t2m": ("time", np.ones(3), {})}, "no NetCDF variable holds times"),
        (
            {"time": (*TIME[:2], TIME[2] | {"calendar": "360_day"}), "t": ("time", np.ones(3), {})},
            "360_day",
        ),
    ],
)
def test_a_netcdf_file_that_is_no_stations_record_says_why(saved, variables, message):
    with pytest.raises(InputError, match=message):
        read_record(saved(netcdf({"time": 3, "x": 2}, variables)))
