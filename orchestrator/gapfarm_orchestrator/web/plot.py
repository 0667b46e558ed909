"""The lines of the Fill screen's plot, for whatever stretch of the record is in view.

Each is the `d` of an SVG path in a box of 1000 by 100. However long the record, a line has at most
two points for each unit of the width: its least and its greatest value there. So no peak is lost.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from importlib import import_module
from typing import Any

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm_orchestrator.api.summaries import FilledColumn, FilledStation

_WIDTH, _HEIGHT = 1000, 100
_FEWEST_STEPS = 8
"""The narrowest view."""
_LISTED_GAPS = 4
_TICK_FORMATS = {
    "formats": ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"],
    "zero_formats": ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S"],
}
"""For ticks that are years, months, days, hours, minutes or seconds apart."""


@dataclass(frozen=True)
class Panel:
    variable: str
    unit: str | None
    counts: dict[str, int]
    """Of each flag, in the whole record."""
    lines: dict[str, str]
    """By their class in the style sheet, from the bottom up."""
    ticks: list[tuple[float, str]]
    """Per cent from the top, and the label."""


@dataclass(frozen=True)
class Gap:
    start: int
    length_s: int
    variables: list[str]


@dataclass(frozen=True)
class Plot:
    """Times are seconds since 1970 on the file's own clock."""

    start: int
    end: int
    first: int
    last: int
    """With `first`, the ends of the whole record."""
    ticks: list[tuple[float, str]]
    """Per cent from the left, and the label."""
    panels: list[Panel]
    longest_gaps: list[Gap]


def plot_of(station: FilledStation, start: int | None, end: int | None) -> Plot:
    record, columns = station.filled.record, station.filled.columns
    # When clocks go back, the repeated hour is drawn at one instant.
    times = np.maximum.accumulate(record.file_stamps.astype("datetime64[s]").astype(np.int64))
    first, last = int(times[0]), max(int(times[-1]), int(times[0]) + record.step_s)
    start, end = _view(first, last, start, end, _FEWEST_STEPS * record.step_s)
    rows = slice(*np.searchsorted(times, [start, end + 1]))
    x = _WIDTH * (times[rows] - start) / (end - start)
    counts = station.filled.counts
    return Plot(
        start=start,
        end=end,
        first=first,
        last=last,
        ticks=_time_ticks(start, end),
        panels=[_panel(name, each, dict(counts[name]), rows, x) for name, each in columns.items()],
        longest_gaps=_longest_gaps(times, record.step_s, columns),
    )


def _moment(seconds: float) -> datetime:
    return datetime(1970, 1, 1) + timedelta(seconds=seconds)


