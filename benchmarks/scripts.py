"""A whole sweep beside the same jobs in plain PyPOTS, each timed from start to exit.

The *script baseline* starts a process for each job. The *limit* does them all in one.

python -m benchmarks.scripts [ROUNDS]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

from gapfarm.data.features import calendar_features
from gapfarm.models.pypots import classical, entries
from gapfarm.store.artifacts import sweep_cases
from gapfarm.store.database import Database
from gapfarm.store.sweeps import find_sweep
from gapfarm.sweep_spec import SweepSpec
from tests.commands import COMMAND, results, weather, write_sweep

BARE = [sys.executable, Path(__file__).with_name("bare.py")]
CHEAPEST = [entry.name for entry in sorted(entries.EDGE46, key=lambda entry: entry.cost)[:12]]
RECIPES = {recipe.name: recipe for family in entries.RECIPES.values() for recipe in family}
STATIONS = {"hill": weather(21, "15min"), "port": weather(21, "10min", seed=1)}
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def timed(*commands):
    began = time.monotonic()
    for command in commands:
        subprocess.run(command, check=True, capture_output=True)
    return time.monotonic() - began


def call(row, steps, shape):
    """How `bare.py` is to call PyPOTS for a row of the results."""
    params = {name: value for name, value in row["params"].items() if name != "batch_loader"}
    if row["model"] == "TRMF":
        return {
            "method": "factorisation",
            "arguments": classical.trmf_arguments(params, steps, shape[0]),
        }
    if recipe := RECIPES.get(row["model"]):
        return {"method": "network", "arguments": recipe.arguments(params, steps, shape[1])}
    return {"method": "naive", "arguments": params}


def write_jobs(folder):
    """The finished sweep's jobs as files, each with the MAE that gapfarm found."""
    with Database.open().read() as connection:
        sweep = find_sweep(connection, "trial")
        cases = {case.station: case for case in sweep_cases(connection, sweep.id)}
    spec, jobs = SweepSpec.model_validate(sweep.spec), {}
    for row in results("trial"):
        series, mask = cases[row["station"]].series, cases[row["station"]].mask
        calendar, data = calendar_features(series.stamps), folder / f"{row['station']}.npz"
        np.savez(
            data, truth=series.values, calendar=calendar, hidden=mask.hidden, scored=mask.scored
        )
        shape = np.hstack([series.values, calendar]).shape
        job = {"model": row["model"], "case": str(data), "seed": spec.seed}
        job |= {"stride": spec.stride // series.step_s}
        job |= call(row, spec.window // series.step_s, shape)
        (path := folder / f"job{row['job_id']}.json").write_text(json.dumps(job))
        jobs[path] = row["mae"]
    return jobs


def disagreement(jobs):
    return max(abs(float(path.with_suffix(".mae").read_text()) - mae) for path, mae in jobs.items())


def main(folder, rounds):
    # PyPOTS writes to the home folder. A farm's URLs would send the jobs elsewhere.
    os.environ.update(ONE_THREAD, HOME=str(folder), GAPFARM_DATABASE_URL="", GAPFARM_BROKER_URL="")
    sweep = write_sweep(folder, STATIONS, preset="edge46", models=CHEAPEST)
    farm_s, limit_s = [], []
    for number in range(rounds):  # in turns, in case the machine's speed drifts
        os.environ["GAPFARM_HOME"] = str(folder / f"home{number}")
        farm_s.append(timed([*COMMAND, "run", sweep]))
        jobs = write_jobs(folder)
        limit_s.append(timed([*BARE, *jobs]))
        print(f"gapfarm {farm_s[-1]:.1f} s, the limit {limit_s[-1]:.1f} s", flush=True)
    ratio = median(farm / limit for farm, limit in zip(farm_s, limit_s, strict=True))
    print(f"{ratio:.2f}× the limit; MAEs differ by {disagreement(jobs):.0e} at most", flush=True)
    script_s = timed(*([*BARE, path] for path in jobs))
    print(
        f"{script_s / median(farm_s):.1f}× faster than the script baseline's {script_s:.0f} s; "
        f"MAEs differ by {disagreement(jobs):.0e} at most"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 5)
