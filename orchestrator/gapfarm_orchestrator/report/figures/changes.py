"""How each model's error changed from one sweep to another."""

from gapfarm_mcdm.comparison import SweepComparison
from gapfarm_orchestrator.report.figures import style
from gapfarm_orchestrator.report.figures.style import BLUE, GREY, INK, RED, Plot

_COLOURS = {"better": BLUE, "worse": RED}


def plot(comparison: SweepComparison) -> Plot | None:
    """None if the sweeps have no model in common."""
    changes = sorted(
        (each.change.share, each.model, each.change)
        for each in comparison.models
        if each.change and each.change.share is not None
    )
    if not changes:
        return None
    figure = style.canvas(0.7 + 0.19 * len(changes))
    axes = figure.subplots()
    for row, (share, _, change) in enumerate(changes):
        colour = _COLOURS.get(change.verdict, GREY)
        if change.interval:
            axes.plot([100 * end for end in change.interval], [row, row], color=colour)
        axes.plot(100 * share, row, "o", ms=4, color=colour)
    axes.set_yticks(range(len(changes)), [style.short(model) for _, model, _ in changes])
    axes.axvline(0, color=INK, lw=0.8)
    axes.set(xlabel="Change in MAE (%)", ylim=(len(changes) - 0.4, -0.6))
    axes.grid(axis="x")
    caption = f"Left is better in {comparison.second.sweep}. A bar is a paired 95% interval."
    return Plot("Change in error", caption, figure)
