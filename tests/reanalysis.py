"""Made-up weather, as a station sees it and as ERA5 writes it."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter


def true_weather(days=30, seed=0):
    """Hourly, in UTC and in standard units. `sun` is the hour's mean in W/m²."""
    rng = np.random.default_rng(seed)
    index = pd.date_range("2024-03-01 01:00", periods=24 * days, freq="h", name="timestamp")

    def wander():
        return lfilter([1], [1, -0.95], rng.normal(size=len(index))) / 3

    day = np.sin((index.hour.to_numpy() - 6) * np.pi / 12)
    columns = {
        "air_temp": 12 + 4 * day + 3 * wander(),
        "pressure": 950 + 5 * wander(),
        "wind_speed": 1 + np.abs(3 * wander()),
        "wind_dir": (200 + 60 * wander()) % 360,
        "rain": (2 * (wander() - 1)).clip(0),
        "sun": 600 * day.clip(0),
    }
    return pd.DataFrame(columns, index).round(2)


def era5(weather, *, land=False):
    angle = np.radians(weather.wind_dir)
    gathered = pd.DataFrame({"tp": weather.rain / 1000, "ssrd": weather.sun * 3600})
    if land:
        gathered = gathered.groupby((weather.index - pd.Timedelta("1h")).date).cumsum()
    return gathered.assign(
        t2m=weather.air_temp + 273.15,
        sp=weather.pressure * 100,
        u10=-weather.wind_speed * np.sin(angle),
        v10=-weather.wind_speed * np.cos(angle),
    ).rename_axis("valid_time")
