"""Who stays in a race. No input or output, so that recorded runs can be replayed through it."""

from collections.abc import Mapping
from dataclasses import dataclass

from gapfarm.durations import format_duration
from gapfarm.sweep.race import Race
from gapfarm_mcdm.price import score


@dataclass(frozen=True)
class Round:
    epochs: float
    """The share of a model's epochs, and at least one."""
    cases: int
    margin: float
    """How far behind a model may be and still get another round. Infinite judges budgets only."""


ROUNDS = (
    Round(epochs=0.0, cases=1, margin=float("inf")),
    Round(epochs=0.2, cases=3, margin=0.10),
    Round(epochs=1.0, cases=3, margin=0.04),
)

_PROJECTION_SLACK = 2.0
"""A cost projected from a short fit counts its fixed part many times, so may be this far high."""


@dataclass(frozen=True)
class Showing:
    """One model in one round. Costs are projected to the full protocol."""

    mae: float
    time_s: float
    ram_mb: float
    energy_j: float | None
    brief: bool
    """Whether it had fewer epochs than it would in full."""
    gain: float = 0.0
    """The share of its error that it has shed since the round before."""

    @property
    def hoped_mae(self) -> float:
        """If the rest of its epochs bring as much again."""
        return self.mae * (1 - max(self.gain, 0) * self.brief)


def dropped(field: Mapping[str, Showing], stage: Round, race: Race) -> dict[str, str]:
    """Why each model that leaves the race after this round does."""
    reasons = {name: why for name, each in field.items() if (why := _over_budget(each, race))}
    # Only a model that fits as measured may set the pace, or it could take the others out with it.
    sure = [name for name, each in field.items() if not _over_budget(each, race, slack=1)]
    if sure:
        scores = {name: score(field[name].mae, field[name].time_s, race.price) for name in sure}
        best = min(scores, key=scores.__getitem__)
        for name, each in field.items():
            hoped = score(each.hoped_mae, each.time_s, race.price)
            if name not in reasons and hoped > scores[best] * (1 + stage.margin * race.caution):
                reasons[name] = f"its score was {hoped / scores[best] - 1:.0%} behind {best}'s"
                reasons[name] += ", allowing for further training" * each.brief
    if field:
        reasons.pop(min(field, key=lambda name: field[name].mae), None)
    return reasons


def _over_budget(each: Showing, race: Race, slack: float = _PROJECTION_SLACK) -> str | None:
    slack, verb = (slack, "would take about") if each.brief else (1, "took")
    if race.max_time and each.time_s > slack * race.max_time:
        return f"it {verb} {format_duration(each.time_s)}, over the budget for time"
    if race.max_ram and each.ram_mb > race.max_ram:
        return f"it took {each.ram_mb:.0f} MB, over the budget for RAM"
    if each.energy_j is None:
        return None
    if race.max_energy and each.energy_j > slack * race.max_energy:
        return f"it {verb} {each.energy_j:.0f} J, over the budget for energy"
    if race.max_power and (power_w := each.energy_j / each.time_s) > race.max_power:
        return f"it drew {power_w:.1f} W, over the budget for power"
    return None
