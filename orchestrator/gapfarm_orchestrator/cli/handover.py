"""Comparing sweeps, and moving them between farms."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

import gapfarm
from gapfarm_orchestrator.cli.options import option, with_pick
from gapfarm_orchestrator.cli.printing import JsonOption, note, print_json, say

commands = typer.Typer()


@commands.command()
@with_pick
def compare(options: dict[str, Any], first: str, second: str, as_json: JsonOption = False) -> None:
    """Set two sweeps side by side on the cases that they share, with paired intervals."""
    from gapfarm_orchestrator.cli.recommendation import print_comparison

    comparison = gapfarm.Farm().sweep(first).compare(second, **options)
    if as_json:
        print_json(comparison.to_dict())
    else:
        print_comparison(comparison)


@commands.command()
def archive(
    sweep: str,
    output: Annotated[
        Path | None, option("FILE.zip", "By default, SWEEP.zip.", "--output", "-o")
    ] = None,
) -> None:
    """Write a sweep as one file, with its series, masks, results and versions."""
    path = gapfarm.Farm().sweep(sweep).archive(output)
    say(f"Wrote {path} ({path.stat().st_size / 1e6:,.1f} MB).")


@commands.command("import")
def import_sweep(
    file: Annotated[Path, typer.Argument(metavar="FILE.zip")],
    name: Annotated[str | None, option("NAME", "Call the sweep this, not as it was.")] = None,
) -> None:
    """Load a sweep from a file that `archive` wrote."""
    sweep = gapfarm.Farm().import_sweep(file, name=name)
    assert sweep.receipt
    for line in sweep.receipt.notes:
        note(line)
    say(f"{sweep.name}: imported. Next: gapfarm rank {shlex.quote(sweep.name)}")
