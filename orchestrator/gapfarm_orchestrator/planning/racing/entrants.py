"""What a race asks of one model, and what it makes of the answers."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from gapfarm.criteria import CRITERIA, race_budgets
from gapfarm.durations import format_duration
from gapfarm.store.history import JobSummary
from gapfarm.wording import count
from gapfarm_mcdm.price import find_breach, score
from gapfarm_orchestrator.planning.estimates import JOB_WORK
from gapfarm_orchestrator.planning.racing.confidence import Projection
from gapfarm_orchestrator.planning.racing.priors import Prior

_TRIAL_CASES = 3
"""In which a model without a prior runs in full, whatever it shows in the first."""
_MOST_SETTINGS = 6
"""What shows in none of so many stations is unlikely to decide the mean of all."""
_GAIN_DOUBT, _GAIN_DOUBT_SHARE = 0.03, 0.4
"""The gain from a short fit to a full one is uncertain by this, plus this share of itself."""
_GAIN_REPEATED = 0.5
"""A network that has gained more so far than its prior said gains this share of that again."""
_TUNING_GAIN, _TUNING_DOUBT = 0.04, 0.04
"""What tuning takes off a network's error, and how much that varies between networks."""
_PROJECTION_SLACK = 2.0
"""A cost projected from a short fit counts its fixed part many times, so may be this far high."""
_PACE_DOUBT, _PACE_DOUBT_SHARE = 0.3, 0.3
"""In tenfolds: how far a time that rests on other models' may be out. It is this, and this share of
the way from their size to its own, since a GPU speeds up large models more than small ones."""
_LEAST_ERROR = 1e-12
_LEAST_TIMED_S = 0.05


class Run(NamedTuple):
    """One job of a race."""

    model: str
    epochs: int
    case: int
    """Its place in the race's order."""


@dataclass(frozen=True)
class Case:
    """What a race needs to know of one."""

    station: str
    size: float = 1.0
    """Its rows, as a share of the mean of all cases'."""
    scenario: str = ""
    overheads: Mapping[str, float] = field(default_factory=dict)
    """By criterion: what a real fill at its station adds to a job's cost. A budget covers both."""


def count_settings(cases: Sequence[Case]) -> int:
    """How many of the race's first cases it takes to see each station and each kind of gap."""
    stations, scenarios = {case.station for case in cases}, {case.scenario for case in cases}
    return min(max(len(stations), len(scenarios)), _MOST_SETTINGS)


