"""Commands for a submitted sweep: watching and managing it, and reading its results and logs."""

import sys
import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

import gapfarm
from gapfarm.errors import InputError
from gapfarm.files import write_csv
from gapfarm.wording import count
from gapfarm_orchestrator.cli.printing import (
    AcceptCode,
    CsvOption,
    JsonOption,
    console,
    print_json,
    print_table,
    say,
)

if TYPE_CHECKING:
    from gapfarm.store.queries import Rows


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


@commands.command()
def results(sweep: str, as_json: JsonOption = False, as_csv: CsvOption = False) -> None:
    """Print a sweep's rows of the `results` view; with --json or --csv, every column."""
    rows = gapfarm.Farm().sweep(sweep).result_rows()
    telling = rows.varying("hardware", "station", "scenario", "repeat", "role", "trial")
    telling += rows.varying("fitted_on")
    costs = rows.known("mae", "rmse", "acceptance", "time_s", "power_w", "ram_mb", "cause")
    _print(rows, as_json, as_csv, ["job_id", "model", *telling, "state", *costs])


@commands.command()
def trials(
    sweep: str,
    best: Annotated[bool, typer.Option("--best", help="Only what each search chose.")] = False,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Print a tuned sweep's trials, or its best parameters, from which a sweep can start."""
    rows = gapfarm.Farm().sweep(sweep).trial_rows(best=best)
    telling = rows.varying("hardware", "station", "scenario", "repeat", "role")
    _print(
        rows, as_json, as_csv, ["model", *telling, *rows.known("trial", "mae", "changes", "note")]
    )


@commands.command()
def sql(query: str, as_json: JsonOption = False, as_csv: CsvOption = False) -> None:
    """Run a read-only query, such as "SELECT model, avg(mae) FROM results GROUP BY model"."""
    _print(gapfarm.Farm().sql_rows(query), as_json, as_csv)


@commands.command()
def logs(job: Annotated[int, typer.Argument(min=1, max=2**31 - 1)]) -> None:
    """Print how each attempt at a job ended, and what it printed."""
    history = gapfarm.Farm().logs(job)
    say(f"job {job}: {history.what}, {history.state}")
    for attempt in history.attempts:
        where = f" on {attempt.worker}" if attempt.worker else ""
        why = f" ({attempt.cause}): {attempt.error}" if attempt.cause else ""
        disturbed = f"; disturbed: {attempt.disturbed}" if attempt.disturbed else ""
        say(f"\nattempt {attempt.number}{where}: {attempt.outcome}{why}{disturbed}")
        if attempt.log:
            say(attempt.log.rstrip())


def _print(rows: "Rows", as_json: bool, as_csv: bool, shown: Sequence[str] | None = None) -> None:
    if as_json and as_csv:
        raise InputError("choose one of --json and --csv")
    if as_json:
        print_json(rows.dicts())
    elif as_csv:
        write_csv(sys.stdout, rows.columns, rows.flat())
    else:
        rows = rows if shown is None else rows.select(shown)
        print_table(rows.columns, rows.flat())
