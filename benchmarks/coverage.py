"""How often the intervals and tie lists of `gapfarm rank` hold the truth.

    python -m benchmarks.coverage [EXPERIMENTS]

Six simple fillers face gaps in the three demo stations, so errors are correlated as real weather
makes them. The stations share each mask, as they do in a sweep. A pool of masks gives each filler's
true MAE; the fillers are then scaled to lie close together, and given a random training seed.
"""

import sys
from itertools import product

import numpy as np
import pandas as pd

from gapfarm.data.demo import station_files
from gapfarm.data.grid import to_series
from gapfarm.data.reading import read_record
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.price import TIE_SHARE, rank_means
from gapfarm_mcdm.results.error_sums import split
from gapfarm_mcdm.uncertainty import with_intervals
from tests.mcdm.simulation import arrays_of

POOL = 600
TRUE_MAE = np.array([1.0, 1.01, 1.03, 1.06, 1.12, 1.3])
SENSORS = [0, 1, 2, 2]  # the wind's two components fail together

# Name: (share scattered, blocks, hours in each, whether all sensors fail at once).
DESIGNS = {
    "2% + a 7-day block": (0.02, 1, 168, False),
    "5% scattered": (0.05, 0, 0, False),
    "six 2-day outages": (0, 6, 48, True),
    "two 4-day outages": (0, 2, 96, True),
    "one 4-day outage": (0, 1, 96, True),
}


def draw_mask(generator, rows, scatter, blocks, hours, together):
    hidden = generator.random((rows, 3)) < scatter
    for sensors, _ in product([slice(None)] if together else range(3), range(blocks)):
        start = generator.integers(rows - hours)
        hidden[start : start + hours, sensors] = True
    return hidden[:, SENSORS]


def gap_errors(series, hidden):
    hidden = hidden & np.isfinite(series.values)
    frame = pd.DataFrame(series.values)
    seen = frame.mask(hidden)
    daily = seen.groupby(seen.index % 24).transform("mean")
    line = seen.interpolate(limit_direction="both")
    fills = (
        daily + (seen - daily).interpolate(limit_direction="both"),
        daily,
        line,
        seen.fillna(seen.median()),
        (line + daily) / 2,
        seen.ffill().bfill(),
    )
    scale = seen.std().to_numpy()
    errors = [(np.abs(fill.to_numpy() - series.values) / scale)[hidden] for fill in fills]
    return split(series, hidden, np.column_stack(errors))


def experiment(generator, pool, scale, repeats, seed_spread):
    """Each outcome as a share, or None where `rank` would say that it cannot know."""
    luck = generator.lognormal(-(seed_spread**2) / 2, seed_spread, (repeats, len(scale)))
    arrays = arrays_of([pool[i] for i in generator.integers(POOL, size=repeats)], luck * scale)
    by_price, noise = with_intervals(rank_means(arrays, Preferences()), arrays, Preferences())
    if noise is None:
        return None
    standings = [by_price.of(model) for model in arrays.models]
    low, high = np.array([ranked.mae_interval for ranked in standings]).T
    mae = arrays.metrics["mae"].mean(axis=1)
    against_last = np.eye(len(mae))[:, :-1] - np.eye(len(mae))[:, -1:]
    ratio_low, ratio_high = noise.ratio_intervals(against_last, mae[:-1] / mae[-1]).T
    ratio = TRUE_MAE[:-1] / TRUE_MAE[-1]
    return (
        np.mean((low <= TRUE_MAE) & (high >= TRUE_MAE)),
        np.mean((ratio_low <= ratio) & (ratio <= ratio_high)),
        "0" in (by_price.winner, *by_price.tied),
        by_price.winner == "0" or by_price.of("0").win_share >= TIE_SHARE,
        1 + len(by_price.tied),
    )


def main(experiments=400):
    generator = np.random.default_rng(1)
    variables = ["air_temp", "rel_humidity", "wind_sin", "wind_cos"]
    stations = [to_series(read_record([path]), 3600).select(variables) for path in station_files()]
    print("| Gaps | Repeats | Seed spread | MAE | Gain | Best among ties | Best wins 5% | List |")
    print("|---" * 8 + "|")
    for name, design in DESIGNS.items():
        masks = (draw_mask(generator, len(stations[0]), *design) for _ in range(POOL))
        pool = [[gap_errors(series, mask) for series in stations] for mask in masks]
        scale = TRUE_MAE / arrays_of(pool, np.ones(POOL)).metrics["mae"].mean(axis=1)
        for repeats, spread in product((1, 2, 3, 5), (0, 0.05)):
            runs = [experiment(generator, pool, scale, repeats, spread) for _ in range(experiments)]
            cells = "no intervals | | | |"
            if answered := [run for run in runs if run is not None]:
                *shares, size = np.mean(answered, axis=0)
                cells = " | ".join([*(f"{share:.0%}" for share in shares), f"{size:.1f}"])
            print(f"| {name} | {repeats} | {spread:.0%} | {cells} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
