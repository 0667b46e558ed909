"""The files and the sweep that the manual's examples take for granted."""

from pathlib import Path

import numpy as np
import pandas as pd
import tomli

from tests.commands import weather
from tests.manual.pages import GUIDES, ROOT, blocks

GAP = slice(100, 106)
"""The rows that `ridge()` lacks."""

COAST = """
name = "coast"
stations = ["data/guana.csv", "data/jena.csv"]
models = ["Mean", "Lerp", "DLinear"]
span = "8d"
repeats = 1
epochs = 1
deployed = false
gaps = [{ scatter = 0.05, block = "3h" }]
tune = { trials = 2, check = false, block = "1d", space = { DLinear = { epochs = [1, 2] } } }
"""
"""Its gaps are short and its network is hardly trained, so Lerp wins by far."""

MATRIX = """\
model,mae,rmse,r2,energy_j,time_s
slow,0.50,0.70,0.6,5000,1000
quick,0.55,0.75,0.5,5,1
poor,0.90,1.10,0.1,10,2
"""

_TOA5 = """\
"TOA5","Ridge","CR1000","1","CR1000.Std.32","CPU:met.CR1","1","Hourly"
"TIMESTAMP","AirTC_Avg","RH","WS_ms_Avg","WindDir"
"TS","Deg C","%","meters/second","degrees"
"","Avg","Smp","Avg","Smp"
"""


def ridge(start="2024-03-01", seed=0):
    frame = weather(9, start=start, seed=seed)
    frame.iloc[GAP] = np.nan
    return frame


def write_logger_file(name):
    """A file called after a year is from that year."""
    path = Path(name)
    frame = ridge(f"{path.stem}-03-01") if path.stem.isdigit() else ridge()
    path.parent.mkdir(exist_ok=True)
    path.write_text(_TOA5 + frame.to_csv(header=False, na_rep="NAN", lineterminator="\n"))


def furnish():
    """Writes into the working folder."""
    for name in ("ridge.dat", "2023.dat", "2024.dat", "2025.dat", "ridge/a.txt"):
        write_logger_file(name)
    for seed, name in enumerate(("data/guana.csv", "data/jena.csv", "tidy/hill.csv")):
        Path(name).parent.mkdir(exist_ok=True)
        weather(70, seed=seed).eval("radiation = 20 * air_temp + 100").to_csv(name)
    Path("coast.toml").write_text(COAST)
    Path("results.csv").write_text(MATRIX)
    _install_plug_in(Path("site"))
    write_model_files(Path())


def write_model_files(folder):
    """Those that the manual shows. Returns their names."""
    pages = [GUIDES / "benchmark-your-own.md", ROOT / "docs/own-model.md"]
    files = {each.file_name: each.code for page in pages for each in blocks(page) if each.file_name}
    for name, code in files.items():
        (folder / name).write_text(code)
    return list(files)


def _install_plug_in(site):
    """That of models.md, as pip would, with the entry point that the page gives it."""
    code, toml = (blocks(ROOT / "docs/models.md", kind)[0].code for kind in ("python", "toml"))
    point = tomli.loads(toml)["project"]["entry-points"]["gapfarm.models"]["Persistence"]
    about = site / "persistence-0.dist-info"
    about.mkdir(parents=True)
    (site / "persistence.py").write_text(code)
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: persistence\nVersion: 0\n")
    (about / "entry_points.txt").write_text(f"[gapfarm.models]\nPersistence = {point}\n")


def frames():
    """The DataFrames that the Python examples name."""
    return {"frame": ridge(), "other_frame": weather(9, seed=1), "new_frame": ridge("2025-03-01")}


def read_filled(path="filled.csv"):
    return pd.read_csv(path, index_col="timestamp", parse_dates=True)
