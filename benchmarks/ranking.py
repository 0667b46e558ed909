"""Times `gapfarm rank` on 50 models × 10 stations × 5 repeats. The target is 5 s.

    python -m benchmarks.ranking

The stations and gaps are of the edge paper's size: 6,251 rows, 2% scatter and a 7-day block.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from gapfarm.settings import Settings
from gapfarm.store.database import Database
from tests.mcdm.sweeps import MadeSweep

TARGET_S = 5
ROWS = 6251


def build(home):
    stations = [f"station{number}" for number in range(10)]
    sweep = MadeSweep(Database.open(Settings(home=home)), stations, repeats=5, rows=ROWS, block=672)
    generator = np.random.default_rng(0)
    for number, (mae, fit_s) in enumerate(generator.uniform([0.5, 1], [1, 500], (50, 2))):
        sweep.add(
            f"model{number}",
            lambda *_, mae=mae: generator.exponential(mae * generator.uniform(0.9, 1.1), (ROWS, 4)),
            fit_s=fit_s,
            power_w=generator.uniform(5, 15),
            ram_mb=generator.uniform(600, 3000),
        )
    return sweep.name


def main():
    with tempfile.TemporaryDirectory() as home:
        command = [Path(sys.executable).with_name("gapfarm"), "rank", build(Path(home)), "--json"]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("GAPFARM_")}
        walls = []
        for _ in range(3):
            start, before = time.perf_counter(), os.times()
            subprocess.run(
                command,
                env=environment | {"GAPFARM_HOME": home},
                check=True,
                stdout=subprocess.DEVNULL,
            )
            walls.append(time.perf_counter() - start)
            cpu_s = sum(os.times()[2:4]) - sum(before[2:4])
            print(f"whole command: {walls[-1]:.2f} s, {cpu_s:.2f} s of CPU")
    sys.exit(f"slower than {TARGET_S} s" if np.median(walls) > TARGET_S else 0)


if __name__ == "__main__":
    main()
