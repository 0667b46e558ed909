"""The edge paper's ranking: its weights, and how far methods, stations and alphas agree."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gapfarm_mcdm.classic import ClassicRanking
from gapfarm_mcdm.outcome import HardwareRanking
from gapfarm_orchestrator.report.figures import style
from gapfarm_orchestrator.report.figures.style import BLUE, GREEN, INK, ORANGE, Plot

_TOP = 10
_SOURCES = {
    "entropy": ("Entropy", BLUE, ""),
    "critic": ("CRITIC", ORANGE, "///"),
    "hybrid": ("Hybrid", GREEN, "..."),
    "used": ("Yours", INK, ""),
}


def plots(ranking: HardwareRanking) -> Iterator[Plot]:
    classic, robustness = ranking.classic, ranking.robustness
    if classic is None or robustness is None or len(ranking.by_price.models) < 2:
        return
    yield _weights(classic)
    by_method = {method.upper(): ranks for method, ranks in classic.ranks.items()}
    field = [each.model for each in ranking.by_price.models]
    yield _ranks("Ranks across methods", "", {"Price rule": _places(field), **by_method})
    if len(ranking.classic_by_station) > 1:
        by_station = {
            name: each.ranks["topsis"] for name, each in ranking.classic_by_station.items()
        }
        yield _ranks(
            "Ranks across stations", "By TOPSIS. ", {"(all)": by_method["TOPSIS"], **by_station}
        )
    by_alpha = {
        f"α = {each.alpha:g}": each.ranks
        for each in robustness.alpha_sensitivity
        if each.method == "topsis"
    }
    yield _ranks("Alpha sensitivity", "By TOPSIS, from CRITIC's weights to Entropy's. ", by_alpha)


def _places(models: list[str]) -> dict[str, int]:
    return {model: place for place, model in enumerate(models, start=1)}


def _weights(classic: ClassicRanking) -> Plot:
    weights = dict(classic.weights)
    if weights["used"] == weights["hybrid"]:
        del weights["used"]
    figure = style.canvas(2.6)
    axes, width = figure.subplots(), 0.8 / len(weights)
    places = np.arange(len(classic.criteria))
    for index, (source, found) in enumerate(weights.items()):
        label, colour, hatch = _SOURCES[source]
        left = places - 0.4 + (index + 0.5) * width
        axes.bar(
            left, list(found.values()), width, color=colour, hatch=hatch, ec="white", label=label
        )
    axes.set_xticks(places, classic.criteria, rotation=30 if len(places) > 5 else 0)
    axes.set_ylabel("Weight")
    axes.grid(axis="y")
    figure.legend(loc="outside upper center", ncols=4)
    return Plot("Criteria weights", "They come from the spread of the results alone.", figure)


def _ranks(title: str, about: str, columns: dict[str, dict[str, int]]) -> Plot:
    table = pd.DataFrame(columns)
    field = len(table)
    table = table[table.min(axis=1) <= _TOP].sort_values(list(columns))
    values = table.to_numpy(dtype=float)
    figure = style.heatmap(
        values, table.index, table.columns, "{:.0f}", 1 - (values - 1) / np.nanmax(values)
    )
    cut = f"Only models that reach a top {_TOP}." if len(table) < field else "Darker is better."
    return Plot(title, about + cut, figure)
