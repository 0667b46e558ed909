"""A decision laid out for a terminal of 80 columns or more."""

from collections.abc import Iterable
from dataclasses import replace

from rich.console import Console
from rich.table import Table

from gapfarm.wording import count
from gapfarm_mcdm.outcome import Decision, HardwareRanking
from gapfarm_orchestrator.api.ranking import Comparison, Ranking
from gapfarm_orchestrator.cli.printing import console, laid_out
from gapfarm_orchestrator.report.display import DisplayTable
from gapfarm_orchestrator.report.tables.details import detail_tables
from gapfarm_orchestrator.report.tables.standings import (
    deployed_table,
    legend,
    pairs_table,
    standings,
)
from gapfarm_orchestrator.report.text import advice
from gapfarm_orchestrator.report.text.warnings import warnings

_TOP = 12
_WIDEST = 100


def print_ranking(ranking: Ranking, details: bool = False) -> None:
    decision, out = ranking.decision, _console()
    if len(decision.rankings) > 1:
        _print_choice(out, decision, details)
        out.print("\nWinner by hardware class", style="bold")
        _hang(
            out,
            ((each.hardware or "", each.by_price.winner or "none") for each in decision.rankings),
        )
    for each in decision.rankings:
        if len(decision.rankings) > 1:
            out.print()
        _print_class(out, decision, each, details)


def print_comparison(comparison: Comparison) -> None:
    from gapfarm_orchestrator.report.comparison import comparison_tables

    out = _console()
    out.print(comparison.headline, style="bold")
    _hang(out, comparison.reasons.items())
    _print_tables(out, comparison_tables(comparison.result))
    _print_warnings(out, comparison.warnings)


def _console() -> Console:
    out = console()
    out.width = min(out.width, _WIDEST) if out.is_terminal else 80
    return out


def _print_choice(out: Console, decision: Decision, details: bool) -> None:
    out.print(advice.choice_headline(decision), style="bold")
    _hang(out, advice.choice_reasons(decision))
    pairs = pairs_table(decision, None if details else _TOP)
    _print_tables(out, [_narrowed(pairs)] if pairs.rows else [])


def _print_class(out: Console, decision: Decision, ranking: HardwareRanking, details: bool) -> None:
    out.print(advice.headline(decision, ranking), style="bold")
    _hang(out, advice.reasons(ranking, decision.preferences))
    field = standings(ranking, decision.preferences, None if details else _TOP)
    if field.rows:
        out.print(f"\n{advice.basis(decision, ranking)}")
        out.print(laid_out(field, tight=True))
        out.print(legend(ranking), style="dim")
        if hidden := len(ranking.by_price.models) - len(field.rows):
            out.print(f"`gapfarm rank --details` shows {count(hidden, 'more model')}.", style="dim")
    costs = deployed_table(ranking, decision.preferences, None if details else _TOP)
    if costs.rows and (details or decision.preferences.as_deployed):
        _print_tables(out, [_narrowed(costs)])
    _print_warnings(out, warnings(decision, ranking))
    _print_tables(out, detail_tables(ranking) if details else ())


def _print_warnings(out: Console, sentences: list[str]) -> None:
    if sentences:
        out.print("\nWarnings", style="bold yellow")
        _hang(out, (("-", sentence) for sentence in sentences))


def _print_tables(out: Console, tables: Iterable[DisplayTable]) -> None:
    for table in tables:
        out.print(f"\n{table.title}", style="bold")
        out.print(laid_out(table, tight=True))
        if table.note:
            out.print(table.note, style="dim")


def _narrowed(table: DisplayTable) -> DisplayTable:
    """With each unit beneath its heading."""
    return replace(table, columns=[each.replace(" (", "\n(") for each in table.columns])


def _hang(out: Console, entries: Iterable[tuple[str, str]]) -> None:
    """Sentences that wrap beside their labels."""
    grid = Table.grid(padding=(0, 1))
    grid.add_column(style="cyan", overflow="fold")
    grid.add_column(overflow="fold")
    for label, sentence in entries:
        grid.add_row(f"  {label}", sentence)
    out.print(grid)
