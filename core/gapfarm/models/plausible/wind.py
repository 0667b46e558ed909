"""Wind speeds with the distribution of their draws, in the order of their closest values."""

import numpy as np

from gapfarm.arrays import Bools, Floats
from gapfarm.data.series import Series
from gapfarm.durations import HOUR_S
from gapfarm.models.plausible.stretches import Stretches, dekads

DRAWS = 40
SHORT_S = 12 * HOUR_S


def speeds(closest: Floats, drawn: Floats, missing: Bools, visible: Series) -> Floats:
    """The course of the `missing` cells, from their closest values and draws × cells.

    Of all courses with one distribution, that in the order of the closest values errs least. Short
    gaps are mapped apart from long ones, which are far less certain.
    """
    gaps, course = Stretches.where(missing), closest.copy()
    is_short = (gaps.length * visible.step_s <= SHORT_S)[gaps.owner]
    for kind in (np.flatnonzero(is_short), np.flatnonzero(~is_short)):
        for places in dekads(visible, gaps.rows[kind]) if len(kind) else ():
            course[kind[places]] = _mapped(closest[kind[places]], drawn[:, kind[places]])
    return course


def _mapped(closest: Floats, drawn: Floats) -> Floats:
    quantiles = np.sort(drawn, axis=None).reshape(len(closest), -1).mean(axis=1)
    # Where the closest values tie, as in a calm or a level fill, the draws break the tie.
    order = np.lexsort((drawn[0], closest))
    mapped = np.empty_like(closest)
    mapped[order] = quantiles
    # Beside an observation the draws hardly differ, and the course must meet it without a jump.
    spread, centre = drawn.std(axis=0), np.median(drawn, axis=0)
    freedom = np.minimum(spread / (0.6 * np.median(spread) + 1e-9), 1)
    return centre + (mapped - centre) * freedom
