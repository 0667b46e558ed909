"""The recommendation in plain sentences: of a model, and of a model with a hardware class."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from gapfarm.criteria import CRITERIA, by_variable
from gapfarm.durations import format_duration
from gapfarm.wording import argument, count
from gapfarm_mcdm.breakdown import Move
from gapfarm_mcdm.outcome import Decision, HardwareRanking, Pair
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.price import Breach, PriceRange, RankedModel
from gapfarm_mcdm.recommendation import Recommendation
from gapfarm_mcdm.results.costs import DeployedCosts
from gapfarm_mcdm.uncertainty import MOST_REPEATS
from gapfarm_orchestrator.report.text import conditions
from gapfarm_orchestrator.report.text.conditions import measured
from gapfarm_orchestrator.report.text.words import (
    UNBOUNDED,
    amount,
    is_bounded,
    listed,
    metric,
    number,
    percent,
    span,
)

_NEAREST_MISSES = 3
_WORK = {"train": "to fit and impute", "impute": "to impute"}


def headline(decision: Decision, ranking: HardwareRanking) -> str:
    where = f" on {ranking.hardware}" if len(decision.rankings) > 1 else ""
    if ranking.recommendation is None:
        return f"No recommendation{where}"
    so_far = " so far" if ranking.completeness and ranking.completeness.unfinished else ""
    return f"Recommended{where}{so_far}: {ranking.recommendation.model}"


def reasons(ranking: HardwareRanking, preferences: Preferences) -> list[tuple[str, str]]:
    """What stands under the headline, as (topic, sentence)."""
    pick = ranking.recommendation
    if pick is None:
        return _obstacles(ranking, preferences)
    deployed = ranking.deployed.get(pick.model) if preferences.as_deployed else None
    found = {
        "Error": _error(pick),
        "Gaps": conditions.summary(ranking.gaps),
        "Expect": _expected(pick),
        "Gain": _gain(pick),
        "Cost": cost(pick.metrics, preferences) + _in_a_fill(pick, ranking, preferences),
        "A day": daily_energy(deployed, preferences),
        "Measured": None if preferences.as_deployed else measured(ranking),
        "Race": _race(ranking),
        "Ties": _ties(pick, ranking),
        "Budgets": _excluded(ranking),
        "Rule": f"{price_rule(preferences)} {_holds(pick.holds)}",
        "Stations": _stations(ranking),
        "Tuning": _tuning(ranking),
    }
    return [(topic, sentence) for topic, sentence in found.items() if sentence]


def price_rule(preferences: Preferences) -> str:
    floor = f"{preferences.cost_floor:g} {CRITERIA[preferences.cost].unit}"
    return (
        f"Ten times the {preferences.price_on} counts as {percent(preferences.price_share)} "
        f"more error, and under {floor} is free."
    )


def breach_phrase(breach: Breach) -> str:
    where = f" at {breach.station}" if breach.station else ""
    value, limit = (f"{each:.5g} {breach.unit}".rstrip() for each in (breach.value, breach.limit))
    what, parts = breach.what, by_variable(breach.what)
    if parts and not isinstance(ideal := parts[1].best, str):
        what = f"|{what} − {ideal:g}|" if ideal else f"|{what}|"
    return f"{what} is {value}{where} (limit {limit})"


def basis(decision: Decision, ranking: HardwareRanking) -> str:
    """What was ranked."""
    if ranking.completeness is None:
        return f"{decision.source}: {count(len(ranking.by_price.models), 'model')}."
    cases, parts = ranking.completeness.cases, ranking.breakdown
    models = len(ranking.by_price.models) + len(
        {*ranking.completeness.lacking, *ranking.undeployed}
    )
    which = "" if ranking.tuning is None else " (tuned)" if ranking.tuned else " (untuned)"
    sizes = {
        "station": len(parts.stations),
        "scenario": len(parts.scenarios),
        "repeat": len({case.repeat for case in cases}),
    }
    return (
        f"{decision.source}{which} on {ranking.hardware}: {count(models, 'model')}, "
        f"{count(len(cases), 'case')} ({', '.join(count(n, noun) for noun, n in sizes.items())})."
    )


def _error(pick: Recommendation) -> str:
    overall, interval = number(pick.metrics["mae"]), ""
    if pick.mae_interval:
        bounded = is_bounded(pick.metrics["mae"], pick.mae_interval)
        interval = f" (95%: {span(pick.mae_interval)})" if bounded else UNBOUNDED
    if not pick.errors:
        return f"MAE {overall}."
    each = ", ".join(f"{error.variable} {amount(error.mae, error.unit)}" for error in pick.errors)
    return f"MAE of {each}. In z-units, {overall} overall{interval}."


def _expected(pick: Recommendation) -> str | None:
    ranges, unknown, said = [], [], []
    for error in pick.errors:
        if error.of_the_fill and error.interval:
            if is_bounded(error.mae, error.interval):
                ranges.append(f"{span(error.interval)} in {error.variable}")
            else:
                unknown.append(error.variable)
    if ranges:
        said.append(f"Filling the real gaps will err by {listed(ranges, None)}, nine times in ten.")
    if unknown:
        said.append(f"Too few gaps were scored to bound a fill's error in {listed(unknown, None)}.")
    return " ".join(said) or None


def _gain(pick: Recommendation) -> str | None:
    gain = pick.gain
    if gain is None:
        return None
    if gain.over == pick.model:
        return "None: it is itself the best simple method."
    change = f"{percent(abs(gain.share))} {'less' if gain.share >= 0 else 'more'} error"
    sentence = f"{change} than {gain.over}, the best simple method"
    if gain.interval is None or gain.share < -1:
        return f"{sentence}."
    low, high = gain.interval
    if low < -1:  # "up to 5000% more" would only say that little is known
        return f"{sentence}{UNBOUNDED}."
    if low < 0 <= high:
        return f"{sentence} (95%: from {percent(-low)} more to {percent(high)} less)."
    low, high = sorted((abs(low), abs(high)))
    return f"{sentence} (95%: {percent(low)} to {percent(high)})."


def costed_work(preferences: Preferences) -> str:
    """What the ranked time and energy were spent on."""
    return "to start and fill" if preferences.as_deployed else _WORK[preferences.deploy]


def cost(metrics: Mapping[str, float], preferences: Preferences) -> str:
    wording = {
        "time": f"{{}} {costed_work(preferences)}",
        "energy": "{}",
        "power": "{}",
        "ram": "{} of RAM",
    }
    known = [
        phrase.format(metric(name, metrics[name]))
        for resource, phrase in wording.items()
        if (name := preferences.criterion(resource)) in metrics
    ]
    return f"{', '.join(known)}."


def _in_a_fill(pick: Recommendation, ranking: HardwareRanking, preferences: Preferences) -> str:
    if ranking.fill_overhead_mb is None or "ram_mb" not in pick.metrics:
        return ""
    return f" A budget for RAM also counts {_allowance(ranking, preferences)}."


def _allowance(ranking: HardwareRanking, preferences: Preferences) -> str:
    """What a fill needs beyond the RAM in the tables, which as deployed is a whole command's."""
    what = "the variables that were not tested" if preferences.as_deployed else "the rest of a fill"
    return f"up to {metric('ram_mb', ranking.fill_overhead_mb or 0)} for {what}"


