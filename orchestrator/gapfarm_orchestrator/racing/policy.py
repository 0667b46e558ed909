"""Who stays in a race. No input or output, so that recorded runs can be replayed through it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median

from gapfarm.durations import format_duration
from gapfarm.sweep.race import Race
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

_PROJECTION_SLACK = 2.0
"""A cost projected from a short fit counts its fixed part many times, so may be this far high."""
_HEADROOM = 0.8
"""A model that needs more of a budget for time or energy may yet break it on other cases."""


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
    """If brief, the share of its error that it has shed since its first epoch."""


def dropped(
    field: Mapping[str, Showing], stage: Round, race: Race, average_s: float
) -> dict[str, str]:
    """Why each model that leaves the race after this round does.

    Keeping a cheap model costs little, so the margin is in inverse proportion to a model's time.
    """
    reasons = {
        name: why
        for name, each in field.items()
        if (why := _over_budget(each, race, _PROJECTION_SLACK if each.brief else 1))
    }
    # Only a model that surely fits may set the pace, or it could take the others out with it.
    scores = {
        name: score(each.mae, each.time_s, race.price)
        for name, each in field.items()
        if not _over_budget(each, race, _HEADROOM)
    }
    if scores:
        best = min(scores, key=scores.__getitem__)
        # Further training will help the pace-setter too, unless it has had all of its own.
        usual_gain = median(s.gain for s in field.values() if s.brief) if field[best].brief else 0
        for name, each in field.items():
            credit = max(each.gain - usual_gain, 0) * each.brief
            hoped = score(each.mae * (1 - credit), each.time_s, race.price)
            margin = stage.margin * race.caution * max(average_s, 1) / max(each.time_s, 1)
            if name not in reasons and hoped > scores[best] * (1 + margin):
                reasons[name] = _trailing(best, hoped, scores[best], margin, credit)
    if field:
        reasons.pop(min(field, key=lambda name: field[name].mae), None)
    return reasons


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
