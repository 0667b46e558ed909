"""The choice of a board and power mode as well as a model, where a sweep ran on several classes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from gapfarm.criteria import CRITERIA
from gapfarm.measurement import HardwareFacts
from gapfarm_mcdm.outcome import Choice, HardwareRanking, Pair
from gapfarm_mcdm.preferences import Preferences


def choose(
    rankings: Sequence[HardwareRanking],
    facts: Mapping[str, HardwareFacts],
    preferences: Preferences,
) -> Choice:
    """Each model takes its cheapest class within the budgets, and the price rule orders those.

    A model's error differs between classes by luck alone, which must not choose the board.
    """
    ranked = {each.hardware or "": each for each in rankings if each.by_price.models}
    own = {name: facts[name] for name in ranked}
    if obstacle := _obstacle(list(ranked.values()), list(own.values()), preferences):
        return Choice(obstacle=obstacle)
    cost, modes = preferences.cost, _telling_modes(own)
    by_model = defaultdict(list)
    for hardware, ranking in ranked.items():
        for each in ranking.by_price.models:
            assert each.score is not None
            pair = Pair(
                model=each.model,
                hardware=hardware,
                power_mode=modes.get(hardware),
                score=each.score,
                metrics=each.metrics,
                breaches=each.breaches,
                deployed=ranking.deployed.get(each.model) if preferences.as_deployed else None,
            )
            by_model[each.model].append(pair)
    for pairs in by_model.values():
        pairs.sort(key=lambda pair: (bool(pair.breaches), pair.metrics[cost]))

    def place(model: str) -> tuple[bool, float, float, str]:
        best = by_model[model][0]
        return bool(best.breaches), best.score, best.metrics[cost], model

    return Choice(tuple(pair for model in sorted(by_model, key=place) for pair in by_model[model]))


def _obstacle(
    rankings: Sequence[HardwareRanking], facts: Sequence[HardwareFacts], preferences: Preferences
) -> str | None:
    if len(rankings) < 2:
        return "Fewer than two classes have results to compare."
    if len({(each.completeness and each.completeness.cases, each.tuned) for each in rankings}) > 1:
        return "The classes have not finished the same cases and tuning, so they do not compare."
    uses_meter = any(
        CRITERIA[name].unit in ("J", "W") for name in (preferences.cost, *preferences.limits)
    )
    # A meter's label starts with its kind, which says what it covers: a module, or only a GPU.
    meters = sorted({each.meter for each in facts if each.meter})
    if uses_meter and len({meter.split()[0] for meter in meters}) > 1:
        return f"Their meters cover different parts of a machine: {'; '.join(meters)}."
    return None


def _telling_modes(facts: Mapping[str, HardwareFacts]) -> dict[str, str | None]:
    """The power modes, where the classes are one kind of board and each has a mode of its own."""
    modes = {name: each.power_mode for name, each in facts.items()}
    alike = len({(each.board, each.module, each.device) for each in facts.values()}) == 1
    return modes if alike and len(set(modes.values())) == len(modes) else {}
