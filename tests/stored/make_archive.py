"""Writes the sample of this release's archive format: `python -m tests.stored.make_archive`.

Once a format is released, its sample is never written again.
"""

import tempfile
from pathlib import Path

import gapfarm
from gapfarm_orchestrator.sweeps.archive import FORMAT
from tests.commands import QUICK_GAPS, weather, write_sweep

COLUMNS = ["model", "station", "repeat", "mae", "rmse", "time_s", "ram_mb"]


def main():
    sample = Path(__file__).with_name(f"archive-{FORMAT}")
    sample.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        stations = {"hill": weather(10), "port": weather(10, seed=1)}
        keys = {"name": "coast", "models": ["Mean", "Lerp"], "gaps": QUICK_GAPS, "repeats": 2}
        file = write_sweep(Path(folder), stations, **keys)
        sweep = gapfarm.Farm(home=folder).submit(file, background=False)
        assert not sweep.wait().failed
        sweep.archive(sample / "coast.zip")
        sweep.results()[COLUMNS].to_csv(sample / "results.csv", index=False)


if __name__ == "__main__":
    main()
