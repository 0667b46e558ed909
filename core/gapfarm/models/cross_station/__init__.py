"""The catalogue entries of the cross-station paper's three models, and of two baselines.

These can lean on neighbouring stations. See docs/cross-station.md.
"""

import hashlib
from typing import Any

import numpy as np

from gapfarm.arrays import Floats
from gapfarm.models.entry import Entry, ParamRule, on_use
from gapfarm.models.interface import Inputs, Params
from gapfarm.models.parameters import at_most, only, values_suit


def _entry(name: str, module: str, params: Params, *rules: ParamRule, **fields: Any) -> Entry:
    return Entry(
        name=name,
        factory=on_use(f"{__name__}.{module}:{name}"),
        params=params,
        rules=(values_suit(params), *rules),
        **{"family": "classical", "runtime": "numpy", "groups": ("cross-station",), **fields},
    )


ENTRIES = (
    _entry(
        "EMB",
        "emb",
        {"imputations": 5, "ridge": 1e-6, "calendar": True},
        at_most("imputations", 10_000),
        space={"imputations": (5, 20, 50), "ridge": (1e-6, 1e-3, 1e-2)},
        warm_up={"imputations": 1},
        gives_intervals=True,
        refits=True,
        cost=0.1,
        caveat="Its fill is the mean of its random imputations, so few of them add noise.",
    ),
    _entry(
        "MissForest",
        "missforest",
        {"trees": 100, "min_leaf": 5, "max_rounds": 10, "calendar": True},
        space={"trees": (50, 100, 200), "min_leaf": (2, 5, 10)},
        warm_up={"trees": 2, "max_rounds": 1},
        transfers=True,
        cost=8,
    ),
    _entry(
        "LSTM",
        "lstm",
        {
            "timesteps": 24,
            "merge_mode": "concat",
            "output": "linear",
            "epochs": 100,
            "batch_size": 32,
            "learning_rate": 1e-4,
            "calendar": True,
        },
        only("merge_mode", "sum", "mul", "concat", "ave"),
        only("output", "linear", "relu", "sigmoid"),
        space={
            "timesteps": (5, 12, 24, 48, 72),
            "merge_mode": ("sum", "mul", "concat", "ave"),
            "output": ("linear", "sigmoid"),
            "epochs": (10, 20, 50, 80, 100),
            "batch_size": (16, 32, 64, 128),
        },
        family="forecaster",
        runtime="torch",
        warm_up={"epochs": 1},
        uses_gpu=True,
        operations=("LSTM",),
        transfers=True,
        cost=40,
        caveat="It looks back `timesteps` rows, whatever the step, and never at a gap's far end.",
    ),
    _entry(
        "TimeOfDayMean",
        "baselines",
        {"slot_minutes": 60},
        space={"slot_minutes": (15, 60, 180)},
        family="baselines",
        transfers=True,
        cost=0.002,
    ),
    _entry(
        "NeighbourRegression",
        "baselines",
        {"ridge": 1e-3},
        space={"ridge": (1e-3, 1e-2, 1e-1)},
        family="baselines",
        transfers=True,
        needs_neighbours=True,
        cost=0.01,
    ),
)


# A record as a plain table, for the three models that take rows one by one.


def table(inputs: Inputs, params: Params) -> Floats:
    """The variables, any neighbours and, unless `calendar` is off, the calendar features."""
    return inputs.features if params["calendar"] else np.hstack([inputs.values, inputs.neighbours])


def identity(rows: Floats) -> str:
    """Tells whether `impute` has been given the table that was fitted."""
    return hashlib.sha256(np.nan_to_num(rows, nan=np.inf).tobytes()).hexdigest()
