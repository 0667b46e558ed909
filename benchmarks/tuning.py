"""What a tuned sweep gains, and what it costs beside its untuned fits, in a farm of its own.

python -m benchmarks.tuning [benchmarks/sweeps/tuning-default.toml]
"""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import gapfarm
from tests.commands import start

CASE = ["model", "station", "scenario", "repeat"]
JOBS = """SELECT DISTINCT r.job_id, r.measured, a.ended_at - a.started_at AS seconds
FROM results r JOIN attempt_results a ON a.job_id = r.job_id AND a.stands"""


def main(path):
    began = time.monotonic()
    assert start("run", path, stdout=sys.stderr).wait() == 0
    wall_s = time.monotonic() - began
    farm = gapfarm.Farm()
    rows, jobs = farm.sql("SELECT * FROM results"), farm.sql(JOBS)
    untuned, tuned = (rows[rows.role == role].set_index(CASE) for role in ("compact", "tuned"))

    # Only some repeats are measured, and each stands for the others.
    fits_s = untuned.groupby(CASE[:-1]).time_s.transform("mean").sum()
    print(f"Untuned fits: {fits_s:.0f} s")
    for name, seconds in {
        "The whole sweep, by the clock": wall_s,
        "All jobs": jobs.seconds.sum(),
        "Measured jobs, which no helper can take": jobs.seconds[jobs.measured == 1].sum(),
    }.items():
        print(f"{name}: {seconds:.0f} s, or {seconds / fits_s:.2f} times that")

    change = (tuned.mae / untuned.mae - 1).dropna()
    print(
        f"Test MAE: {change.mean():+.1%}; worse by over 1% in {(change > 0.01).mean():.0%} of cases"
    )
    for by in ("model", "station"):
        print(", ".join(f"{k} {mean:+.1%}" for k, mean in change.groupby(by).mean().items()))


if __name__ == "__main__":
    with TemporaryDirectory() as home:
        for name in ("GAPFARM_DATABASE_URL", "GAPFARM_BROKER_URL"):
            os.environ.pop(name, None)
        os.environ["GAPFARM_HOME"] = home
        main(sys.argv[1] if sys.argv[1:] else Path(__file__).parent / "sweeps/tuning-default.toml")
