"""Characters, dates and units that a terminal or a file format cannot take as they are."""

import netCDF4
import numpy as np
import openpyxl
import pandas as pd
import pytest

import gapfarm
from gapfarm.data.reading import read_record
from gapfarm_orchestrator.cli import printing
from tests import commands
from tests.commands import weather

QUICK = "TimeOfDayMean"
ESCAPES = "\x1b[2J\x1b]0;title\x07\x9b31m"


def test_no_name_or_cell_of_a_file_steers_the_terminal(tmp_path):
    frame = weather(3).assign(**{f"soil{ESCAPES}": np.arange(72.0), "station": f"hill{ESCAPES}"})
    path = tmp_path / f"hill{ESCAPES}.csv"
    path.write_text(f"{frame.to_csv()}noon{ESCAPES},1,2,3,4,5,hill\n", encoding="utf-8")
    fill = ["fill", path, "-o", tmp_path / "out.csv", "--model", QUICK, "--variables", "soil"]
    for arguments in (["inspect", path], fill, ["data", "add", path, "--name", "hill"]):
        said = commands.gapfarm(*arguments)
        assert not {"\x1b", "\x07", "\x9b"} & set(said.out + said.err)
    assert "soil" in read_record([path]).columns, "so they reach no report or database either"


@pytest.mark.parametrize("rows", [1, 400])
def test_no_table_steers_the_terminal(rows, capsys):
    printing.print_table([f"name{ESCAPES}"], [[f"cell{ESCAPES}"]] * rows)
    assert [word for word in capsys.readouterr().out.split() if word.strip("─")] == [
        "name",
        *["cell"] * rows,
    ]


def test_a_workbook_holds_no_character_that_xml_forbids(tmp_path):
    remarks = ["a\ufffeb", "c\uffff", "d\x01", "😀"] * 18
    station = weather(3).assign(**{"remark\ufffe": remarks})
    gapfarm.fill(station, QUICK, output=tmp_path / "out.xlsx")
    *_, cells = openpyxl.load_workbook(tmp_path / "out.xlsx")["data"].columns
    assert [cell.value for cell in cells[:5]] == ["remark�", "a�b", "c�", "d�", "😀"]


@pytest.mark.parametrize("start", ["1850-01-01", "1899-12-01", "1900-02-01", "1900-03-01"])
@pytest.mark.parametrize("step", ["1D", "12h"])
def test_early_dates_come_back_from_a_workbook(tmp_path, start, step):
    station = weather(60, step)[["air_temp"]]
    station.index = pd.date_range(start, periods=len(station), freq=step, name="timestamp")
    station["visit"] = station.index.date
    gapfarm.fill(station, QUICK, output=tmp_path / "out.xlsx")
    assert gapfarm.read(tmp_path / "out.xlsx").index.tolist() == station.index.tolist()
    sheet = pd.read_excel(tmp_path / "out.xlsx")
    assert pd.to_datetime(sheet.timestamp).tolist() == station.index.tolist()
    assert pd.to_datetime(sheet.visit).dt.date.tolist() == station.visit.tolist()


def test_netcdf_has_only_units_that_udunits_knows_and_keeps_the_loggers(tmp_path):
    """The expected spellings were checked with cf-units."""
    units = {"Deg C": "degC", "W/m²": "W/m2", "Volts": "Volts", "counts": None, "mph": "mi/h"}
    names = [f"probe_{letter}" for letter in "vwxyz"]
    frame = weather(3)[["air_temp"]].assign(**dict.fromkeys(names, np.arange(72.0)))
    head = f'"TOA5"\nTIMESTAMP,AirTC,{",".join(names)}\nTS,Deg C,{",".join(units)}\n'
    (tmp_path / "in.dat").write_text(head + frame.to_csv(header=False), encoding="utf-8")
    gapfarm.fill(tmp_path / "in.dat", QUICK, variables=names[:4], output=tmp_path / "out.nc")
    with netCDF4.Dataset(tmp_path / "out.nc") as dataset:
        assert [getattr(dataset[name], "units", None) for name in names] == list(units.values())
    before, after = (read_record([tmp_path / name]).columns for name in ("in.dat", "out.nc"))
    assert [after[name].unit for name in names] == [before[name].unit for name in names]
