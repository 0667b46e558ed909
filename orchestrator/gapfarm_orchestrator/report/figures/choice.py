"""Error against cost for each model on each hardware class."""

from typing import Any

import pandas as pd

from gapfarm_mcdm.outcome import Choice
from gapfarm_orchestrator.report.figures import style
from gapfarm_orchestrator.report.figures.style import COLOURS, GREY, INK, MARKERS, Plot
from gapfarm_orchestrator.report.text.choice import name, place
from gapfarm_orchestrator.report.text.words import heading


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
