"""Looking at station files, and storing them."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import gapfarm
from gapfarm_orchestrator.cli.options import with_checked_reading, with_reading
from gapfarm_orchestrator.cli.printing import JsonOption, note, print_json, say

commands = typer.Typer()
data = typer.Typer(help="Keep stations in the farm, by name.", no_args_is_help=True)
commands.add_typer(data, name="data")


@commands.command()
@with_checked_reading
def inspect(
    reading: dict[str, Any],
    files: Annotated[list[Path], typer.Argument(help="One station's file, or its several.")],
    plot: Annotated[
        bool,
        typer.Option("--plot", help="Draw what is flagged: --plot OUT.png, or STEM-flagged.png."),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Show how a station file is read, what it holds, and which readings are faulty."""
    from gapfarm_orchestrator.cli.inventory import print_summary

    picture = None
    if plot:
        named = [path for path in files if path.suffix.lower() == ".png"]
        picture = named[-1] if named else Path(f"{files[0].stem}-flagged.png")
        files = [path for path in files if path != picture]
    summary = gapfarm.inspect(files, plot=picture, **reading)
    if as_json:
        print_json(asdict(summary))
    else:
        print_summary(summary)
    if picture:
        note(f"Wrote {picture}.")


@data.command()
@with_reading
def add(
    reading: dict[str, Any],
    files: list[Path],
    name: Annotated[str | None, typer.Option(help="Join the files as one station.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite a namesake.")] = False,
) -> None:
    """Store stations, which sweeps can then name. Without --name, each is called as its file."""
    records = gapfarm.Farm().add_stations(files, name=name, replace=replace, **reading)
    for station, record in records.items():
        for line in record.notes:
            note(f"{station}: {line}")
        say(f"{station}: stored {len(record):,} rows of {', '.join(record.columns)}")


@data.command("list")
def list_stations(as_json: JsonOption = False) -> None:
    """Chart when each stored station has data."""
    from gapfarm_orchestrator.cli.inventory import print_availability

    records = gapfarm.Farm().stations()
    if as_json:
        print_json([{"name": name, **asdict(gapfarm.inspect(r))} for name, r in records.items()])
    elif records:
        print_availability(records)
    else:
        say("No station is stored; add one with `gapfarm data add FILE`.")


@data.command()
def remove(name: str) -> None:
    """Remove a stored station. Sweeps that used it keep their copy."""
    gapfarm.Farm().remove_station(name)
    say(f"{name}: removed")
