"""Writes the table from which a race starts: planning/racing/priors.csv in the orchestrator.

python -m benchmarks.priors

It first records the grid of sweeps/known.toml, which takes about an hour. After a change to one
model, delete that model's rows from known-curves.csv in GAPFARM_HOME, and only they are run again.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.curves import CASE, recorded
from gapfarm.models import catalogue
from gapfarm_orchestrator.planning.racing.priors import SHORT_FITS, TABLE

ALLOWED_S = 40
"""For each model. The slowest run two cases, one with each kind of gap."""
BORROWED_FREEDOM = 3
"""The weight of the flexible models' variance in that of a model with few cases."""
PASSES = 20


def is_flexible(name):
    return "epochs" in catalogue.entry(name).params or name == "MissForest"


def skills(logs, is_short):
    """Fits `logs`, of models by cases, as the sum of two products, by alternating least squares.

    Each model has a skill in long gaps and one in short gaps, and each case shows a share of both.
    Returns the skills and what they leave unexplained.
    """
    shares = pd.DataFrame({"long_gaps": 1.0 - is_short, "short_gaps": 1.0 * is_short})
    start = shares.copy()
    for _ in range(PASSES):
        shares = fitted(logs.T, fitted(logs, shares))
        # Only the products are fixed by the data, so keep the shares near their plain meaning.
        shares = shares @ shares.apply(lambda own: solved(start, own)).pipe(inverse)
    found = fitted(logs, shares)
    return found, logs - found @ shares.T


def fitted(table, given):
    """The weights of the columns of `given` that come closest to each row of `table`."""
    return table.apply(lambda row: solved(given[row.notna()], row.dropna()), axis=1)


def solved(given, wanted):
    return pd.Series(np.linalg.lstsq(given, wanted, rcond=None)[0], given.columns)


def inverse(square):
    return pd.DataFrame(np.linalg.inv(square), square.columns, square.index)


def table(curves):
    curves = curves.assign(log=np.log(curves.mae))
    in_full = curves.epochs == curves.groupby("model").epochs.transform("max")
    full = curves[in_full].pivot(index="model", columns=CASE, values="log")
    scenarios = full.columns.get_level_values("scenario")
    # A station's own gaps are of both kinds.
    is_short = np.select([scenarios.str.contains("cells"), scenarios == "own"], [1, 0.5], 0)
    found, left = skills(full - full.loc["Mean"], pd.Series(is_short, full.columns))

    flexible = found.index.map(is_flexible).to_numpy()
    squares, freedom = (left**2).sum(axis=1), left.count(axis=1) - 2
    usual = squares[flexible].sum() / freedom[flexible].sum()
    found["spread"] = np.sqrt((squares + BORROWED_FREEDOM * usual) / (freedom + BORROWED_FREEDOM))
    found["flexible"] = flexible.astype(int)
    for epochs in SHORT_FITS:
        short = curves[~in_full & (curves.epochs == epochs)]
        gains = short.pivot(index="model", columns=CASE, values="log") - full
        # Gains are far larger in single cells, and the few cases of a slow model are half of those.
        by_kind = gains.T.groupby(is_short == 1).mean().T
        found[f"after_{epochs}"] = (by_kind @ [2 / 3, 1 / 3]).clip(lower=0)
    found.insert(0, "cases", full.count(axis=1))
    found.insert(0, "revision", [catalogue.entry(name).revision for name in found.index])
    return found.round(3) + 0


if __name__ == "__main__":
    _, curves = recorded(Path(__file__).parent / "sweeps" / "known.toml", ALLOWED_S)
    table(curves).to_csv(TABLE)
