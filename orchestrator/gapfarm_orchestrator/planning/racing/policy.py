"""Who runs next in a race. No input or output, so that recorded runs can be replayed.

Each model has rounds of its own, from short fits to full ones in every case, and enters the next
only while it might be the pick. The whole field is judged afresh each time, so a model that was
left out comes back if those ahead of it fall behind, fail or break a budget, and the error rate
holds for the race and not for a round.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np

from gapfarm.filling.pick import DEFAULT_MODEL
from gapfarm.states import JobState
from gapfarm.store.history import JobSummary
from gapfarm.sweep_spec import Race
from gapfarm_orchestrator.planning.racing import confidence
from gapfarm_orchestrator.planning.racing.confidence import TOLERANCE
from gapfarm_orchestrator.planning.racing.entrants import (
    Case,
    Entrant,
    Pace,
    Progress,
    Run,
    count_settings,
)

_SCOUTS = ("Transformer", "SAITS", "TCN")
"""These are tried at each station, however little the priors expect of them. They are cheap, and
can learn any relation between the variables. If a station suits networks, they show it, and the
others are called in."""
_TIME_SHARE = 0.3
"""Of the time spent so far: what the rivals may take together before the field is judged again."""
_FAILED = "a job failed"
_TOO_LATE = "the race's time was up before it could be ruled out"


@dataclass(frozen=True)
class Course:
    """How far a race gets on the results so far."""

    rounds: dict[str, list[list[Run]]]
    """By model: the jobs of each round that it has entered."""
    dropped: dict[str, str]
    """When and why each model that is not in the running left it."""
    leader: str | None
    """Of the models that have results."""
    risk: float
    """At most the chance that a model would score better than the leader, by over the tolerance."""
    waiting: list[Run] = field(default_factory=list)
    """The jobs that must end before the field is judged again. With none, the race is over."""
    ahead: list[tuple[Run, int]] = field(default_factory=list)
    """Jobs that may well be wanted next and would end no later than those, each with its round."""
    unexamined: tuple[str, ...] = ()
    """The models that were dropped only because the time was up."""


class _Rounds:
    """One model's way through them."""

    def __init__(self, entrant: Entrant, cases: Sequence[Case], *, probe: bool) -> None:
        self.entrant, self._ahead = entrant, entrant.rounds(cases, probe=probe)
        settings = range(count_settings(cases))
        self._scouting = [Run(entrant.name, entrant.ample_epochs, case) for case in settings]
        self.entered: list[list[Run]] = []
        self.jobs: dict[Run, int] = {}
        """Each with the first round that has it."""

    @property
    def coming(self) -> set[Run]:
        """The new jobs of the next round."""
        return set(self._ahead[0]) - self.jobs.keys() if self._ahead else set()

    @property
    def is_owed_a_round(self) -> bool:
        return bool(self._ahead) and self.entrant.is_owed(self._ahead[0])

    def is_tried(self, ended: Collection[Run]) -> bool:
        """Whether it has had, at each station, a fit long enough to show what is there to learn."""
        return all(run in ended for run in self._scouting)

    def enter_next(self) -> None:
        # A naive model costs nothing, and shows how hard each case is.
        for _ in range(len(self._ahead) if self.entrant.naive else 1):
            self.entered.append(self._ahead.pop(0))
            self.jobs = dict.fromkeys(self.entered[-1], len(self.entered)) | self.jobs

    def later(self) -> Iterator[tuple[Run, int]]:
        """The jobs of the rounds that it has not entered, each with the first that has it."""
        seen = set(self.jobs)
        for number, runs in enumerate(self._ahead, start=len(self.entered) + 1):
            yield from ((run, number) for run in runs if run not in seen)
            seen.update(runs)


@dataclass(frozen=True)
class _Verdict:
    """On the whole field, from the jobs that have ended."""

    everyone: dict[str, Progress]
    pace: Pace
    out: dict[str, str]
    """Why, by model. Any other has finished, goes on, or waits its turn."""
    going_on: list[str]
    in_doubt: list[str] = field(default_factory=list)
    """The rivals that cannot be dropped yet, the most pressing first."""
    favourite: str | None = None
    """The model with the best forecast, even if that rests on its prior alone."""
    leader: str | None = None
    risk: float = 1.0
    is_scouted: bool = False
    """Whether the scouts have checked the priors against these stations."""


