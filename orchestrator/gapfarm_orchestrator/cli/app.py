"""The entry point: gathers the commands, and turns our errors into messages."""

import sys

import typer

from gapfarm.errors import GapfarmError
from gapfarm_orchestrator.cli import (
    deploying,
    farm,
    models,
    querying,
    ranking,
    stations,
    steering,
    sweeps,
)
from gapfarm_orchestrator.cli.output import note

app = typer.Typer(
    help="Find the gap-filling model to deploy on your board, for your weather stations.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks can show variables, and so passwords
    rich_markup_mode=None,
)
for module in (sweeps, steering, querying, ranking, models, stations, farm, deploying):
    app.add_typer(module.commands)


def main() -> None:
    try:
        app()
    except GapfarmError as error:
        note(f"gapfarm: {error}")
        sys.exit(2)
