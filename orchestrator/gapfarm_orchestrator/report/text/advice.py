"""The recommendation, in plain sentences."""

from collections import defaultdict

from gapfarm.wording import count
from gapfarm_mcdm.budgets import Breach
from gapfarm_mcdm.contest import Standing
from gapfarm_mcdm.matrix import UNITS
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.price import PriceRange
from gapfarm_mcdm.recommendation import Recommendation
from gapfarm_mcdm.record import Decision, Verdict
from gapfarm_orchestrator.report.text.words import amount, figure, listed, number, percent, span

_NEAREST_MISSES = 3
_WORK = {"train": "to fit and impute", "impute": "to impute"}


def headline(decision: Decision, verdict: Verdict) -> str:
    where = f" on {verdict.hardware}" if len(decision.verdicts) > 1 else ""
    if verdict.recommendation is None:
        return f"No recommendation{where}"
    so_far = " so far" if verdict.completeness and verdict.completeness.unfinished else ""
    return f"Recommended{where}{so_far}: {verdict.recommendation.model}"


def reasons(verdict: Verdict, preferences: Preferences) -> list[tuple[str, str]]:
    """What stands under the headline, as (topic, sentence)."""
    pick = verdict.recommendation
    if pick is None:
        return _obstacles(verdict, preferences)
    found = {
        "Error": _error(pick),
        "Gain": _gain(pick),
        "Cost": _cost(pick, preferences),
        "Race": _race(verdict),
        "Ties": _ties(pick, verdict),
        "Budgets": _excluded(verdict),
        "Rule": f"{price_rule(preferences)} {_holds(pick.holds)}",
        "Stations": _stations(verdict),
        "Tuning": _tuning(verdict),
    }
    return [(topic, sentence) for topic, sentence in found.items() if sentence]


def price_rule(preferences: Preferences) -> str:
    floor = f"{preferences.cost_floor:g} {UNITS[preferences.cost]}"
    return (
        f"Ten times the {preferences.price_on} must earn about {percent(preferences.price_share)} "
        f"less error, and under {floor} is free."
    )


def breach_phrase(breach: Breach) -> str:
    where = f" at {breach.station}" if breach.station else ""
    value, limit = (f"{each:.5g} {breach.unit}".rstrip() for each in (breach.value, breach.limit))
    return f"{breach.what} is {value}{where} (limit {limit})"


def basis(decision: Decision, verdict: Verdict) -> str:
    """What was ranked."""
    if verdict.completeness is None:
        return f"{decision.source}: {count(len(verdict.contest.standings), 'model')}."
    cases, parts = verdict.completeness.cases, verdict.breakdown
    models = len(verdict.contest.standings) + len(verdict.completeness.lacking)
    which = "" if verdict.tuning is None else " (tuned)" if verdict.tuned else " (untuned)"
    sizes = {
        "station": len(parts.stations),
        "scenario": len(parts.scenarios),
        "repeat": len({case.repeat for case in cases}),
    }
    return (
        f"{decision.source}{which} on {verdict.hardware}: {count(models, 'model')}, "
        f"{count(len(cases), 'case')} ({', '.join(count(n, noun) for noun, n in sizes.items())})."
    )


def _error(pick: Recommendation) -> str:
    interval = f" (95%: {span(pick.mae_interval)})" if pick.mae_interval else ""
    overall = number(pick.figures["mae"])
    if not pick.errors:
        return f"MAE {overall}."
    each = ", ".join(f"{error.variable} {amount(error.mae, error.unit)}" for error in pick.errors)
    return f"MAE of {each}. In z-units, {overall} overall{interval}."


def _gain(pick: Recommendation) -> str | None:
    gain = pick.gain
    if gain is None:
        return None
    if gain.over == pick.model:
        return "None: it is itself the best naive method."
    change = f"{percent(abs(gain.share))} {'less' if gain.share >= 0 else 'more'} error"
    sentence = f"{change} than {gain.over}, the best naive method"
    if gain.interval is None:
        return f"{sentence}."
    low, high = gain.interval
    if low < 0 <= high:
        return f"{sentence} (95%: from {percent(-low)} more to {percent(high)} less)."
    low, high = sorted((abs(low), abs(high)))
    return f"{sentence} (95%: {percent(low)} to {percent(high)})."


