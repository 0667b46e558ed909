"""Who stays in a race. No input or output, so that recorded runs can be replayed through it."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from gapfarm.criteria import CRITERIA, race_budgets
from gapfarm.durations import format_duration
from gapfarm.store.summaries import JobSummary
from gapfarm.sweep.spec import Race
from gapfarm_mcdm.price.budgets import Breach, find_breach
from gapfarm_mcdm.price.rule import score


@dataclass(frozen=True)
class Round:
    epochs: float
    """The share of a model's epochs, and at least one."""
    ninths: int
    margin: float
    """How far a model of average cost may trail and stay in. Infinite judges budgets only."""

    def cases(self, total: int) -> int:
        """So many ninths of the sweep's cases, and no fewer than a sweep of nine would get."""
        return min(max(self.ninths, math.ceil(total * self.ninths / 9), 1), total)


ROUNDS = (
    Round(epochs=0.0, ninths=0, margin=math.inf),
    Round(epochs=0.2, ninths=1, margin=0.30),
    Round(epochs=0.2, ninths=3, margin=0.08),
    Round(epochs=1.0, ninths=1, margin=0.15),
    Round(epochs=1.0, ninths=3, margin=0.02),
    Round(epochs=1.0, ninths=6, margin=0.005),
)
FINAL = Round(epochs=1.0, ninths=9, margin=math.inf)
"""The full protocol, in which a favourite can still fail or break a budget."""

_PROJECTION_SLACK = 2.0
"""A cost projected from a short fit counts its fixed part many times, so may be this far high."""


@dataclass(frozen=True)
class RoundScore:
    """One model in one round. Costs are projected to the full protocol."""

    mae: float
    time_s: float
    costs: Mapping[str, Sequence[tuple[str, float]]] = field(default_factory=dict)
    """By criterion: the station and value of each job that measured it."""
    brief: bool = False
    """Whether it had fewer epochs than it would in full."""
    gain: float = 0.0
    """The share of its error that it has shed since its first epoch. Zero once fully trained."""

    @classmethod
    def of(
        cls, runs: Sequence[tuple[str, JobSummary]], trained: float, gain: float
    ) -> "RoundScore":
        """Each run is a station and a success there, with the share `trained` of the epochs."""
        costs = {
            row.name: [
                (station, run.costs[row.name] / (trained if row.accumulates else 1))
                for station, run in runs
                if row.name in run.costs
            ]
            for row in race_budgets().values()
        }
        return cls(
            mae=fmean(run.mae or 0 for _, run in runs),
            time_s=fmean(run.time_s or 0 for _, run in runs) / trained,
            costs=costs,
            brief=trained < 1,
            gain=max(gain, 0) if trained < 1 else 0,
        )


@dataclass(frozen=True)
class RoundResult:
    dropped: dict[str, str]
    """Why each model that leaves the race does."""
    pace_setter: str | None
    """The model that the others had to keep up with."""
    fitting: set[str]
    """The models that are within the budgets so far."""


def judge_round(
    models: Mapping[str, RoundScore],
    stage: Round,
    race: Race,
    average_s: float,
    barred: Collection[str] = (),
) -> RoundResult:
    """No model of `barred` may set the pace.

    Keeping a cheap model costs little, so the margin is in inverse proportion to a model's time.
    """
    reasons = {}
    for name, each in models.items():
        if breach := _breach(name, each, race, _PROJECTION_SLACK if each.brief else 1):
            reasons[name] = _over_budget(breach, brief=each.brief)
    scores = {
        name: score(each.mae, each.time_s, race.price)
        for name, each in models.items()
        if not _breach(name, each, race, slack=1)
    }
    best = min(
        (name for name in scores if name not in barred), key=scores.__getitem__, default=None
    )
    if best:
        for name, each in models.items():
            # A model that is improving faster than the pace-setter may catch up by as much again.
            credit = max(each.gain - models[best].gain, 0)
            hoped = score(each.mae * (1 - credit), each.time_s, race.price)
            margin = stage.margin * race.caution * max(average_s, 1) / max(each.time_s, 1)
            if name not in reasons and hoped > scores[best] * (1 + margin):
                reasons[name] = _trailing(best, hoped, scores[best], margin, credit)
    if models:
        reasons.pop(min(models, key=lambda name: models[name].mae), None)
    return RoundResult(reasons, best, set(scores))


def _trailing(best: str, hoped: float, pace: float, margin: float, credit: float) -> str:
    credited = f", even with {credit:.0%} off for further training" if credit >= 0.01 else ""
    return (
        f"it scored {hoped:.3f}{credited}, and had to be within {margin:.1%} of {best}'s {pace:.3f}"
    )


def _breach(model: str, shown: RoundScore, race: Race, slack: float) -> Breach | None:
    """The first, allowing `slack` for the costs that were projected."""
    for budget, limit in race.budgets.items():
        row = race_budgets()[budget]
        allowed = limit * slack if row.accumulates else limit
        if breach := find_breach(model, row.name, allowed, shown.costs.get(row.name, ())):
            return breach
    return None


def _over_budget(breach: Breach, *, brief: bool) -> str:
    row = CRITERIA[breach.what]
    if row.unit == "W":
        spent = f"drew {breach.value:.1f} W"
    else:
        amount = (
            format_duration(breach.value) if row.unit == "s" else f"{breach.value:.0f} {row.unit}"
        )
        spent = f"would take about {amount}" if brief and row.accumulates else f"took {amount}"
    return f"it {spent}, over the budget for {row.noun}"
