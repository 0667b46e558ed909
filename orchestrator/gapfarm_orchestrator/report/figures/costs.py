"""Figures of the costs, and of error against cost on one hardware class or on several."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gapfarm.arrays import Floats
from gapfarm_mcdm.order import pareto
from gapfarm_mcdm.outcome import Choice
from gapfarm_orchestrator.report.data import ReportData, featured
from gapfarm_orchestrator.report.figures import style
from gapfarm_orchestrator.report.figures.style import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    MARKERS,
    ORANGE,
    Plot,
)
from gapfarm_orchestrator.report.text.advice import name, place
from gapfarm_orchestrator.report.text.words import family_of, heading, is_bounded

_ALL_LABELLED = 14


def headline(data: ReportData) -> Plot:
    pick = data.ranking.by_price.pick
    interval = pick.mae_interval if pick else None
    if pick and interval and not is_bounded(pick.metrics["mae"], interval):
        interval = None  # Its bar would squash all the models into one line.
    figure = _front(data, data.preferences.cost, interval)
    caption = "Lower left is better. The line is the Pareto front, and the ring marks the pick."
    if interval:
        caption += " Its bar is a 95% interval."
    return Plot("Error against cost", caption, figure)


def plots(data: ReportData) -> Iterator[Plot]:
    means, preferences = data.means, data.preferences
    for resource in ("time", "power", "ram"):
        if (criterion := preferences.criterion(resource)) in means:
            caption = "No model is both more accurate and cheaper than one on the line."
            yield Plot(f"Pareto front: {heading(criterion)}", caption, _front(data, criterion))
    figure, axes = _scatter(means, "fit_s", "impute_s")
    _label(axes, data, "fit_s", "impute_s", [means.fit_s.idxmax(), means.impute_s.idxmax()])
    yield Plot("Fit against impute time", "A board that only imputes pays the vertical.", figure)
    criteria = [name for name in preferences.paper_criteria if name in means]
    yield _by_family(means[criteria])
    if len(means) > 2:
        rho = means[criteria].corr("spearman").to_numpy()
        figure = style.heatmap(rho, criteria, criteria, "{:.2f}", np.abs(rho))
        yield Plot("Correlations of the criteria", "Spearman's ρ over the models.", figure)
    yield from (_trace(model, data) for model in means.index if model in data.traces)


def _scatter(means: pd.DataFrame, x: str, y: str) -> tuple[Figure, Axes]:
    figure = style.canvas(3.7)
    axes = figure.subplots()
    for family, members in means.groupby(family_of):
        look = style.family_style(family)
        axes.plot(members[x], members[y], ls="", ms=5, label=family, zorder=3, **look)
    style.scale_to(axes, axes.xaxis, means[x])
    style.scale_to(axes, axes.yaxis, means[y], beyond=4)
    axes.set(xlabel=heading(x), ylabel=heading(y))
    axes.margins(0.1)
    axes.grid()
    figure.legend(loc="outside lower center", ncols=4)
    return figure, axes


def _front(data: ReportData, cost: str, interval: tuple[float, float] | None = None) -> Figure:
    """`interval` is that of the pick's MAE."""
    means, by_price = data.means, data.ranking.by_price
    figure, axes = _scatter(means, cost, "mae")
    front = means[pareto(means[[cost, "mae"]].to_numpy())].sort_values(cost)
    axes.step(front[cost], front.mae, where="post", color=GREY, lw=1)
    if interval and by_price.pick:
        axes.vlines(by_price.pick.metrics[cost], *interval, color="#bbbbbb", lw=2)
    if by_price.winner:
        axes.plot(*means.loc[by_price.winner, [cost, "mae"]], "o", ms=11, mfc="none", color=INK)
    _label(axes, data, cost, "mae", list(front.index[::-1]))
    return figure


def _label(axes: Axes, data: ReportData, x: str, y: str, notable: list[str]) -> None:
    means, by_price = data.means, data.ranking.by_price
    others = means.index if len(means) <= _ALL_LABELLED else [*means.index[:5], means[y].idxmax()]
    names = [*featured(data.ranking), *notable, *others]
    points = dict(zip(means.index, means[[x, y]].to_numpy(), strict=True))
    style.label_points(axes, points, names, by_price.winner)