def daily_energy(costs: DeployedCosts | None, preferences: Preferences) -> str | None:
    if costs is None or costs.daily_wh is None:
        return None
    fills = f"{number(costs.daily_wh)} Wh for a fill every {format_duration(preferences.every_s)}"
    if costs.daily_with_idle_wh is None:
        return f"{fills}."
    return f"{fills}, or {number(costs.daily_with_idle_wh)} Wh with the board idling in between."


def _race(ranking: HardwareRanking) -> str | None:
    if not ranking.dropped:
        return None
    finalists = listed(ranked.model for ranked in ranking.by_price.models)
    return f"{_race_in_brief(ranking)} What follows compares the finalists only: {finalists}."


def _race_in_brief(ranking: HardwareRanking) -> str:
    """How many models a race dropped, and how safe that was."""
    said = f"The race dropped {count(len(ranking.dropped), 'model')}"
    if unrun := len(ranking.unrun):
        some = "" if unrun == len(ranking.dropped) else f", {unrun} of them"
        said += f"{some} without a result here"
    if ranking.unexamined:  # In replays, the estimate was too hopeful until a race had ended.
        return f"{said}. It ended too soon to say whether one of them would score better."
    if ranking.race_risk is None:
        return f"{said}."
    risk = f"at most {math.ceil(100 * ranking.race_risk) or 1}%"
    return f"{said}. By its estimate, the chance that one would score over 2% better is {risk}."


