"""Starting sweeps."""

import shlex
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import gapfarm
from gapfarm.errors import InputError
from gapfarm.files import check_output
from gapfarm.states import SweepState
from gapfarm_orchestrator.cli.printing import AcceptCode, note, say

if TYPE_CHECKING:
    from gapfarm_orchestrator.sweeps.forecast import Forecast
    from gapfarm_orchestrator.sweeps.status import Status
    from gapfarm_orchestrator.sweeps.submission import Receipt

commands = typer.Typer()

_INTERRUPTED = 130

Replace = Annotated[
    bool, typer.Option("--replace", help="Take over a name that another file or person holds.")
]


@commands.command()
def demo(
    output: Annotated[Path, typer.Option("--output", "-o")] = Path("gapfarm-demo.html"),
    replace: Replace = False,
) -> None:
    """Run a small real sweep on bundled stations, rank its models, and write a report."""
    check_output(output)
    sweep, status = _follow(gapfarm.Farm(), gapfarm.DEMO, replace=replace)
    if _print_ranking(sweep):
        sweep.report(output)
        say(f"\nThe report, with every figure: {output}")
    raise typer.Exit(1 if status.failed else 0)


@commands.command()
def init(
    stations: Annotated[list[Path] | None, typer.Argument(help="Station files to name.")] = None,
    preset: Annotated[
        str | None, typer.Option(help="A published protocol, such as edge46.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o")] = Path("sweep.toml"),
) -> None:
    """Write a commented sweep file."""
    gapfarm.init(stations or [], output, preset=preset)
    edit = "" if stations else "Name your stations in it. "
    say(f"Wrote {output}. {edit}Next: gapfarm run {shlex.quote(str(output))}")


@commands.command()
def run(
    file: Path,
    detach: Annotated[bool, typer.Option("--detach", help="Return once it is queued.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and count only.")] = False,
    smoke: Annotated[bool, typer.Option("--smoke", help="Try it in miniature.")] = False,
    priority: Annotated[
        int | None, typer.Option(help="Sweeps of higher priority go first; the default is 0.")
    ] = None,
    replace: Replace = False,
    accept_code: AcceptCode = False,
) -> None:
    """Submit a sweep, follow it, and rank its models. Run it again to resume."""
    farm = gapfarm.Farm()
    options: dict[str, Any] = {"smoke": smoke, "replace": replace, "accept_code": accept_code}
    if dry_run:
        _print_forecast(farm.dry_run(file, smoke=smoke, replace=replace))
    elif detach:
        _print_detached(farm.submit(file, priority=priority, **options))
    else:
        sweep, status = _follow(farm, file, priority=priority, **options)
        if status.state == SweepState.FINISHED and not smoke and _print_ranking(sweep):
            say(f"\nFor the figures: gapfarm report {shlex.quote(sweep.name)}")
        raise typer.Exit(0 if status.done == status.total else 1)


def _follow(farm: "gapfarm.Farm", file: Path, **options: Any) -> tuple["gapfarm.Sweep", "Status"]:
    from gapfarm_orchestrator.cli.progress import failure_lines, showing_progress

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sweep = farm.submit(file, background=False, **options)
        _print_receipt(sweep.name, sweep.receipt)
        with showing_progress() as progress:
            status = sweep.wait(progress)
    except KeyboardInterrupt:
        after = "Finished jobs are kept" if farm.settings.embedded else "The farm goes on"
        note(f"Interrupted. {after}; the same command resumes.")
        raise typer.Exit(_INTERRUPTED) from None
    say(f"{sweep.name}: {status.state}, {status.done} of {status.total} jobs done")
    for line in failure_lines(sweep.failures()):
        say(line)
    return sweep, status


def _print_ranking(sweep: "gapfarm.Sweep") -> bool:
    """False if there is none, after saying why."""
    from gapfarm_orchestrator.cli.recommendation import print_ranking

    try:
        ranking = sweep.rank()
    except InputError as error:
        note(f"No ranking: {error}")
        return False
    say("")
    print_ranking(ranking)
    return True


def _print_detached(sweep: "gapfarm.Sweep") -> None:
    _print_receipt(sweep.name, sweep.receipt)
    if not sweep.db.settings.embedded:
        status = sweep.status()
        if status.unserved:
            note(f"Waiting: {status.time_left}.")
        if status.more_to_plan:
            note("Later jobs are planned by `gapfarm serve`, which must be running.")
    say(f"Follow it with `gapfarm status {shlex.quote(sweep.name)} --watch`.")


def _print_forecast(forecast: "Forecast") -> None:
    _print_receipt(forecast.sweep, forecast, "; nothing was queued")
    for line in forecast.lines:
        say(line)


def _print_receipt(name: str, receipt: "Receipt | None", ending: str = "") -> None:
    assert receipt is not None
    for line in receipt.notes:
        note(line)
    say(f"{name}: {receipt.changes}{ending}")
