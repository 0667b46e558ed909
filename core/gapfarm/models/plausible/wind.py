"""Wind speeds with the distribution of their draws, in the order of their closest values."""

import numpy as np

from gapfarm.arrays import Bools, Floats
from gapfarm.data.series import Series
from gapfarm.durations import HOUR_S
from gapfarm.models.plausible.stretches import Stretches, days_of

DRAWS = 40
SHORT_S = 12 * HOUR_S


def speeds(closest: Floats, drawn: Floats, missing: Bools, visible: Series) -> Floats:
    """The course of the `missing` cells, from their closest values and draws × cells.

    Of all courses with one distribution, that in the order of the closest values errs least. Long
    gaps are mapped month by month. Short ones need little change, and are mapped all together.
    """
    gaps, course = Stretches.where(missing), closest.copy()
    is_short = (gaps.length * visible.step_s <= SHORT_S)[gaps.owner]
    months = days_of(visible, gaps.rows).astype("datetime64[D]").astype("datetime64[M]")
    for month in np.unique(months[~is_short]):
        cells = ~is_short & (months == month)
        # All the draws as one sample: the doubt about a gap's level is part of its energy.
        quantiles = np.sort(drawn[:, cells], axis=None).reshape(-1, len(drawn)).mean(axis=1)
        course[cells] = _in_order(quantiles, closest[cells], drawn[:, cells])
    if is_short.any():
        quantiles = np.sqrt(np.mean(np.sort(drawn[:, is_short]) ** 2, axis=0))
        course[is_short] = _in_order(quantiles, closest[is_short], drawn[:, is_short])
    return course


def _in_order(quantiles: Floats, closest: Floats, drawn: Floats) -> Floats:
    spread, centre = drawn.std(axis=0), np.median(drawn, axis=0)
    # Where little is known, the closest values repeat one day, which would peak as sharply every
    # day. A little of one draw varies the order. It also breaks ties, as in a level fill.
    error = drawn[0] - centre
    unknown = error.var() / (error.var() + closest.var() + 1e-12)
    stir = 0.8 * unknown**2 * closest.std() / (error.std() + 1e-9)
    mapped = np.empty_like(closest)
    mapped[np.lexsort((error, closest + stir * error))] = quantiles
    # Beside an observation the draws hardly differ, and the course must meet it without a jump.
    freedom = np.minimum(spread / (0.6 * np.median(spread) + 1e-9), 1)
    return centre + (mapped - centre) * freedom
