"""The commands that recommend a model: `rank` in the terminal, and `report` as a page."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gapfarm.errors import InputError
from gapfarm_orchestrator.api.ranking import FIGURE_FORMATS, rank_matrix, rank_sweep, write_report
from gapfarm_orchestrator.cli.options import option, with_preferences
from gapfarm_orchestrator.cli.printing import JsonOption, print_json, say

commands = typer.Typer()


@commands.command()
@with_preferences
def rank(
    options: dict[str, Any],
    sweep: Annotated[str | None, typer.Argument(help="The sweep's name.")] = None,
    matrix: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="Rank a file instead: models down, criteria across."),
    ] = None,
    details: Annotated[bool, typer.Option("--details", help="Print every table.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Recommend a model, say how sure that is, and rank the field."""
    from gapfarm.store.database import Database
    from gapfarm_orchestrator.cli.recommendation import print_ranking

    if sweep is not None and matrix is None:
        ranking = rank_sweep(Database.open(), sweep, **options)
    elif matrix is not None and sweep is None:
        ranking = rank_matrix(matrix, **options)
    else:
        raise InputError("rank takes either a sweep's name or --matrix FILE.csv")
    if as_json:
        print_json(ranking.to_dict())
    else:
        print_ranking(ranking, details=details)


@commands.command()
@with_preferences
def report(
    options: dict[str, Any],
    sweep: str,
    output: Annotated[Path, typer.Option("--output", "-o")] = Path("report.html"),
    export: Annotated[
        Path | None, option("FOLDER", "Also write each figure, and each table as CSV and LaTeX.")
    ] = None,
    format: Annotated[
        str, typer.Option(metavar="|".join(FIGURE_FORMATS), help="Of exported figures.")
    ] = "pdf",
) -> None:
    """Write the decision and its figures as one HTML page, which works offline."""
    from gapfarm.store.database import Database

    page, *exported = write_report(
        Database.open(), sweep, output, export=export, format=format, **options
    )
    say(f"Wrote {page}.")
    if exported:
        say(f"Wrote {len(exported)} files in {export}.")
        say(f"For a paper, start with {exported[0].name}, figures 01 to 03 and tables 01 to 04.")
