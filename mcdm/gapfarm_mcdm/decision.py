"""From a sweep's results, or a matrix file, to a decision."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from gapfarm.criteria import by_variable, race_budgets
from gapfarm.errors import InputError, at, unknown
from gapfarm.models import catalogue
from gapfarm.states import ENDED
from gapfarm.wording import argument, command
from gapfarm_mcdm.breakdown import break_down
from gapfarm_mcdm.classic.ranking import ClassicRanking, pose, rank
from gapfarm_mcdm.classic.robustness import examine
from gapfarm_mcdm.effects import board_effect, tuning_effect
from gapfarm_mcdm.load import SweepResults
from gapfarm_mcdm.matrix import Matrix, plain_name
from gapfarm_mcdm.offsets import Board, board_offsets
from gapfarm_mcdm.outcome import Decision, HardwareRanking
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.price.budgets import breaches_in_matrix
from gapfarm_mcdm.price.ranking import rank_by_price, rank_means
from gapfarm_mcdm.recommendation import recommend
from gapfarm_mcdm.results import costs
from gapfarm_mcdm.results.arrays import ResultArrays, metrics_of
from gapfarm_mcdm.results.requirements import require_variable_criteria
from gapfarm_mcdm.results.selection import Selection, select
from gapfarm_mcdm.uncertainty.bootstrap import count_repeats
from gapfarm_mcdm.uncertainty.ties import with_intervals


def decide(results: SweepResults, preferences: Preferences) -> Decision:
    classes = _classes(results, preferences)
    raced = _race_preferences(results)
    if raced:  # the accuracy leader stays in a race even when it is over budget
        price = raced.price if preferences.price is None else preferences.price
        budgets = {**raced.budgets, **preferences.budgets}
        preferences = replace(preferences, price=price, budgets=budgets)
    return Decision(
        source=results.spec.name,
        race_preferences=raced,
        preferences=preferences,
        rankings=tuple(_rank_class(results, hardware, preferences) for hardware in classes),
        state=results.state,
    )


def decide_file(path: Path, preferences: Preferences) -> Decision:
    from gapfarm_mcdm.matrix_file import read_matrix  # the station reader is slow to import

    if preferences.hardware or preferences.tuned is not None:
        names = f"{argument('hardware')} and {argument('tuned')}"
        raise InputError(f"{names} choose among the results of a sweep")
    file = read_matrix(path)
    ranking = replace(rank_matrix(file.matrix, preferences), unmeasured=file.empty)
    return Decision(path.name, preferences, (ranking,), ignored=file.text)


def rank_matrix(matrix: Matrix, preferences: Preferences) -> HardwareRanking:
    by_price = rank_by_price(matrix, breaches_in_matrix(matrix, preferences), preferences)
    problem = pose(matrix, matrix.criteria, preferences)
    classic = rank(problem)
    return HardwareRanking(
        by_price=by_price,
        recommendation=recommend(by_price, preferences),
        classic=classic,
        robustness=examine(problem, classic, {}),
    )


def _rank_class(results: SweepResults, hardware: str, preferences: Preferences) -> HardwareRanking:
    rows = results.benchmarks[results.benchmarks.hardware == hardware]
    has_tuned = bool(rows.tuned.any())
    if preferences.tuned and not has_tuned:
        raise InputError(f'"{results.spec.name}" has no tuned results on {hardware}')
    use_tuned = has_tuned and preferences.tuned is not False
    untuned = select(rows, (), planned=results.planned)
    tuned = select(rows, results.tunable, planned=results.planned)
    chosen = tuned if use_tuned else untuned
    models, cases = chosen.models, chosen.completeness.cases

    workers = {*untuned.rows.worker, *untuned.rows.fit_worker, *tuned.rows.worker}
    boards = [board for board in results.boards[hardware] if board.name in workers]
    refitted = _refitted(models) if preferences.deploy == "impute" else ()
    ranked = _ranked_costs(chosen, boards, refitted)
    arrays = results.arrays(ranked, models, cases)
    ranking = replace(
        _rank_arrays(arrays, preferences),
        hardware=hardware,
        tuned=use_tuned,
        completeness=chosen.completeness,
        refitted=refitted,
        dropped=results.dropped(hardware),
        rows=ranked[ranked.model.isin(arrays.complete().models) & ranked.case.isin(cases)],
    )
    if has_tuned:
        both = [case for case in tuned.completeness.cases if case in untuned.completeness.cases]
        before, after = (
            results.arrays(_ranked_costs(each, boards, refitted), models, both)
            for each in (untuned, tuned)
        )
        if both:
            require_variable_criteria(before, preferences)
        ranking = replace(ranking, tuning=tuning_effect(before, after, tuned.rows, preferences))
    if len(offsets := board_offsets(boards)) > 1:
        raw_rows = _ranked_costs(chosen, (), refitted)
        raw = replace(arrays, metrics=metrics_of(raw_rows, models, cases))
        ranking = replace(ranking, boards=board_effect(arrays, raw, offsets, preferences))
    return ranking


def _ranked_costs(
    selection: Selection, boards: Sequence[Board], refitted: Collection[str]
) -> pd.DataFrame:
    clean = costs.with_clean_costs(costs.on_median_board(selection.rows, boards))
    return costs.with_fit_charged(clean, refitted)


def _refitted(models: Sequence[str]) -> tuple[str, ...]:
    entries = catalogue.entries()
    return tuple(model for model in models if model in entries and entries[model].refits)


def _rank_arrays(arrays: ResultArrays, preferences: Preferences) -> HardwareRanking:
    if not arrays.cases:
        return HardwareRanking()
    require_variable_criteria(arrays, preferences)
    complete = arrays.complete()
    means = complete.means()
    by_price, noise = with_intervals(rank_means(arrays, preferences), arrays, preferences)
    problem = pose(means, preferences.paper_criteria, preferences) if complete.models else None
    classic = rank(problem) if problem else None
    by_station = _classic_by_station(arrays, preferences)
    defaults = () if preferences.criteria or preferences.weights else preferences.paper_criteria
    return HardwareRanking(
        by_price=by_price,
        recommendation=recommend(by_price, preferences, complete, noise),
        classic=classic,
        robustness=examine(problem, classic, by_station) if problem and classic else None,
        unmeasured=tuple(name for name in defaults if name not in means.criteria),
        repeats=count_repeats(arrays),
        classic_by_station=by_station,
        breakdown=break_down(arrays, by_price, preferences),
        units=arrays.units,
        unscored=tuple(complete.unscored()),
    )


def _classic_by_station(
    arrays: ResultArrays, preferences: Preferences
) -> dict[str, ClassicRanking]:
    """A station has none if it lacks a variable's criterion, as where no hidden hour was wet."""
    rankings = {}
    asked = set(filter(by_variable, map(plain_name, preferences.criteria or preferences.weights)))
    for name in arrays.stations:
        means = arrays.at_station(name).complete().means()
        if means.models and asked <= set(map(plain_name, means.criteria)):
            with at(f"at {name}"):
                rankings[name] = rank(pose(means, preferences.paper_criteria, preferences))
    return rankings


def _race_preferences(results: SweepResults) -> Preferences | None:
    """A race ignores a budget for what was never measured, and so does its ranking."""
    race = results.spec.race
    if race is None:
        return None
    measured = results.benchmarks.notna().any()
    budgets = {
        name: limit for name, limit in race.budgets.items() if measured[race_budgets()[name].name]
    }
    return Preferences(price=race.price, budgets=budgets)


def _classes(results: SweepResults, preferences: Preferences) -> list[str]:
    name, rows = results.spec.name, results.benchmarks
    if results.spec.smoke:
        raise InputError(f'"{name}" is a smoke run, too short a test to be ranked')
    if results.spec.race and rows.empty and not results.planned:
        raise InputError(f'"{name}" has no finalists yet; see {command("status")}')
    if not rows.state.isin(ENDED).any():
        raise InputError(f'no benchmark job of "{name}" has ended yet; see {command("status")}')
    classes = [hardware for hardware in results.boards if hardware in set(rows.hardware)]
    if preferences.hardware is None:
        return classes
    if preferences.hardware not in classes:
        raise InputError(unknown("hardware class", preferences.hardware, classes))
    return [preferences.hardware]
