"""From a sweep's results, or a matrix file, to a decision: which model to deploy.

Each hardware class is ranked by itself. Where a sweep ran on several, the best pair of a model and
a class is chosen too.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pandas as pd

from gapfarm.criteria import CRITERIA, by_variable, race_budgets
from gapfarm.data.span import share_a_period
from gapfarm.errors import InputError, at, unknown
from gapfarm.measurement import HardwareFacts, classes_named
from gapfarm.models import catalogue
from gapfarm.states import ENDED, JobState
from gapfarm.wording import argument, command
from gapfarm_mcdm.board_offsets import Board, board_offsets
from gapfarm_mcdm.breakdown import board_effect, break_down, tuning_effect
from gapfarm_mcdm.classic import ClassicRanking, pose, rank
from gapfarm_mcdm.load import SweepResults
from gapfarm_mcdm.matrix import Matrix, plain_name
from gapfarm_mcdm.outcome import Choice, Decision, HardwareRanking, Pair
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.price import breaches_in_matrix, rank_by_price, rank_means
from gapfarm_mcdm.recommendation import recommend
from gapfarm_mcdm.results import costs
from gapfarm_mcdm.results.by_case import Case, ResultArrays, metrics_of
from gapfarm_mcdm.results.records import GapsFaced
from gapfarm_mcdm.results.selection import Selection, require_variable_criteria, select
from gapfarm_mcdm.robustness import examine
from gapfarm_mcdm.uncertainty import count_repeats, with_intervals


def decide(results: SweepResults, preferences: Preferences) -> Decision:
    classes = _classes(results, preferences)
    why_not_deployed = None
    if preferences.deploy == "impute":
        rows = results.benchmarks[results.benchmarks.hardware.isin(classes)]
        why_not_deployed = costs.why_unknown(rows, results.deployed, asked=results.spec.deployed)
        if why_not_deployed and "ram" in preferences.budgets:
            raise InputError(
                f"{argument('max_ram')} cannot be checked for a board that only imputes: "
                f"{why_not_deployed}"
            )
        preferences = replace(preferences, as_deployed=not why_not_deployed)
    raced, asked = _race_preferences(results), preferences.budgets
    if raced:  # a simple model stays in a race even when it is over budget
        price = raced.price if preferences.price is None else preferences.price
        budgets = {**raced.budgets, **preferences.budgets}
        preferences = replace(preferences, price=price, budgets=budgets)
    rankings = []
    for hardware in classes:
        with at(f"on {hardware}") if len(classes) > 1 else nullcontext():
            rankings.append(_rank_class(results, hardware, preferences))
    return Decision(
        source=results.spec.name,
        preferences=preferences,
        rankings=tuple(rankings),
        state=results.state,
        choice=choose(rankings, results.facts, preferences) if len(classes) > 1 else None,
        why_not_deployed=why_not_deployed,
        budgets_of_the_race=tuple(name for name in preferences.budgets if name not in asked),
    )


def decide_file(path: Path, preferences: Preferences) -> Decision:
    from gapfarm_mcdm.matrix_file import read_matrix  # the station reader is slow to import

    if preferences.hardware or preferences.tuned is not None:
        names = f"{argument('hardware')} and {argument('tuned')}"
        raise InputError(f"{names} choose among the results of a sweep")
    if preferences.every:
        raise InputError(f"{argument('every')} needs a sweep that measured its models as deployed")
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
    tunable = results.tunable
    tuned = select(rows, tunable, planned=results.planned) if tunable else untuned
    chosen = tuned if use_tuned else untuned
    models, cases = chosen.models, chosen.completeness.cases

    deployments = costs.of_models(rows, results.deployed)
    workers = set(
        pd.concat([untuned.rows.worker, untuned.rows.fit_worker, tuned.rows.worker]).unique()
    )
    workers.update(deployments.worker)
    boards = [board for board in results.boards[hardware] if board.name in workers]
    only_the_call = preferences.deploy == "impute" and not preferences.as_deployed
    refitted = _refitted(results, models) if only_the_call else ()

    def ranked_costs(selection: Selection, boards: Sequence[Board]) -> pd.DataFrame:
        clean = costs.with_clean_costs(costs.on_median_board(selection.rows, boards))
        if preferences.as_deployed:
            return costs.with_deployed_costs(clean, costs.levelled(deployments, boards))
        return costs.with_fit_charged(clean, refitted)

    def arrays_of(rows: pd.DataFrame, cases: Sequence[Case]) -> ResultArrays:
        return results.arrays(rows, models, cases, as_deployed=preferences.as_deployed)

    ranked = ranked_costs(chosen, boards)
    arrays = arrays_of(ranked, cases)
    own = costs.of_models(chosen.rows, deployments)
    failed = own[(own.state == JobState.FAILED.value) & preferences.as_deployed]
    tested, as_fill = [case.series for case in results.masked.values()], results.spec.as_fill
    race, dropped = results.races.get(hardware), results.dropped(hardware)
    raced_otherwise = bool(dropped) and _differ(_race_preferences(results), preferences)
    ranking = replace(
        _rank_arrays(arrays, preferences, results.faced),
        hardware=hardware,
        tuned=use_tuned,
        completeness=chosen.completeness,
        refitted=refitted,
        gaps=results.faced,
        averaged=tuple(n for n, each in results.records.items() if each.is_averaged and as_fill),
        apart=bool(results.spec.span and tested) and not share_a_period(tested),
        fill_overhead_mb=max(arrays.fill_overhead_mb.values(), default=0) or None,
        by_default=tuple(
            dict.fromkeys(name for each in results.records.values() for name in each.by_default)
        ),
        charged_for_pypots=() if preferences.as_deployed else _charged_for_pypots(results, models),
        deployed=costs.costs_by_model(costs.levelled(own, boards), preferences.every_s),
        undeployed=dict(zip(failed.model, failed.error, strict=True)),
        dropped=dropped,
        unrun=tuple(race.unrun) if race else (),
        unexamined=race.unexamined if race else (),
        raced_otherwise=raced_otherwise,
        race_risk=race.risk if race and not (race.unexamined or raced_otherwise) else None,
        rows=ranked[ranked.model.isin(arrays.complete().models) & ranked.case.isin(cases)],
    )
    if has_tuned:
        both = [case for case in tuned.completeness.cases if case in untuned.completeness.cases]
        before, after = (arrays_of(ranked_costs(each, boards), both) for each in (untuned, tuned))
        if both:
            require_variable_criteria(before, preferences)
        ranking = replace(ranking, tuning=tuning_effect(before, after, tuned.rows, preferences))
    if len(offsets := board_offsets(boards)) > 1:
        raw_rows = ranked_costs(chosen, ())
        raw = replace(arrays, metrics=metrics_of(raw_rows, models, cases))
        ranking = replace(ranking, boards=board_effect(arrays, raw, offsets, preferences))
    return ranking


def _refitted(results: SweepResults, models: Sequence[str]) -> tuple[str, ...]:
    entries = results.spec.known_entries()
    return tuple(model for model in models if model in entries and entries[model].refits)


def _charged_for_pypots(results: SweepResults, models: Sequence[str]) -> tuple[str, ...]:
    entries = {} if results.spec.as_fill else catalogue.entries()
    return tuple(model for model in models if model in entries and entries[model].fill_factory)


def _rank_arrays(
    arrays: ResultArrays, preferences: Preferences, faced: tuple[GapsFaced, ...]
) -> HardwareRanking:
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
    breakdown = break_down(arrays, by_price, preferences)
    return HardwareRanking(
        by_price=by_price,
        recommendation=recommend(by_price, preferences, arrays, noise, breakdown.stations, faced),
        classic=classic,
        robustness=examine(problem, classic, by_station) if problem and classic else None,
        unmeasured=tuple(name for name in defaults if name not in means.criteria),
        repeats=count_repeats(arrays),
        classic_by_station=by_station,
        breakdown=breakdown,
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


def _differ(raced: Preferences | None, asked: Preferences) -> bool:
    """In anything that decides the pick."""
    price = ("deploy", "price_share", "cost", "cost_floor")
    terms = (*price, "budgets", "error_budgets", "variable_budgets")
    return raced is not None and any(getattr(raced, name) != getattr(asked, name) for name in terms)


def _classes(results: SweepResults, preferences: Preferences) -> list[str]:
    name, rows = results.spec.name, results.benchmarks
    if results.spec.smoke:
        raise InputError(f'"{name}" is a smoke run, too short a test to be ranked')
    if results.spec.race and rows.empty and not results.planned:
        raise InputError(f'"{name}" has no finalists yet; see {command("status")}')
    if rows.empty and (dropped := results.dropped(next(iter(results.races), ""))):
        reasons = "; ".join(f"{model} was {why}" for model, why in list(dropped.items())[:3])
        raise InputError(f'the race of "{name}" dropped every model: {reasons}')
    if not rows.state.isin(ENDED).any():
        raise InputError(f'no benchmark job of "{name}" has ended yet; see {command("status")}')
    classes = [hardware for hardware in results.boards if (rows.hardware == hardware).any()]
    if preferences.hardware is None:
        return classes
    chosen = []
    for wanted in map(str.strip, preferences.hardware.split(",")):
        if not (named := classes_named(wanted, classes)):
            raise InputError(unknown("hardware class", wanted, classes))
        chosen += named
    return list(dict.fromkeys(chosen))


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
