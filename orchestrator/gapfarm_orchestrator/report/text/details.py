"""The tables behind a verdict."""

from collections.abc import Iterator

from gapfarm_mcdm.breakdown import Part
from gapfarm_mcdm.record import Verdict
from gapfarm_orchestrator.report.text import paper_tables
from gapfarm_orchestrator.report.text.advice import breach_phrase
from gapfarm_orchestrator.report.text.tables import Table
from gapfarm_orchestrator.report.text.words import (
    amount,
    case_name,
    names_cell,
    number,
    optional,
    percent,
    signed,
    span,
)


def detail_tables(verdict: Verdict) -> list[Table]:
    """Every table beyond the standings that has any rows."""
    found = [*_uncertainty(verdict), *_parts(verdict), *_what_ifs(verdict)]
    if verdict.ranking and verdict.robustness:
        found += paper_tables.scores(verdict.ranking, verdict.robustness)
        found += paper_tables.sensitivity(verdict.ranking, verdict.robustness)
        found += paper_tables.by_station(verdict, verdict.robustness)
    return [table for table in (*found, *incident_tables(verdict)) if table.rows]


def _uncertainty(verdict: Verdict) -> Iterator[Table]:
    if pick := verdict.recommendation:
        rows = [
            [
                each.variable,
                amount(each.mae, each.unit),
                span(each.interval) if each.interval else "unknown",
            ]
            for each in pick.errors
        ]
        yield Table(
            f"{pick.model} by variable", ["Variable", "MAE", "95% interval"], rows, range(1, 3)
        )
    rows = [
        [
            each.model,
            number(each.figures["mae"]),
            span(each.mae_interval),
            optional(each.win_share, percent),
            optional(each.beats_pick_share, percent),
        ]
        for each in verdict.contest.standings
        if each.mae_interval
    ]
    columns = ["Model", "MAE", "95% interval", "Wins", "Matches the pick"]
    yield Table("Paired bootstrap: intervals, and shares of the draws", columns, rows, range(1, 5))


def _parts(verdict: Verdict) -> Iterator[Table]:
    def row(part: Part) -> list[str]:
        losses = (optional(loss, signed) for loss in (part.score_loss, part.mae_loss))
        return [
            part.name,
            part.winner or "none",
            names_cell(part.tied),
            part.most_accurate or "none",
            str(part.gaps),
            *losses,
        ]

    parts = verdict.breakdown
    by_kind = {
        "station": parts.stations,
        "scenario": parts.scenarios,
        "variable": parts.variables,
        "gap length": parts.gap_lengths,
    }
    for kind, found in by_kind.items():
        title = f"Winner by {kind}; Score and MAE are the network's pick against it"
        columns = [kind.capitalize(), "Winner", "Tied", "Lowest MAE", "Gaps", "Score", "MAE"]
        yield Table(title, columns, [row(part) for part in found if len(found) > 1], range(4, 7))


def _what_ifs(verdict: Verdict) -> Iterator[Table]:
    if verdict.tuning:
        rows = [
            [
                move.model,
                " → ".join(map(number, move.mae)),
                *(" → ".join(map(str, pair)) for pair in (move.place, move.topsis)),
                "; ".join(
                    f"{note} (× {move.notes.count(note)})" for note in dict.fromkeys(move.notes)
                ),
            ]
            for move in verdict.tuning.moves
        ]
        yield Table(
            "Untuned → tuned", ["Model", "MAE", "Place", "TOPSIS", "Notes"], rows, range(1, 4)
        )
    if verdict.boards:
        watts = "{:+.2f} W".format
        rows = [
            [
                name,
                optional(each.time_ratio, lambda ratio: signed(ratio - 1)),
                optional(each.power_w, watts),
                optional(each.idle_power_w, watts),
            ]
            for name, each in verdict.boards.offsets.items()
        ]
        yield Table(
            "Boards against their median", ["Worker", "Time", "Power", "Idle"], rows, range(1, 4)
        )


def incident_tables(verdict: Verdict) -> Iterator[Table]:
    rows = [[model, why.removeprefix("dropped ")] for model, why in verdict.dropped.items()]
    yield Table("Dropped from the race", ["Model", "When and why"], rows)
    rows = [
        [each.model, "; ".join(map(breach_phrase, each.breaches))]
        for each in verdict.contest.standings
        if each.breaches
    ]
    yield Table("Over budget", ["Model", "Why"], rows)
    if found := verdict.completeness:
        rows = [[model, "; ".join(map(case_name, cases))] for model, cases in found.lacking.items()]
        yield Table("Models that lack a case", ["Model", "Cases"], rows)
        rows = [
            [str(each.job_id), each.model, case_name(each.case), f"{each.cause}: {each.detail}"]
            for each in (*found.failed, *found.disturbed)
        ]
        yield Table("Failed and disturbed jobs", ["Job", "Model", "Case", "Why"], rows, range(1))
