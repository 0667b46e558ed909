"""Pictures of one station's record, drawn without a sweep.

`gapfarm fill --plot` shows it filled, whole and at its longest gaps. `gapfarm inspect --plot` shows
what quality control flagged.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from gapfarm.data.record import Column, Record
from gapfarm.data.timing import runs
from gapfarm.data.variables import STANDARD
from gapfarm.durations import format_duration
from gapfarm.errors import InputError
from gapfarm.files import replacing
from gapfarm.filling.placement import FilledColumn
from gapfarm_orchestrator.report.figures import style
from gapfarm_orchestrator.report.figures.style import BLUE, GREY, ORANGE, RED, Plot

_BINS = 1600
_CLOSE_UPS = 3
_PALE_BLUE = "#bfe0f5"
_MARKS = (("filled", ".", BLUE), ("rejected", "x", RED), ("suspect", ".", ORANGE))


def draw_filled(
    record: Record, columns: Mapping[str, FilledColumn], model: str, path: Path
) -> None:
    """A row for each variable: the whole record, and then its longest gaps up close."""
    longest = {name: _longest_gaps(record, cells) for name, cells in columns.items()}
    widths = [2.2] + [1.0] * max(map(len, longest.values()))
    with style.styled():
        figure = style.canvas(0.6 + 1.7 * len(columns), width_in=max(11, 3 * sum(widths)))
        grid = figure.subplots(len(columns), len(widths), width_ratios=widths, squeeze=False)
        for (whole, *panels), (name, cells) in zip(grid, columns.items(), strict=True):
            _draw(whole, record, name, cells, slice(0, len(record)), close=False)
            unit = "deg" if name == "wind_dir" else cells.column.source_unit
            whole.set_title(style.with_unit(name, unit))
            for axes, (first, stop) in zip(panels, longest[name], strict=False):
                margin = max((stop - first) // 2, 12)
                _draw(axes, record, name, cells, slice(max(first - margin, 0), stop + margin))
                length = format_duration(int(record.covered_s[first:stop].sum()))
                axes.set_title(f"{length} from {record.stamps[first].astype('datetime64[D]')}")
            for axes in panels[len(longest[name]) :]:
                axes.set_axis_off()
        key = "grey is observed, blue is filled, red crosses replace rejected values"
        if any((cells.kept & cells.column.suspect).any() for cells in columns.values()):
            key += ", orange is suspect"
        if any(np.isfinite(cells.band[:, 1]).any() for cells in columns.values()):
            key += ", pale blue is the 90% interval"
        figure.suptitle(f"Filled with {model}: {key}")
    with replacing(path) as draft:
        draft.write_bytes(Plot("", "", figure).render("png"))


def _longest_gaps(record: Record, cells: FilledColumn) -> list[tuple[int, int]]:
    firsts, stops = runs(cells.filled)
    elapsed_s = np.r_[0, record.covered_s.cumsum()]
    order = np.argsort(elapsed_s[firsts] - elapsed_s[stops], kind="stable")[:_CLOSE_UPS]
    return list(zip(firsts[order].tolist(), stops[order].tolist(), strict=True))


def _draw(
    axes: Axes, record: Record, name: str, cells: FilledColumn, rows: slice, *, close: bool = True
) -> None:
    stamps, flags, filled = record.stamps[rows], cells.flags[rows], cells.filled[rows]
    values, lower, upper = cells.band[rows].T
    observed = np.where(cells.kept[rows], values, np.nan)
    as_line = close and name != "wind_dir"
    if name == "wind_dir":  # a line or a band would cross the panel at each turn through north
        axes.plot(stamps, observed, "." if close else ",", color=GREY, ms=2)
        circle = cells.column.to_source_unit(np.array([0.0, 360.0]))
        wraps = lower > upper
        axes.vlines(stamps[wraps], circle[0], upper[wraps], color=_PALE_BLUE, lw=0.8, zorder=0)
        upper = np.where(wraps, circle[1], upper)
    else:
        axes.plot(*style.thinned(stamps, observed, _BINS), color=GREY, lw=0.9 if close else 0.6)
    if as_line:
        axes.fill_between(stamps, lower, upper, color=_PALE_BLUE, lw=0.8, zorder=0)
        joined = np.convolve(filled, np.ones(3))[1:-1] > 0  # with the reading at each end
        axes.plot(stamps, np.where(joined, values, np.nan), color=BLUE, lw=0.9)
    else:
        bounded = np.isfinite(lower)
        axes.vlines(
            *(a[bounded] for a in (stamps, lower, upper)), color=_PALE_BLUE, lw=0.8, zorder=0
        )
    for flag, mark, colour in _MARKS[1:] if as_line else _MARKS:
        axes.plot(stamps[flags == flag], values[flags == flag], mark, color=colour, ms=2.5)
    locator = dates.AutoDateLocator(minticks=2, maxticks=5 if close else 7)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, show_offset=not close))  # type: ignore[no-untyped-call]
    axes.set_xlim(stamps[0], stamps[-1])


_MOST_PANELS = 12


def draw_flagged(record: Record, title: str, path: Path) -> None:
    content = as_png(record, title)
    with replacing(path) as draft:
        draft.write_bytes(content)


def as_png(record: Record, title: str) -> bytes:
    record = record.completed()
    held = [name for name, column in record.columns.items() if np.isfinite(column.amounts).any()]
    if not held:
        raise InputError("no column has a reading, so there is nothing to plot")
    names = [name for name in held if name in STANDARD] or held[:_MOST_PANELS]
    with style.styled():
        figure = style.canvas(0.7 + 1.3 * len(names), width_in=11)
        for axes, name in zip(style.stacked(figure, len(names)), names, strict=True):
            _panel(axes, name, record.columns[name], record)
        key = "grey is observed, red is rejected (an arrow if off the scale), orange is suspect"
        figure.suptitle(f"{style.short(title)}: {key}")
    return Plot("", "", figure).render("png")


def _panel(axes: Axes, name: str, column: Column, record: Record) -> None:
    stamps = record.stamps
    for cells, colour in ((column.observed, GREY), (column.suspect, ORANGE)):
        if name == "wind_dir":  # a line would cross the panel at each turn through north
            axes.plot(stamps[cells], column.values_at(cells)[cells], ",", color=colour)
        else:
            axes.plot(*style.thinned(stamps, column.values_at(cells), _BINS), color=colour, lw=0.6)
    if column.suspect.any():  # shaded too, since a dead sensor's line lies along the axis
        times, shaded = style.thinned(stamps, column.suspect.astype(float), _BINS)
        blended = axes.get_xaxis_transform()
        axes.fill_between(times, 0, shaded, color=ORANGE, alpha=0.2, lw=0, transform=blended)

    # A wind of 468 m/s is an arrow at the panel's edge, or it would flatten all the rest.
    low, high = axes.get_ylim() if column.observed.any() else (-np.inf, np.inf)
    low, high = 2 * low - high, 2 * high - low
    rejected = column.values_at(column.rejected)
    within = (rejected >= low) & (rejected <= high)
    for cells, marker in ((within, "x"), (rejected > high, "^"), (rejected < low, "v")):
        axes.plot(stamps[cells], rejected[cells].clip(low, high), marker, color=RED, ms=4)
    counts = ", ".join(f"{n:,} {flag.reason}" for flag, n in column.flag_counts.items())
    axes.set_title(style.with_unit(name, column.unit) + (f": {counts}" if counts else ""))