def run_race(
    entrants: Sequence[Entrant],
    cases: Sequence[Case],
    race: Race,
    result: Callable[[Run, int], JobSummary | None],
    *,
    time_is_up: bool = False,
) -> Course:
    """`cases` are in the race's order.

    `result` takes a job and the first round that has it, and gives None until that job has ended.
    With `time_is_up`, the race ends where it would otherwise wait.
    """
    rounds = {each.name: _Rounds(each, cases, probe=bool(race.budgets)) for each in entrants}
    ended: dict[Run, JobSummary] = {}
    waiting: list[Run] = []
    while not waiting and (verdict := _judge(rounds, ended, cases, race)).going_on:
        for name in verdict.going_on:
            rounds[name].enter_next()
            for run, number in rounds[name].jobs.items():
                if found := ended.get(run) or result(run, number):
                    ended[run] = found
                else:
                    waiting.append(run)

    entered = {name: own.entered for name, own in rounds.items() if own.entered}
    if waiting and time_is_up:
        return _cut_short(entered, ended, _judge(rounds, ended, cases, race), race)
    dropped = _with_rounds(verdict.out, entered, verdict)
    ahead = _likely_next(rounds, waiting, verdict) if waiting else []
    return Course(entered, dropped, verdict.leader, verdict.risk, waiting, ahead)


def _cut_short(
    entered: Mapping[str, list[list[Run]]], ended: Collection[Run], verdict: _Verdict, race: Race
) -> Course:
    """The leader goes to the final, with the naive models and any that have run every case.

    So does the default model, or haste could recommend one that is worse than a plain fill.
    """
    kept, stopped = {}, set()
    for name, own in entered.items():
        done = [[run for run in runs if run in ended] for runs in own]
        if any(done):
            kept[name] = done if done[-1] else done[:-1]
        if done != own:
            stopped.add(name)

    # A forecast rules out no model in the middle of a round, nor on unchecked priors alone.
    out = _failures_and_budgets(verdict.everyone, race)
    for name, reason in verdict.out.items():
        if name not in stopped and (verdict.is_scouted or name in kept):
            out[name] = reason

    def is_finalist(own: Progress) -> bool:
        name, epochs = own.entrant.name, own.entrant.epochs
        is_whole = all(Run(name, epochs, case) in ended for case in range(len(own.cases)))
        return is_whole or own.entrant.naive or name in (verdict.leader, DEFAULT_MODEL)

    running = {name: own for name, own in verdict.everyone.items() if name not in out}
    finalists = {name for name, own in running.items() if is_finalist(own)}
    if not finalists and verdict.favourite:
        finalists = {verdict.favourite}
    unexamined = tuple(name for name in running if name not in finalists)
    dropped = _with_rounds(out | dict.fromkeys(unexamined, _TOO_LATE), kept, verdict)
    return Course(kept, dropped, verdict.leader, verdict.risk, unexamined=unexamined)


def _with_rounds(
    reasons: Mapping[str, str], entered: Mapping[str, list[list[Run]]], verdict: _Verdict
) -> dict[str, str]:
    """Each reason, after how far its model had come."""
    return {
        name: (
            f"dropped after round {len(entered[name])} ({verdict.everyone[name]}): {reason}"
            if name in entered
            else f"dropped without a result: {reason}"
        )
        for name, reason in reasons.items()
        if not verdict.everyone[name].entrant.naive  # Gains are measured from them.
    }


def _likely_next(
    rounds: Mapping[str, _Rounds], waiting: Sequence[Run], verdict: _Verdict
) -> list[tuple[Run, int]]:
    """A job of each model that is in the running, in turn, so that idle workers can go ahead."""

    def seconds(run: Run) -> float:
        return verdict.everyone[run.model].seconds([run], verdict.pace)

    longest_s = max(map(seconds, waiting))
    names = dict.fromkeys([*verdict.going_on, *verdict.in_doubt])
    in_turn = (job for jobs in zip_longest(*(rounds[n].later() for n in names)) for job in jobs)
    return [job for job in in_turn if job and seconds(job[0]) <= longest_s]


