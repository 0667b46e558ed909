"""What a model sees of a series: z-scores and calendar features."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gapfarm.arrays import Floats

CALENDAR = ("hour_sin", "hour_cos", "doy_sin", "doy_cos")


@dataclass(frozen=True, eq=False)
class Scaling:
    """Each column's mean and sample standard deviation."""

    mean: Floats
    std: Floats

    @classmethod
    def of(cls, visible: Floats) -> "Scaling":
        """The scaling of the cells that are not NaN. A constant or empty column is only shifted."""
        count = np.isfinite(visible).sum(axis=0)
        mean = np.nansum(visible, axis=0) / np.maximum(count, 1)
        std = np.sqrt(np.nansum((visible - mean) ** 2, axis=0) / np.maximum(count - 1, 1))
        return cls(mean, np.where(std > 1e-12 * np.maximum(np.abs(mean), 1), std, 1.0))

    def to_z(self, values: Floats) -> Floats:
        z = values - self.mean
        z /= self.std  # In place, since a long record's memory takes longer to get than to fill.
        return z

    def to_units(self, z: Floats) -> Floats:
        values = z * self.std
        values += self.mean
        return values


def calendar_features(stamps: NDArray[np.datetime64]) -> Floats:
    """The hour of day and the day of year as points on a circle, in the order of `CALENDAR`."""
    dates = stamps.astype("datetime64[D]")
    hour = (stamps - dates) / np.timedelta64(1, "h")
    days, which = np.unique(dates, return_inverse=True)  # To find a date's year is slow.
    day_of_year = (days - days.astype("datetime64[Y]")) / np.timedelta64(1, "D") + 1
    daily, yearly = 2 * np.pi * hour / 24, 2 * np.pi * day_of_year / 365.25
    seasons = np.sin(yearly)[which], np.cos(yearly)[which]
    return np.column_stack([np.sin(daily), np.cos(daily), *seasons])
