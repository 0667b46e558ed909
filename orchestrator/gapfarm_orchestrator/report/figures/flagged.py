"""A record with what quality control flagged, for `gapfarm inspect --plot`."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from gapfarm.data.record import Column, Record
from gapfarm.data.variables import STANDARD
from gapfarm.errors import InputError
from gapfarm.files import replacing
from gapfarm_orchestrator.report.figures import style
from gapfarm_orchestrator.report.figures.style import GREY, ORANGE, RED, Plot

_BINS = 1600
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
