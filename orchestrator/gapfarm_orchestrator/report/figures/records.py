"""The data: when each station has it, its series and gaps, and its winds."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from gapfarm.data import wind
from gapfarm.data.series import Series
from gapfarm.data.variables import WIND
from gapfarm.store.artifacts import MaskedCase
from gapfarm_orchestrator.report.figures import style
from gapfarm_orchestrator.report.figures.style import BLUE, GREY, ORANGE, Plot

_AVAILABILITY_BINS = 120
_SECTORS = 16
_SPEEDS = (0.5, 2, 4, 6, 8, np.inf)
_SPEED_COLOURS = ("#fde725", "#5ec962", "#21918c", "#3b528b", "#440154")


def plots(cases: Sequence[MaskedCase]) -> Iterator[Plot]:
    if not cases:
        return
    firsts = list({case.station: case for case in reversed(cases)}.values())[::-1]
    yield _availability(firsts)
    yield _hidden(cases)
    yield from map(_series, firsts)
    yield from (_rose(c.station, c.series) for c in firsts if set(WIND) <= set(c.series.variables))


def _availability(cases: Sequence[MaskedCase]) -> Plot:
    figure = style.canvas(0.5 + 0.5 * len(cases))
    panels = figure.subplots(len(cases), squeeze=False)[:, 0]
    for axes, case in zip(panels, cases, strict=True):
        present = np.isfinite(case.series.values).mean(axis=1)
        parts = np.array_split(present, min(_AVAILABILITY_BINS, len(present)))
        axes.stairs([part.mean() for part in parts], fill=True, color=BLUE)
        first, last = case.series.stamps[[0, -1]].astype("datetime64[D]")
        axes.set_title(
            f"{style.short(case.station)}, {first} to {last}: {present.mean():.1%}", pad=2
        )
        axes.set(xlim=(0, len(parts)), ylim=(0, 1), xticks=[], yticks=[], facecolor="#eeeeee")
        axes.spines[:].set_visible(False)
    caption = "The share of cells that have a valid reading, over each station's period."
    return Plot("Data availability", caption, figure)


def _hidden(cases: Sequence[MaskedCase]) -> Plot:
    variables = cases[0].series.variables
    counts = pd.DataFrame([case.mask.scored.sum(axis=0) for case in cases])
    several = len({case.scenario for case in cases}) > 1
    means = counts.groupby([case.scenario if several else case.station for case in cases]).mean()
    values = means.to_numpy()
    figure = style.heatmap(values, means.index, variables, "{:.0f}", 0.4 * values / values.max())
    return Plot("Cells hidden per variable", "The mean number scored in a case.", figure)


def _series(case: MaskedCase) -> Plot:
    series = case.series
    figure = style.canvas(0.4 + 0.8 * len(series.variables))
    for column, axes in enumerate(style.stacked(figure, len(series.variables))):
        values, hidden = series.values[:, column], case.mask.scored[:, column]
        axes.plot(
            *style.thinned(series.stamps, np.where(hidden, np.nan, values)), color=GREY, lw=0.5
        )
        rows = np.flatnonzero(hidden)
        axes.plot(series.stamps[rows], values[rows], ".", color=ORANGE, ms=1.6, rasterized=True)
        axes.set_title(style.with_unit(series.variables[column], series.units[column]), pad=2)
    caption = (
        f"The line is what models saw; dots are hidden ({case.scenario}, repeat {case.repeat})."
    )
    return Plot(f"Series and gaps at {case.station}", caption, figure)


def _rose(station: str, series: Series) -> Plot:
    vectors = series.select(WIND).values
    speed, direction = wind.speed_and_direction(*vectors[np.isfinite(vectors).all(axis=1)].T)
    sector = np.rint(direction / 360 * _SECTORS) % _SECTORS
    counts = np.histogram2d(speed, sector, [_SPEEDS, np.arange(_SECTORS + 1)])[0]
    shares = 100 * counts / max(len(speed), 1)
    figure = style.canvas(2.9)
    axes: Any = figure.add_subplot(projection="polar", theta_offset=np.pi / 2, theta_direction=-1)
    angles = np.arange(_SECTORS) * 2 * np.pi / _SECTORS
    for index, colour in enumerate(_SPEED_COLOURS):
        low, high = _SPEEDS[index : index + 2]
        label = f"{low:g} to {high:g}" if np.isfinite(high) else f"over {low:g}"
        axes.bar(angles, shares[index], 0.36, shares[:index].sum(axis=0), color=colour, label=label)
    axes.set_xticks(angles[::2], ["N", "NE", "E", "SE", "S", "SW", "W", "NW"])
    axes.yaxis.set_major_locator(MaxNLocator(3, integer=True, prune="lower"))
    axes.set_rlabel_position(np.degrees(angles[shares.sum(axis=0).argmin()]))
    axes.yaxis.set_major_formatter("{x:g}%")
    unit = series.select(WIND).units[0]
    figure.legend(loc="outside right center", title=style.with_unit("Speed", unit))
    caption = (
        f"Where the wind blew from. It was under 0.5 for {100 - shares.sum():.0f}% of the time."
    )
    return Plot(f"Wind rose at {station}", caption, figure)
