"""Reading results and logs."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from gapfarm.errors import InputError
from gapfarm.files import write_csv
from gapfarm_orchestrator.cli.output import (
    CsvOption,
    JsonOption,
    console,
    print_json,
    say,
    table,
)

if TYPE_CHECKING:
    from gapfarm.store.queries import Rows

commands = typer.Typer()


@commands.command()
def results(sweep: str, as_json: JsonOption = False, as_csv: CsvOption = False) -> None:
    """Print a sweep's rows of the `results` view; with --json or --csv, every column."""
    from gapfarm.store import queries
    from gapfarm.store.database import Database

    with Database.open().read() as connection:
        rows = queries.results(connection, sweep)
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
    from gapfarm.store.database import Database
    from gapfarm_orchestrator.api.trials import tuning_rows

    with Database.open().read() as connection:
        rows = tuning_rows(connection, sweep, best=best)
    telling = rows.varying("hardware", "station", "scenario", "repeat", "role")
    _print(
        rows, as_json, as_csv, ["model", *telling, *rows.known("trial", "mae", "changes", "note")]
    )


@commands.command()
def sql(query: str, as_json: JsonOption = False, as_csv: CsvOption = False) -> None:
    """Run a read-only query, such as "SELECT model, avg(mae) FROM results GROUP BY model"."""
    from gapfarm.store import queries
    from gapfarm.store.database import Database

    _print(queries.read_only(Database.open(), query), as_json, as_csv)


@commands.command()
def logs(job: Annotated[int, typer.Argument(min=1, max=2**31 - 1)]) -> None:
    """Print how each attempt at a job ended, and what it printed."""
    from gapfarm.store.database import Database
    from gapfarm.store.history import job_history

    with Database.open().read() as connection:
        history = job_history(connection, job)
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
        console().print(table(rows.columns, rows.flat()))
