"""The farm's own processes: workers and the planner."""

import os
import sys
from dataclasses import asdict
from typing import NoReturn

import typer

from gapfarm_orchestrator.cli.output import JsonOption, console, print_json, say

commands = typer.Typer()

_PASS_ON = {"allow_extra_args": True, "ignore_unknown_options": True}


@commands.command(context_settings=_PASS_ON, add_help_option=False)
def worker(context: typer.Context) -> None:
    """Take jobs from the farm, and measure them on this machine."""
    _become("gapfarm_worker", context.args)


@commands.command(context_settings=_PASS_ON, add_help_option=False)
def doctor(context: typer.Context) -> None:
    """Check that this board is fit to be a worker."""
    _become("gapfarm_worker.doctor", context.args)


@commands.command()
def workers(as_json: JsonOption = False) -> None:
    """List the live workers, with their offsets from the median board of their class."""
    from gapfarm.store.database import Database
    from gapfarm_orchestrator.api.workers import live_crew
    from gapfarm_orchestrator.cli.progress import crew_table

    with Database.open().read() as connection:
        crew = live_crew(connection)
    if as_json:
        print_json([asdict(member) for member in crew])
    elif crew:
        console().print(crew_table(crew, offsets=True))
    else:
        say("No live worker.")


@commands.command()
def drain(worker: str) -> None:
    """Have a worker finish its job and leave."""
    from gapfarm.store import workers
    from gapfarm.store.database import Database

    with Database.open().write() as connection:
        workers.drain(connection, worker)
    say(f"{worker}: leaves once its job is done")


@commands.command()
def serve() -> None:
    """Plan the next jobs of every sweep, so that laptops can be closed."""
    from gapfarm.settings import Settings
    from gapfarm_orchestrator import serving

    serving.serve(Settings.from_env())


@commands.command()
def migrate() -> None:
    """Upgrade the farm's database to this release. Back it up first."""
    from gapfarm.settings import Settings
    from gapfarm.store import schema
    from gapfarm.store.database import Database

    db = Database(Settings.from_env())
    db.migrate()
    say(f"{db.location} has schema version {schema.REVISION}")


def _become(module: str, args: list[str]) -> NoReturn:
    from gapfarm_orchestrator.sweeps.local_worker import require_worker_extra

    require_worker_extra()
    os.execv(sys.executable, [sys.executable, "-m", module, *args])