@dataclass(frozen=True)
class Entrant:
    name: str
    epochs: int = 1
    """In full. A model that has no epochs counts as having one."""
    naive: bool = False
    tuned: bool = False
    prior: Prior | None = None
    work: float = 1.0
    """The catalogue's guess at the seconds of a full fit, in a case of the mean size."""

    @property
    def short_fits(self) -> list[int]:
        """The epochs of those that can stand in for a full fit. Only a long record has any."""
        return [*self.prior.gains] if self.prior else []

    @property
    def ample_epochs(self) -> int:
        """The shortest fit that would show it, if a station suited this model."""
        return min(self.short_fits, default=self.epochs)

    def rounds(self, cases: Sequence[Case], *, probe: bool) -> list[list[Run]]:
        """Short fits, and then full fits in half as many cases again each time.

        With `probe`, one epoch comes first, to show whether it is far over a budget.
        """
        ladder = sorted({*self.short_fits, self.epochs, *([1] if probe else [])})
        sizes = [(epochs, 1) for epochs in ladder]
        if self.ample_epochs < self.epochs and (settings := count_settings(cases)) > 1:
            sizes.insert(ladder.index(self.ample_epochs) + 1, (self.ample_epochs, settings))
        while (size := sizes[-1][1]) < len(cases):
            sizes.append((self.epochs, min(max(size + 1, size * 3 // 2), len(cases))))
        return [[Run(self.name, epochs, case) for case in range(size)] for epochs, size in sizes]

    def is_timed(self, run: Run) -> bool:
        """Whether a short fit must be measured. Once the cost is known, the others need not be."""
        return run.epochs <= self.ample_epochs

    def is_owed(self, runs: Collection[Run]) -> bool:
        """Whether it gets this round whatever it has shown, unless it fails or breaks a budget.

        Nothing tells what tuning will do for a model without a prior, so it goes to the final.
        """
        return self.naive or (self.prior is None and (self.tuned or len(runs) <= _TRIAL_CASES))


@dataclass(frozen=True)
class Pace:
    """How this hardware's times compare with the catalogue's guesses, for the flexible models."""

    seconds_a_work: float = 1.0
    work: float | None = None
    """The greatest that it was seen on."""

    @classmethod
    def of(cls, everyone: Iterable["Progress"]) -> "Pace":
        timed = [
            (own.time_s, own.entrant.work)
            for own in everyone
            if own.time_s and own.time_s > _LEAST_TIMED_S and own.is_flexible
        ]
        if not timed:
            return cls()
        return cls(geometric_mean(s / work for s, work in timed), max(work for _, work in timed))

    def doubt(self, work: float) -> float:
        """In tenfolds of the time."""
        beyond = math.log10(max(work / (self.work or work), 1))
        return math.hypot(_PACE_DOUBT, _PACE_DOUBT_SHARE * beyond)


@dataclass(frozen=True)
class Progress:
    """An entrant's successes so far."""

    entrant: Entrant
    results: Mapping[Run, JobSummary]
    cases: Sequence[Case]

    @property
    def is_flexible(self) -> bool:
        return self.entrant.prior is not None and self.entrant.prior.flexible

    def errors(self, epochs: int) -> dict[int, float]:
        """By case."""
        return {
            run.case: max(result.mae or 0, _LEAST_ERROR)
            for run, result in self.results.items()
            if run.epochs == epochs
        }

    @cached_property
    def longest(self) -> list[Run]:
        """Its longest measured fit in each case, in the race's order."""
        measured = [run for run, result in self.results.items() if result.time_s is not None]
        return list({run.case: run for run in sorted(measured, key=_by_case)}.values())

    @cached_property
    def time_s(self) -> float | None:
        """Of a full fit, in a case of the mean size. None until one of its jobs is measured."""
        seconds = sum(self._in_full(run, self.results[run].time_s or 0) for run in self.longest)
        sizes = sum(self.cases[run.case].size for run in self.longest)
        return seconds / sizes if sizes else None

    def _in_full(self, run: Run, cost: float) -> float:
        return cost * self.entrant.epochs / run.epochs

    def expected_s(self, pace: Pace) -> float:
        """Its `time_s`, or else a guess from how long the others took."""
        return self.entrant.work * pace.seconds_a_work if self.time_s is None else self.time_s

    def seconds(self, runs: Collection[Run], pace: Pace) -> float:
        """How long these would take."""
        fits = sum(run.epochs / self.entrant.epochs * self.cases[run.case].size for run in runs)
        return fits * self.expected_s(pace) + JOB_WORK * len(runs)

    def projection(self, cases: Sequence[int], price: float, pace: Pace) -> Projection:
        """A short fit stands in for a full one, less what further training is expected to gain."""
        errors, doubt = self.errors(self.entrant.epochs), 0.0
        if fits := [each for each in self.entrant.short_fits if self.errors(each)]:
            fit = max(fits, key=lambda epochs: (len(self.errors(epochs)), epochs))
            gain, doubt = self._further_gain(fits[0], fit)
            short = {case: mae * math.exp(-gain) for case, mae in self.errors(fit).items()}
            doubt *= len(short.keys() - errors.keys()) / len(short | errors)
            errors = short | errors
        tuned = self.entrant.tuned
        time_doubt = pace.doubt(self.entrant.work) if self.time_s is None else 0
        return Projection(
            errors=np.array([errors.get(case, np.nan) for case in cases]),
            doubt=doubt,
            naive=self.entrant.naive,
            prior=self.entrant.prior,
            markup=math.log(score(1 - _TUNING_GAIN * tuned, self.expected_s(pace), price)),
            markup_doubt=math.hypot(time_doubt * math.log1p(price), _TUNING_DOUBT * tuned),
        )

    def _further_gain(self, shortest: int, fit: int) -> tuple[float, float]:
        """From a short fit of `fit` epochs to a full one, with its standard deviation."""
        assert self.entrant.prior is not None
        gains, first, last = self.entrant.prior.gains, self.errors(shortest), self.errors(fit)
        so_far = max((math.log(first[c] / last[c]) for c in first.keys() & last.keys()), default=0)
        unexpected = max(so_far - (gains[shortest] - gains[fit]), 0)
        gain = gains[fit] + _GAIN_REPEATED * unexpected
        return gain, _GAIN_DOUBT + _GAIN_DOUBT_SHARE * gain

    def over_budget(self, budgets: Mapping[str, float]) -> str | None:
        """How it breaks the first that it does."""
        full = [run for run in self.longest if run.epochs == self.entrant.epochs]
        for budget, limit in budgets.items():
            row = race_budgets()[budget]
            projected = row.accumulates and not full
            costs = []
            for run in full or self.longest:
                if (cost := self.results[run].costs.get(row.name)) is not None:
                    case = self.cases[run.case]
                    cost = self._in_full(run, cost) if projected else cost
                    costs.append((case.station, cost + case.overheads.get(row.name, 0)))
            allowed = limit * _PROJECTION_SLACK if projected else limit
            if breach := find_breach(self.entrant.name, row.name, allowed, costs):
                return _spending(breach.what, breach.value, projected=projected)
        return None

    def __str__(self) -> str:
        epochs, full = max((run.epochs for run in self.results), default=1), self.entrant.epochs
        trained = f", {epochs} of {full} epochs" if full > 1 else ""
        return f"{count(len(self.errors(epochs)), 'case')}{trained}"


def _by_case(run: Run) -> tuple[int, int]:
    return run.case, run.epochs


def _spending(criterion: str, value: float, *, projected: bool) -> str:
    row = CRITERIA[criterion]
    if row.unit == "W":
        spent = f"drew {value:.1f} W"
    else:
        amount = format_duration(value) if row.unit == "s" else f"{value:.0f} {row.unit}"
        spent = f"would take about {amount}" if projected else f"took {amount}"
    return f"it {spent}, over the budget for {row.noun}"