def _ties(pick: Recommendation, ranking: HardwareRanking) -> str:
    if pick.tied is None:
        why = "one repeat with too few gaps" if ranking.completeness else "a matrix has no repeats"
        return f"Unknown: {why}."
    caution = " on this one repeat" if ranking.repeats == 1 else ""
    if pick.tied:
        tied = [ranking.by_price.of(model) for model in pick.tied]
        return f"{listed(pick.tied, 10)} cannot be told apart from it{caution}. {_settling(tied)}"
    lacking = ranking.completeness.lacking if ranking.completeness else {}
    absent = f" Not compared, for lack of cases: {listed(lacking)}." if lacking else ""
    if len(ranking.by_price.fitting) == 1:
        return f"Unknown: no rival could be compared with it.{absent}"
    rival = "finalist" if ranking.dropped else "rival"
    if lacking or len(ranking.by_price.fitting) < len(ranking.by_price.models):
        rivals = count(len(ranking.by_price.fitting) - 1, rival)
        return f"None: it is clearly ahead of the {rivals} that could win{caution}.{absent}"
    return f"None: every {'other ' if ranking.dropped else ''}{rival} is clearly behind{caution}."


def _settling(tied: Sequence[RankedModel]) -> str:
    """What it would take, were the differences to stay as they are."""
    needs = sorted((each.more_repeats, each.model) for each in tied if each.more_repeats)
    if not needs:
        return f"Even {MOST_REPEATS} more repeats would not settle it."
    about = f"About {count(needs[-1][0], 'more repeat')} would settle it"
    if len(needs) < len(tied):
        settled = listed(model for _, model in needs)
        return f"{about} for {settled}, but not even {MOST_REPEATS} for the rest."
    return f"{about}, if the difference holds."


def _excluded(ranking: HardwareRanking) -> str | None:
    over = [ranked.model for ranked in ranking.by_price.models if ranked.breaches]
    return f"Over budget: {listed(over)}." if over else None


def _holds(holds: PriceRange) -> str:
    low, high = percent(holds.low), percent(holds.high or 0)
    if holds.below and holds.above:
        return (
            f"The pick is the same for any price from {low} to {high}; "
            f"{holds.below} wins below, {holds.above} above."
        )
    if holds.above:
        return f"The pick is the same for any price up to {high}; {holds.above} wins above."
    if holds.below:
        return f"The pick is the same for any price from {low} up; {holds.below} wins below."
    return "The pick is the same for any price."


def _stations(ranking: HardwareRanking) -> str | None:
    stations = ranking.breakdown.stations
    if len(stations) < 2:
        return None
    others = [
        f"{part.name} would pick {part.winner} and loses {percent(part.score_loss or 0)} in score"
        + (" (a tie)" if ranking.by_price.winner in (part.tied or ()) else "")
        for part in sorted(stations, key=lambda part: -(part.score_loss or 0))
        if part.winner != ranking.by_price.winner
    ]
    if not others:
        return "Each station alone would pick it too."
    more = [f"{len(others) - 3} more differ"] if len(others) > 3 else []
    return f"{'; '.join(others[:3] + more)}."


