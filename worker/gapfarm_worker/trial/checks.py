"""What an answer must be before it is scored."""

import numpy as np

from gapfarm.models.interface import Imputation, Inputs
from gapfarm.states import Cause

_FLOAT32 = 1e-6  # an observed cell may come back rounded to single precision


def fault(answer: Imputation, target: Inputs) -> tuple[Cause, str] | None:
    parts = {"values": answer.values, "lower bounds": answer.lower, "upper bounds": answer.upper}
    for name, part in parts.items():
        if part is None:
            continue
        if part.shape != target.values.shape:
            return (
                Cause.ERROR,
                f"the model's {name} have shape {part.shape}, not {target.values.shape}",
            )
        if count := np.count_nonzero(~np.isfinite(part)):
            return Cause.NON_FINITE, f"{count} of the model's {name} are not finite"
    if (answer.lower is None) != (answer.upper is None):
        return Cause.ERROR, "the model gave only one end of its intervals"
    kept = np.isclose(answer.values, target.values, rtol=_FLOAT32, atol=_FLOAT32)
    if count := np.count_nonzero(~kept & ~np.isnan(target.values)):
        return Cause.ERROR, f"the model changed {count} observed cells"
    return None
