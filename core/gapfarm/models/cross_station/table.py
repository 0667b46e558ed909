"""A record as a plain table, for the models that take rows one by one."""

import hashlib

import numpy as np

from gapfarm.arrays import Floats
from gapfarm.models.interface import Inputs, Params


def table(inputs: Inputs, params: Params) -> Floats:
    """The variables, any neighbours and, unless `calendar` is off, the calendar features."""
    return inputs.features if params["calendar"] else np.hstack([inputs.values, inputs.neighbours])


def identity(rows: Floats) -> str:
    """Tells whether `impute` has been given the table that was fitted."""
    return hashlib.sha256(np.nan_to_num(rows, nan=np.inf).tobytes()).hexdigest()
