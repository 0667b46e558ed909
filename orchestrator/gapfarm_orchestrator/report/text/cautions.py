"""What a reader must know before trusting a verdict, in plain sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gapfarm.wording import count
from gapfarm_mcdm.record import Decision, Verdict
from gapfarm_mcdm.selection import Incident
from gapfarm_orchestrator.report.text.words import listed

_NUMBERS = dict(enumerate(["two", "three", "four", "five"], start=2))


def cautions(decision: Decision, verdict: Verdict) -> list[str]:
    checks = (_progress, _missing, _race, _sampling, _criteria, _deployment, _boards, _reversals)
    return [sentence for check in checks for sentence in check(decision, verdict)]


def _progress(decision: Decision, verdict: Verdict) -> Iterator[str]:
    found = verdict.completeness
    if found is None or decision.state == "finished":
        return
    total = len({*found.cases, *found.unfinished, *found.void})
    state = "still running" if decision.state == "running" else decision.state
    if not found.cases:
        yield f"The sweep is {state}, and has no result here."
    elif found.cases[0] in found.unfinished:
        yield (
            f"The sweep is {state}, and no case has finished. This is the most advanced of "
            f"{count(total, 'case')}, and a model that has not run it cannot win."
        )
    else:
        share = f"{len(found.cases)} of {count(total, 'case')}"
        yield f"The sweep is {state}: this ranks the {share} finished so far."


def _missing(_: Decision, verdict: Verdict) -> Iterator[str]:
    found = verdict.completeness
    if found is None:
        return
    if found.lacking:
        each = (
            f"{model} ({len(cases)} of {len(found.cases)})"
            for model, cases in found.lacking.items()
        )
        yield f"Cannot win, for lack of cases: {listed(each, 10)}."
    if found.void and found.cases:
        stations = dict.fromkeys(case.station for case in found.void)
        void = f"{count(len(found.void), 'case')} at {listed(stations)}"
        yield f"Left out, since no model succeeded: {void}."
    if found.failed:
        yield (
            f"{count(len(found.failed), 'job')} failed: {_tally(found.failed)}. "
            f"See `gapfarm logs {found.failed[0].job_id}`."
        )
    if found.disturbed:
        models = dict.fromkeys(incident.model for incident in found.disturbed)
        yield (
            f"The costs of {count(len(found.disturbed), 'disturbed job')} may be too high: "
            f"{listed(models)}. `gapfarm retry` can measure them again."
        )


def _race(decision: Decision, verdict: Verdict) -> Iterator[str]:
    raced, asked = decision.race_preferences, decision.preferences
    if raced is None or not verdict.dropped:
        return
    yield (
        f"The race dropped {count(len(verdict.dropped), 'model')} "
        f"({listed(verdict.dropped)}), and the full grid might have picked one of them. "
        "`gapfarm rank --details` says when and why."
    )
    deciding = ("price_share", "cost", "cost_floor", "budgets", "error_budgets")
    if any(getattr(raced, name) != getattr(asked, name) for name in deciding):
        yield "The race used other budgets or prices than these, so a dropped model might win here."


def _tally(incidents: Sequence[Incident]) -> str:
    kinds = Counter(f"{each.model} ({each.cause.replace('_', ' ')})" for each in incidents)
    return listed(kind if n == 1 else f"{kind} × {n}" for kind, n in kinds.items())


def _sampling(_: Decision, verdict: Verdict) -> Iterator[str]:
    standings = verdict.contest.standings
    if verdict.repeats != 1 or not standings:
        return
    if standings[0].mae_interval:
        yield (
            "With one repeat, the luck of the training seed and of timing cannot be known. "
            "Intervals and ties allow for the gaps only; run 3 repeats or more."
        )
    else:
        yield (
            "With one repeat and so few gaps, how much of this is luck cannot be known, so there "
            "are no intervals or ties; run 3 repeats or more."
        )


def _criteria(decision: Decision, verdict: Verdict) -> Iterator[str]:
    ranking = verdict.ranking
    if ranking is None:
        return
    if verdict.unmeasured:
        n = len(ranking.criteria)
        used = "one criterion" if n == 1 else f"{_NUMBERS.get(n, n)} criteria"
        why = (
            "With no power sensor"
            if verdict.hardware
            else f"With no values for {listed(verdict.unmeasured)}"
        )
        yield f"{why}, the ranking used {used}: {listed(ranking.criteria)}."
    if decision.ignored:
        yield f"Columns without numbers were left out: {listed(decision.ignored)}."
    if ranking.not_positive:
        model, criterion = ranking.not_positive
        yield f"MARCOS is left out: it needs values above zero, and {model}'s {criterion} is not."


def _deployment(decision: Decision, verdict: Verdict) -> Iterator[str]:
    if decision.preferences.deploy == "impute" and verdict.hardware:
        yield "RAM is the peak of fitting and imputing, so imputing alone may need less."
    if verdict.refitted:
        yield f"Charged for fitting too, which each new series repeats: {listed(verdict.refitted)}."


def _boards(_: Decision, verdict: Verdict) -> Iterator[str]:
    boards = verdict.boards
    if boards is None:
        return
    lead = "The boards differ enough to change"
    if boards.other_pick:
        yield f"{lead} the pick: with their offsets removed it is {boards.other_pick}."
    if boards.other_topsis:
        yield f"{lead} TOPSIS's winner: with their offsets removed it is {boards.other_topsis}."


def _reversals(_: Decision, verdict: Verdict) -> Iterator[str]:
    if verdict.ranking is None or verdict.robustness is None:
        return
    # One example a method says enough; the details list them all.
    examples = {each.method: each for each in reversed(verdict.robustness.reversals)}
    changes = [
        f"without {examples[method].removed}, {method.upper()} puts "
        f"{listed(examples[method].winners)} first instead of {listed(winners)}"
        for method, winners in verdict.ranking.winners.items()
        if method in examples
    ]
    if changes:
        yield f"Removing one loser changes the paper's winner: {'; '.join(changes)}."
