"""A decision laid out for a terminal of 80 columns or more."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table

from gapfarm.wording import count
from gapfarm_mcdm.outcome import Decision, HardwareRanking
from gapfarm_orchestrator.api.ranking import Ranking
from gapfarm_orchestrator.cli.output import console
from gapfarm_orchestrator.report.tables.details import detail_tables
from gapfarm_orchestrator.report.tables.display import DisplayTable
from gapfarm_orchestrator.report.tables.standings import legend, standings
from gapfarm_orchestrator.report.text import advice
from gapfarm_orchestrator.report.text.warnings import warnings

_TOP = 12
_WIDEST = 100


def print_ranking(ranking: Ranking, details: bool = False) -> None:
    decision, out = ranking.decision, console()
    out.width = min(out.width, _WIDEST) if out.is_terminal else 80
    if len(decision.rankings) > 1:
        out.print("Winner by hardware class", style="bold")
        _hang(
            out,
            ((each.hardware or "", each.by_price.winner or "none") for each in decision.rankings),
        )
    for each in decision.rankings:
        if len(decision.rankings) > 1:
            out.print()
        _print_class(out, decision, each, details)


def _print_class(out: Console, decision: Decision, ranking: HardwareRanking, details: bool) -> None:
    out.print(advice.headline(decision, ranking), style="bold")
    _hang(out, advice.reasons(ranking, decision.preferences))
    field = standings(ranking, decision.preferences, None if details else _TOP)
    if field.rows:
        out.print(f"\n{advice.basis(decision, ranking)}")
        out.print(_layout(field))
        out.print(legend(ranking), style="dim")
        if hidden := len(ranking.by_price.models) - len(field.rows):
            out.print(f"`gapfarm rank --details` shows {count(hidden, 'more model')}.", style="dim")
    if found := warnings(decision, ranking):
        out.print("\nWarnings", style="bold yellow")
        _hang(out, (("-", sentence) for sentence in found))
    for table in detail_tables(ranking) if details else ():
        out.print(f"\n{table.title}", style="bold")
        out.print(_layout(table))


def _hang(out: Console, entries: Iterable[tuple[str, str]]) -> None:
    """Sentences that wrap beside their labels."""
    grid = Table.grid(padding=(0, 1))
    grid.add_column(style="cyan", overflow="fold")
    grid.add_column(overflow="fold")
    for label, sentence in entries:
        grid.add_row(f"  {label}", sentence)
    out.print(grid)


def _layout(table: DisplayTable) -> Table:
    # Tighter than `output.table`, so that nine columns and a long model name fit.
    laid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for index, heading in enumerate(table.columns):
        numeric = index in table.numeric
        laid.add_column(
            heading, justify="right" if numeric else "left", overflow="fold", no_wrap=numeric
        )
    for row in table.rows:
        laid.add_row(*row)
    return laid
