"""What a reader must know before trusting a ranking, in plain sentences."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from gapfarm.durations import format_duration
from gapfarm.states import SweepState
from gapfarm.wording import argument, count, either
from gapfarm_mcdm.outcome import Decision, HardwareRanking
from gapfarm_mcdm.results.selection import Incident
from gapfarm_orchestrator.report.text import conditions
from gapfarm_orchestrator.report.text.words import listed

_NUMBERS = dict(enumerate(["two", "three", "four", "five"], start=2))


def warnings(decision: Decision, ranking: HardwareRanking) -> list[str]:
    checks = (
        _progress,
        _missing,
        _unlike_the_fill,
        _costs,
        _race,
        _sampling,
        _criteria,
        _impute_calls,
        _deployed,
        _boards,
        _reversals,
    )
    return [sentence for check in checks for sentence in check(decision, ranking)]


def _progress(decision: Decision, ranking: HardwareRanking) -> Iterator[str]:
    found = ranking.completeness
    if found is None or decision.state == SweepState.FINISHED:
        return
    total = len({*found.cases, *found.unfinished, *found.void})
    state = "still running" if decision.state == SweepState.RUNNING else decision.state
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


def _missing(_: Decision, ranking: HardwareRanking) -> Iterator[str]:
    found = ranking.completeness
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
        job_id = found.failed[0].job_id
        logs = either(
            python=f"`farm.logs({job_id})`",
            command_line=f"`gapfarm logs {job_id}`",
            page="“Failures”",
        )
        yield f"{count(len(found.failed), 'job')} failed: {_tally(found.failed)}. See {logs}."


def _unlike_the_fill(_: Decision, ranking: HardwareRanking) -> Iterator[str]:
    yield from conditions.unlike(ranking.gaps)
    if ranking.averaged:
        yield (
            f"At {listed(ranking.averaged)} the errors are of means over several readings, and "
            "those of single readings will be larger. Set `step` to the station's own."
        )
    if ranking.apart:
        yield "The stations do not share one stretch, so their errors are of different weather."


def _costs(decision: Decision, ranking: HardwareRanking) -> Iterator[str]:
    found = ranking.completeness
    if found is None or decision.preferences.as_deployed:
        return
    again = _how_to_measure_again(decision)
    replaced = [each.model for each in found.disturbed if each.model not in found.never_clean]
    if replaced:
        yield (
            f"The costs of {count(len(replaced), 'disturbed job')} are replaced by those of the "
            f"same model's clean jobs: {listed(dict.fromkeys(replaced))}. The errors count. {again}"
        )
    if kept := len(found.disturbed) - len(replaced):
        yield (
            f"The costs of {count(kept, 'disturbed job')} may be too high: "
            f"{listed(found.never_clean)}. {again}"
        )
    told = {each.job_id for each in found.disturbed}
    silent = [each.model for each in found.unmetered if each.job_id not in told]
    if silent and ranking.classic and "power_w" in ranking.by_price.models[0].metrics:
        yield (
            f"For {count(len(silent), 'job')} without power samples, power and energy are those "
            f"of the same model's other jobs: {listed(dict.fromkeys(silent))}."
        )


def _race(decision: Decision, ranking: HardwareRanking) -> Iterator[str]:
    yield from conditions.race_doubts(ranking)
    broken = {breach.what for each in ranking.by_price.models for breach in each.breaches}
    for name in decision.budgets_of_the_race:
        if decision.preferences.criterion(name) in broken:
            yield f"The budget for {name} is the race's own; {argument(f'max_{name}')} replaces it."


def _tally(incidents: Sequence[Incident]) -> str:
    kinds = Counter(f"{each.model} ({each.cause.replace('_', ' ')})" for each in incidents)
    return listed(kind if n == 1 else f"{kind} × {n}" for kind, n in kinds.items())


def _sampling(_: Decision, ranking: HardwareRanking) -> Iterator[str]:
    standings = ranking.by_price.models
    if ranking.repeats != 1 or not standings:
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


def _criteria(decision: Decision, ranking: HardwareRanking) -> Iterator[str]:
    classic = ranking.classic
    if classic is None:
        return
    if ranking.unmeasured:
        n = len(classic.criteria)
        used = "one criterion" if n == 1 else f"{_NUMBERS.get(n, n)} criteria"
        why = _why_unmeasured(ranking)
        yield f"{why}, the ranking used {used}: {listed(classic.criteria)}."
    if decision.ignored:
        yield f"Columns without numbers were left out: {listed(decision.ignored)}."
    if classic.not_positive:
        model, criterion = classic.not_positive
        yield f"MARCOS is left out: it needs values above zero, and {model}'s {criterion} is not."


def _why_unmeasured(ranking: HardwareRanking) -> str:
    if ranking.completeness is None:
        return f"With no values for {listed(ranking.unmeasured)}"
    if not ranking.completeness.unmetered and ranking.rows.power_w.isna().all():
        return "With no power sensor"
    models = dict.fromkeys(ranking.rows.model[ranking.rows.power_w.isna()])
    return f"With no power samples from any job of {listed(models)}"


def _impute_calls(decision: Decision, ranking: HardwareRanking) -> Iterator[str]:
    if decision.why_not_deployed:
        yield (
            "Time and energy are those of one impute call, without the start-up that takes most of "
            f"a real fill, and RAM is a benchmark job's: {decision.why_not_deployed}."
        )
    if ranking.refitted:
        yield f"Charged for fitting too, which each new series repeats: {listed(ranking.refitted)}."


def _deployed(decision: Decision, ranking: HardwareRanking) -> Iterator[str]:
    preferences, costs = decision.preferences, ranking.deployed
    if not preferences.as_deployed:
        return
    if ranking.by_default:
        yield (
            f"These costs leave out the default model's fill of {listed(ranking.by_default)}. To "
            f"go without that, export with the sweep's own {argument('variables')}."
        )
    if ranking.undeployed:
        model, error = next(iter(ranking.undeployed.items()))
        first_line = error.partition("\n")[0].rstrip(".")
        yield (
            f"Cannot win, since they could not be measured as deployed: "
            f"{listed(ranking.undeployed)}. For {model}: {first_line}."
        )
    if disturbed := [model for model, each in costs.items() if each.disturbed]:
        yield (
            f"Disturbed while measured as deployed, so their costs may be too high: "
            f"{listed(disturbed)}. {_how_to_measure_again(decision)}"
        )
    if slow := [model for model, each in costs.items() if each.time_s > preferences.every_s]:
        yield f"Too slow to fill every {format_duration(preferences.every_s)}: {listed(slow)}."
    if preferences.every and costs and all(each.daily_wh is None for each in costs.values()):
        yield "With no power readings, the energy of a day is unknown."


def _boards(_: Decision, ranking: HardwareRanking) -> Iterator[str]:
    boards = ranking.boards
    if boards is None:
        return
    others = {"the pick": boards.other_pick, "TOPSIS's winner": boards.other_topsis}
    for what, model in others.items():
        if model:
            yield (
                f"The boards differ enough to change {what}. Their offsets are removed; "
                f"on the raw readings it would be {model}."
            )


def _reversals(_: Decision, ranking: HardwareRanking) -> Iterator[str]:
    if ranking.classic is None or ranking.robustness is None:
        return
    # One example a method says enough; the details list them all.
    examples = {each.method: each for each in reversed(ranking.robustness.reversals)}
    changes = [
        f"without {examples[method].removed}, {method.upper()} puts "
        f"{listed(examples[method].winners)} first instead of {listed(winners)}"
        for method, winners in ranking.classic.winners.items()
        if method in examples
    ]
    if changes:
        methods = [method for method in ranking.classic.winners if method in examples]
        which = listed(f"{method.upper()}'s winner" for method in methods)
        yield f"Removing one other model changes {which}: {'; '.join(changes)}."


def _how_to_measure_again(decision: Decision) -> str:
    command = f"gapfarm retry {shlex.quote(decision.source)} --disturbed"
    return either(
        python="`sweep.retry(disturbed=True)` can measure them again.",
        command_line=f"`{command}` can measure them again.",
        page="They can be measured again under “Failures”.",
    )
