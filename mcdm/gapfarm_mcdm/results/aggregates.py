"""The criteria of each variable, pooled over cases as sums and never as a mean of ratios."""

from typing import TYPE_CHECKING

import numpy as np

from gapfarm.arrays import Floats

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = (
    *("hidden_cells", "bias", "fill_total", "truth_total", "fill_spread", "truth_spread"),
    *("extremes_mae", "extremes_days"),
)
"""Those of the view `variable_results` that `fractions` reads."""


def fractions(rows: "pd.DataFrame") -> dict[str, Floats]:
    """By the name in `BY_VARIABLE`, a numerator and a denominator for each row of the view.

    Both are zero where a job has nothing to add, and NaN where it predates these scores.
    """

    def column(name: str) -> Floats:
        return rows[name].to_numpy(dtype=float)

    cells, days = column("hidden_cells"), column("extremes_days")
    pairs = {
        "bias": (column("bias") * cells, cells),
        "total_ratio": (column("fill_total"), column("truth_total")),
        "spread_ratio": (column("fill_spread") ** 2 * cells, column("truth_spread") ** 2 * cells),
        "extremes_mae": (column("extremes_mae") * days, days),
    }
    unscored = np.isnan(column("bias"))[:, None]
    return {
        name: np.where(unscored, np.nan, np.nan_to_num(np.column_stack(pair)))
        for name, pair in pairs.items()
    }


def pooled(name: str, parts: Floats) -> Floats:
    """Over the cases, which are the last axis but one. NaN where the denominators are all zero."""
    over, under = np.moveaxis(parts.sum(axis=-2), -1, 0)
    quotient = over / np.where(under > 0, under, np.nan)
    # Models can share a total but for its last bits, which a ranking would stretch to a lead.
    return (np.sqrt(quotient) if name == "spread_ratio" else quotient).round(9)
