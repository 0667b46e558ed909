"""The tables of the edge paper's ranking, and of its robustness."""

from collections.abc import Iterator

from gapfarm_mcdm.classic.ranking import ClassicRanking
from gapfarm_mcdm.classic.robustness import Robustness
from gapfarm_mcdm.outcome import HardwareRanking
from gapfarm_orchestrator.report.tables.display import DisplayTable, Number, whole
from gapfarm_orchestrator.report.text.words import listed, names_cell, percent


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
