"""Times `gapfarm rank` and `gapfarm report` on made-up sweeps of 50 models.

    python -m benchmarks.ranking              # 10 stations of the edge paper's size × 5 repeats
    python -m benchmarks.ranking long [HOME]  # 20 stations of two years × 5 repeats: 5,000 jobs

Each case hides 2% of the cells and a 7-day block. A HOME keeps the sweep for the next run, since
making the long one takes a minute or two.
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

SIZES = {"short": (10, 6251), "long": (20, 70_080)}
"""Stations, and rows of 15 minutes."""
TARGETS_S = {"short": {"rank": 5}, "long": {"rank": 3.5, "report": 10.5}}
TARGET_MB = 500


def build(home, stations, rows):
    names = [f"station{number}" for number in range(stations)]
    sweep = MadeSweep(Database.open(Settings(home=home)), names, repeats=5, rows=rows, block=672)
    generator = np.random.default_rng(0)
    noise = generator.exponential(size=(2 * rows, 4))
    for number, (mae, fit_s) in enumerate(generator.uniform([0.5, 1], [1, 500], (50, 2))):

        def errors(*_, mae=mae):
            return noise[generator.integers(rows) :][:rows] * (mae * generator.uniform(0.9, 1.1))

        power_w, ram_mb = generator.uniform([5, 600], [15, 3000])
        sweep.add(f"model{number}", errors, fit_s=fit_s, power_w=power_w, ram_mb=ram_mb)


def measure(home, *arguments):
    """Seconds, CPU seconds and peak MB of the whole command."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("GAPFARM_")}
    start = time.perf_counter()
    process = subprocess.Popen(
        [Path(sys.executable).with_name("gapfarm"), *arguments],
        env=environment | {"GAPFARM_HOME": str(home)},
        stdout=subprocess.DEVNULL,
    )
    _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"gapfarm {arguments[0]} failed")
    return time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def main(size="short", home=None):
    missed = []
    with tempfile.TemporaryDirectory() as scratch:
        home, page = Path(home or scratch), Path(scratch) / "report.html"
        if not (home / "gapfarm.db").exists():
            build(home, *SIZES[size])
        options = {"rank": ["--json"], "report": ["-o", page]}
        for command, target_s in TARGETS_S[size].items():
            runs = [measure(home, command, "made", *options[command]) for _ in range(3)]
            wall_s, cpu_s, peak_mb = np.median(runs, axis=0)
            print(f"{command}: {wall_s:.2f} s, {cpu_s:.2f} s of CPU, {peak_mb:.0f} MB")
            if wall_s > target_s or peak_mb > TARGET_MB:
                missed.append(f"{command} passes {target_s} s or {TARGET_MB} MB")
        if page.exists():
            print(f"the page: {page.stat().st_size / 1e6:.1f} MB")
    sys.exit("; ".join(missed) or 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