def _by_family(means: pd.DataFrame) -> Plot:
    groups = dict(list(means.groupby(family_of)))
    figure = style.canvas(len(means.columns) * (0.5 + 0.15 * len(groups)))
    panels = figure.subplots(len(means.columns), squeeze=False)[:, 0]
    for axes, criterion in zip(panels, means, strict=True):
        for row, (family, members) in enumerate(groups.items()):
            values = members[criterion]
            axes.plot(values, [row] * len(values), ls="", ms=4, **style.family_style(family))
            axes.plot(values.median(), row, "|", color=INK, ms=9)
        style.scale_to(axes, axes.xaxis, means[criterion])
        axes.set_yticks(range(len(groups)), list(map(style.short, groups)))
        axes.set(ylim=(len(groups) - 0.4, -0.6))
        axes.set_title(heading(criterion), pad=2)
        axes.grid()
    return Plot("Criteria by family", "A point for each model; the bar is the median.", figure)


def _trace(model: str, data: ReportData) -> Plot:
    stored = data.rows.fit_job_id[data.rows.model == model].notna().any()
    return trace_plot(model, data.traces[model], stored=stored)


def trace_plot(model: str, trace: Mapping[str, Floats], *, stored: bool) -> Plot:
    """The job of a `stored` fit has loaded the model where others fit it."""
    figure = style.canvas(2.1)
    axes = figure.subplots()
    axes.plot(*style.thinned(trace["t_s"], trace["power_w"]), color=INK, lw=0.7)
    phases = {"fit": "load" if stored else "fit", "impute": "impute"}
    for (phase, label), colour, hatch in zip(
        phases.items(), (BLUE, ORANGE), ("", "//"), strict=True
    ):
        axes.axvspan(*trace[f"{phase}_window_s"], color=colour, alpha=0.2, hatch=hatch, label=label)
    axes.set(xlabel="Seconds", ylabel="Power (W)")
    figure.legend(loc="outside upper right", ncols=2)
    caption = "One job, as the meter read it. A short call is repeated throughout its band."
    return Plot(f"Power trace of {model}", caption, figure)


def pairs_plot(choice: Choice, cost: str) -> Plot:
    pairs = pd.DataFrame(
        {
            "model": pair.model,
            "name": name(pair),
            "place": place(pair),
            "over": bool(pair.breaches),
            "cost": pair.metrics[cost],
            "mae": pair.metrics["mae"],
        }
        for pair in choice.pairs
    )
    figure = style.canvas(3.7)
    axes = figure.subplots()
    for _, own in pairs.sort_values("cost").groupby("model"):
        axes.plot(own.cost, own.mae, color=GREY, lw=0.6)
    for index, (label, own) in enumerate(pairs.groupby("place")):
        look: dict[str, Any] = {
            "color": COLOURS[index % len(COLOURS)],
            "marker": MARKERS[index % len(MARKERS)],
        }
        within, over = own[~own.over], own[own.over]
        axes.plot(within.cost, within.mae, ls="", ms=5, zorder=3, label=label, **look)
        axes.plot(over.cost, over.mae, ls="", ms=5, zorder=3, mfc="white", **look)
    if choice.pick:
        axes.plot(pairs.cost[0], pairs.mae[0], "o", ms=11, mfc="none", color=INK)
    style.scale_to(axes, axes.xaxis, pairs.cost, beyond=4)
    style.scale_to(axes, axes.yaxis, pairs.mae, beyond=4)
    axes.set(xlabel=heading(cost), ylabel=heading("mae"))
    axes.margins(0.1)
    axes.grid()
    figure.legend(loc="outside lower center", ncols=2)

    # A model's name stands at its best pair. The other pairs only keep the names off themselves.
    labels = pairs.name.where(pairs.model.duplicated(), pairs.model)
    points = dict(zip(labels, pairs[["cost", "mae"]].to_numpy(), strict=True))
    style.label_points(axes, points, list(pairs.model), choice.pick.model if choice.pick else None)
    caption = "Lower left is better. A line joins a model's classes, and the ring marks the choice."
    if pairs.over.any():
        caption += " Hollow points are over budget."
    return Plot("Models on each hardware class", caption, figure)
