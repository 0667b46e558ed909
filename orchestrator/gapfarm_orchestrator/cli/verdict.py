"""A decision laid out for a terminal of 80 columns or more."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from gapfarm.wording import count
from gapfarm_mcdm.record import Decision, Verdict
from gapfarm_orchestrator.api.ranking import Ranking
from gapfarm_orchestrator.cli.output import console
from gapfarm_orchestrator.report.text import advice, tables
from gapfarm_orchestrator.report.text.cautions import cautions
from gapfarm_orchestrator.report.text.details import detail_tables

_TOP = 12
_WIDEST = 100


def print_ranking(ranking: Ranking, details: bool = False) -> None:
    decision, out = ranking.decision, console()
    out.width = min(out.width, _WIDEST) if out.is_terminal else 80
    if len(decision.verdicts) > 1:
        out.print("Winner by hardware class", style="bold")
        _hang(
            out,
            ((each.hardware or "", each.contest.winner or "none") for each in decision.verdicts),
        )
    for verdict in decision.verdicts:
        if len(decision.verdicts) > 1:
            out.print()
        _print_verdict(out, decision, verdict, details)


def _print_verdict(out: Console, decision: Decision, verdict: Verdict, details: bool) -> None:
    out.print(advice.headline(decision, verdict), style="bold")
    _hang(out, advice.reasons(verdict, decision.preferences))
    standings = tables.standings(verdict, decision.preferences, None if details else _TOP)
    if standings.rows:
        out.print(f"\n{advice.basis(decision, verdict)}")
        out.print(_layout(standings))
        out.print(tables.legend(verdict), style="dim")
        if hidden := len(verdict.contest.standings) - len(standings.rows):
            out.print(f"`gapfarm rank --details` shows {count(hidden, 'more model')}.", style="dim")
    if found := cautions(decision, verdict):
        out.print("\nWarnings", style="bold yellow")
        _hang(out, (("-", sentence) for sentence in found))
    for table in detail_tables(verdict) if details else ():
        out.print(f"\n{table.title}", style="bold")
        out.print(_layout(table))


def _hang(out: Console, entries: Iterable[tuple[str, str]]) -> None:
    """Sentences that wrap beside their labels."""
    grid = RichTable.grid(padding=(0, 1))
    grid.add_column(style="cyan", overflow="fold")
    grid.add_column(overflow="fold")
    for label, sentence in entries:
        grid.add_row(f"  {label}", sentence)
    out.print(grid)


def _layout(table: tables.Table) -> RichTable:
    # Tighter than `output.table`, so that nine columns and a long model name fit.
    laid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for index, heading in enumerate(table.columns):
        numeric = index in table.numeric
        laid.add_column(
            heading, justify="right" if numeric else "left", overflow="fold", no_wrap=numeric
        )
    for row in table.rows:
        laid.add_row(*row)
    return laid
