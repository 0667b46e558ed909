"""Reading stations from files and DataFrames, and checking their quality."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from typing_extensions import Unpack

from gapfarm.data.inspection import Summary, flag_notes
from gapfarm.data.loading import Loader, Station, StationData, paths_of
from gapfarm.data.read_options import ReadOptions
from gapfarm.data.reading.earlier_fills import ENDS_COLUMN, SITE_COLUMN
from gapfarm.data.reading.opening import read_table
from gapfarm.data.record import Record
from gapfarm.data.variables import STANDARD
from gapfarm.errors import InputError
from gapfarm.files import PathLike, check_output
from gapfarm.filling.filled_table import must_say_it_ends, zoned_stamps
from gapfarm.forms import from_arguments
from gapfarm.wording import argument
from gapfarm_orchestrator.api.keywords import CheckingKeywords, spelled_out

if TYPE_CHECKING:  # reading a file imports neither pandas nor the database's libraries
    import pandas as pd

    from gapfarm.store.database import Database


@spelled_out
def read(
    data: StationData,
    *,
    neighbours: Sequence[StationData] = (),
    **options: Unpack[CheckingKeywords],
) -> "pd.DataFrame":
    """A DataFrame of the standard variables in standard units, indexed by time. Missing and
    rejected readings are NaN, as are a filled file's fills, and remarks are in `attrs["notes"]`. A
    variable whose unit is not known stays as it is, and gains a column `VARIABLE_unit`. One with
    [suspect](docs/quality.md) readings or [shared rain](docs/stations.md#rain) keeps them, and
    gains `VARIABLE_flag`.
    """
    import pandas as pd

    _, record = _loaded(data, neighbours, options)
    table: dict[str, Any] = {}
    for name, column in record.columns.items():
        if name in STANDARD:
            table[name] = column.values_at(column.observed | column.suspect | column.shared)
            if column.suspect.any() or column.shared.any():
                states = [column.observed, column.suspect, column.shared, column.rejected]
                table[f"{name}_flag"] = np.select(
                    states, ["observed", "suspect", "shared", "rejected"], "empty"
                )
            if column.conversion is None:  # or its numbers would pass for the standard unit's
                table[f"{name}_unit"] = column.source_unit or "unknown"
    frame = pd.DataFrame(table, index=zoned_stamps(record).rename("timestamp"))
    frame.attrs["notes"] = [*record.notes, *flag_notes(record)]
    if ending := [n for n in record.columns if n in table and must_say_it_ends(record, n)]:
        frame.attrs[ENDS_COLUMN] = ending
    if record.site:
        frame.attrs[SITE_COLUMN] = str(record.site)
    return frame


@spelled_out
def inspect(
    data: StationData,
    *,
    neighbours: Sequence[StationData] = (),
    plot: PathLike | None = None,
    **options: Unpack[CheckingKeywords],
) -> Summary:
    """A summary with the fields of `inspect --json` as attributes, as in
    `.variables["air_temp"].missing_share`. `plot` is a PNG file in which to draw what is flagged.

    The other arguments are as for `read`.
    """
    if plot is not None:
        plot = Path(plot).expanduser()
        if plot.suffix.lower() != ".png":
            raise InputError(f"the plot is a PNG, so call it {plot.stem}.png")
        check_output(plot, paths_of(data))
    name, record = _loaded(data, neighbours, options)
    if plot is not None:
        from gapfarm_orchestrator.report.figures.one_station import draw_flagged

        draw_flagged(record, name, Path(plot))
    return Summary.of(record)


def _loaded(
    data: StationData, neighbours: Sequence[StationData], options: Mapping[str, Any]
) -> tuple[str, Record]:
    loader = Loader.of(Station(data), neighbours=neighbours, **options)
    return next(iter(replace(loader, stored=stored_record).load().items()))


def first_values(path: Path) -> dict[str, str]:
    """Each heading of a file's table, with the first few values under it, whatever they mean."""
    return {field.name.strip(): field.first_values for field in read_table(path).fields}


def stored_record(name: str, db: "Database | None" = None) -> Record | None:
    """The station of this name, if there is one, by default on the environment's farm."""
    from gapfarm.store.database import Database
    from gapfarm.store.stations import load_station, station_names

    db = db or Database.open()
    return load_station(db, name) if name in station_names(db) else None


def loader_for_each(data: StationData, name: str | None, reading: Mapping[str, Any]) -> Loader:
    """Of one station called `name`, or else of each station of each file under its own name."""
    if name is not None:
        if not (name.strip() and name.isprintable()):
            raise InputError(f"{argument('name')} takes printable characters, and at least one")
        stations = [Station(data, name.strip())]
    else:
        stations = [Station(path, may_be_several=True) for path in paths_of(data)]
    if not stations:
        raise InputError(f"a station that is not a file needs {argument('name')}")
    from_arguments(ReadOptions, reading)  # Marks and neighbours are not kept with a station.
    return Loader.of(*stations, **reading)
