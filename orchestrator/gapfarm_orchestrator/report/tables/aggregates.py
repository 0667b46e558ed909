"""Each variable's bias, totals, spreads and daily extremes, as the default fill gives them."""

from collections.abc import Iterator

from gapfarm.criteria import BY_VARIABLE, Criterion
from gapfarm_mcdm.outcome import HardwareRanking
from gapfarm_mcdm.results.requirements import how_to_score
from gapfarm_orchestrator.report.tables.display import DisplayTable, Number
from gapfarm_orchestrator.report.text.words import number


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
