"""An untuned sweep of two stations with its defaults, beside `measure = "all"`.

python -m benchmarks.slots [ROUNDS [EPOCHS]]
"""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median

import gapfarm
from benchmarks.scripts import timed
from tests.commands import COMMAND, results, weather, write_sweep

STATIONS = {"hill": weather(42, "15min"), "port": weather(42, "15min", seed=1)}
KEYS = {"models": ["FITS", "DLinear", "TiDE", "iTransformer"], "repeats": 3, "as_fill": False}


def run(folder, **keys):
    """Its seconds in all, those from its first model job to its last, and each job's error."""
    os.environ["GAPFARM_HOME"] = tempfile.mkdtemp(dir=folder)
    sweep = write_sweep(folder, STATIONS, **KEYS, **keys)
    seconds = timed([*COMMAND, "run", sweep])
    span = "SELECT max(ended_at) - min(started_at) FROM attempt_results WHERE model IS NOT NULL"
    [[jobs_s]] = gapfarm.Farm().sql_rows(span).rows
    return seconds, jobs_s, [row["mae"] for row in results("trial")]


def main(folder, rounds=1, epochs=50):
    os.environ.update(GAPFARM_DATABASE_URL="", GAPFARM_BROKER_URL="")
    whole, jobs = [], []
    for _ in range(rounds):  # in turns, in case the machine's speed drifts
        every, default = run(folder, epochs=epochs, measure="all"), run(folder, epochs=epochs)
        assert every[2] == default[2], "the errors differ"
        whole.append(every[0] / default[0])
        jobs.append(every[1] / default[1])
        print(f'measure = "all" {every[0]:.1f} s, the default {default[0]:.1f} s', flush=True)
    print(f"{median(whole):.2f}× faster; {median(jobs):.2f}× without start-up and ranking")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), *map(int, sys.argv[1:]))
