"""The options that say how to read a station file, and how to check it."""

from pathlib import Path
from typing import Annotated, Any

from gapfarm_orchestrator.cli.options import expanding, items, option, pairs


def _reading(
    column: Annotated[
        list[str] | None, option("VARIABLE=NAME", "The column that holds a variable, or timestamp.")
    ] = None,
    unit: Annotated[list[str] | None, option("VARIABLE=UNIT", "Such as air_temp=degF.")] = None,
    time_zone: Annotated[str | None, option("ZONE", "Such as Europe/Berlin or UTC-05:00.")] = None,
    date_order: Annotated[str | None, option("dmy|mdy|ymd", "The order within a date.")] = None,
    station: Annotated[str | None, option("NAME", "One station of a table of several.")] = None,
    site: Annotated[
        str | None, option("LAT,LON[,METRES]", "Where the station is, unless its file says so.")
    ] = None,
) -> dict[str, Any]:
    return {
        "columns": pairs("--column", '"air_temp=Temp Out"', column, str),
        "units": pairs("--unit", "air_temp=degF", items(unit), str),
        "time_zone": time_zone,
        "date_order": date_order,
        "station": station,
        "site": site,
    }


with_reading = expanding("reading", _reading)


@with_reading
def _checked_reading(
    reading: dict[str, Any],
    neighbour: Annotated[list[Path] | None, option("FILE", "A nearby station; repeat it.")] = None,
    marks: Annotated[Path | None, option("FILE", "Periods known to be bad or good.")] = None,
    skip_checks: Annotated[
        list[str] | None, option("A,B", "Quality checks to turn off, such as spike, or all.")
    ] = None,
) -> dict[str, Any]:
    checking = {"neighbours": neighbour or [], "marks": marks, "skip_checks": items(skip_checks)}
    return reading | checking


with_checked_reading = expanding("reading", _checked_reading)
