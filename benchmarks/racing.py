"""A race beside the full grid of the same sweep.

python -m benchmarks.racing live SWEEP.toml     runs the race, in a home of its own
python -m benchmarks.racing replay SWEEP.toml   replays it, with the cases in 200 random orders

The full grid, and a replay's short runs, are kept in GAPFARM_HOME and run only once.
"""

import os
import random
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import pandas as pd

from gapfarm.models import catalogue
from gapfarm.store.artifacts import series_rows
from gapfarm.store.database import Database
from gapfarm.store.summaries import job_summaries
from gapfarm.store.sweeps import find_sweep, station_parts
from gapfarm.sweep.spec import Race, SweepSpec
from gapfarm_mcdm.price.rule import score
from gapfarm_orchestrator.planning.cases import cases
from gapfarm_orchestrator.planning.racing.planner import RacePlanner
from gapfarm_orchestrator.planning.racing.policy import ROUNDS
from gapfarm_orchestrator.planning.step import plan
from gapfarm_orchestrator.sweeps.run import SweepRun
from gapfarm_orchestrator.sweeps.submission import Submission
from tests.commands import gapfarm, results

ORDERS = 200


def run(path, suffix="", **changes):
    """The sweep's name, and the outcome of each of its model jobs by key."""
    db = Database.open()
    made = Submission.read(db, path)
    spec = made.spec.model_copy(update={"name": made.spec.name + suffix, **changes})
    with SweepRun(db, spec.name) as sweep_run:
        sweep_run.submit(replace(made, spec=spec))
        sweep_run.follow(lambda status: None)
    with db.read() as connection:
        sweep = find_sweep(connection, spec.name)
        [by_slot] = job_summaries(connection, sweep.id).values()
        jobs = plan(connection, sweep).jobs
    return spec.name, {job.job.key: by_slot[job.slot] for job in jobs if job.model}


def standings(name):
    means = pd.DataFrame(results(name)).groupby("model")[["mae", "time_s"]].mean()
    return means.assign(score=[score(*row) for row in means.to_numpy()])


def spent_s(jobs):
    return sum(outcome.spent_s for outcome in jobs.values())


def live(path):
    name, grid = run(path)
    full = standings(name)
    with tempfile.TemporaryDirectory() as home, patch.dict(os.environ, GAPFARM_HOME=home):
        _, raced = run(path, race=Race())
        print(gapfarm("rank", name, "--details").out)
        pick = gapfarm("rank", name, "--json").json["recommended"]
    print(
        f"The race picks {pick}, {full.score[pick] / full.score.min() - 1:.1%} behind the grid's "
        f"{full.score.idxmin()}, in {spent_s(raced):.0f} s of {spent_s(grid):.0f} "
        f"({spent_s(raced) / spent_s(grid):.1%})."
    )
    print(f"Corrected for drift: {at_pace_of(grid, raced) / spent_s(grid):.1%}.")


def at_pace_of(grid, raced):
    """The race's seconds, had the machine been as fast as it was on the same jobs in the grid."""
    both = grid.keys() & raced.keys()
    ratio = sum(grid[key].spent_s for key in both) / sum(raced[key].spent_s for key in both)
    return ratio * spent_s(raced)


def replay(path):
    name, grid = run(path)
    with Database.open().read() as connection:
        sweep = find_sweep(connection, name)
        spec = SweepSpec.model_validate(sweep.spec)
        order = cases(spec, station_parts(connection, sweep.id), series_rows(connection, sweep.id))
    recorded = dict(grid)
    for epochs in {max(1, round(spec.epochs * stage.epochs)) for stage in ROUNDS} - {spec.epochs}:
        recorded |= run(path, f"-{epochs}", epochs=epochs)[1]

    full = standings(name)
    for caution in (1, 2):
        behind, shares, less_accurate = [], [], []
        for seed in range(ORDERS):
            shuffled = random.Random(seed).sample(order, len(order))
            planner = RacePlanner(shuffled, sweep.hardware[0], Race(caution=caution), {})
            finalists, keys = replayed(planner, recorded)
            behind.append(full.score[finalists].min() / full.score.min() - 1)
            less_accurate.append(full.mae[finalists].min() / full.mae.min() - 1)
            shares.append(sum(recorded[key].spent_s for key in keys) / spent_s(grid))
        print(
            f"Caution {caution}: within 2% of {full.score.idxmin()} in "
            f"{fmean(each <= 0.02 for each in behind):.1%} of orders, at worst {max(behind):.1%}.\n"
            f"  Compute: {fmean(shares):.1%}, from {min(shares):.0%} to {max(shares):.0%}.\n"
            f"  The finalists' best MAE is {fmean(less_accurate):.1%} above the grid's, "
            f"at worst {max(less_accurate):.1%}."
        )


def replayed(planner, recorded):
    """The finalists' names, and the keys of all the jobs that the race would have run."""
    spec, finalists = planner.cases[0].spec, None
    while finalists is None:
        screens, finalists = planner.run([catalogue.entry(name) for name in spec.models])
        planner.known.update({job.slot: recorded[job.job.key] for job in screens})
    return [entry.name for entry in finalists], {job.job.key for job in screens}


if __name__ == "__main__":
    {"live": live, "replay": replay}[sys.argv[1]](Path(sys.argv[2]))