def _cost(pick: Recommendation, preferences: Preferences) -> str:
    wording = {
        "time": f"{{}} {_WORK[preferences.deploy]}",
        "energy": "{}",
        "power": "{}",
        "ram": "{} of RAM",
    }
    known = [
        phrase.format(figure(name, pick.figures[name]))
        for resource, phrase in wording.items()
        if (name := preferences.criterion(resource)) in pick.figures
    ]
    return f"{', '.join(known)}."


def _race(verdict: Verdict) -> str | None:
    if not verdict.dropped:
        return None
    finalists = listed(standing.model for standing in verdict.contest.standings)
    return f"What follows compares the finalists only: {finalists}."


def _ties(pick: Recommendation, verdict: Verdict) -> str:
    if pick.tied is None:
        why = "one repeat with too few gaps" if verdict.completeness else "a matrix has no repeats"
        return f"Unknown: {why}."
    caution = " on this one repeat" if verdict.repeats == 1 else ""
    if not pick.tied:
        rival = "other finalist" if verdict.dropped else "rival"
        return f"None: every {rival} is clearly behind{caution}."
    return f"{listed(pick.tied, 10)} cannot be told apart from it{caution}."


def _excluded(verdict: Verdict) -> str | None:
    over = [standing.model for standing in verdict.contest.standings if standing.breaches]
    return f"Over budget: {listed(over)}." if over else None


def _holds(holds: PriceRange) -> str:
    low, high = percent(holds.low), percent(holds.high or 0)
    if holds.below and holds.above:
        return (
            f"The pick holds from {low} to {high}; {holds.below} wins below, {holds.above} above."
        )
    if holds.above:
        return f"The pick holds from 0% to {high}; {holds.above} wins above."
    if holds.below:
        return f"The pick holds from {low} up; {holds.below} wins below."
    return "The pick holds at any price."


def _stations(verdict: Verdict) -> str | None:
    stations = verdict.breakdown.stations
    if len(stations) < 2:
        return None
    others = [
        f"{part.name} would pick {part.winner} and loses {percent(part.score_loss or 0)} in score"
        + (" (a tie)" if verdict.contest.winner in (part.tied or ()) else "")
        for part in sorted(stations, key=lambda part: -(part.score_loss or 0))
        if part.winner != verdict.contest.winner
    ]
    if not others:
        return "Each station alone would pick it too."
    more = [f"{len(others) - 3} more differ"] if len(others) > 3 else []
    return f"{'; '.join(others[:3] + more)}."


def _tuning(verdict: Verdict) -> str | None:
    if verdict.tuning is None or not verdict.tuning.moves:
        return None
    before, after = (pick or "none" for pick in verdict.tuning.picks)
    pick = "The pick is the same untuned and tuned"
    if before != after:
        pick = f"The pick is {before} untuned and {after} tuned"
    moved: dict[str, list[str]] = defaultdict(list)
    for move in sorted(verdict.tuning.moves, key=lambda move: -abs(move.place[1] - move.place[0])):
        old, new = move.place
        if old != new:
            moved["up" if new < old else "down"].append(f"{move.model} ({old} → {new})")
    ways = [f"Moved {way}: {listed(moved[way], 4)}." for way in ("up", "down") if moved[way]]
    return " ".join([f"{pick}.", *(ways or ["No model moved."])])


def _obstacles(verdict: Verdict, preferences: Preferences) -> list[tuple[str, str]]:
    standings = verdict.contest.standings
    if not standings:
        any_case = verdict.completeness and verdict.completeness.cases
        return [("Why", "No model has every case." if any_case else "No job has succeeded.")]
    if standings[0].score is None:
        absent = [name for name in ("mae", preferences.cost) if name not in standings[0].figures]
        lack = f"no column is headed {' or '.join(absent)}"
        return [("Why", f"The price rule weighs error against cost, and {lack}.")]
    nearest = sorted(standings, key=_overshoot)[:_NEAREST_MISSES]
    return [
        ("Why", "No model fits the budgets. The nearest misses:"),
        *((each.model, f"{'; '.join(map(breach_phrase, each.breaches))}.") for each in nearest),
    ]


def _overshoot(standing: Standing) -> float:
    return max(breach.value / breach.limit for breach in standing.breaches)
