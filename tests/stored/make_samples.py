"""Writes samples of this release's database and archive: `python -m tests.stored.make_samples`.

Once a format is released, its sample is never written again.
"""

import gzip
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import gapfarm
from gapfarm.store.schema import REVISION
from gapfarm_orchestrator.sweeps.archive import FORMAT
from tests.commands import QUICK_GAPS, weather, write_sweep

HERE = Path(__file__).parent
KEYS = {"name": "coast", "gaps": QUICK_GAPS, "repeats": 2}
COLUMNS = ["model", "station", "repeat", "mae", "rmse", "time_s", "ram_mb"]


def finished(farm, file):
    sweep = farm.submit(file, background=False)
    assert not sweep.wait().failed
    return sweep


def write_archive(folder, sample):
    stations = {"hill": weather(10), "port": weather(10, seed=1)}
    file = write_sweep(folder, stations, models=["Mean", "Lerp"], **KEYS)
    sweep = finished(gapfarm.Farm(home=folder), file)
    sweep.archive(sample / "coast.zip")
    sweep.results()[COLUMNS].to_csv(sample / "results.csv", index=False)


def write_database(folder, sample):
    """A stored station, and a sweep that has been edited and measured as deployed."""
    farm = gapfarm.Farm(home=folder)
    weather(10).to_csv(folder / "hill.csv")
    farm.add_stations(folder / "hill.csv")
    for models in (["Lerp", "Mean", "TimeOfDayMean"], ["Lerp", "Mean"]):
        file = write_sweep(folder, models=models, deployed=True, **KEYS)
        file.write_text(file.read_text().replace("hill.csv", "hill"))
        sweep = finished(farm, file)
    sweep.results()[COLUMNS].to_csv(sample / "results.csv", index=False)
    with closing(sqlite3.connect(folder / "gapfarm.db", isolation_level=None)) as connection:
        connection.execute("UPDATE sweeps SET submitter = 'user@laptop', source = 'coast.toml'")
        connection.execute("VACUUM INTO ?", [str(folder / "whole.db")])
    (sample / "gapfarm.db.gz").write_bytes(gzip.compress((folder / "whole.db").read_bytes()))


if __name__ == "__main__":
    for name, write in {
        f"archive-{FORMAT}": write_archive,
        f"schema-{REVISION}": write_database,
    }.items():
        if not (HERE / name).exists():
            (HERE / name).mkdir()
            with tempfile.TemporaryDirectory() as temporary:
                write(Path(temporary), HERE / name)
