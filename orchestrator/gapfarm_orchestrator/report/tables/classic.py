"""The tables of the edge paper's ranking, and of its robustness."""

from collections.abc import Iterator

from gapfarm_mcdm.classic.ranking import ClassicRanking
from gapfarm_mcdm.classic.robustness import Robustness
from gapfarm_mcdm.outcome import HardwareRanking
from gapfarm_orchestrator.report.tables.display import DisplayTable
from gapfarm_orchestrator.report.text.words import (
    listed,
    names_cell,
    optional,
    percent,
)

_THREE_PLACES = "{:.3f}".format


def scores(classic: ClassicRanking, robustness: Robustness) -> Iterator[DisplayTable]:
    methods = [method.upper() for method in classic.scores]
    rows = [
        [name, *(_THREE_PLACES(found[name]) for found in classic.weights.values())]
        for name in classic.criteria
    ]
    yield DisplayTable(
        "Weights", ["Criterion", "Entropy", "CRITIC", "Hybrid", "Used"], rows, range(1, 5)
    )

    models = sorted(classic.ranks["topsis"], key=classic.ranks["topsis"].__getitem__)
    rows = [
        [
            model,
            *(f"{found[model]:.4f}" for found in classic.scores.values()),
            str(robustness.worst_ranks[model]),
        ]
        for model in models
    ]
    title = "The paper's scores, and the worst rank by any method at any station"
    yield DisplayTable(title, ["Model", *methods, "Worst rank"], rows, range(1, 5))

    shares = robustness.first_place_shares.values()
    rows = [
        [model, *(percent(found[model]) for found in shares)]
        for model in models
        if max(found[model] for found in shares) >= 0.005
    ]
    yield DisplayTable("First places under random weights", ["Model", *methods], rows, range(1, 4))


def sensitivity(classic: ClassicRanking, robustness: Robustness) -> Iterator[DisplayTable]:
    methods = [method.upper() for method in classic.scores]
    rows = [[pair.upper(), optional(rho, _THREE_PLACES)] for pair, rho in classic.spearman.items()]
    yield DisplayTable("Agreement between methods", ["Methods", "Spearman's ρ"], rows, range(1, 2))

    by_alpha: dict[float, list[str]] = {}
    for each in robustness.alpha_sensitivity:
        cell = f"{names_cell(each.winners, 2)} ({optional(each.spearman, _THREE_PLACES)})"
        by_alpha.setdefault(each.alpha, [f"{each.alpha:g}"]).append(cell)
    title = "Winners as alpha moves from CRITIC to Entropy (ρ with the ranking above)"
    yield DisplayTable(title, ["Alpha", *methods], list(by_alpha.values()))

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
    yield DisplayTable("The paper's winners by station", ["Station", *headings], rows)
    rows = [
        [
            listed(each.stations),
            *(optional(each.spearman.get(method), _THREE_PLACES) for method in methods),
        ]
        for each in robustness.station_agreement
    ]
    yield DisplayTable(
        "Agreement between stations (Spearman's ρ)", ["Stations", *headings], rows, range(1, 4)
    )
