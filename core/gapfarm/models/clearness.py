"""Sunlight as a share of what the hour and the season usually bring.

That share is the weather's part, and is much alike from one month to the next. So it can be learnt
in spring and carried into a missing summer, where the light itself would leave the range seen.
"""

from dataclasses import dataclass

import numpy as np

from gapfarm.arrays import Bools, Floats
from gapfarm.data.sun import SOLAR_CONSTANT

_WELL_UP = 100.0
"""W/m² above the air. With a lower sun, the share is mostly the horizon's and the sensor's."""
_FEWEST_ROWS = 48


@dataclass(frozen=True, eq=False)
class Clearness:
    usual: Floats
    """Each row's usual light, in the unit of the readings. By night it is zero."""
    is_day: Bools

    @classmethod
    def of(cls, light: Floats, above_air: Floats) -> "Clearness | None":
        """From readings that are zero in the dark, unless too few of them are lit.

        The usual light is regressed on the sun's height, apart for mornings and afternoons,
        since mountains and clouds seldom treat the two alike.
        """
        is_day = above_air > min(_WELL_UP, above_air.max() / 10)
        seen = is_day & np.isfinite(light)
        if seen.sum() < _FEWEST_ROWS or light[seen].sum() <= 0:
            return None
        height = above_air / SOLAR_CONSTANT
        height = height.clip(*np.quantile(height[seen], [0.02, 0.95]))
        rising = np.sign(np.gradient(above_air))
        low = 1 - height
        terms = np.column_stack([height**0, height, np.sqrt(height), rising * low, rising * low**4])
        roots = np.sqrt(above_air[seen])
        weights = np.linalg.lstsq(terms[seen] * roots[:, None], light[seen] / roots, rcond=None)[0]
        mean = light[seen].sum() / above_air[seen].sum()
        return cls(above_air * (terms @ weights).clip(mean / 5, 2 * mean), is_day)

    def share(self, light: Floats) -> Floats:
        """NaN while the sun is low."""
        return light / np.where(self.is_day, self.usual, np.nan)

    def share_throughout(self, light: Floats) -> Floats:
        """With a straight line through each night that has readings."""
        share = self.share(light)
        seen = np.flatnonzero(np.isfinite(share))
        line = np.interp(np.arange(len(share)), seen, share[seen])
        return np.where(np.isfinite(light), line, np.nan)
