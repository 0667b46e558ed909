"""From what PyPOTS returns to an imputation that keeps the interface's promises."""

import numpy as np

from gapfarm.arrays import Floats
from gapfarm.models.interface import Imputation, Inputs


def gaps_filled(target: Inputs, estimates: Floats) -> Imputation:
    """Take estimates for the gaps only: networks round observed cells, and four rewrite them."""
    values = target.values
    return Imputation(np.where(np.isnan(values), estimates[:, : values.shape[1]], values))
