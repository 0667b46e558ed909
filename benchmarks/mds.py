"""Marginal distribution sampling (MDS), with which the flux towers fill gaps, as a yardstick.

A missing hour gets the mean of nearby hours that had similar weather, or else of those at the same
time of day. The steps are those of Reichstein and others (2005), as REddyProc orders them.
"""

import numpy as np

TOLERANCES = np.array([50, 2.5, 5])
"""Of shortwave in W/m², air temperature in °C and vapour pressure deficit in hPa."""
ALL_THREE, LIGHT, CLOCK = 3, 1, 0
STEPS = [
    *((ALL_THREE, days) for days in (7, 14)),
    (LIGHT, 7),
    *((CLOCK, days) for days in (0, 1, 2)),
    *((ALL_THREE, days) for days in range(21, 71, 7)),
    *((LIGHT, days) for days in range(14, 71, 7)),
    *((CLOCK, days) for days in range(7, 211, 7)),
]
"""How many of the drivers must be similar, and within how many days on each side."""


def fills(columns, name, rows):
    """Of these rows of `name`. `columns` has each hourly variable, with NaN in its gaps."""
    values, air = columns[name], columns["air_temp"]
    deficit = 6.108 * np.exp(17.27 * air / (air + 237.3)) * (1 - columns["rel_humidity"] / 100)
    drivers = np.c_[columns["shortwave"], air, deficit]
    return np.array([_fill(values, drivers, row) for row in rows])


def _fill(values, drivers, row):
    tolerances = TOLERANCES.copy()
    tolerances[0] = np.clip(drivers[row, 0], 20, TOLERANCES[0])  # Dim light is matched closer.
    for count, days in STEPS:
        if np.isnan(drivers[row, :count]).any():
            continue
        near = np.arange(max(row - 24 * days - 1, 0), min(row + 24 * days + 2, len(values)))
        near = near[np.isfinite(values[near])]
        if count == CLOCK:
            is_similar = (near - row + 1) % 24 <= 2
        else:
            apart = np.abs(drivers[near, :count] - drivers[row, :count])
            is_similar = (apart < tolerances[:count]).all(axis=1)
        if is_similar.sum() > 1:
            return values[near[is_similar]].mean()
    return np.nan
