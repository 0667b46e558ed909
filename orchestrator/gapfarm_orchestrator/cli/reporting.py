"""`gapfarm report`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gapfarm_orchestrator.api.ranking import FIGURE_FORMATS, write_report
from gapfarm_orchestrator.cli.options import option
from gapfarm_orchestrator.cli.output import say
from gapfarm_orchestrator.cli.preferences import with_preferences

commands = typer.Typer()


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
