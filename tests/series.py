from datetime import datetime

import numpy as np

from gapfarm.data.series import Series
from gapfarm.data.variables import STANDARD

FOUR = ("air_temp", "rel_humidity", "wind_sin", "wind_cos")


def series_of(values, variables=FOUR, step_s=3600, start=datetime(2024, 1, 1)):
    values = np.asarray(values, dtype=float)
    variables = tuple(variables[: values.shape[1]])
    units = tuple(STANDARD[name].unit if name in STANDARD else None for name in variables)
    return Series(start, step_s, variables, units, values)


def noise(rows, missing=0.0, seed=0, **options):
    generator = np.random.default_rng(seed)
    values = generator.normal(size=(rows, 4))
    return series_of(np.where(generator.random(values.shape) < missing, np.nan, values), **options)


def runs(cells):
    """The lengths of the stretches of true cells."""
    edges = np.flatnonzero(np.diff(cells, prepend=False, append=False))
    return edges[1::2] - edges[::2]