def _tuning(ranking: HardwareRanking) -> str | None:
    if ranking.tuning is None or not ranking.tuning.moves:
        return None
    before, after = (pick or "none" for pick in ranking.tuning.picks)
    pick = "The pick is the same untuned and tuned"
    if before != after:
        pick = f"The pick is {before} untuned and {after} tuned"
    moved: dict[str, list[str]] = defaultdict(list)
    for move in sorted(ranking.tuning.moves, key=lambda move: -abs(move.place[1] - move.place[0])):
        old, new = move.place
        if old != new:
            moved["up" if new < old else "down"].append(
                f"{move.model} ({old} → {new}) while {_change(move)}"
            )
    ways = [f"Moved {way}: {listed(moved[way], 4)}." for way in ("up", "down") if moved[way]]
    return " ".join([f"{pick}.", *(ways or ["No model changed its place."])])


def _change(move: Move) -> str:
    """A model also loses places when others gain more, or when its tuned fit takes longer."""
    before, after = move.mae
    if before == after or not before:
        return "its error stayed the same"
    return f"its error {'fell' if after < before else 'rose'} {percent(abs(after / before - 1))}"


def _obstacles(ranking: HardwareRanking, preferences: Preferences) -> list[tuple[str, str]]:
    standings = ranking.by_price.models
    if not standings and ranking.undeployed:
        return [("Why", "No model both has every case and could be measured as deployed.")]
    if not standings:
        any_case = ranking.completeness and ranking.completeness.cases
        return [("Why", "No model has every case." if any_case else "No job has succeeded.")]
    if standings[0].score is None:
        absent = [name for name in ("mae", preferences.cost) if name not in standings[0].metrics]
        lack = f"no column is headed {' or '.join(absent)}"
        return [("Why", f"The price rule weighs error against cost, and {lack}.")]
    nearest = sorted(standings, key=_overshoot)[:_NEAREST_MISSES]
    names = listed(each.model for each in nearest)
    counted = ""
    if ranking.fill_overhead_mb and "ram" in preferences.budgets:
        counted = f" RAM includes {_allowance(ranking, preferences)}."
    return [
        ("Why", f"No model fits the budgets.{counted} Nearest to them: {names}."),
        *((each.model, f"{'; '.join(map(breach_phrase, each.breaches))}.") for each in nearest),
    ]


def _overshoot(ranked: RankedModel) -> float:
    return max(breach.value / breach.limit for breach in ranked.breaches)


_NOISE = 0.05
"""Costs that differ by less than this share may change places when measured again."""


def place(pair: Pair) -> str:
    """Such as "15 W", or else the name of the class."""
    if pair.power_mode is None:
        return pair.hardware
    return re.sub(r"^(?:MODE_)?(\d+)W\b", r"\1 W", pair.power_mode)


def name(pair: Pair) -> str:
    return f"{pair.model} {_where(pair)}"


def choice_headline(decision: Decision) -> str:
    if decision.choice is None or decision.choice.pick is None:
        return "No choice of model and hardware"
    so_far = any(each.completeness and each.completeness.unfinished for each in decision.rankings)
    by = f"by {decision.preferences.price_on}{' so far' if so_far else ''}"
    return f"Best pair {by}: {name(decision.choice.pick)}"


def choice_reasons(decision: Decision) -> list[tuple[str, str]]:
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
        "Cost": cost(pick.metrics, preferences),
        "A day": daily_energy(pick.deployed, preferences),
        "Elsewhere": " ".join(_elsewhere(pick, other, preferences.cost) for other in others),
        "Idle": _idle(pick, others, preferences.every_s),
        "Ties": _tied_pairs(decision, pick),
        "Left out": f"No results yet on {listed(absent)}." if absent else None,
        "Rule": rule,
    }
    return [(topic, sentence) for topic, sentence in found.items() if sentence]


def _where(pair: Pair) -> str:
    return f"{'on' if pair.power_mode is None else 'at'} {place(pair)}"


def _elsewhere(pick: Pair, other: Pair, cost: str) -> str:
    if other.breaches:
        return f"{name(other)} is over budget: {breach_phrase(other.breaches[0])}."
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


def _tied_pairs(decision: Decision, pick: Pair) -> str | None:
    own = next(each.by_price for each in decision.rankings if each.hardware == pick.hardware)
    if own.winner != pick.model or not own.tied:
        return None
    return f"On that class, {listed(own.tied, 10)} cannot be told apart from it."
