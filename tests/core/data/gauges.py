"""What gauges of each kind would show of a true series of rain, in mm."""

import numpy as np
import pandas as pd

KINDS = ("lifetime", "daily", "monthly", "storm", "wrapping", "weighing")
MISHAPS = ("none", "glitches", "reads zero", "gaps")


def showers(seed, step, days=30):
    """Showers of up to five hours that start at any time, in tips of 0.2 mm, and a dry start."""
    generator, per_hour = np.random.default_rng(seed), pd.Timedelta("1h") // pd.Timedelta(step)
    rain = np.zeros(24 * days * per_hour)
    for start in generator.integers(per_hour, len(rain) - 24 * per_hour, days // 2):
        shower = rain[start : start + generator.integers(1, 5 * per_hour + 1)]
        shower += 0.2 * generator.poisson(generator.exponential(12) / per_hour, len(shower))
    return pd.Series(rain, pd.date_range("2024-01-15", periods=len(rain), freq=step)).round(1)


def shown(rain, kind, generator):
    """The level that the gauge shows at each time."""
    if kind == "lifetime":
        return rain.cumsum() + generator.choice([0, 12.4, 850, 2400])
    if kind == "daily":
        start = pd.Timedelta(hours=int(generator.choice([0, 0, 7, 9])), seconds=generator.choice(2))
        return rain.groupby((rain.index - start).date).cumsum()
    if kind == "monthly":
        return rain.groupby(rain.index.to_period("M")).cumsum()
    if kind == "storm":  # It is reset after a day without rain.
        return rain.groupby((rain.rolling("24h").sum() < 1e-6).cumsum()).cumsum()
    if kind == "wrapping":
        full = generator.choice([100, 204.8, 655.36, 1000])
        return (full - generator.uniform(0, 40) + rain.cumsum()).round(2) % full
    return _weighed(rain, generator)


def _weighed(rain, generator):
    """With noise, evaporation, a swing with the day's warmth, and perhaps one emptying."""
    days = ((rain.index - rain.index[0]) / pd.Timedelta("1D")).to_numpy()
    level = generator.uniform(150, 500) + rain.cumsum() - generator.choice([0, 0.1, 0.5]) * days
    level += generator.choice([0, 0.05]) * np.sin(2 * np.pi * days)
    level += generator.normal(0, generator.choice([0.01, 0.02, 0.04]), len(rain))
    if generator.random() < 0.5:
        emptied = generator.choice(np.flatnonzero(rain.to_numpy()[1:] == 0)) + 1
        level.iloc[emptied:] -= level.iloc[emptied] - generator.uniform(40, 80)
    return level


def with_mishap(level, mishap, generator):
    """Where the level rests or rises. What a gauge hides across a reset, nothing can recover."""
    level, per_hour = level.copy(), pd.Timedelta("1h") / (level.index[1] - level.index[0])
    sound = level.to_numpy().copy()
    for start in np.linspace(0, len(level), 5)[1:-1].astype(int):
        first = start + generator.integers(len(level) // 10)
        length = 1 if mishap == "glitches" else int(generator.uniform(1, 5) * max(per_hour, 1))
        around = sound[first - 1 : first + length + 1]
        days = level.index[first - 1 : first + length + 1]
        if around.min() <= 0 or np.diff(around).min() < -0.5 or days[0].date() < days[-1].date():
            continue
        if mishap == "glitches":
            level.iloc[first] = max(0, sound[first] + generator.choice([-13.2, 25.6, 409.6]))
        elif mishap != "none":
            level.iloc[first : first + length] = 0 if mishap == "reads zero" else np.nan
    return level
