"""Draws the guides' pictures, from the files and results that following the guides has left."""

import matplotlib as mpl
import pandas as pd
from matplotlib.dates import DateFormatter, DayLocator
from matplotlib.figure import Figure

import gapfarm

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#777777"
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "guides",  # so that the same picture is the same file
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "legend.frameon": False,
}
ADDED_FAULTS = [
    ("rel_humidity", "Humidity (%), with its sensor down", slice("2013-02-04 12:00", "2013-02-08")),
    ("air_temp", "Temperature (°F), with the logger down", slice("2013-02-18", "2013-02-21")),
]


def read(path):
    return pd.read_csv(path, index_col="timestamp", parse_dates=True)


def truth():
    """The demo's Newark station is the source of newark.dat, without the added faults."""
    return read(gapfarm.DEMO.with_name("ewr.csv")).eval("air_temp = air_temp * 1.8 + 32")


def two_panels(**shared):
    figure = Figure(figsize=(8.5, 2.9), layout="constrained")
    return figure, figure.subplots(1, 2, **shared)


def add_legend(figure):
    labelled = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        labelled |= zip(labels, handles, strict=True)
    figure.legend(labelled.values(), labelled.keys(), loc="outside lower center", ncols=4)


def plot_readings(axes, rows, variable, title):
    """Returns the rows in gaps, with the reading on each side so that the lines meet."""
    observed = rows[f"{variable}_flag"] == "observed"
    axes.plot(rows[variable].where(observed), color="black", linewidth=1.2, label="Observed")
    axes.set_title(title)
    axes.xaxis.set(major_locator=DayLocator(), major_formatter=DateFormatter("%d %b"))
    return (~observed).rolling(3, center=True, min_periods=1).max() > 0


def plot_truth(axes, rows, variable):
    real = truth()[variable].reindex(rows.index).where(rows[f"{variable}_flag"] != "observed")
    axes.plot(real, ".", color=GREY, markersize=4, label="What really happened")


def filled_gaps(filled):
    figure, panels = two_panels()
    for axes, (variable, title, period) in zip(panels, ADDED_FAULTS, strict=True):
        rows = filled[period]
        gap = plot_readings(axes, rows, variable, title)
        axes.plot(rows[variable].where(gap), color=BLUE, label="Filled")
        bounds = rows[f"{variable}_lower"], rows[f"{variable}_upper"]
        axes.fill_between(rows.index, *bounds, color=BLUE, alpha=0.18, lw=0, label="90% bounds")
        plot_truth(axes, rows, variable)
    add_legend(figure)
    return figure


def own_fills(filled):
    figure, panels = two_panels()
    for axes, (variable, title, period) in zip(panels, ADDED_FAULTS, strict=True):
        rows = filled[period]
        gap = plot_readings(axes, rows, variable, title)
        axes.plot(read("daily.csv")[period][variable].where(gap), color=ORANGE, label="daily.py")
        axes.plot(rows[variable].where(gap), color=BLUE, label="StationFill")
        plot_truth(axes, rows, variable)
    add_legend(figure)
    return figure


def errors_by_repeat():
    errors = gapfarm.results("newark").pivot(index="repeat", columns="model", values="mae")
    errors = errors[errors.mean().sort_values(ascending=False).index]
    figure = Figure(figsize=(8.5, 2.4), layout="constrained")
    axes = figure.subplots()
    each = errors.melt()
    axes.plot(each.value, each.model, "o", color=BLUE, alpha=0.5, label="One repeat")
    axes.plot(errors.mean(), errors.columns, "|", color="black", ms=16, mew=2, label="Mean")
    axes.set(xlim=(0, None), ymargin=0.15, xlabel="Error on the hidden readings (MAE, in z-units)")
    add_legend(figure)
    return figure


def growing_output():
    figure, panels = two_panels(sharex=True, sharey=True)
    runs = [
        ("earlier.csv", "Humidity (%) after the first run", ORANGE),
        ("live.csv", "Two days later", BLUE),
    ]
    for axes, (path, title, colour) in zip(panels, runs, strict=True):
        rows = read(path)["2013-02-04":]
        gap = plot_readings(axes, rows, "rel_humidity", title)
        [flag] = set(rows.rel_humidity_flag) - {"observed"}
        axes.plot(rows.rel_humidity.where(gap), color=colour, label=f"Flagged {flag}")
        plot_truth(axes, rows, "rel_humidity")
    add_legend(figure)
    return figure


def draw(folder):
    filled = gapfarm.fill("newark.dat", intervals=True).set_index("timestamp")
    with mpl.rc_context(STYLE):
        for name, figure in {
            "filled": filled_gaps(filled),
            "errors": errors_by_repeat(),
            "own": own_fills(filled),
            "growing": growing_output(),
        }.items():
            figure.savefig(folder / f"{name}.svg", metadata={"Date": None, "Creator": None})
