"""Races replayed from a sweep's full grid, with its cases in 200 random orders.

python -m benchmarks.racing SWEEP.toml
"""

import random
import sys
from pathlib import Path
from statistics import fmean

from benchmarks.curves import recorded
from gapfarm.models import catalogue
from gapfarm.states import JobState
from gapfarm.store.summaries import JobSummary
from gapfarm.sweep.spec import Race
from gapfarm_mcdm.price.rule import score
from gapfarm_orchestrator.planning.racing.confidence import TOLERANCE
from gapfarm_orchestrator.planning.racing.entrants import Entrant
from gapfarm_orchestrator.planning.racing.planner import diagonals
from gapfarm_orchestrator.planning.racing.policy import run_race

ORDERS = 200
OVERHEAD_S = 0.1
"""The farm's, for each job."""


def shuffled_cases(curves, seed):
    draw = random.Random(seed)
    stations, repeats = sorted(set(curves.station)), sorted(set(curves.repeat))
    return diagonals(
        [
            [(station, repeat) for repeat in draw.sample(repeats, len(repeats))]
            for station in draw.sample(stations, len(stations))
        ]
    )


def raced(entrants, jobs, cases, race):
    """The finalists, and the seconds that it took to find them and to run them in full."""

    def result(run, number=None):
        return jobs[(run.model, run.epochs, *cases[run.case])]

    course = run_race(entrants, [station for station, _ in cases], race, result)
    finalists = [each.name for each in entrants if each.name not in course.dropped]
    runs = {run for own in course.rounds.values() for runs in own for run in runs}
    return finalists, sum(result(run).spent_s for run in runs)


def replay(curves, race):
    epochs = curves.groupby("model").epochs.max()
    entrants = [
        Entrant(name, count, naive=catalogue.entry(name).family == "naive")
        for name, count in epochs.items()
    ]
    jobs = {
        (row.model, row.epochs, row.station, row.repeat): JobSummary(
            JobState.DONE, {}, row.mae, row.time_s, row.time_s + OVERHEAD_S
        )
        for row in curves.itertuples()
    }
    full = curves[curves.epochs == curves.model.map(epochs)]
    grid = full.groupby("model")[["mae", "time_s"]].mean()
    scores = grid.apply(lambda row: score(row.mae, row.time_s, race.price), axis=1)
    behind, shares = [], []
    for seed in range(ORDERS):
        finalists, spent_s = raced(entrants, jobs, shuffled_cases(curves, seed), race)
        behind.append(scores[finalists].min() / scores.min() - 1)
        shares.append(spent_s / (full.time_s + OVERHEAD_S).sum())
    winner = scores.idxmin()
    print(
        f"At a price of {race.price:.0%} the grid picks {winner}, number "
        f"{grid.time_s.rank(ascending=False)[winner]:.0f} of {len(grid)} from the slowest.\n"
        f"  With an error rate of {race.error_rate:.0%}, the race is within 2% of it in "
        f"{fmean(each <= TOLERANCE for each in behind):.1%} of orders, "
        f"at worst {max(behind):.1%}.\n"
        f"  Compute: {fmean(shares):.1%}, from {min(shares):.0%} to {max(shares):.0%}."
    )


if __name__ == "__main__":
    curves = recorded(Path(sys.argv[1]))
    for race in (Race(), Race(price=0), Race(error_rate=0.2)):
        replay(curves, race)
