"""What a sweep measures of a model as deployed, beside what GNU time says of the real command.

The command fills the station's own file, with the sweep's gaps, from a fully trained bundle.
It exits with 1 if any figure is more than 15% off.

python -m benchmarks.deployed [MODEL...]

`share` gives the part of a sweep of five cheap models that this measuring takes, and `busy` does so
beside two busy programs.

python -m benchmarks.deployed share|busy
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from gapfarm.store.artifacts import sweep_cases
from gapfarm.store.database import Database
from gapfarm.store.sweeps import find_sweep
from tests.commands import sql, weather, write_sweep

GAPFARM = Path(sys.executable).with_name("gapfarm")
MODELS = ["Lerp", "StationFill", "DLinear", "Koopa"]
"""Koopa has no ONNX graph, so its bundle needs torch."""
STATION = weather(21, "15min")
RUNS, TOLERANCE = 5, 0.15


def gapfarm(*arguments, under=()):
    return subprocess.run([*under, GAPFARM, *arguments], check=True, capture_output=True).stdout


def write_with_gaps(path):
    with Database.open().read() as connection:
        [case] = sweep_cases(connection, find_sweep(connection, "trial").id)
    STATION.mask(case.mask.hidden).to_csv(path)


def timed_fill(bundle):
    """Seconds and MiB."""
    gnu_time = ["/usr/bin/time", "-f", "%e %M", "-o", "time.txt"]
    gapfarm("fill", "gaps.csv", "--bundle", bundle, "-o", "filled.csv", under=gnu_time)
    seconds, kibibytes = map(float, Path("time.txt").read_text().split())
    return seconds, kibibytes / 1024


def share(busy_programs):
    models = ["Mean", "Lerp", "TimeOfDayMean", "StationFill", "DLinear"]
    keys = {"models": models, "repeats": 3, "deployed": True}
    sweep = write_sweep(Path(), {"hill": weather(42, "15min")}, **keys)
    with ExitStack() as stack:
        for _ in range(busy_programs):
            program = stack.enter_context(subprocess.Popen(["sh", "-c", "while :; do :; done"]))
            stack.callback(program.kill)
        began = time.monotonic()
        gapfarm("run", sweep)
        whole_s = time.monotonic() - began
    attempts = sql("SELECT kind, job_id, ended_at - started_at AS s FROM attempt_results")
    deployed_s = sum(each["s"] for each in attempts if each["kind"] == "deploy")
    again = len(attempts) - len({each["job_id"] for each in attempts})
    print(f"As deployed: {deployed_s:.1f} s of {whole_s:.1f}, or {deployed_s / whole_s:.0%}")
    print(f"Measured again: {again} times")
    print(f"The pick: {json.loads(gapfarm('rank', 'trial', '--json'))['recommended']}")


def main(models):
    os.environ.update(GAPFARM_HOME="home", GAPFARM_DATABASE_URL="", GAPFARM_BROKER_URL="")
    if models in (["share"], ["busy"]):
        return share(2 if models == ["busy"] else 0)
    keys = {"models": models, "epochs": 5, "deployed": True, "as_fill": False}
    gapfarm("run", write_sweep(Path(), {"hill": STATION}, **keys))
    write_with_gaps("gaps.csv")
    print("| Model | Start-up (s) | Imputing (s) | Both | `time` | RAM (MB) | `time` |")
    worst = 0.0
    for row in sql("SELECT * FROM deployed_results ORDER BY time_s"):
        model = row["model"]
        gapfarm("export", "hill.csv", "--sweep", "trial", "--model", model, "-o", "model.zip")
        runs = [timed_fill("model.zip") for _ in range(RUNS)]
        seconds, ram_mb = map(median, zip(*runs, strict=True))
        worst = max(worst, abs(row["time_s"] / seconds - 1), abs(row["ram_mb"] / ram_mb - 1))
        times = (f"{s:.2f}" for s in (row["startup_s"], row["impute_s"], row["time_s"], seconds))
        cells = [model, *times, f"{row['ram_mb']:.0f}", f"{ram_mb:.0f}"]
        print(f"| {' | '.join(cells)} | {row['disturbed'] or ''}", flush=True)
    print(f"The largest difference is {worst:.1%}.")
    return worst > TOLERANCE


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sys.exit(main(sys.argv[1:] or MODELS))
