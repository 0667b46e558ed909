"""What all figures share: sizes, colours, axes and labels."""

import io
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from gapfarm.arrays import Floats
from gapfarm.models import catalogue

WIDTH_IN = 4.8
# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED = "#0072b2", "#e69f00", "#009e73", "#d55e00"
SKY, PURPLE, INK, GREY = "#56b4e9", "#cc79a7", "#222222", "#8a8a8a"
COLOURS = (BLUE, ORANGE, GREEN, RED, SKY, PURPLE, INK, GREY)
MARKERS = "osD^vP<X>h"

_LONGEST_LABEL = 26
_TITLE_IN = 0.22
_SLACK_IN = 0.04
_SETTINGS: dict[Any, Any] = {
    "font.size": 8.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],  # an SVG file repeats this list for each label
    "path.simplify_threshold": 0.3,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.handletextpad": 0.3,
    "legend.columnspacing": 1.0,
    "text.parse_math": False,  # a dollar sign in a name stays one
    "svg.fonttype": "none",
    "svg.hashsalt": "gapfarm",
    "pdf.fonttype": 42,
}


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    figure: Figure

    def render(self, form: str) -> bytes:
        buffer = io.BytesIO()
        with styled():
            if engine := self.figure.get_layout_engine():
                engine.execute(self.figure)  # or else every rendering would draw it twice
                self.figure.set_layout_engine(None)
            options: Any = (
                {"dpi": 110, "metadata": {"Date": None}} if form == "svg" else {"dpi": 160}
            )
            # The page grows to hold a long name, with room for a viewer's wider font.
            needed = self.figure.get_tightbbox().padded(_SLACK_IN)
            page = Bbox.union([self.figure.bbox_inches, needed])
            self.figure.savefig(buffer, format=form, bbox_inches=page, **options)
        return _compact(buffer.getvalue()) if form == "svg" else buffer.getvalue()


def _compact(svg: bytes) -> bytes:
    """With long lines to a tenth of a point, which halves a figure of long series."""

    def shorter(path: re.Match[bytes]) -> bytes:
        return re.sub(rb"(\.\d)\d+", rb"\1", path[0]).replace(b" \nL ", b"L")

    return re.sub(rb'<path d="[^"C]{500,}"', shorter, svg)


@contextmanager
def styled() -> Iterator[None]:
    with mpl.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser finds its own fonts
        yield


def canvas(height_in: float, width_in: float = WIDTH_IN) -> Figure:
    return Figure((width_in, height_in), layout="constrained")


def stacked(figure: Figure, count: int) -> list[Axes]:
    """Panels one above another, on one time axis."""
    found = list(figure.subplots(count, sharex=True, squeeze=False)[:, 0])
    show_dates(found[-1])
    return found


def show_dates(axes: Axes) -> None:
    locator = dates.AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def panels(
    titles: Sequence[str], each_in: float, *, above_in: float = 0, between_in: float = 0
) -> tuple[Figure, list[Axes]]:
    """One above another, in fixed margins: for each station, fitting them would take too long.

    Each has room for its title, and `between_in` more. The last has room for an axis's label.
    """
    pitch_in = _TITLE_IN + each_in + between_in
    height_in = above_in + len(titles) * pitch_in - between_in + 0.42
    figure, found = Figure((WIDTH_IN, height_in)), []
    for row, title in enumerate(titles):
        bottom_in = height_in - above_in - row * pitch_in - _TITLE_IN - each_in
        axes = figure.add_axes((0.11, bottom_in / height_in, 0.86, each_in / height_in))
        axes.set_title(title, pad=2, y=1)
        axes.locator_params(axis="y", nbins=3)
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.xaxis.set_label_coords(0.5, -0.22 / each_in)
        axes.yaxis.set_label_coords(0, 0)
        found.append(axes)
    return figure, found


def short(name: str) -> str:
    half = _LONGEST_LABEL // 2
    return name if len(name) <= _LONGEST_LABEL else f"{name[:half]}…{name[1 - half :]}"


def with_unit(variable: str, unit: str | None) -> str:
    return f"{short(variable)} ({unit})" if unit else short(variable)


