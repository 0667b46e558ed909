"""The series that StationFill works on: training and target rows on one time axis, and on disk."""

from dataclasses import replace
from datetime import datetime

import numpy as np

from gapfarm.arrays import Floats, pack, unpack
from gapfarm.durations import DAY_S
from gapfarm.errors import InputError
from gapfarm.models.interface import Inputs

WEEK_S = 7 * DAY_S
APART_WEEKS = 4
"""Between two series that do not follow on, so that neither passes for the other's past."""


def join(train: Inputs, target: Inputs) -> Inputs:
    """One series that ends with the rows of `target`, and holds those of `train` once.

    Empty rows between the two keep the time of day and the day of the week in phase.
    """
    if _layout(train) != _layout(target):
        raise InputError(f"StationFill was fitted on {_layout(train)}, but got {_layout(target)}")
    parts = ("values", "neighbours", "calendar")
    if all(np.array_equal(getattr(train, p), getattr(target, p), equal_nan=True) for p in parts):
        return train
    between_s = (target.start - train.start).total_seconds() - len(train.values) * train.step_s
    if not 0 <= between_s < APART_WEEKS * WEEK_S:
        between_s = APART_WEEKS * WEEK_S + between_s % WEEK_S

    def stack(first: Floats, second: Floats, filler: float) -> Floats:
        between = np.full((round(between_s / train.step_s), first.shape[1]), filler)
        return np.vstack([first, between, second])

    suns = train.sunlight, target.sunlight
    return replace(
        train,
        values=stack(train.values, target.values, np.nan),
        neighbours=stack(train.neighbours, target.neighbours, np.nan),
        calendar=stack(train.calendar, target.calendar, 0),
        sunlight=stack(*suns, 0) if all(map(len, suns)) else train.sunlight[:0],
    )


def _layout(inputs: Inputs) -> str:
    neighbours = ", ".join(inputs.neighbour_variables) or "none"
    return f"{', '.join(inputs.variables)} every {inputs.step_s} s (neighbours: {neighbours})"


def to_bytes(inputs: Inputs) -> bytes:
    kept = {name: value for name, value in vars(inputs).items() if not name.endswith("scaling")}
    return pack(**{**kept, "start": inputs.start.isoformat()})


def from_bytes(data: bytes) -> Inputs:
    arrays = unpack(data)
    return Inputs(
        values=arrays["values"],
        calendar=arrays["calendar"],
        neighbours=arrays["neighbours"],
        variables=tuple(arrays["variables"].tolist()),
        neighbour_variables=tuple(arrays["neighbour_variables"].tolist()),
        start=datetime.fromisoformat(str(arrays["start"])),
        step_s=int(arrays["step_s"]),
        sunlight=arrays.get("sunlight", np.empty((0, 2))),
    )
