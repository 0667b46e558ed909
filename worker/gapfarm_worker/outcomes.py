"""What the lab is asked to measure, and the ways in which a subprocess can end."""

from dataclasses import dataclass
from typing import Any

from gapfarm.measurement import Conditions, Costs
from gapfarm.models.interface import Imputation, Inputs, Params
from gapfarm.states import Cause
from gapfarm_worker.meters.trace import PowerTrace


@dataclass(frozen=True)
class Assignment:
    model: str
    params: Params
    seed: int
    window_s: int
    stride_s: int
    train: Inputs
    target: Inputs
    timeout_s: float
    """For one fit and one impute. The warm-up and the meter's repeats do not count."""
    memory_limit_mb: float | None = None
    """None leaves the job as much as the board can spare."""
    saved: bytes | None = None
    """A fitted model, which is loaded in place of the fit."""
    keep: bool = False
    """Whether the fitted model is wanted back."""


@dataclass(frozen=True)
class Measured:
    imputation: Imputation
    n_parameters: int | None
    costs: Costs
    conditions: Conditions
    trace: PowerTrace | None
    log: str
    saved: bytes | None


@dataclass(frozen=True)
class Returned:
    value: Any


@dataclass(frozen=True)
class Failure:
    """Final, unless the cause is "lost": then the job was not at fault, and may run again."""

    cause: Cause
    message: str
    log: str


@dataclass(frozen=True)
class Stopped:
    """The caller no longer wanted the job."""
