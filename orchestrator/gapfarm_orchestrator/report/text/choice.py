"""The choice among model-and-class pairs, in plain sentences."""

import re

from gapfarm.durations import format_duration
from gapfarm.wording import argument
from gapfarm_mcdm.outcome import Decision, Pair
from gapfarm_orchestrator.report.text import advice
from gapfarm_orchestrator.report.text.words import listed, metric, number, percent

_NOISE = 0.05
"""Costs that differ by less than this share may change places when measured again."""


def place(pair: Pair) -> str:
    """Such as "15 W", or else the name of the class."""
    if pair.power_mode is None:
        return pair.hardware
    return re.sub(r"^(?:MODE_)?(\d+)W\b", r"\1 W", pair.power_mode)


def name(pair: Pair) -> str:
    return f"{pair.model} {_where(pair)}"


def headline(decision: Decision) -> str:
    if decision.choice is None or decision.choice.pick is None:
        return "No choice of model and hardware"
    so_far = any(each.completeness and each.completeness.unfinished for each in decision.rankings)
    by = f"by {decision.preferences.price_on}{' so far' if so_far else ''}"
    return f"Best pair {by}: {name(decision.choice.pick)}"


def reasons(decision: Decision) -> list[tuple[str, str]]:
    """What stands under the headline, as (topic, sentence)."""
    choice, preferences = decision.choice, decision.preferences
    assert choice
    if (pick := choice.pick) is None:
        return [("Why", choice.obstacle or "No pair fits the budgets.")]
    others = [pair for pair in choice.pairs[1:] if pair.model == pick.model]
    compared = {pair.hardware for pair in choice.pairs}
    absent = [each.hardware or "" for each in decision.rankings if each.hardware not in compared]
    rule = "Each model takes its cheapest class within the budgets."
    if preferences.price_on == "time" and all("energy_j" in each.metrics for each in choice.pairs):
        rule += f" {argument('price_on')} can choose by energy instead."
    found = {
        "Class": f"{pick.hardware}.",
        "Cost": advice.cost(pick.metrics, preferences),
        "A day": advice.daily_energy(pick.deployed, preferences),
        "Elsewhere": " ".join(_elsewhere(pick, other, preferences.cost) for other in others),
        "Idle": _idle(pick, others, preferences.every_s),
        "Ties": _ties(decision, pick),
        "Left out": f"No results yet on {listed(absent)}." if absent else None,
        "Rule": rule,
    }
    return [(topic, sentence) for topic, sentence in found.items() if sentence]


def _where(pair: Pair) -> str:
    return f"{'on' if pair.power_mode is None else 'at'} {place(pair)}"


def _elsewhere(pick: Pair, other: Pair, cost: str) -> str:
    if other.breaches:
        return f"{name(other)} is over budget: {advice.breach_phrase(other.breaches[0])}."
    more = other.metrics[cost] / pick.metrics[cost] - 1
    doubt = ", which is too close to tell" if more < _NOISE else ""
    return f"{name(other)} takes {metric(cost, other.metrics[cost])}, {percent(more)} more{doubt}."


def _idle(pick: Pair, others: list[Pair], every_s: float) -> str | None:
    """A board that stays on spends nearly all of its energy between the fills."""
    daily = {
        _where(pair): pair.deployed.daily_with_idle_wh
        for pair in (pick, *others)
        if pair.deployed and pair.deployed.daily_with_idle_wh and not pair.breaches
    }
    least = min(daily, key=daily.__getitem__, default=None)
    if least is None or least == _where(pick):
        return None
    return (
        f"A board that stays on, and fills every {format_duration(every_s)}, "
        f"draws less {least}: {number(daily[least])} Wh a day."
    )


def _ties(decision: Decision, pick: Pair) -> str | None:
    own = next(each.by_price for each in decision.rankings if each.hardware == pick.hardware)
    if own.winner != pick.model or not own.tied:
        return None
    return f"On that class, {listed(own.tied, 10)} cannot be told apart from it."
