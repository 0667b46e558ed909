"""Looking at station files, and storing them."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gapfarm.errors import InputError
from gapfarm_orchestrator.cli.output import JsonOption, note, print_json, say
from gapfarm_orchestrator.cli.reading import with_reading

if TYPE_CHECKING:
    from gapfarm.data.options import ReadOptions

commands = typer.Typer()
data = typer.Typer(help="Keep stations in the farm, by name.", no_args_is_help=True)
commands.add_typer(data, name="data")


@commands.command()
@with_reading
def inspect(
    reading: "ReadOptions",
    files: Annotated[list[Path], typer.Argument(help="One station's file, or its several.")],
    as_json: JsonOption = False,
) -> None:
    """Show how a station file is read, and what it holds."""
    from gapfarm.data.reading import read_record
    from gapfarm.data.summary import Summary
    from gapfarm_orchestrator.cli.inventory import print_summary

    summary = Summary.of(read_record(files, reading))
    return print_json(asdict(summary)) if as_json else print_summary(summary)


@data.command()
@with_reading
def add(
    reading: "ReadOptions",
    files: list[Path],
    name: Annotated[str | None, typer.Option(help="Join the files as one station.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite a namesake.")] = False,
) -> None:
    """Store stations, which sweeps can then name. Without --name, each is called as its file."""
    from gapfarm.data.reading import read_record, read_records
    from gapfarm.store.database import Database
    from gapfarm.store.stations import add_stations

    if name is None:
        found = [pair for path in files for pair in read_records([path], reading).items()]
    elif name.strip() and name.isprintable():
        found = [(name.strip(), read_record(files, reading))]
    else:
        raise InputError("--name takes printable characters, and at least one")
    if len(records := dict(found)) < len(found):
        raise InputError("two files give one name; add them one by one, or join them with --name")
    add_stations(Database.open(), records, replace=replace)
    for station, record in records.items():
        for line in record.notes:
            note(f"{station}: {line}")
        say(f"{station}: stored {len(record):,} rows of {', '.join(record.columns)}")


@data.command("list")
def list_stations(as_json: JsonOption = False) -> None:
    """Chart when each stored station has data."""
    from gapfarm.data.summary import Summary
    from gapfarm.store.database import Database
    from gapfarm.store.stations import load_station, station_names
    from gapfarm_orchestrator.cli.inventory import print_availability

    db = Database.open()
    records = {name: load_station(db, name) for name in station_names(db)}
    if as_json:
        print_json([{"name": name, **asdict(Summary.of(r))} for name, r in records.items()])
    elif records:
        print_availability(records)
    else:
        say("No station is stored; add one with `gapfarm data add FILE`.")


@data.command()
def remove(name: str) -> None:
    """Remove a stored station. Sweeps that used it keep their copy."""
    from gapfarm.store.database import Database
    from gapfarm.store.stations import remove_station

    remove_station(Database.open(), name)
    say(f"{name}: removed")
