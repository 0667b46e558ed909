"""What a race asks of one model, and what it makes of the answers."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np

from gapfarm.criteria import CRITERIA, race_budgets
from gapfarm.durations import format_duration
from gapfarm.store.summaries import JobSummary
from gapfarm.wording import count
from gapfarm_mcdm.price.budgets import find_breach
from gapfarm_mcdm.price.rule import score
from gapfarm_orchestrator.planning.racing.confidence import Projection

TIMED_CASES = 3
"""Every model's time is that of the race's first cases, in which it also has its short fits."""

_SHORT_SHARE = 0.2
_LATER_GAIN, _GAIN_REPEATED = 0.03, 0.3
"""After a short fit, a network gains 3%, and this share of what it has gained so far."""
_GAIN_DOUBT = 0.035
"""Give or take this, plus the square of its gain so far: a steep curve may go anywhere."""
_GAIN_NOISE = 0.055
"""How much one network's gain varies between cases."""
_TUNING_GAIN, _TUNING_DOUBT = 0.04, 0.04
"""What tuning takes off a network's error, and how much that varies between networks."""
_PROJECTION_SLACK = 2.0
"""A cost projected from a short fit counts its fixed part many times, so may be this far high."""
_LEAST_ERROR = 1e-12
_OVERHEAD_S = 0.1


class Run(NamedTuple):
    """One job of a race."""

    model: str
    epochs: int
    case: int
    """Its place in the race's order."""


@dataclass(frozen=True)
class Entrant:
    name: str
    epochs: int = 1
    """In full. A model that has no epochs counts as having one."""
    naive: bool = False
    tuned: bool = False

    @property
    def short(self) -> int:
        return max(1, round(self.epochs * _SHORT_SHARE))

    def rounds(self, total_cases: int) -> list[list[Run]]:
        """One epoch, short fits, and then full fits in half as many cases again each time."""
        sizes = [(1, 1), (self.short, min(TIMED_CASES, total_cases)), (self.epochs, 1)]
        while (cases := sizes[-1][1]) < total_cases:
            sizes.append((self.epochs, min(max(cases + 1, cases * 3 // 2), total_cases)))
        return [[Run(self.name, epochs, case) for case in range(cases)] for epochs, cases in sizes]


@dataclass(frozen=True)
class Progress:
    """An entrant's successes so far."""

    entrant: Entrant
    results: Mapping[Run, JobSummary]

    def errors(self, epochs: int) -> dict[int, float]:
        """By case."""
        return {
            run.case: max(result.mae or 0, _LEAST_ERROR)
            for run, result in self.results.items()
            if run.epochs == epochs
        }

    @cached_property
    def longest(self) -> list[Run]:
        """Its longest fit in each case, in the race's order."""
        runs = sorted(self.results, key=lambda run: (run.case, run.epochs))
        return list({run.case: run for run in runs}.values())

    @cached_property
    def time_s(self) -> float:
        times = {run: self.results[run].time_s for run in self.longest if run.case < TIMED_CASES}
        return fmean([self._in_full(run, time_s or 0) for run, time_s in times.items()] or [0])

    def _in_full(self, run: Run, cost: float) -> float:
        return cost * self.entrant.epochs / run.epochs

    def seconds(self, runs: Collection[Run]) -> float:
        """How long these would take."""
        return sum(self.time_s * run.epochs / self.entrant.epochs + _OVERHEAD_S for run in runs)

    def projection(self, cases: Sequence[int], price: float) -> Projection:
        """A short fit stands in for a full one, less what further training is expected to gain."""
        gain, doubt = self._further_gain()
        full = self.errors(self.entrant.epochs)
        short = self.errors(1) | self.errors(self.entrant.short)
        errors = {case: error * math.exp(-gain) for case, error in short.items()} | full
        tuned = self.entrant.tuned
        return Projection(
            errors=np.array([errors.get(c, np.nan) for c in cases]) * (1 - _TUNING_GAIN * tuned),
            markup=math.log(score(1, self.time_s, price)),
            doubt=math.hypot(doubt * (1 - len(full) / len(errors)), _TUNING_DOUBT * tuned),
            naive=self.entrant.naive,
        )

    def _further_gain(self) -> tuple[float, float]:
        """From a short fit to a full one, with its standard deviation.

        What is usual for networks is corrected by the cases in which this one has had both fits.
        """
        first, short, full = map(self.errors, (1, self.entrant.short, self.entrant.epochs))
        so_far = max([0, *(math.log(first[c] / short[c]) for c in first.keys() & short.keys())])
        gains = [_LATER_GAIN + _GAIN_REPEATED * so_far]
        gains += [math.log(short[case] / full[case]) for case in short.keys() & full.keys()]
        weights = [(_GAIN_DOUBT + so_far**2) ** -2] + [_GAIN_NOISE**-2] * (len(gains) - 1)
        return float(np.average(gains, weights=weights)), sum(weights) ** -0.5

    def over_budget(self, budgets: Mapping[str, float], stations: Sequence[str]) -> str | None:
        """How it breaks the first that it does. `stations` has each case's."""
        full = [run for run in self.longest if run.epochs == self.entrant.epochs]
        for budget, limit in budgets.items():
            row = race_budgets()[budget]
            projected = row.accumulates and not full
            costs = [
                (stations[run.case], self._in_full(run, cost) if projected else cost)
                for run in full or self.longest
                if (cost := self.results[run].costs.get(row.name)) is not None
            ]
            allowed = limit * _PROJECTION_SLACK if projected else limit
            if breach := find_breach(self.entrant.name, row.name, allowed, costs):
                return _spending(breach.what, breach.value, projected=projected)
        return None

    def __str__(self) -> str:
        epochs, full = max((run.epochs for run in self.results), default=1), self.entrant.epochs
        trained = f", {epochs} of {full} epochs" if full > 1 else ""
        return f"{count(len(self.errors(epochs)), 'case')}{trained}"


def _spending(criterion: str, value: float, *, projected: bool) -> str:
    row = CRITERIA[criterion]
    if row.unit == "W":
        spent = f"drew {value:.1f} W"
    else:
        amount = format_duration(value) if row.unit == "s" else f"{value:.0f} {row.unit}"
        spent = f"would take about {amount}" if projected else f"took {amount}"
    return f"it {spent}, over the budget for {row.noun}"
