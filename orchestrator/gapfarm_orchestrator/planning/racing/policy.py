"""Who stays in a race. No input or output, so that recorded runs can be replayed through it."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from gapfarm.durations import format_duration
from gapfarm.sweep.spec import Race
from gapfarm_mcdm.price import score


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
class Needs:
    """At the station where each is highest, since that is where a budget must hold."""

    time_s: float
    ram_mb: float
    energy_j: float | None = None
    power_w: float | None = None


@dataclass(frozen=True)
class Showing:
    """One model in one round. Costs are projected to the full protocol."""

    mae: float
    time_s: float
    needs: Needs
    brief: bool = False
    """Whether it had fewer epochs than it would in full."""
    gain: float = 0.0
    """The share of its error that it has shed since its first epoch. Zero once fully trained."""


@dataclass(frozen=True)
class Ruling:
    dropped: dict[str, str]
    """Why each model that leaves the race does."""
    pace_setter: str | None
    """The model that the others had to keep up with."""
    fitting: set[str]
    """The models that are within the budgets so far."""


def rule(
    field: Mapping[str, Showing],
    stage: Round,
    race: Race,
    average_s: float,
    barred: Collection[str] = (),
) -> Ruling:
    """Judge one round, in which no model of `barred` may set the pace.

    Keeping a cheap model costs little, so the margin is in inverse proportion to a model's time.
    """
    reasons = {
        name: why
        for name, each in field.items()
        if (why := _over_budget(each, race, _PROJECTION_SLACK if each.brief else 1))
    }
    fitting = [name for name, each in field.items() if not _over_budget(each, race, slack=1)]
    scores = {name: score(field[name].mae, field[name].time_s, race.price) for name in fitting}
    best = min(
        (name for name in fitting if name not in barred), key=scores.__getitem__, default=None
    )
    if best:
        for name, each in field.items():
            # A model that is improving faster than the pace-setter may catch up by as much again.
            credit = max(each.gain - field[best].gain, 0)
            hoped = score(each.mae * (1 - credit), each.time_s, race.price)
            margin = stage.margin * race.caution * max(average_s, 1) / max(each.time_s, 1)
            if name not in reasons and hoped > scores[best] * (1 + margin):
                reasons[name] = _trailing(best, hoped, scores[best], margin, credit)
    if field:
        reasons.pop(min(field, key=lambda name: field[name].mae), None)
    return Ruling(reasons, best, set(fitting))


def _trailing(best: str, hoped: float, pace: float, margin: float, credit: float) -> str:
    credited = f", even with {credit:.0%} off for further training" if credit >= 0.01 else ""
    return (
        f"it scored {hoped:.3f}{credited}, and had to be within {margin:.1%} of {best}'s {pace:.3f}"
    )


def _over_budget(each: Showing, race: Race, slack: float) -> str | None:
    needs, verb = each.needs, "would take about" if each.brief else "took"
    if race.max_time and needs.time_s > slack * race.max_time:
        return f"it {verb} {format_duration(needs.time_s)}, over the budget for time"
    if race.max_energy and (needs.energy_j or 0) > slack * race.max_energy:
        return f"it {verb} {needs.energy_j:.0f} J, over the budget for energy"
    if race.max_ram and needs.ram_mb > race.max_ram:
        return f"it took {needs.ram_mb:.0f} MB, over the budget for RAM"
    if race.max_power and (needs.power_w or 0) > race.max_power:
        return f"it drew {needs.power_w:.1f} W, over the budget for power"
    return None
