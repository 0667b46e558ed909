"""A filled record, for `gapfarm fill --plot`."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gapfarm.data.record import Record
from gapfarm.files import replacing
from gapfarm.filling.columns import FilledColumn
from gapfarm_orchestrator.report.figures import style
from gapfarm_orchestrator.report.figures.style import BLUE, GREY, ORANGE, RED, Plot

_BINS = 1600
_MARKS = (("filled", ".", BLUE), ("rejected", "x", RED), ("suspect", ".", ORANGE))


def draw_filled(
    record: Record, columns: Mapping[str, FilledColumn], model: str, path: Path
) -> None:
    with style.styled():
        figure = style.canvas(0.7 + 1.4 * len(columns), width_in=11)
        panels, stamps = style.stacked(figure, len(columns)), record.stamps
        for axes, (name, cells) in zip(panels, columns.items(), strict=True):
            observed = np.where(cells.kept, cells.values, np.nan)
            if name == "wind_dir":  # a line would cross the panel at each turn through north
                axes.plot(stamps, observed, ",", color=GREY)
            else:
                axes.plot(*style.thinned(stamps, observed, _BINS), color=GREY, lw=0.6)
            rows = np.flatnonzero(cells.filled & np.isfinite(cells.band[:, 1]))
            axes.vlines(stamps[rows], *cells.band[rows, 1:].T, color="#bfe0f5", lw=0.8, zorder=0)
            for flag, mark, colour in _MARKS:
                rows = np.flatnonzero(cells.flags == flag)
                axes.plot(stamps[rows], cells.values[rows], mark, color=colour, ms=2.5)
            unit = "deg" if name == "wind_dir" else cells.column.source_unit
            axes.set_title(style.with_unit(name, unit))
        key = "grey is observed, blue dots are fills, red crosses replace rejected values"
        if any((cells.kept & cells.column.suspect).any() for cells in columns.values()):
            key += ", orange is suspect"
        if any(np.isfinite(cells.band[:, 1]).any() for cells in columns.values()):
            key += ", pale blue is the 90% interval"
        figure.suptitle(f"Filled with {model}: {key}")
    with replacing(path) as draft:
        draft.write_bytes(Plot("", "", figure).render("png"))
