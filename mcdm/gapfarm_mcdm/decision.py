"""From a sweep or a matrix file to a decision."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gapfarm.errors import InputError, unknown
from gapfarm.store.database import Database
from gapfarm.store.tables import WorkerRow
from gapfarm.store.workers import class_workers
from gapfarm.sweep.spec import Race
from gapfarm_mcdm import what_if
from gapfarm_mcdm.bootstrap import count_repeats
from gapfarm_mcdm.breakdown import break_down
from gapfarm_mcdm.budgets import breaches_in_matrix
from gapfarm_mcdm.contest import Contest, by_means, by_price, with_intervals
from gapfarm_mcdm.evidence import Evidence
from gapfarm_mcdm.matrix import Matrix
from gapfarm_mcdm.matrix_file import read_matrix
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.ranking import Ranking, pose, rank
from gapfarm_mcdm.recommendation import recommend
from gapfarm_mcdm.record import Decision, Verdict
from gapfarm_mcdm.results import SweepResults, read
from gapfarm_mcdm.robustness import examine
from gapfarm_mcdm.selection import ENDED, refitting_models, select, with_fit_charged


def decide(db: Database, sweep_name: str, preferences: Preferences) -> Decision:
    with db.read() as connection:
        found = read(connection, sweep_name)
        workers = {name: class_workers(connection, name) for name in _classes(found, preferences)}
    raced = _race_preferences(found)
    if raced:  # the accuracy leader stays in a race even when it is over budget
        price = raced.price if preferences.price is None else preferences.price
        budgets = {**raced.budgets, **preferences.budgets}
        preferences = replace(preferences, price=price, budgets=budgets)
    return Decision(
        source=sweep_name,
        race_preferences=raced,
        preferences=preferences,
        verdicts=tuple(_judge(found, name, workers[name], preferences) for name in workers),
        state=_state(found),
    )


def decide_file(path: Path, preferences: Preferences) -> Decision:
    if preferences.hardware or preferences.tuned is not None:
        raise InputError("--hardware, --tuned and --untuned choose among the results of a sweep")
    file = read_matrix(path)
    verdict = replace(judge_matrix(file.matrix, preferences), unmeasured=file.empty)
    return Decision(path.name, preferences, (verdict,), ignored=file.text)


def judge_matrix(figures: Matrix, preferences: Preferences) -> Verdict:
    contest = by_price(figures, breaches_in_matrix(figures, preferences), preferences)
    problem = pose(figures, figures.criteria, preferences)
    ranking = rank(problem)
    return Verdict(contest, recommend(contest, preferences), ranking, examine(problem, ranking, {}))


def judge_evidence(evidence: Evidence, preferences: Preferences) -> Verdict:
    if not evidence.cases:
        return Verdict(Contest(()), None, None, None)
    complete = evidence.complete()
    means = complete.means()
    if preferences.cost not in means.criteria:
        raise InputError("energy cannot be priced, since the sweep ran without a power sensor")
    contest, noise = with_intervals(by_means(evidence, preferences), evidence, preferences)
    problem = pose(means, preferences.paper_criteria, preferences) if complete.models else None
    ranking = rank(problem) if problem else None
    by_station = _station_rankings(evidence, preferences)
    defaults = () if preferences.criteria or preferences.weights else preferences.paper_criteria
    return Verdict(
        contest=contest,
        recommendation=recommend(contest, preferences, complete, noise),
        ranking=ranking,
        robustness=examine(problem, ranking, by_station) if problem and ranking else None,
        unmeasured=tuple(name for name in defaults if name not in means.criteria),
        repeats=count_repeats(evidence),
        station_rankings=by_station,
        breakdown=break_down(evidence, contest, preferences),
    )


def _station_rankings(evidence: Evidence, preferences: Preferences) -> dict[str, Ranking]:
    rankings = {}
    for name in evidence.stations:
        local = evidence.at_station(name).complete()
        try:
            if local.models:
                rankings[name] = rank(pose(local.means(), preferences.paper_criteria, preferences))
        except InputError as error:
            raise InputError(f"at {name}: {error}") from None
    return rankings


def _judge(
    found: SweepResults, hardware: str, workers: Sequence[WorkerRow], preferences: Preferences
) -> Verdict:
    refitting = refitting_models() if preferences.deploy == "impute" else set()
    results = [
        with_fit_charged(result) if result.model in refitting else result
        for result in found.results
        if result.hardware == hardware
    ]
    has_tuned = any(result.tuned for result in results)
    if preferences.tuned and not has_tuned:
        raise InputError(f'"{found.sweep.name}" has no tuned results on {hardware}')
    tuned = has_tuned and preferences.tuned is not False
    before, after = (
        select(results, models, planned=found.sweep.planned) for models in ((), found.tunable)
    )
    chosen = after if tuned else before
    evidence = found.evidence(chosen.results, chosen.models, chosen.completeness.cases)
    return replace(
        judge_evidence(evidence, preferences),
        hardware=hardware,
        tuned=tuned,
        completeness=chosen.completeness,
        refitted=tuple(model for model in chosen.models if model in refitting),
        tuning=what_if.compare_tuning(found, before, after, preferences) if has_tuned else None,
        boards=what_if.level_boards(evidence, chosen.results, workers, preferences),
        dropped={model: why for (on, model), why in found.dropped.items() if on == hardware},
    )


def _race_preferences(found: SweepResults) -> Preferences | None:
    if not (given := found.sweep.spec["race"]):
        return None
    race = Race.model_validate(given)
    limits = {name: getattr(race, f"max_{name}") for name in ("time", "ram", "power", "energy")}
    metered = any("power_w" in result.figures for result in found.results)
    budgets = {k: v for k, v in limits.items() if v and (metered or k in ("time", "ram"))}
    return Preferences(price=race.price, budgets=budgets)


def _classes(found: SweepResults, preferences: Preferences) -> list[str]:
    if found.sweep.spec.get("smoke"):
        raise InputError(f'"{found.sweep.name}" is a smoke run, too short a test to be ranked')
    if found.sweep.spec["race"] and not found.results and not found.sweep.planned:
        raise InputError(f'"{found.sweep.name}" has no finalists yet; see `gapfarm status`')
    if not any(result.state in ENDED for result in found.results):
        raise InputError(
            f'no benchmark job of "{found.sweep.name}" has ended yet; see `gapfarm status`'
        )
    present = {result.hardware for result in found.results}
    classes = [name for name in found.sweep.hardware or () if name in present]
    if preferences.hardware is None:
        return classes
    if preferences.hardware not in classes:
        raise InputError(unknown("hardware class", preferences.hardware, classes))
    return [preferences.hardware]


def _state(found: SweepResults) -> str:
    sweep = found.sweep
    if sweep.planned and all(result.state in ENDED for result in found.results):
        return "finished"
    return "cancelled" if sweep.cancelled else "paused" if sweep.paused else "running"
