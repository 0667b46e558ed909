"""Reading stations from files and DataFrames, and checking their quality."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gapfarm.data.options import ReadOptions
from gapfarm.data.quality.checks import QualityOptions
from gapfarm.data.quality.marks import read_marks
from gapfarm.data.quality.periods import flag_notes
from gapfarm.data.reading import read_records
from gapfarm.data.record import Record
from gapfarm.data.stations import StationData, checked_records, name_of, paths_of, record_of
from gapfarm.data.summary import Summary
from gapfarm.data.variables import STANDARD
from gapfarm.errors import InputError
from gapfarm.files import PathLike, check_output
from gapfarm.filling.table import zoned_stamps
from gapfarm.forms import from_arguments, listed
from gapfarm.wording import argument

if TYPE_CHECKING:  # reading a file imports neither pandas nor the database's libraries
    import pandas as pd

    from gapfarm.store.database import Database


def read(
    data: StationData, *, neighbours: Sequence[StationData] = (), **options: Any
) -> "pd.DataFrame":
    """A station's standard variables in standard units, indexed by time.

    Missing and rejected readings are NaN. Suspect readings and shared rain are kept, with a
    column `VARIABLE_flag`. Remarks are in `attrs["notes"]`. `options` takes `columns`,
    `units`, `time_zone`, `date_order`, `station`, `marks` and `skip_checks`.
    """
    import pandas as pd

    record = _checked(data, neighbours, options)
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
    return frame


def inspect(
    data: StationData,
    *,
    neighbours: Sequence[StationData] = (),
    plot: PathLike | None = None,
    **options: Any,
) -> Summary:
    """How a station is read, what it holds, and what is flagged, which `plot` draws as a PNG.

    The other arguments are as for `read`.
    """
    if plot is not None:
        plot = Path(plot).expanduser()
        if plot.suffix.lower() != ".png":
            raise InputError(f"the plot is a PNG, so call it {plot.stem}.png")
        check_output(plot, paths_of(data))
    record = _checked(data, neighbours, options)
    if plot is not None:
        from gapfarm_orchestrator.report.figures.flagged import draw_flagged

        draw_flagged(record, name_of(data, options.get("station")), Path(plot))
    return Summary.of(record)


def _checked(
    data: StationData, neighbours: Sequence[StationData], options: Mapping[str, Any]
) -> Record:
    others = dict(options)
    quality = pop_quality_options(others)
    reading = from_arguments(ReadOptions, others)

    def load(station: StationData, options: ReadOptions) -> Record:
        return stored_record(station) or record_of(station, options)

    return checked_records(data, listed(neighbours), reading, quality, load)[0]


def pop_quality_options(options: dict[str, Any]) -> QualityOptions:
    """Take `marks` and `skip_checks` out of a function's keyword arguments."""
    given = {key: options.pop(key, None) for key in QualityOptions.model_fields}
    if isinstance(given["marks"], str | Path):
        given["marks"] = read_marks(Path(given["marks"]).expanduser())
    return from_arguments(QualityOptions, {k: v for k, v in given.items() if v is not None})


def stored_record(data: StationData, db: "Database | None" = None) -> Record | None:
    """A name that is no file may be a stored station's, by default on the environment's farm."""
    paths = paths_of(data)
    if len(paths) != 1 or paths[0].exists():
        return None
    from gapfarm.store.database import Database
    from gapfarm.store.stations import load_station, station_names

    db, name = db or Database.open(), str(paths[0])
    return load_station(db, name) if name in station_names(db) else None


def named_records(
    data: StationData, name: str | None, reading: Mapping[str, Any]
) -> dict[str, Record]:
    """One station called `name`, or else each station of each file under its own name."""
    options = from_arguments(ReadOptions, reading)
    if name is not None:
        if not (name.strip() and name.isprintable()):
            raise InputError(f"{argument('name')} takes printable characters, and at least one")
        return {name.strip(): record_of(data, options)}
    found = [pair for path in paths_of(data) for pair in read_records([path], options).items()]
    if not found:
        raise InputError(f"a station that is not a file needs {argument('name')}")
    if len(dict(found)) < len(found):
        raise InputError(
            f"two files give one name; add them one by one, or join them with {argument('name')}"
        )
    return dict(found)
