"""The entry point: gathers the commands, and turns our errors into messages."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

import gapfarm
from gapfarm.errors import GapfarmError
from gapfarm.wording import ON_COMMAND_LINE
from gapfarm_orchestrator.cli import (
    farm,
    filling,
    handover,
    managing,
    models,
    ranking,
    running,
    stations,
)
from gapfarm_orchestrator.cli.printing import note

app = typer.Typer(
    help="Find the gap-filling model to deploy on your board, for your weather stations.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks can show variables, and so passwords
    rich_markup_mode=None,
)
for module in (running, managing, ranking, handover, stations, filling, models, farm):
    app.add_typer(module.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"gapfarm {gapfarm.version()}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Imports and large plans make many objects and little garbage, so searching them is wasted.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe's default may have no "≈" or "°"
    ON_COMMAND_LINE.set(True)
    try:
        app()
    except (GapfarmError, OSError) as error:
        note(f"gapfarm: {error}")
        sys.exit(2)