def _view(
    first: int, last: int, start: int | None, end: int | None, least_s: int
) -> tuple[int, int]:
    """The stretch that was asked for, widened and moved as far as it must be to fit the record."""
    if start is None or end is None:
        return first, last
    length_s = min(max(end - start, least_s), last - first)
    start = min(max((start + end - length_s) // 2, first), last - length_s)
    return start, start + length_s


def _panel(
    name: str, filled: FilledColumn, counts: dict[str, int], rows: slice, x: Floats
) -> Panel:
    column, (values, lower, upper) = filled.column, filled.band[rows].T
    is_fill = filled.filled[rows]
    is_direction = name == "wind_dir"  # A line or a band would cross the panel at each north.
    has_band = is_fill & np.isfinite(lower) & np.isfinite(upper) & (not is_direction)
    seen = np.concatenate([values[np.isfinite(values)], lower[has_band], upper[has_band]])
    low, high, ticks = _scale(seen)

    def y(of: Floats, cells: Bools) -> Floats:
        """A rejected reading that is off the scale stands at its edge."""
        return np.where(cells, _HEIGHT * (high - of.clip(low, high)) / (high - low), np.nan)

    line = _dots if is_direction else _line
    lines = {
        "interval": _band(x, y(upper, has_band), y(lower, has_band)),
        "observed": line(x, y(values, filled.kept[rows] & ~column.suspect[rows])),
        "suspect": _dots(x, y(column.amounts[rows], column.suspect[rows])),
        "filled": line(x, y(values, is_fill)),
        "rejected": _dots(x, y(column.amounts[rows], column.rejected[rows])),
    }
    labelled = [(round(100 * (high - tick) / (high - low), 1), f"{tick + 0:g}") for tick in ticks]
    return Panel(name, column.source_unit, counts, lines, labelled)


def _scale(seen: Floats) -> tuple[float, float, list[float]]:
    """The bottom and top of a panel that holds these values, and its ticks."""
    from matplotlib.ticker import (
        MaxNLocator,  # slow to import, and only a work_kind's process needs it
    )

    low, high = (seen.min(), seen.max()) if len(seen) else (0.0, 1.0)
    if low == high:  # such as a dry week's rain
        return low - 1, high + 1, [low]
    margin = 0.06 * (high - low)
    ticks = [
        tick
        for tick in MaxNLocator(4).tick_values(low, high + margin)
        if low - margin / 2 <= tick <= high + margin / 2
    ]
    return low - margin, high + margin, ticks


def _thinned(x: Floats, y: Floats) -> list[Floats]:
    """Each unbroken run of values, as rows of (x, least y, greatest y), one a unit of the width."""
    if not len(x):
        return []
    starts = np.flatnonzero(np.diff(x.astype(int), prepend=-1))
    points = np.column_stack([x[starts], np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)])
    return [points[start:end] for start, end in _runs(np.isfinite(points[:, 1]))]


def _runs(cells: Bools) -> Ints:
    """Rows of (first, one past the last), for each run of true cells."""
    return np.flatnonzero(np.diff(cells, prepend=False, append=False)).reshape(-1, 2)


def _path(points: list[tuple[float, float]]) -> str:
    return "M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in points)


def _line(x: Floats, y: Floats) -> str:
    runs = ([(at, end) for at, *ends in run for end in ends] for run in _thinned(x, y))
    return "".join(map(_path, runs))


def _dots(x: Floats, y: Floats) -> str:
    """Of those that would cover one another, only one is drawn."""
    points = np.column_stack([x, y])[np.isfinite(y)]
    _, distinct = np.unique((points // [4, 2]) @ [_HEIGHT, 1], return_index=True)
    return "".join(f"{_path([point])}h0" for point in points[distinct].tolist())


def _band(x: Floats, top: Floats, bottom: Floats) -> str:
    outlines = (
        [*above[:, [0, 1]].tolist(), *below[::-1, [0, 2]].tolist()]
        for above, below in zip(_thinned(x, top), _thinned(x, bottom), strict=True)
    )
    return "".join(f"{_path(outline)}Z" for outline in outlines)


def _time_ticks(start: int, end: int) -> list[tuple[float, str]]:
    dates: Any = import_module("matplotlib.dates")  # It has no annotations.
    locator = dates.AutoDateLocator(minticks=3, maxticks=7)
    days = locator.tick_values(_moment(start), _moment(end))
    labels = dates.ConciseDateFormatter(locator, **_TICK_FORMATS).format_ticks(list(days))
    shares = (100 * (day * 86_400 - start) / (end - start) for day in days)
    return [(round(at, 2), label) for at, label in zip(shares, labels, strict=True) if 2 < at < 98]


def _longest_gaps(times: Ints, step_s: int, columns: dict[str, FilledColumn]) -> list[Gap]:
    """Those that were filled. A gap that several variables share is listed once."""
    found: dict[tuple[int, int], list[str]] = {}
    for name, column in columns.items():
        runs = _runs(column.filled)
        for first, after in runs[np.argsort(runs[:, 0] - runs[:, 1], kind="stable")[:_LISTED_GAPS]]:
            length_s = int(times[after - 1] - times[first]) + step_s
            found.setdefault((int(times[first]), length_s), []).append(name)
    gaps = [Gap(start, length_s, names) for (start, length_s), names in found.items()]
    return sorted(gaps, key=lambda gap: -gap.length_s)[:_LISTED_GAPS]
