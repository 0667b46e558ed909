"""A table as rows of text, and the one that goes with every verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

from gapfarm_mcdm.contest import Standing
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.record import Verdict
from gapfarm_orchestrator.report.text.words import (
    figure,
    listed,
    number,
)

_HEADINGS = {"mae": "MAE", "time": "Time", "energy": "Energy", "power": "Power", "ram": "RAM"}


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: range = range(0)
    """The columns that hold figures."""


def standings(verdict: Verdict, preferences: Preferences, top: int | None = None) -> Table:
    """The field in order. Beyond the `top`, only the models that the sentences name are kept."""
    ranking, field = verdict.ranking, verdict.contest.standings
    if ranking is None:
        return Table("", (), ())
    priced = field[0].score is not None
    if priced:
        wanted = ("mae", preferences.price_on, "power", "ram")
        shown = {_HEADINGS[name]: preferences.criterion(name) for name in wanted}
    else:
        shown = {name: name for name in ranking.criteria[:3]}
        field = tuple(sorted(field, key=lambda each: ranking.ranks["topsis"][each.model]))
    shown = {heading: name for heading, name in shown.items() if name in field[0].figures}
    named = {model for winners in ranking.winners.values() for model in winners[:1]}
    if verdict.recommendation and verdict.recommendation.gain:
        named.add(verdict.recommendation.gain.over)
    rows = [
        [
            each.model + _mark(each, verdict),
            *([number(each.score)] if each.score is not None else []),
            *(figure(name, each.figures[name]) for name in shown.values()),
            *(str(ranks[each.model]) for ranks in ranking.ranks.values()),
        ]
        for place, each in enumerate(field)
        if top is None or place < top or each.model in named
    ]
    columns = ["Model", *["Score"] * priced, *shown, *map(str.upper, ranking.ranks)]
    return Table("", columns, rows, range(1, len(columns)))


def legend(verdict: Verdict) -> str:
    """How to read the table of standings."""
    assert verdict.ranking
    field, benefit = verdict.contest.standings, verdict.ranking.benefit
    criteria = [
        f"{name} (more is better)" if name in benefit else name for name in verdict.ranking.criteria
    ]
    parts = {
        "Score: the price rule's; lowest wins.": field[0].score is not None,
        "≈ tied with the pick.": verdict.contest.tied,
        "! over budget.": any(each.breaches for each in field),
        f"Ranks: the edge paper's methods, on {listed(criteria, None)}.": True,
    }
    return " ".join(part for part, needed in parts.items() if needed)


def _mark(standing: Standing, verdict: Verdict) -> str:
    return (
        " !"
        if standing.breaches
        else " ≈"
        if standing.model in (verdict.contest.tied or ())
        else ""
    )
