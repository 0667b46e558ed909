"""Watching and managing submitted sweeps."""

import time
from dataclasses import asdict
from typing import Annotated

import typer

import gapfarm
from gapfarm.errors import InputError
from gapfarm.wording import count
from gapfarm_orchestrator.cli.output import AcceptCode, JsonOption, console, print_json, say

commands = typer.Typer()


@commands.command()
def status(
    sweep: Annotated[str | None, typer.Argument(help="By default, every sweep.")] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Refresh until it ends.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show progress, time left and what each worker is doing."""
    from rich.live import Live

    from gapfarm_orchestrator.cli.progress import Overview

    if watch and as_json:
        raise InputError("--json prints one document, so it cannot be combined with --watch")
    farm = gapfarm.Farm()
    overview = Overview.of(farm, sweep)
    if as_json:
        statuses = [asdict(each) for each in overview.statuses]
        return print_json(statuses[0] if sweep else statuses)
    screen = console()
    if watch and not screen.is_terminal:
        screen.print(overview)
    if watch:
        with Live(overview, console=screen, transient=True) as live:
            while not overview.settled:
                time.sleep(1)
                overview = overview.refreshed(farm, sweep)
                live.update(overview)
    return screen.print(overview)


@commands.command()
def pause(sweep: str) -> None:
    """Start no more of a sweep's jobs. Those that are running finish."""
    gapfarm.Farm().sweep(sweep).pause()
    say(f"{sweep}: paused")


@commands.command()
def resume(sweep: str, accept_code: AcceptCode = False) -> None:
    """Go on with a sweep that was paused or cancelled."""
    gapfarm.Farm().sweep(sweep).resume(accept_code=accept_code)
    say(f"{sweep}: resumed")


@commands.command()
def cancel(sweep: str) -> None:
    """Stop a sweep's jobs, except those that another sweep wants. Results stay."""
    gapfarm.Farm().sweep(sweep).cancel()
    say(f"{sweep}: cancelled")


def _filter(name: str) -> object:
    return typer.Option(f"--{name}", help=f"Only this {name}'s jobs; may be repeated.")


@commands.command()
def retry(
    sweep: str,
    finished: Annotated[bool, typer.Option("--finished", help="Successful jobs too.")] = False,
    disturbed: Annotated[bool, typer.Option("--disturbed", help="Disturbed jobs only.")] = False,
    models: Annotated[list[str] | None, _filter("model")] = None,
    stations: Annotated[list[str] | None, _filter("station")] = None,
    workers: Annotated[list[str] | None, _filter("worker")] = None,
    accept_code: AcceptCode = False,
) -> None:
    """Run failed jobs again, or measure finished ones again. Earlier attempts are kept."""
    found = gapfarm.Farm().sweep(sweep)
    queued = found.retry(
        finished=finished,
        disturbed=disturbed,
        models=models or (),
        stations=stations or (),
        workers=workers or (),
        accept_code=accept_code,
    )
    hint = "" if queued or finished or disturbed else "; --finished measures successful ones again"
    say(f"{sweep}: {count(queued, 'job')} queued again{hint}")


@commands.command()
def delete(
    sweep: str,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Remove a sweep, and those of its results that no other sweep uses."""
    found = gapfarm.Farm().sweep(sweep)
    if not yes:
        typer.confirm(f'Delete "{sweep}" and its results for good?', abort=True, err=True)
    found.delete()
    say(f"{sweep}: deleted")
