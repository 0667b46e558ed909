"""Figures of the errors: where they are, and what the fills look like.

Others show what tuning did to them, and how they changed from one sweep to another.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from gapfarm.arrays import Bools, Floats
from gapfarm.data.timing import run_lengths
from gapfarm.models.interface import Imputation
from gapfarm.store.artifacts import MaskedCase
from gapfarm_mcdm.breakdown import TuningEffect
from gapfarm_mcdm.comparison import SweepComparison
from gapfarm_mcdm.results.by_case import Case
from gapfarm_orchestrator.report.data import ReportData, featured
from gapfarm_orchestrator.report.figures import style
from gapfarm_orchestrator.report.figures.style import BLUE, GREY, INK, ORANGE, RED, Plot

_SHOWN_AT_LEAST = 72
_SHOWN_AT_MOST = 1500


def plots(data: ReportData, cases: Sequence[MaskedCase]) -> Iterator[Plot]:
    variables = data.readable
    named = [
        style.with_unit(*pair)
        for pair in zip(variables.variable, variables.unit.fillna(""), strict=True)
    ]
    caption = "MAE in each variable's own unit. Darker is better within a column."
    yield _grid("Error by variable", caption, data, variables.assign(by=named), "mae_units")
    if data.rows.scenario.nunique() > 1:
        by_scenario = data.rows.assign(by=data.rows.scenario)
        yield _grid("Error by scenario", "MAE in z-units.", data, by_scenario, "mae")
    if variables.acceptance.notna().any():
        caption = "The share of fills within tolerance and limits, and consistent with the rest."
        by_variable = variables.assign(by=variables.variable)
        yield _grid("Acceptance rates", caption, data, by_variable, "acceptance")
    tuning = data.ranking.tuning
    if tuning and any(m.mae[0] != m.mae[1] for m in tuning.moves):
        yield _gains(tuning)
    shown = data.rows[data.rows.job_id.isin(data.fills)]
    for case in cases:
        rows = shown[shown.case == Case(case.station, case.scenario, case.repeat)]
        if len(rows):
            jobs = dict(zip(rows.model, rows.job_id, strict=True))
            yield fills_plot(case, {m: data.fills[jobs[m]] for m in featured(data.ranking)})


def _grid(title: str, caption: str, data: ReportData, rows: pd.DataFrame, measure: str) -> Plot:
    table = rows.pivot_table(measure, "model", "by").reindex(data.means.index)
    values, rate = table.to_numpy(dtype=float), measure == "acceptance"
    shades = style.lowest_darkest(-values if rate else values)
    form = "{:.0%}" if rate else "{:.3g}"
    return Plot(title, caption, style.heatmap(values, table.index, table.columns, form, shades))


def _gains(tuning: TuningEffect) -> Plot:
    changes = {m.model: m.mae[1] / m.mae[0] - 1 for m in tuning.moves if m.mae[0] != m.mae[1]}
    ordered = 100 * pd.Series(changes).sort_values()
    figure = style.canvas(0.7 + 0.19 * len(ordered))
    axes = figure.subplots()
    axes.barh(
        list(map(style.short, ordered.index)), ordered, color=np.where(ordered < 0, BLUE, RED)
    )
    axes.axvline(0, color=INK, lw=0.8)
    axes.set(xlabel="Change in test MAE (%)", ylim=(len(ordered) - 0.4, -0.6))
    axes.grid(axis="x")
    return Plot("Tuning gains", "Left is better. Models that did not change are left out.", figure)


def fills_plot(case: MaskedCase, fills: Mapping[str, Imputation]) -> Plot:
    """`fills` holds the z-scores of the scored cells, for one model or two."""
    series, scored, scaling, stamps = (
        case.series,
        case.mask.scored,
        case.scaling,
        case.series.stamps,
    )

    def in_units(z: Floats) -> Floats:
        whole = np.full(scored.shape, np.nan)
        whole[scored] = z
        return scaling.to_units(whole)

    answers = {model: each.mapped(in_units) for model, each in fills.items()}
    shown = {
        column: _around_longest_gap(scored[:, column], np.isnan(series.values[:, column]))
        for column in np.flatnonzero(scored.any(axis=0))
    }
    titles = [
        f"{style.with_unit(series.variables[column], series.units[column])}, "
        f"from {stamps[rows][0].astype('datetime64[D]')}"
        for column, rows in shown.items()
    ]
    figure, panels = style.panels(titles, 0.75, above_in=0.25, between_in=0.2)
    for (column, rows), axes in zip(shown.items(), panels, strict=True):
        days = np.arange(len(series))[rows] * series.step_s / 86_400
        days -= days[0]
        axes.plot(days, series.values[rows, column], color=INK, lw=0.6, label="truth")
        mark = "." if run_lengths(scored[:, column])[scored[:, column]].max() < 8 else ""
        for (model, answer), colour, dash in zip(
            answers.items(), (BLUE, ORANGE), ("-", "--"), strict=False
        ):
            label = style.short(model)
            axes.plot(
                days, answer.values[rows, column], dash + mark, c=colour, lw=1.1, ms=4, label=label
            )
            if answer.lower is not None and answer.upper is not None:
                bounds = answer.lower[rows, column], answer.upper[rows, column]
                axes.fill_between(days, *bounds, color=colour, alpha=0.15, lw=0, rasterized=True)
        axes.locator_params(axis="x", nbins=5)
    axes.set_xlabel("Days")
    figure.legend(*axes.get_legend_handles_labels(), loc="upper center", ncols=3, borderaxespad=0)
    caption = f"Each variable's longest gap ({case.scenario}, repeat {case.repeat})."
    if any(answer.lower is not None for answer in answers.values()):
        caption += " Shading is the model's 90% interval."
    return Plot(f"Fills over the truth at {case.station}", caption, figure)


def _around_longest_gap(scored: Bools, missing: Bools) -> slice:
    """The record's own holes do not end a gap."""
    gap = np.cumsum(~(scored | missing))
    rows = np.flatnonzero(scored & (gap == np.bincount(gap, scored).argmax()))
    start, length = int(rows[0]), int(rows[-1] - rows[0]) + 1
    first = max(start - max(length // 6, (_SHOWN_AT_LEAST - length) // 2), 0)
    return slice(first, min(2 * start + length - first + 1, first + _SHOWN_AT_MOST))


_COLOURS = {"better": BLUE, "worse": RED}


def changes_plot(comparison: SweepComparison) -> Plot | None:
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
