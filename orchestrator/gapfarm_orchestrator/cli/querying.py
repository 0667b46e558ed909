"""Reading results and logs."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

import gapfarm
from gapfarm.errors import InputError
from gapfarm.files import write_csv
from gapfarm_orchestrator.cli.output import (
    CsvOption,
    JsonOption,
    print_json,
    print_table,
    say,
)

if TYPE_CHECKING:
    from gapfarm.store.queries import Rows

commands = typer.Typer()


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
