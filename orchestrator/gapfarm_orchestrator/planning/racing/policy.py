"""Who runs next in a race. No input or output, so that recorded runs can be replayed.

Each model goes through the same rounds, at a pace of its own. The whole field is judged afresh each
time, so a model that was left out comes back if those ahead of it fall behind, fail or break a
budget, and the error rate holds for the race and not for a round.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gapfarm.states import JobState
from gapfarm.store.summaries import JobSummary
from gapfarm.sweep.spec import Race
from gapfarm_orchestrator.planning.racing import confidence
from gapfarm_orchestrator.planning.racing.confidence import TOLERANCE
from gapfarm_orchestrator.planning.racing.entrants import Entrant, Progress, Run


@dataclass(frozen=True)
class Course:
    """How far a race gets on the results so far."""

    rounds: dict[str, list[list[Run]]]
    """By model: the jobs of each round that it has entered."""
    dropped: dict[str, str]
    """When and why each model that is not in the running left it."""
    finished: bool


class _Rounds:
    """One model's way through them."""

    def __init__(self, entrant: Entrant, total_cases: int) -> None:
        self._naive, self._ahead = entrant.naive, entrant.rounds(total_cases)
        self.entered: list[list[Run]] = []
        self.jobs: dict[Run, int] = {}
        """Each with the first round that has it."""

    @property
    def coming(self) -> set[Run]:
        """The new jobs of the next round."""
        return set(self._ahead[0]) - self.jobs.keys() if self._ahead else set()

    def enter_next(self) -> None:
        """And any after it that need no new job."""
        # A naive model costs nothing, and shows how hard each case is.
        to_the_end = self._naive and bool(self.entered)
        self._enter()
        while self._ahead and (to_the_end or not self.coming):
            self._enter()

    def _enter(self) -> None:
        self.entered.append(self._ahead.pop(0))
        self.jobs = dict.fromkeys(self.entered[-1], len(self.entered)) | self.jobs


def run_race(
    entrants: Sequence[Entrant],
    stations: Sequence[str],
    race: Race,
    result: Callable[[Run, int], JobSummary | None],
) -> Course:
    """`stations` has each case's, in the race's order.

    `result` takes a job and the first round that has it, and gives None until that job has ended.
    """
    rounds = {entrant.name: _Rounds(entrant, len(stations)) for entrant in entrants}
    entered = {name: own.entered for name, own in rounds.items()}
    ended: dict[Run, JobSummary] = {}
    dropped: dict[str, str] = {}
    going_on, has_scores = set(rounds), False  # One epoch shows only failures and costs.
    while going_on:
        for name in going_on:
            rounds[name].enter_next()
        for run, number in (job for own in rounds.values() for job in own.jobs.items()):
            if (found := result(run, number)) is None:
                return Course(entered, dropped, finished=False)
            ended[run] = found

        everyone, cases = _progress(entrants, ended, len(stations))
        coming = {name: own.coming for name, own in rounds.items() if own.coming}
        running, reasons = _failures_and_budgets(everyone, stations, race)
        going_on = coming.keys() - reasons.keys()
        if running and (has_scores or not going_on):
            going_on, reasons = _judge_scores(running, cases, coming, reasons, race)
        has_scores = True
        dropped = {
            name: f"dropped after round {len(entered[name])} ({everyone[name]}): {reason}"
            for name, reason in reasons.items()
            if not everyone[name].entrant.naive  # Gains are measured from them.
        }
    return Course(entered, dropped, finished=True)


def _progress(
    entrants: Sequence[Entrant], ended: Mapping[Run, JobSummary], total_cases: int
) -> tuple[dict[str, Progress], list[int]]:
    """With the cases that count: one that no model could run, for want of gaps, does not."""
    void = {run.case for run in ended} - {run.case for run, job in ended.items() if job.ran}
    results: dict[str, dict[Run, JobSummary]] = {entrant.name: {} for entrant in entrants}
    for run, job in ended.items():
        if run.case not in void:
            results[run.model][run] = job
    everyone = {each.name: Progress(each, results[each.name]) for each in entrants}
    return everyone, [case for case in range(total_cases) if case not in void]


def _failures_and_budgets(
    everyone: Mapping[str, Progress], stations: Sequence[str], race: Race
) -> tuple[dict[str, Progress], dict[str, str]]:
    """The models that have results and no failure, and why any model is out."""
    running, reasons = {}, {}
    for name, own in everyone.items():
        if any(job.state != JobState.DONE for job in own.results.values()):
            reasons[name] = "a job failed"
        elif own.results:
            running[name] = own
            if spending := own.over_budget(race.budgets, stations):
                reasons[name] = spending
    return running, reasons


def _judge_scores(
    running: Mapping[str, Progress],
    cases: Sequence[int],
    coming: Mapping[str, set[Run]],
    out: Mapping[str, str],
    race: Race,
) -> tuple[set[str], dict[str, str]]:
    """Who goes on, and why each model that is out is. Any other has finished, or waits its turn."""
    forecast = confidence.forecast([own.projection(cases, race.price) for own in running.values()])
    names, reasons = list(running), dict(out)
    going_on = coming.keys() - running.keys() - out.keys()  # None of their cases has counted yet.
    if fitting := [row for row, name in enumerate(names) if name not in out]:
        leader = min(fitting, key=forecast.score.__getitem__)
        # A model that has finished is ranked, so it cannot be lost.
        rivals = [row for row in fitting if names[row] in coming and row != leader]
        chances = forecast.chances(leader, race.caution)[rivals]
        next_s = [running[names[row]].seconds(coming[names[row]]) for row in rivals]
        kept = confidence.confidence_set(chances, np.array(next_s), race.error_rate)
        pressing = [rivals[place] for place in confidence.most_pressing(kept, chances)]
        going_on |= {names[row] for row in (leader, *pressing)} & coming.keys()
        for place, row in enumerate(rivals):
            if place not in kept:
                behind = forecast.score[row] - forecast.score[leader]
                reasons[names[row]] = _outscored(names[leader], behind, chances[place])

    # Last of all, so that the ranking can say what the price and the budgets cost in accuracy.
    closest = int(forecast.error.argmin())
    finalists = [row for row, name in enumerate(names) if name not in reasons]
    if not going_on and all(forecast.error[finalists] > forecast.error[closest] + TOLERANCE):
        del reasons[names[closest]]
        going_on = {names[closest]} & coming.keys()
    return going_on, reasons


def _outscored(leader: str, behind: float, chance: float) -> str:
    return (
        f"its score was heading for {math.expm1(behind):.0%} above {leader}'s, "
        f"with a chance of {chance:.1%} that it would end over {TOLERANCE:.0%} below"
    )
