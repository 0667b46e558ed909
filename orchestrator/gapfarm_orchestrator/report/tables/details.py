"""The tables behind a ranking."""

from collections.abc import Iterator

from gapfarm_mcdm.breakdown import SubsetWinner
from gapfarm_mcdm.outcome import HardwareRanking
from gapfarm_mcdm.recommendation import VariableError
from gapfarm_orchestrator.report.tables import classic
from gapfarm_orchestrator.report.tables.aggregates import aggregate_tables
from gapfarm_orchestrator.report.tables.display import DisplayTable, Number, whole
from gapfarm_orchestrator.report.text.advice import breach_phrase
from gapfarm_orchestrator.report.text.words import case_name, names_cell, number, percent, signed


def detail_tables(ranking: HardwareRanking) -> list[DisplayTable]:
    """Every table beyond the standings that has any rows."""
    found = [*_uncertainty(ranking), *aggregate_tables(ranking)]
    found += [*_subsets(ranking), *_effects(ranking)]
    if ranking.classic and ranking.robustness:
        found += classic.scores(ranking.classic, ranking.robustness)
        found += classic.sensitivity(ranking.classic, ranking.robustness)
        found += classic.by_station(ranking, ranking.robustness)
    return [table for table in (*found, *incident_tables(ranking)) if table.rows]


def _uncertainty(ranking: HardwareRanking) -> Iterator[DisplayTable]:
    if pick := ranking.recommendation:
        rows = [
            [each.variable, *_in_its_unit(each)] for each in (*pick.errors, *pick.component_errors)
        ]
        columns = ["Variable", "Unit", "MAE", "From", "To", "Confidence"]
        yield DisplayTable(f"{pick.model} by variable", columns, rows, range(2, 6))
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
        yield DisplayTable("Each station's pick by variable", columns, rows, range(4, 8))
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
