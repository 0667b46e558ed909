"""Starting sweeps."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from gapfarm.errors import InputError
from gapfarm.files import check_output
from gapfarm_orchestrator.cli.output import say

commands = typer.Typer()

Priority = Annotated[
    int | None,
    typer.Option(min=-1000, max=1000, help="Sweeps of higher priority go first; the default is 0."),
]


@commands.command()
def demo(
    output: Annotated[Path, typer.Option("--output", "-o")] = Path("gapfarm-demo.html"),
) -> None:
    """Run a small real sweep on bundled stations, rank its models, and write a report."""
    from gapfarm.data.demo import station_files
    from gapfarm.store.database import Database
    from gapfarm_orchestrator import running
    from gapfarm_orchestrator.api.ranking import write_report
    from gapfarm_orchestrator.sweeps.submission import Submission

    check_output(output)
    db = Database.open()
    sweep_file = station_files()[0].with_name("demo.toml")
    status = running.run(db, Submission.read(db, sweep_file, station_files()[0].parent))
    if running.conclude(db, status.sweep):
        write_report(db, status.sweep, output)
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
    import os

    from gapfarm_orchestrator.sweeps.template import sweep_template

    if misplaced := [path for path in stations or () if path.suffix == ".toml"]:
        raise InputError(f"arguments are station files; to name the sweep file, -o {misplaced[0]}")
    paths = [Path(os.path.relpath(path, output.parent)).as_posix() for path in stations or ()]
    text = sweep_template(output.stem, paths or ["data/*.csv"], preset)
    try:
        with output.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"{output}: {error.strerror}; choose another name with -o") from None
    edit = "" if paths else "Name your stations in it. "
    say(f"Wrote {output}. {edit}Next: gapfarm run {shlex.quote(str(output))}")


@commands.command()
def run(
    file: Path,
    detach: Annotated[bool, typer.Option("--detach", help="Return once it is queued.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and count only.")] = False,
    smoke: Annotated[bool, typer.Option("--smoke", help="Try it in miniature.")] = False,
    priority: Priority = None,
) -> None:
    """Submit a sweep, follow it, and rank its models. Run it again to resume."""
    from gapfarm.store.database import Database
    from gapfarm_orchestrator import running
    from gapfarm_orchestrator.sweeps.submission import Submission

    db = Database.open()
    submission = Submission.read(db, file, file.parent, smoke=smoke)
    if dry_run:
        running.rehearse(db, submission)
    elif detach:
        running.detach(db, submission, priority)
    else:
        status = running.run(db, submission, priority)
        if status.state == "finished" and not smoke and running.conclude(db, status.sweep):
            say(f"\nFor the figures: gapfarm report {shlex.quote(status.sweep)}")
        raise typer.Exit(0 if status.done == status.total else 1)


@commands.command(hidden=True)
def follow(sweep: str) -> None:
    """What `run --detach` leaves running for an embedded sweep."""
    from gapfarm.store.database import Database
    from gapfarm_orchestrator.sweeps.run import SweepRun

    with SweepRun(Database.open(), sweep) as launch:
        for _ in launch.follow():
            pass
