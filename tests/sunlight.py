"""The sun by Spencer's series, which gapfarm does not use, and made-up light under it."""

import numpy as np
import pandas as pd

MINUTES = np.arange(0.5, 60) / 60


def above_air(stamps, latitude, longitude, step="1h"):
    """The mean W/m² at the top of the atmosphere, in each step that ends at a stamp in UTC."""
    seconds = pd.DatetimeIndex(stamps).as_unit("s").asi8[:, None]
    seconds = seconds - MINUTES * pd.Timedelta(step).total_seconds()
    year = (
        2 * np.pi * ((seconds - pd.Timestamp("2023-01-01 04:00").timestamp()) / 86_400 / 365.2422)
    )

    def series(*terms):
        waves = [wave(n * year) for n in (1, 2, 3) for wave in (np.cos, np.sin)]
        return terms[0] + sum(term * wave for term, wave in zip(terms[1:], waves, strict=False))

    declination = series(0.006918, -0.399912, 0.070257, -0.006758, 0.000907, -0.002697, 0.00148)
    early = series(0.000075, 0.001868, -0.032077, -0.014615, -0.040849)
    nearness = series(1.00011, 0.034221, 0.00128, 0.000719, 0.000077)
    hour, north = (
        2 * np.pi * (seconds / 86_400 - 0.5 + longitude / 360) + early,
        np.radians(latitude),
    )
    height = np.sin(north) * np.sin(declination) + np.cos(north) * np.cos(declination) * np.cos(
        hour
    )
    return (1361 * nearness * height.clip(min=0)).mean(axis=1)


def sunny_station(days, latitude, longitude, start="2023-03-01", step="1h", seed=0):
    """In UTC, with clouds that last for hours, and a temperature and a soil that follow the sun."""
    rng = np.random.default_rng(seed)
    stamps = pd.date_range(start, periods=pd.Timedelta(days=days) // pd.Timedelta(step), freq=step)
    top = above_air(stamps, latitude, longitude, step)
    clouds = pd.Series(rng.normal(size=len(stamps))).ewm(span=12).mean().to_numpy()
    light = pd.Series(top * (0.5 + 0.28 * np.tanh(4 * clouds)))
    columns = {
        "air_temp": 8 + light.ewm(span=5).mean() / 50 + rng.normal(0, 0.3, len(stamps)),
        "shortwave": light,
        "soil_temp_10cm": 6 + light.ewm(span=30).mean() / 30,
        "soil_moisture_10cm": 0.25 - 0.1 * np.tanh(pd.Series(clouds).ewm(span=200).mean()),
    }
    frame = pd.DataFrame(columns).round(3)
    return frame.set_axis(stamps.tz_localize("UTC").rename("timestamp"))
