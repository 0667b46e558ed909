"""The tables behind a ranking, which `gapfarm rank --details` prints.

Among them are the edge paper's ranking with its robustness, and each variable's bias, totals,
spreads and daily extremes as the default fill gives them.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

from gapfarm.criteria import BY_VARIABLE, Criterion
from gapfarm_mcdm.breakdown import SubsetWinner
from gapfarm_mcdm.classic import ClassicRanking
from gapfarm_mcdm.outcome import HardwareRanking
from gapfarm_mcdm.recommendation import VariableError
from gapfarm_mcdm.results.selection import how_to_score
from gapfarm_mcdm.robustness import Robustness
from gapfarm_orchestrator.report.display import DisplayTable, Number, whole
from gapfarm_orchestrator.report.text.advice import breach_phrase
from gapfarm_orchestrator.report.text.words import (
    case_name,
    listed,
    names_cell,
    number,
    percent,
    signed,
)


def detail_tables(ranking: HardwareRanking) -> list[DisplayTable]:
    """Every table beyond the standings that has any rows."""
    found = [*_uncertainty(ranking), *aggregate_tables(ranking)]
    found += [*_subsets(ranking), *_effects(ranking)]
    if ranking.classic and ranking.robustness:
        found += scores(ranking.classic, ranking.robustness)
        found += sensitivity(ranking.classic, ranking.robustness)
        found += by_station(ranking, ranking.robustness)
    return [table for table in (*found, *incident_tables(ranking)) if table.rows]


def _uncertainty(ranking: HardwareRanking) -> Iterator[DisplayTable]:
    if pick := ranking.recommendation:
        rows = [
            [each.variable, *_in_its_unit(each)] for each in (*pick.errors, *pick.component_errors)
        ]
        columns = ["Variable", "Unit", "MAE", "From", "To", "Confidence"]
        yield DisplayTable(
            f"{pick.model} by variable", columns, rows, range(2, 6), _range_note(pick.errors)
        )
        rows = [
            [
                station,
                each.variable,
                ranking.station_picks[station] or "",
                *_in_its_unit(each),
            ]
            for station, errors in pick.errors_by_station.items()
            for each in errors
        ]
        columns = ["Station", "Variable", "Pick", *columns[1:]]
        note = _range_note(chain(*pick.errors_by_station.values()))
        yield DisplayTable("Each station's pick by variable", columns, rows, range(4, 8), note)
    rows = [
        [
            each.model,
            *_with_interval(each.metrics["mae"], each.mae_interval),
            Number(each.win_share, percent),
            Number(each.beats_pick_share, percent),
        ]
        for each in ranking.by_price.models
        if each.mae_interval
    ]
    columns = ["Model", "MAE", "95% from", "95% to", "Wins", "Matches the pick"]
    yield DisplayTable(
        "Paired bootstrap: intervals, and shares of the draws", columns, rows, range(1, 6)
    )


def _range_note(errors: Iterable[VariableError]) -> str:
    """The two kinds of range share their columns, and a paper must not quote one as the other."""
    meanings = {
        f"A {percent(each.confidence)} range is for "
        + (
            "the error of filling the station's real gaps, and not for the MAE beside it."
            if each.of_the_fill
            else "the MAE over very many gaps like those that were hidden."
        )
        for each in errors
        if each.interval
    }
    return " ".join(sorted(meanings))


def _in_its_unit(error: VariableError) -> list[str]:
    confidence = Number(error.interval and error.confidence, percent)
    return [error.unit or "", *_with_interval(error.mae, error.interval), confidence]


def _with_interval(value: float, interval: tuple[float, float] | None) -> list[Number]:
    return [Number(each, number) for each in (value, *(interval or (None, None)))]


def _subsets(ranking: HardwareRanking) -> Iterator[DisplayTable]:
    def row(subset: SubsetWinner) -> list[str]:
        losses = (Number(loss, signed) for loss in (subset.score_loss, subset.mae_loss))
        return [
            subset.name,
            subset.winner or "none",
            names_cell(subset.tied),
            subset.most_accurate or "none",
            whole(subset.gaps),
            *losses,
        ]

    breakdown = ranking.breakdown
    by_kind = {
        "station": breakdown.stations,
        "scenario": breakdown.scenarios,
        "variable": breakdown.variables,
        "gap length": breakdown.gap_lengths,
    }
    for kind, found in by_kind.items():
        title = f"Winner by {kind}, and how far the overall pick is behind it"
        columns = [kind.capitalize(), "Winner", "Tied", "Lowest MAE", "Gaps", "In score", "In MAE"]
        yield DisplayTable(
            title, columns, [row(each) for each in found if len(found) > 1], range(4, 7)
        )


def _effects(ranking: HardwareRanking) -> Iterator[DisplayTable]:
    if ranking.tuning:
        rows = [
            [
                move.model,
                *(Number(mae, number) for mae in move.mae),
                *map(whole, (*move.place, *move.topsis)),
                "; ".join(
                    f"{note} (× {move.notes.count(note)})" for note in dict.fromkeys(move.notes)
                ),
            ]
            for move in ranking.tuning.moves
        ]
        pairs = [f"{name}{end}" for name in ("MAE", "Place", "TOPSIS") for end in ("", " tuned")]
        yield DisplayTable("Untuned → tuned", ["Model", *pairs, "Notes"], rows, range(1, 7))
    if ranking.boards:
        watts = "{:+.2f}".format
        rows = [
            [
                name,
                Number(each.time_ratio and each.time_ratio - 1, signed),
                Number(each.power_w, watts),
                Number(each.idle_power_w, watts),
            ]
            for name, each in ranking.boards.offsets.items()
        ]
        yield DisplayTable(
            "Offsets from the median board, which the ranking has removed",
            ["Worker", "Time", "Power (W)", "Idle (W)"],
            rows,
            range(1, 4),
        )


def incident_tables(ranking: HardwareRanking) -> Iterator[DisplayTable]:
    rows = [[model, why.removeprefix("dropped ")] for model, why in ranking.dropped.items()]
    yield DisplayTable("Dropped from the race", ["Model", "When and why"], rows)
    rows = [
        [each.model, "; ".join(map(breach_phrase, each.breaches))]
        for each in ranking.by_price.models
        if each.breaches
    ]
    yield DisplayTable("Over budget", ["Model", "Why"], rows)
    if found := ranking.completeness:
        rows = [[model, "; ".join(map(case_name, cases))] for model, cases in found.lacking.items()]
        yield DisplayTable("Models that lack a case", ["Model", "Cases"], rows)
        jobs = {each.job_id: each for each in (*found.failed, *found.unmetered, *found.disturbed)}
        rows = [
            [whole(each.job_id), each.model, case_name(each.case), f"{each.cause}: {each.detail}"]
            for each in jobs.values()
        ]
        yield DisplayTable(
            "Failed and disturbed jobs", ["Job", "Model", "Case", "Why"], rows, range(1)
        )


def _three_places(value: float | None) -> Number:
    return Number(value, "{:.3f}".format)


def scores(classic: ClassicRanking, robustness: Robustness) -> Iterator[DisplayTable]:
    methods = [method.upper() for method in classic.scores]
    rows = [
        [name, *(_three_places(found[name]) for found in classic.weights.values())]
        for name in classic.criteria
    ]
    yield DisplayTable(
        "Weights", ["Criterion", "Entropy", "CRITIC", "Hybrid", "Used"], rows, range(1, 5)
    )

    models = sorted(classic.ranks["topsis"], key=classic.ranks["topsis"].__getitem__)
    rows = [
        [
            model,
            *(Number(found[model], "{:.4f}".format) for found in classic.scores.values()),
            whole(robustness.worst_ranks[model]),
        ]
        for model in models
    ]
    title = "The paper's scores, and the worst rank by any method at any station"
    yield DisplayTable(title, ["Model", *methods, "Worst rank"], rows, range(1, 5))

    shares = robustness.first_place_shares.values()
    rows = [
        [model, *(Number(found[model], percent) for found in shares)]
        for model in models
        if max(found[model] for found in shares) >= 0.005
    ]
    yield DisplayTable("First places under random weights", ["Model", *methods], rows, range(1, 4))


def sensitivity(classic: ClassicRanking, robustness: Robustness) -> Iterator[DisplayTable]:
    methods = [method.upper() for method in classic.scores]
    rows = [[pair.upper(), _three_places(rho)] for pair, rho in classic.spearman.items()]
    yield DisplayTable("Agreement between methods", ["Methods", "Spearman's ρ"], rows, range(1, 2))

    by_alpha: dict[float, list[str]] = {}
    for each in robustness.alpha_sensitivity:
        row = by_alpha.setdefault(each.alpha, [Number(each.alpha, "{:g}".format)])
        row += [names_cell(each.winners, 2), _three_places(each.spearman)]
    title = "Winners as alpha moves from CRITIC to Entropy, and ρ with the ranking above"
    columns = ["Alpha", *(name for method in methods for name in (method, f"ρ ({method[0]})"))]
    yield DisplayTable(title, columns, list(by_alpha.values()), range(0, len(columns), 2))

    rows = [
        [each.method.upper(), each.removed, names_cell(each.winners)]
        for each in robustness.reversals
    ]
    yield DisplayTable(
        "Losers whose removal changes a winner", ["Method", "Removed", "New winner"], rows
    )

    rows = [[name, names_cell(front, None)] for name, front in classic.pareto.items()]
    yield DisplayTable("Pareto fronts", ["Criteria", "Models"], rows)


def by_station(ranking: HardwareRanking, robustness: Robustness) -> Iterator[DisplayTable]:
    if ranking.classic is None or len(ranking.classic_by_station) < 2:
        return
    methods = list(ranking.classic.scores)
    headings = [method.upper() for method in methods]
    rows = [
        [station, *(names_cell(found.winners.get(method), 2) for method in methods)]
        for station, found in ranking.classic_by_station.items()
    ]
    yield DisplayTable("Each method's winner by station", ["Station", *headings], rows)
    rows = [
        [
            listed(each.stations),
            *(_three_places(each.spearman.get(method)) for method in methods),
        ]
        for each in robustness.station_agreement
    ]
    yield DisplayTable(
        "Agreement between stations (Spearman's ρ)", ["Stations", *headings], rows, range(1, 4)
    )


def aggregate_tables(ranking: HardwareRanking) -> Iterator[DisplayTable]:
    """A table for each variable, without the columns that mean nothing for it."""
    field = ranking.by_price.models
    if ranking.unscored:
        reason = f"The {how_to_score(ranking.unscored)}."
        yield DisplayTable("Bias, totals, spreads and extremes", ["Not known"], [[reason]])
    for variable, unit in ranking.units.items() if field else ():
        known = [row for row in BY_VARIABLE.values() if row.of(variable) in field[0].metrics]
        rows = [
            [each.model, *(_cell(row, each.metrics[row.of(variable)]) for row in known)]
            for each in field
        ]
        columns = ["Model", *(_heading(row, unit) for row in known)]
        if known:
            title = f"Totals and daily extremes in the default fill of {variable}"
            yield DisplayTable(title, columns, rows, range(1, len(columns)))


def _heading(row: Criterion, unit: str | None) -> str:
    return row.label if row.is_ratio or not unit else f"{row.label} ({unit})"


def _cell(row: Criterion, value: float) -> Number:
    return Number(value, "{:.2f}".format if row.is_ratio else number)
