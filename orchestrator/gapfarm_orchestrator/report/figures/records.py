"""The data: when each station has it, its series and gaps, and its winds."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gapfarm.data import features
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
    figure = Figure((style.WIDTH_IN, 0.45 * len(cases)))
    axes = figure.add_axes((0.01, 0, 0.98, 1), xlim=(0, 1), ylim=(1 - len(cases), 1))
    axes.set_axis_off()
    for row, case in enumerate(cases):
        present = np.isfinite(case.series.values)
        parts = np.array_split(present, min(_AVAILABILITY_BINS, len(present)))
        tops = 0.55 * np.array([part.mean() for part in parts]) - row
        axes.axhspan(-row, 0.55 - row, color="#eeeeee", lw=0)
        axes.stairs(tops, np.linspace(0, 1, len(parts) + 1), baseline=-row, fill=True, color=BLUE)
        first, last = case.series.stamps[[0, -1]].astype("datetime64[D]")
        about = f"{style.short(case.station)}, {first} to {last}: {present.mean():.1%}"
        axes.text(0, 0.63 - row, about)
    caption = "The share of cells that have a valid reading, over each station's period."
    return Plot("Data availability", caption, figure)


def _hidden(cases: Sequence[MaskedCase]) -> Plot:
    counts = pd.DataFrame(
        dict(zip(case.series.variables, case.mask.scored.sum(axis=0), strict=True))
        for case in cases
    )
    several = len({case.scenario for case in cases}) > 1
    means = counts.groupby([case.scenario if several else case.station for case in cases]).mean()
    values = means.to_numpy(dtype=float)
    shades = 0.4 * values / np.nanmax(values)
    figure = style.heatmap(values, means.index, list(means), "{:.0f}", shades)
    return Plot("Cells hidden per variable", "The mean number scored in a case.", figure)


def _series(case: MaskedCase) -> Plot:
    series, days = case.series, date2num(case.series.stamps)  # type: ignore[no-untyped-call]
    seen = case.mask.hide(series).values
    figure, panels = style.panels(list(map(style.with_unit, series.variables, series.units)), 0.58)
    for column, axes in enumerate(panels):
        axes.plot(*style.thinned(days, seen[:, column]), color=GREY, lw=0.5)
        rows = np.flatnonzero(case.mask.scored[:, column])
        dots: Any = {"ms": 2.8, "mew": 0, "antialiased": False, "rasterized": True}
        axes.plot(days[rows], series.values[rows, column], ".", color=ORANGE, **dots)
        axes.set(xlim=days[[0, -1]], xticks=[])
    style.show_dates(panels[-1])
    caption = (
        f"The line is what models saw; dots are hidden ({case.scenario}, repeat {case.repeat})."
    )
    return Plot(f"Series and gaps at {case.station}", caption, figure)


def _rose(station: str, series: Series) -> Plot:
    vectors = series.select(WIND).values
    speed, direction = features.speed_and_direction(*vectors[np.isfinite(vectors).all(axis=1)].T)
    sector = np.rint(direction / 360 * _SECTORS) % _SECTORS
    counts = np.histogram2d(speed, sector, [_SPEEDS, np.arange(_SECTORS + 1)])[0]
    shares = 100 * counts / max(len(speed), 1)
    figure = Figure((style.WIDTH_IN, 2.9))
    compass: Any = {"projection": "polar", "theta_offset": np.pi / 2, "theta_direction": -1}
    axes: Any = figure.add_axes((0.05, 0.1, 0.65, 0.8), **compass)
    angles = np.arange(_SECTORS) * 2 * np.pi / _SECTORS
    for index, colour in enumerate(_SPEED_COLOURS):
        low, high = _SPEEDS[index : index + 2]
        label = f"{low:g} to {high:g}" if np.isfinite(high) else f"over {low:g}"
        # One outline for all sectors, and not a bar each, which is ten times as slow to draw.
        outer = np.outer(shares[: index + 1].sum(axis=0), [0, 1, 1, 1, 0]).ravel()
        edges = np.add.outer(angles, [-0.18, -0.18, 0, 0.18, 0.18]).ravel()
        axes.fill(edges, outer, color=colour, lw=0, label=label, zorder=2 - index / 10)
    axes.set_rmin(0)
    axes.set_xticks(angles[::2], ["N", "NE", "E", "SE", "S", "SW", "W", "NW"])
    axes.yaxis.set_major_locator(MaxNLocator(3, integer=True, prune="lower"))
    axes.set_rlabel_position(np.degrees(angles[shares.sum(axis=0).argmin()]))
    axes.yaxis.set_major_formatter("{x:g}%")
    unit = series.select(WIND).units[0]
    figure.legend(loc="center right", title=style.with_unit("Speed", unit))
    calm = f"under 0.5 {unit or ''}".rstrip()
    caption = f"Where the wind blew from. It was {calm} for {100 - shares.sum():.0f}% of the time."
    return Plot(f"Wind rose at {station}", caption, figure)
