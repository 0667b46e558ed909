"""`gapfarm rank`."""

from pathlib import Path
from typing import Annotated

import typer

from gapfarm.errors import InputError
from gapfarm_mcdm.preferences import Preferences
from gapfarm_orchestrator.cli.output import JsonOption, print_json
from gapfarm_orchestrator.cli.preferences import with_preferences

commands = typer.Typer()


@commands.command()
@with_preferences
def rank(
    preferences: Preferences,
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
    from gapfarm_mcdm.decision import decide, decide_file
    from gapfarm_orchestrator.cli.verdict import print_decision
    from gapfarm_orchestrator.report.text.document import document

    if sweep is not None and matrix is None:
        decision = decide(Database.open(), sweep, preferences)
    elif matrix is not None and sweep is None:
        decision = decide_file(matrix, preferences)
    else:
        raise InputError("rank takes either a sweep's name or --matrix FILE.csv")
    if as_json:
        print_json(document(decision))
    else:
        print_decision(decision, details=details)
