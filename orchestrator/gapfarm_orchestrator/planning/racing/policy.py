"""Who runs in each round of a race. No input or output, so that recorded runs can be replayed.

Every round judges the whole field afresh. So a model that was left out comes back if those ahead of
it fall behind, fail or break a budget, and the error rate holds for the race, not for a round.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from gapfarm.states import JobState
from gapfarm.store.summaries import JobSummary
from gapfarm.sweep.spec import Race
from gapfarm_orchestrator.planning.racing.confidence import TOLERANCE, compare, confidence_set
from gapfarm_orchestrator.planning.racing.entrants import Entrant, Progress, Run


@dataclass
class Course:
    """How far a race gets on the results so far."""

    rounds: dict[Run, int] = field(default_factory=dict)
    """Every job, with the round that first asked for it."""
    dropped: dict[str, str] = field(default_factory=dict)
    """When and why each model that is not in the running left it."""
    finished: bool = False


def run_race(
    entrants: Sequence[Entrant],
    stations: Sequence[str],
    race: Race,
    result: Callable[[Run], JobSummary | None],
) -> Course:
    """`stations` has each case's, in the race's order. `result` is None until a job has ended."""
    steps = {entrant.name: entrant.steps(len(stations)) for entrant in entrants}
    course, ended = Course(), dict[Run, JobSummary]()
    last_round: dict[str, int] = {}
    for number in count(1):
        asked = {name: next(steps[name], []) for name in steps if name not in course.dropped}
        runs = [run for own in asked.values() for run in own]
        if not runs:
            break
        last_round |= {run.model: number for run in runs}
        course.rounds |= {run: number for run in runs if run not in course.rounds}
        ended |= {run: found for run in runs if (found := result(run))}
        if not ended.keys() >= set(runs):
            return course
        reasons = _judge(entrants, ended, stations, race, by_score=number > 1)
        course.dropped = {
            name: f"dropped after round {last_round[name]} {reason}"
            for name, reason in reasons.items()
        }
    course.finished = True
    return course


def _judge(
    entrants: Sequence[Entrant],
    ended: Mapping[Run, JobSummary],
    stations: Sequence[str],
    race: Race,
    *,
    by_score: bool,
) -> dict[str, str]:
    """Why each model that is to sit out the next round does."""
    # A case that no model could run, as when its gaps could not be drawn, counts against none.
    void = {run.case for run in ended} - {run.case for run, job in ended.items() if job.ran}
    results: dict[str, dict[Run, JobSummary]] = {entrant.name: {} for entrant in entrants}
    for run, job in ended.items():
        if run.case not in void:
            results[run.model][run] = job
    everyone = {each.name: Progress(each, results[each.name]) for each in entrants}
    failed = {
        name: "a job failed"
        for name, own in results.items()
        if any(job.state != JobState.DONE for job in own.values())
    }
    running = {name: own for name, own in everyone.items() if own.results and name not in failed}
    reasons = {
        name: spending
        for name, own in running.items()
        if (spending := own.over_budget(race.budgets, stations))
    }
    if by_score:
        fitting = [own for name, own in running.items() if name not in reasons]
        reasons |= _outscored(fitting, len(stations) - len(void), race)
    reasons.pop(_clearly_most_accurate(running, reasons), None)
    # The naive models cost nothing, and gains are measured from them.
    return {
        name: f"({everyone[name]}): {reason}"
        for name, reason in (reasons | failed).items()
        if not everyone[name].entrant.naive
    }


def _outscored(models: Sequence[Progress], total_cases: int, race: Race) -> dict[str, str]:
    """Those outside the confidence set. Leaving out one that has run every case saves nothing."""
    if not models:
        return {}
    pairs = compare([own.projection(race.price) for own in models], total_cases, race.caution)
    saving = [
        0 if own.entrant.naive else own.time_s * (total_cases - len(own.errors(own.entrant.epochs)))
        for own in models
    ]
    kept = confidence_set(pairs.chance, np.array(saving), race.error_rate)
    reasons = {}
    for row in set(range(len(models))) - set(kept):
        rival = min(
            kept, key=lambda column: (pairs.chance[row, column], -pairs.behind[row, column])
        )
        behind = math.expm1(pairs.behind[row, rival])
        reasons[models[row].entrant.name] = (
            f"its score was heading for {abs(behind):.0%} {'above' if behind > 0 else 'below'} "
            f"{models[rival].entrant.name}'s, with a chance of {pairs.chance[row, rival]:.1%} "
            f"that it would end over {TOLERANCE:.0%} below"
        )
    return reasons


def _clearly_most_accurate(running: Mapping[str, Progress], dropped: Mapping[str, str]) -> str:
    """The one of `dropped`, if any, whose error is below that of all who stay by the tolerance.

    It stays too, so that the ranking can say what the price and the budgets cost in accuracy.
    """
    errors = {name: own.projection(price=0).errors for name, own in running.items()}

    def ratio(name: str, rival: str) -> float:
        shared = min(len(errors[name]), len(errors[rival]))
        return errors[name][:shared].sum() / errors[rival][:shared].sum()

    staying = running.keys() - dropped.keys()
    ratios = {
        name: max((ratio(name, rival) for rival in staying), default=0) for name in sorted(dropped)
    }
    best = min(ratios, key=lambda name: (ratios[name], errors[name][0]), default="")
    return best if best and ratios[best] < 1 - TOLERANCE else ""
