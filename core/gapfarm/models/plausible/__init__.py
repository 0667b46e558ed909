"""Turns any model's fills into ones that can be totalled, and into random versions of the record.

A model gives each cell's closest value, the one with the least error. For rain that is nearly
always zero, so a total of such fills is too low. A course is a fill that keeps totals and
distributions instead. A draw is one random version of all the gaps; many draws give a total's
bounds.

Everything here is in the series' units, and gives the same output for the same input. The method is
in docs/stationfill.md.
"""

from collections.abc import Container, Iterator
from dataclasses import replace
from itertools import repeat
from typing import TypeAlias

import numpy as np

from gapfarm.arrays import Floats
from gapfarm.cores import for_record, side_by_side
from gapfarm.data.series import Series
from gapfarm.data.variables import SHORTWAVE, SKEWED, WIND
from gapfarm.models.entry import Entry
from gapfarm.models.interface import Imputation
from gapfarm.models.plausible import smooth, sunlight
from gapfarm.models.plausible.rain import Rain
from gapfarm.models.plausible.smooth import draw_column

DRAWS = 100
"""Enough for the 90% bounds of a total."""

Longer: TypeAlias = tuple[Series, Series | None]
"""A series and its neighbours' with earlier rows before their own, from which to learn rain."""


def applies_to(entry: Entry) -> bool:
    """Whoever asks for a mean or a straight line gets just that."""
    return entry.family != "naive"


def course(
    closest: Imputation,
    visible: Series,
    neighbours: Series | None = None,
    daily_from: int | None = None,
    longer: Longer | None = None,
    *,
    but: Container[str] = (),
) -> Imputation:
    """The default fill, in which rain and wind keep their totals and distributions.

    The variables in `but` keep their closest values. The bounds stay the model's, which a course
    may leave.

    From row `daily_from` on, each day gets its own expected rain. A growing file takes each day's
    fills from another call, so rain that one call moved to another day would be lost, or doubled.
    """

    def of_column(index: int) -> Floats | None:
        """The course of its missing cells, unless that is their closest values."""
        name, column = visible.variables[index], visible.values[:, index]
        if name in but or name not in (*SKEWED, SHORTWAVE):
            return None
        missing = np.isnan(column)
        if name == SHORTWAVE:
            return sunlight.means(index, closest)[missing]
        if name == "rain" and (rain := _rain(index, closest, visible, neighbours, longer)):
            return rain.course(daily_from)
        if not missing.any() or not _varies(column):
            return None
        drawn = np.array(list(draw_column(index, closest, visible, neighbours, smooth.WIND_DRAWS)))
        return smooth.wind_speeds(closest.values[missing, index], drawn, missing, visible)

    courses = side_by_side(of_column, range(len(visible.variables)))
    values, changed = closest.values.copy(order="K"), []
    for index, (name, cells) in enumerate(zip(visible.variables, courses, strict=True)):
        if cells is not None:
            values[np.isnan(visible.values[:, index]), index] = cells
            if name != SHORTWAVE:  # It remains an estimate of each hour, so it needs no note.
                changed.append(name)
    if set(WIND) <= set(visible.variables) and WIND[0] not in but:
        changed += _lengthen_vectors(values, closest, visible, neighbours)
    if not changed:
        return replace(closest, values=values) if SHORTWAVE in visible.variables else closest
    note = (
        f"The fills of {', '.join(changed)} are a plausible course, which keeps totals and "
        "distributions, and not an estimate of each hour."
    )
    return replace(closest, values=values, notes=(*closest.notes, note))


def draws(
    closest: Imputation,
    visible: Series,
    neighbours: Series | None = None,
    count: int = DRAWS,
    longer: Longer | None = None,
) -> Iterator[Floats]:
    """Ways that the record may have gone, each as rows × variables."""

    def of_column(index: int) -> list[Floats]:
        is_rain = visible.variables[index] == "rain"
        if is_rain and (rain := _rain(index, closest, visible, neighbours, longer)):
            return list(rain.draws(count))
        return list(_column_draws(index, closest, visible, neighbours, count))

    # Column by column, since a column's draws take less memory than what makes them.
    with for_record(len(visible)):
        columns = side_by_side(of_column, range(len(visible.variables)))
    places, rows = np.nonzero(np.isnan(visible.values).T)
    for cells in zip(*columns, strict=True):
        drawn = visible.values.copy(order="K")
        drawn[rows, places] = np.concatenate(cells)
        yield drawn


def _rain(
    index: int,
    closest: Imputation,
    visible: Series,
    neighbours: Series | None,
    longer: Longer | None,
) -> Rain | None:
    """None if no rain is missing, or none ever fell."""
    record, around = longer or (visible, neighbours)
    column = record.values[:, index]
    if not np.isnan(visible.values[:, index]).any() or not _varies(column):
        return None
    return Rain(column, closest.values[:, index], record, around)


def _column_draws(
    index: int, closest: Imputation, visible: Series, neighbours: Series | None, count: int
) -> Iterator[Floats]:
    column, values = visible.values[:, index], closest.values[:, index]
    missing = np.isnan(column)
    if not missing.any() or not _varies(column):
        return repeat(values[missing], count)
    draw = sunlight.draws if visible.variables[index] == SHORTWAVE else draw_column
    return draw(index, closest, visible, neighbours, count)


def _lengthen_vectors(
    values: Floats, closest: Imputation, visible: Series, neighbours: Series | None
) -> list[str]:
    """Give filled wind vectors a plausible length, where the series has no speed of its own."""
    east, north = columns = [visible.variables.index(name) for name in WIND]
    missing = np.isnan(visible.values[:, east]) & np.isnan(visible.values[:, north])
    # The vectors of a vane with no anemometer all have one length, and only their direction counts.
    has_speed = _varies(np.hypot(*visible.values[:, columns].T).round(6))
    if "wind_speed" in visible.variables or not has_speed or not missing.any():
        return []
    drawn = []
    for index in columns:
        wanted = missing[np.isnan(visible.values[:, index])]
        each = _column_draws(index, closest, visible, neighbours, smooth.WIND_DRAWS)
        drawn.append(np.array([cells[wanted] for cells in each]))
    sin, cos = values[missing, east], values[missing, north]
    speeds = smooth.wind_speeds(np.hypot(sin, cos), np.hypot(*drawn), missing, visible)
    angles = np.arctan2(sin, cos)
    values[missing, east], values[missing, north] = speeds * np.sin(angles), speeds * np.cos(angles)
    return list(WIND)


def _varies(column: Floats) -> bool:
    seen = column[np.isfinite(column)]
    return len(seen) > 1 and bool(np.ptp(seen))