def _judge(
    rounds: Mapping[str, _Rounds],
    ended: Mapping[Run, JobSummary],
    cases: Sequence[Case],
    race: Race,
) -> _Verdict:
    everyone, counted = _progress([own.entrant for own in rounds.values()], ended, cases)
    out, pace = _failures_and_budgets(everyone, race), Pace.of(everyone.values())
    coming = {name: own.coming for name, own in rounds.items() if name not in out}
    # One that is over a budget cannot win, but still says how hard the cases are.
    projections = {
        name: own.projection(counted, race.price, pace)
        for name, own in everyone.items()
        if out.get(name) != _FAILED
    }
    judged = {name: each for name, each in projections.items() if each.prior or each.has_run}
    # With neither a prior nor a result, there is nothing to judge it on.
    owed = [n for n in coming if coming[n] and (rounds[n].is_owed_a_round or n not in judged)]
    rows = {name: row for row, name in enumerate(judged) if name not in out}
    if not rows:
        return _Verdict(everyone, pace, out, going_on=owed, favourite=next(iter(coming), None))

    forecast = confidence.forecast(list(judged.values()))
    best_first = sorted(rows, key=lambda name: forecast.score[rows[name]])
    favourite = best_first[0]
    leader = next((name for name in best_first if judged[name].has_run), None)
    scouts = _scouts(rounds[name].entrant for name in rows)
    untried = [name for name in scouts if not rounds[name].is_tried(ended)]
    if leader:
        owed += untried

    # A model that has finished is ranked, so it cannot be lost.
    rivals = [name for name in best_first[1:] if coming[name]]
    chances = forecast.chances(rows[favourite], race.caution)[[rows[name] for name in rivals]]
    next_s = np.array([everyone[name].seconds(coming[name], pace) for name in rivals])
    spent_s = sum(job.spent_s for job in ended.values())
    kept = confidence.confidence_set(chances, next_s, race.error_rate, spent_s)
    allowed_s = _TIME_SHARE * spent_s
    pressing = [
        rivals[place] for place in confidence.most_pressing(kept, chances, next_s, allowed_s)
    ]
    for place, name in enumerate(rivals):
        if place not in kept and name not in owed:
            behind = forecast.score[rows[name]] - forecast.score[rows[favourite]]
            out[name] = _outscored(favourite, behind, chances[place], ran=judged[name].has_run)

    risk = 1.0  # until the priors have been checked, and the models without one tried
    are_tried = coming.keys() <= judged.keys() and all(judged[name].has_run for name in scouts)
    if leader and are_tried and not owed:
        risk = min(forecast.chances(rows[leader], race.caution)[list(rows.values())].sum(), 1.0)
    going_on = [name for name in dict.fromkeys([favourite, *owed, *pressing]) if coming[name]]
    in_doubt = [rivals[place] for place in kept]
    return _Verdict(
        everyone, pace, out, going_on, in_doubt, favourite, leader, float(risk), not untried
    )


def _scouts(entrants: Iterable[Entrant]) -> list[str]:
    """The flexible models with the best priors stand in for any scout that is absent or out."""
    errors = {
        each.name: each.prior.error for each in entrants if each.prior and each.prior.flexible
    }
    return sorted(errors, key=lambda name: (name not in _SCOUTS, errors[name]))[: len(_SCOUTS)]


def _progress(
    entrants: Sequence[Entrant], ended: Mapping[Run, JobSummary], cases: Sequence[Case]
) -> tuple[dict[str, Progress], list[int]]:
    """With the cases that count: one that no model could run, for want of gaps, does not."""
    void = {run.case for run in ended} - {run.case for run, job in ended.items() if job.ran}
    results: dict[str, dict[Run, JobSummary]] = {entrant.name: {} for entrant in entrants}
    for run, job in ended.items():
        if run.case not in void:
            results[run.model][run] = job
    everyone = {each.name: Progress(each, results[each.name], cases) for each in entrants}
    return everyone, [case for case in range(len(cases)) if case not in void]


def _failures_and_budgets(everyone: Mapping[str, Progress], race: Race) -> dict[str, str]:
    """Why any model is out whatever its score."""
    reasons = {}
    for name, own in everyone.items():
        if any(job.state != JobState.DONE for job in own.results.values()):
            reasons[name] = _FAILED
        elif spending := own.over_budget(race.budgets):
            reasons[name] = spending
    return reasons


def _outscored(leader: str, behind: float, chance: float, *, ran: bool) -> str:
    basis = "" if ran else "going by other stations, and by how other models did here, "
    return (
        f"{basis}its score was heading for {math.expm1(behind):.0%} above {leader}'s, "
        f"with a chance of {chance:.1%} that it would end over {TOLERANCE:.0%} below"
    )
