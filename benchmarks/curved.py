"""Writes stations on which a network beats StationFill, for benchmarks/sweeps/grid-curved.toml.

python -m benchmarks.curved

They are made up. Gusts, which are new each hour, move all the variables at once, along curves that
no straight line fits. So a missing cell follows from the rest of its row, and not from the hours
around it. The stations differ in how much of their weather is gusts.
"""

from pathlib import Path

import numpy as np
import pandas as pd

OUT = Path(__file__).parent / "sweeps" / "curved"
GUSTS = {"gusty": 1.0, "mixed": 0.35}
HOURS = 42 * 24


def station(gusts, seed):
    rng = np.random.default_rng(seed)
    time = pd.date_range("2024-04-01", periods=HOURS, freq="h", name="time")
    gust, noise = rng.normal(size=HOURS), 0.05 * rng.normal(size=(HOURS, 4))
    curves = np.column_stack(
        [gust, 1.6 * abs(gust), 1.4 * np.cos(2 * gust), 1.4 * np.sin(2 * gust)]
    )
    weather = pd.DataFrame(rng.normal(size=(HOURS, 4))).rolling(24, min_periods=1).sum() / 8
    z = gusts * curves + (1 - gusts) * weather.to_numpy() + noise
    usual = {"air_temp": 15, "rel_humidity": 50, "wind_speed": 6, "pressure": 1005}
    return pd.DataFrame(z * [1, 4, 1, 0.5] + [*usual.values()], time, [*usual]).round(2)


if __name__ == "__main__":
    OUT.mkdir(exist_ok=True)
    for seed, (name, gusts) in enumerate(GUSTS.items()):
        station(gusts, seed).to_csv(OUT / f"{name}.csv")