def family_style(family: str) -> dict[str, Any]:
    """The same in every figure of every report."""
    families = list(dict.fromkeys(entry.family for entry in catalogue.BUILT_IN))
    index = families.index(family) if family in families else -1
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def scale_to(axes: Axes, axis: Axis, values: Sequence[float], *, beyond: float = 30) -> None:
    """Logarithmic if the values span more than a factor of `beyond`."""
    if not (min(values) > 0 and max(values) / min(values) > beyond):
        return
    (axes.set_xscale if axis is axes.xaxis else axes.set_yscale)("log")
    if (spread := max(values) / min(values)) < 100:
        # Over more than a decade, labels as long as "0.0002" and "0.0003" would run together.
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 3, 5) if spread < 10 else (1, 3)))
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())


def label_points(
    axes: Axes, points: Mapping[str, Any], names: Sequence[str], bold: str | None
) -> None:
    """Names beside their points, in order. One that would cover a point or a name is left out."""
    axes.figure.draw_without_rendering()  # type: ignore[union-attr]
    centres = axes.transData.transform(list(points.values()))
    taken = [Bbox([centre - 3, centre + 3]) for centre in centres]
    sides = [(7, 0), (-7, 0), (0, 7), (0, -7), (5, 5), (-5, -5), (5, -5), (-5, 5)]
    for name in dict.fromkeys(names):
        for dx, dy in sides:
            text = axes.annotate(
                short(name),
                points[name],
                (dx, dy),
                textcoords="offset points",
                ha=("center", "left", "right")[np.sign(dx)],
                va=("center", "bottom", "top")[np.sign(dy)],
                fontsize=7.5,
                weight="bold" if name == bold else "normal",
                in_layout=False,
                bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0},
            )
            box = text.get_window_extent()
            inside = all(axes.bbox.contains(*corner) for corner in box.corners())
            if inside and not box.count_overlaps(taken):
                taken.append(box)
                break
            text.remove()


def heatmap(
    values: Floats, rows: Sequence[str], columns: Sequence[str], form: str, shades: Floats
) -> Figure:
    """Every cell states its value. `shades` run from 0 for light to 1 for dark."""
    names = [short(name) for name in columns]
    slanted = sum(len(name) + 2 for name in names) > 42
    heading_in = 0.05 * max(map(len, names)) if slanted else 0
    figure = canvas(0.45 + 0.19 * len(rows) + heading_in)
    axes = figure.subplots()
    axes.pcolormesh(shades, cmap="Blues", vmin=0, vmax=1.1, edgecolors="white", linewidth=0.5)
    size = 7.5 if len(columns) <= 8 else 6
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if shades[row, column] > 0.6 else INK
        text = "–" if np.isnan(value) else form.format(value)
        centred: Any = {"ha": "center", "va": "center", "in_layout": False}
        axes.text(column + 0.5, row + 0.5, text, color=colour, size=size, **centred)
    slant: dict[str, Any] = {"rotation": 50, "ha": "left", "rotation_mode": "anchor"}
    axes.xaxis.tick_top()
    axes.set_xticks(np.arange(len(columns)) + 0.5, names, **(slant if slanted else {}))
    axes.set_yticks(np.arange(len(rows)) + 0.5, [short(name) for name in rows])
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


def lowest_darkest(values: Floats) -> Floats:
    """Shades for `heatmap`, by rank within each column, so that no outlier flattens the rest."""
    below = (values[:, None] > values[None]).sum(axis=1)
    return np.where(np.isnan(values), np.nan, 1 - below / max(len(values) - 1, 1))


def thinned(stamps: Any, values: Floats, bins: int = 300) -> tuple[Any, Floats]:
    """A line with the look of the whole: each stretch's lowest and highest value, or a break."""
    if len(values) <= 2 * bins:
        return stamps, values
    starts = np.linspace(0, len(values), bins, endpoint=False).astype(int)
    extremes = [reduce.reduceat(values, starts) for reduce in (np.fmin, np.fmax)]
    return np.repeat(stamps[starts], 2), np.column_stack(extremes).ravel()
