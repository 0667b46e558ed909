"""Races replayed from a sweep's full grid, with its cases in 200 random orders.

python -m benchmarks.racing SWEEP.toml

A race of all the grid's stations is replayed, and one of each station alone.
"""

import random
import sys
from pathlib import Path
from statistics import fmean

from benchmarks.curves import CASE, recorded
from gapfarm.models import catalogue
from gapfarm.states import JobState
from gapfarm.store.history import JobSummary
from gapfarm.sweep_spec import Race
from gapfarm_mcdm.price import score
from gapfarm_orchestrator.planning.estimates import JOB_WORK, work_of
from gapfarm_orchestrator.planning.racing.confidence import TOLERANCE
from gapfarm_orchestrator.planning.racing.entrants import Case, Entrant
from gapfarm_orchestrator.planning.racing.planner import diagonals
from gapfarm_orchestrator.planning.racing.policy import run_race
from gapfarm_orchestrator.planning.racing.priors import prior_of

ORDERS = 200


def shuffled_cases(curves, seed):
    draw = random.Random(seed)
    by_station = [
        sorted(set(own[CASE].itertuples(index=False, name=None)))
        for _, own in curves.groupby("station")
    ]
    stations = draw.sample(by_station, len(by_station))
    return diagonals([draw.sample(own, len(own)) for own in stations])


def entrants_of(spec, curves):
    rows, duration_s = curves.rows.mean(), (curves.rows * curves.step_s).mean()
    return [
        Entrant(
            entry.name,
            epochs=spec.compact_params(entry).get("epochs", 1),
            naive=entry.is_simple if spec.as_fill else entry.family == "naive",
            prior=prior_of(entry, spec, duration_s),
            work=work_of(entry, spec.compact_params(entry), rows),
        )
        for entry in map(catalogue.entry, sorted(set(curves.model)))
    ]


def raced(entrants, jobs, cases, race):
    """The finalists, and the seconds that it took to find them and to run them in full."""

    def result(run, round_number=None):
        return jobs[(run.model, run.epochs, *cases[run.case])]

    course = run_race(entrants, [Case(station) for station, *_ in cases], race, result)
    finalists = [each.name for each in entrants if each.name not in course.dropped]
    runs = {run for own in course.rounds.values() for runs in own for run in runs}
    return finalists, sum(result(run).spent_s for run in runs)


def replay(spec, curves, race, orders=ORDERS):
    """The grid's pick; and for each order, how far behind the race's is, and its share of time."""
    entrants = entrants_of(spec, curves)
    jobs = {
        (row.model, row.epochs, row.station, row.scenario, row.repeat): JobSummary(
            JobState.DONE, {}, row.mae, row.time_s, row.time_s + JOB_WORK
        )
        for row in curves.itertuples()
    }
    full = curves[curves.epochs == curves.groupby("model").epochs.transform("max")]
    grid = full.groupby("model")[["mae", "time_s"]].mean()
    scores = grid.apply(lambda row: score(row.mae, row.time_s, race.price), axis=1)
    drawn = [tuple(shuffled_cases(curves, seed)) for seed in range(orders)]
    outcomes = {cases: raced(entrants, jobs, cases, race) for cases in set(drawn)}
    behind = [scores[outcomes[cases][0]].min() / scores.min() - 1 for cases in drawn]
    shares = [outcomes[cases][1] / (full.time_s + JOB_WORK).sum() for cases in drawn]
    return scores.idxmin(), behind, shares


def report(spec, curves, race, orders=ORDERS):
    together = replay(spec, curves, race, orders)
    alone = [replay(spec, own, race, orders) for _, own in curves.groupby("station")]
    for label, found in {"all stations": [together], "each alone": alone}.items():
        behind = [each for _, own, _ in found for each in own]
        shares = [each for _, _, own in found for each in own]
        print(
            f"  price {race.price:3.0%}, {label:12}: within 2% in "
            f"{fmean(each <= TOLERANCE for each in behind):6.1%}, at worst {max(behind):5.1%}; "
            f"compute {fmean(shares):5.1%} ({min(shares):.0%} to {max(shares):.0%}); "
            f"the grid picks {', '.join(pick for pick, _, _ in found)}"
        )


def main(spec, curves, orders=ORDERS):
    fields = {"With StationFill": curves, "Without it": curves[curves.model != "StationFill"]}
    for label, own in fields.items():
        print(f"{label}, {own.model.nunique()} models:")
        for race in (Race(), Race(price=0)):
            report(spec, own, race, orders)


if __name__ == "__main__":
    main(*recorded(Path(sys.argv[1])))
