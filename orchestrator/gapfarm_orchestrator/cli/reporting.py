"""`gapfarm report`."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from gapfarm.errors import InputError
from gapfarm.files import check_output
from gapfarm_mcdm.preferences import Preferences
from gapfarm_orchestrator.cli.options import option
from gapfarm_orchestrator.cli.output import say
from gapfarm_orchestrator.cli.preferences import with_preferences

commands = typer.Typer()


class Format(str, Enum):
    pdf = "pdf"
    svg = "svg"


@commands.command()
@with_preferences
def report(
    preferences: Preferences,
    sweep: str,
    output: Annotated[Path, typer.Option("--output", "-o")] = Path("report.html"),
    export: Annotated[
        Path | None, option("FOLDER", "Also write each figure, and each table as CSV and LaTeX.")
    ] = None,
    form: Annotated[Format, typer.Option("--format", help="Of exported figures.")] = Format.pdf,
) -> None:
    """Write the decision and its figures as one HTML page, which works offline."""
    from gapfarm.store.database import Database
    from gapfarm_mcdm.decision import decide
    from gapfarm_orchestrator.report.page import Report

    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report is HTML, so call it {output.stem}.html; see also --export")
    check_output(output)
    db = Database.open()
    made = Report.of(db, decide(db, sweep, preferences))
    made.write(output)
    say(f"Wrote {output}.")
    if export:
        say(f"Wrote {made.export(export, form.value)} files in {export}.")
