"""`gapfarm rank`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gapfarm.errors import InputError
from gapfarm_orchestrator.api.ranking import rank_matrix, rank_sweep
from gapfarm_orchestrator.cli.output import JsonOption, print_json
from gapfarm_orchestrator.cli.preferences import with_preferences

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
