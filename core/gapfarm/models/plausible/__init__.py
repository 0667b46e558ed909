"""From any model's closest values to fills that can be totalled, and to joint draws."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gapfarm.arrays import Floats
from gapfarm.data.series import Series
from gapfarm.models.entry import Entry
from gapfarm.models.interface import Imputation

DRAWS = 100
"""Enough for the 90% bounds of a total."""
SKEWED = ("rain", "wind_speed", "wind_gust")
"""The variables whose closest values add up to too little."""


def applies_to(entry: Entry) -> bool:
    """Whoever asks for a mean or a straight line gets just that."""
    return entry.family != "naive"


def course(closest: Imputation, visible: Series, neighbours: Series | None = None) -> Imputation:
    """The default fill, in which rain and wind keep their totals and distributions."""
    values, changed = closest.values.copy(), []
    for index, name in enumerate(visible.variables):
        column = visible.values[:, index]
        missing = np.isnan(column)
        if name in SKEWED and missing.any() and not missing.all():
            ranks = values[missing, index].argsort(kind="stable").argsort()
            values[missing, index] = np.quantile(column[~missing], (ranks + 0.5) / len(ranks))
            changed.append(name)
    if not changed:
        return closest
    note = (
        f"The fills of {', '.join(changed)} are a plausible course, not an estimate of each hour."
    )
    result = replace(closest, values=values, notes=(*closest.notes, note))
    if closest.lower is None or closest.upper is None:
        return result
    return replace(
        result, lower=np.fmin(closest.lower, values), upper=np.fmax(closest.upper, values)
    )


def draws(
    closest: Imputation, visible: Series, neighbours: Series | None = None, count: int = DRAWS
) -> Iterator[Floats]:
    """Ways that the record may have gone, each as rows × variables."""
    rng, missing = np.random.default_rng(0), np.isnan(visible.values)
    centre = course(closest, visible, neighbours).values
    anomalies = np.nan_to_num(visible.values - centre.mean(axis=0))
    for shift in rng.integers(len(visible), size=count):
        drawn = centre + np.roll(anomalies, shift, axis=0) / 2
        yield np.where(missing, drawn.clip(centre.min(axis=0), centre.max(axis=0)), visible.values)
