"""A true record, made up from a seed, and what must be said of it whatever the route.

Nothing here imports gapfarm: this is where the laws get their expected values.
"""

import os
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from hypothesis import strategies as st

TIMES = int(os.environ.get("LAWS_TIMES", "1"))
"""`LAWS_TIMES=1000 pytest tests/laws` tries a thousand times as many cases."""

ZONES = {
    "UTC": "UTC",
    "UTC-07:00": "Etc/GMT+7",
    "UTC+05:30": "Asia/Kolkata",
    "Europe/Berlin": "Europe/Berlin",
    "America/New_York": "America/New_York",
    "Australia/Sydney": "Australia/Sydney",
}
"""As a user states each, and as pandas knows it."""
STARTS = ("2024-03-07", "2024-03-28", "2024-04-04", "2024-06-28", "2024-10-24", "2024-10-31")
"""All but one lie a few days before one of those zones changes its clocks."""
VARIABLES = ("air_temp", "rel_humidity", "wind_speed", "rain", "pressure")
VARIABLES += ("shortwave", "soil_moisture_10cm")
IMPOSSIBLE = {"air_temp": 88.8, "rel_humidity": 170.0, "wind_speed": 468.0, "pressure": 1.5}
DAY = pd.Timedelta(days=1)


@dataclass(frozen=True)
class Truth:
    seed: int = 0
    step: str = "1h"
    days: int = 6
    start: str = STARTS[0]
    zone: str | None = None
    variables: tuple[str, ...] = ("air_temp", "rain")
    averaged: bool = False
    """Each value is a logger's average, or total, of the step that ends at its stamp."""
    gappy: bool = True
    faulty: bool = False
    """The first variable has one impossible reading."""
    dry_days: int = 0
    """No rain falls in so many at the start."""

    @cached_property
    def weather(self):
        """Every row that was due, in standard units, indexed by the station's clock."""
        rng, rows = np.random.default_rng(self.seed), self.days * DAY // pd.Timedelta(self.step)
        zone = ZONES.get(self.zone)
        stamps = pd.date_range(self.start, periods=rows + 1, freq=self.step, tz=zone)[1:]
        hours = np.arange(1, rows + 1) * (pd.Timedelta(self.step) / pd.Timedelta("1h"))
        daily = np.sin(hours * np.pi / 12)
        noon = -np.cos(hours * np.pi / 12)
        front = np.sin(hours / rng.uniform(8, 40) + rng.uniform(0, 6))
        noise = rng.normal(size=(4, rows))
        wet = np.convolve(rng.random(rows) < 0.08, [1, 1], "same") > 0
        wet[2:7] = [False, True, True, True, False]
        wet[hours <= 24 * self.dry_days] = False
        columns = {
            "air_temp": rng.uniform(4, 22) + 4 * daily + 3 * front + 0.3 * noise[0],
            "rel_humidity": 62 - 12 * daily - 8 * front + noise[1],
            "wind_speed": 4 + 2 * front + 0.3 * noise[2],
            "rain": wet * 0.2 * rng.integers(1, 15, rows),
            "pressure": 1005 + 6 * front + 0.2 * noise[3],
            "shortwave": (500 + 200 * front) * (0.4 if self.is_daily else noon.clip(min=0)),
            "soil_moisture_10cm": 0.3 + 0.15 * front,
        }
        frame = pd.DataFrame(columns, stamps.rename("timestamp"))
        return frame[list(self.variables)].round(1)

    @cached_property
    def logged(self):
        """The rows that the logger wrote. The first eight and the last two are whole."""
        rng, frame = np.random.default_rng([self.seed, 1]), self.weather.copy()
        inner = np.arange(8, len(frame) - 5)
        absent = np.zeros(len(frame), dtype=bool)
        if self.gappy:
            for column in range(frame.shape[1]):
                first = rng.choice(inner)
                frame.iloc[first : first + rng.integers(1, 4), column] = np.nan
            first = rng.choice(inner)
            absent[first : first + rng.integers(1, 4)] = True
        if self.faulty and self.variables[0] in IMPOSSIBLE:
            frame.iloc[5, 0] = IMPOSSIBLE[self.variables[0]]
        # Which of the two passes a lone stamp in a repeated hour belongs to, nobody can tell.
        repeated = frame.index.tz_localize(None).duplicated(keep=False)
        return frame[~absent | repeated]

    @property
    def readings(self):
        """`logged`, with an empty row wherever one was due."""
        return self.logged.reindex(self.weather.index)

    @property
    def sound(self):
        """`readings`, less the impossible one."""
        return self.readings.where(self.readings == self.weather)

    @property
    def is_daily(self):
        return pd.Timedelta(self.step) == DAY

    def by_day(self, name, how="mean"):
        """The mean, or the total of rain, of each inner day whose readings are all there."""
        stamps, step = self.weather.index, pd.Timedelta(self.step)
        closes = self.averaged or (name == "rain" and not self.is_daily)
        days = (stamps - int(closes) * step / 2).strftime("%Y-%m-%d")
        groups = self.sound[name].groupby(days)
        found = groups.sum() if name == "rain" else groups.agg(how)
        return found[groups.count() == groups.size()].drop(days[[0, -1]], errors="ignore")

    def another(self):
        """A second station on the same clock."""
        return replace(self, seed=self.seed + 1)


CHANCE = st.randoms(use_true_random=True)
"""Seeded by Hypothesis, but even: its own few dozen cases would be near copies of each other."""


@st.composite
def truths(draw, **fixed):
    chance = draw(CHANCE)
    step = fixed.get("step") or chance.choice(["1h", "30min", "3h", "24h"])
    # A logger that writes every few hours keeps to its clock's hours, which a range would not.
    zones = [None, *ZONES] if step in ("1h", "30min") else [None, *list(ZONES)[:3]]
    variables = {"air_temp", "rain", *chance.choices(VARIABLES, k=3)}
    drawn = {
        "seed": chance.getrandbits(32),
        "step": step,
        "days": 40 if step == "24h" else 6,
        "start": chance.choice(STARTS),
        "zone": chance.choice(zones),
        "variables": tuple(name for name in VARIABLES if name in variables),
        "averaged": chance.random() < 0.4,
        "faulty": chance.random() < 0.5,
    }
    return Truth(**drawn | fixed)


TO_STANDARD = {
    "degC": lambda x: x,
    "degF": lambda x: (x - 32) / 1.8,
    "K": lambda x: x - 273.15,
    "%": lambda x: x,
    "m/s": lambda x: x,
    "km/h": lambda x: x / 3.6,
    "mph": lambda x: x * 0.44704,
    "mm": lambda x: x,
    "in": lambda x: x * 25.4,
    "hPa": lambda x: x,
    "kPa": lambda x: x * 10,
    "W/m2": lambda x: x,
    "kJ/m2/h": lambda x: x / 3.6,
    "MJ/m2/d": lambda x: x / 0.0864,
    "m3/m3": lambda x: x,
    "vol%": lambda x: x / 100,
}


def readings_in(filled, variables):
    """What a filled table says that the logger read, in standard units, as the manual has it."""
    found = {}
    for name in variables:
        is_reading = filled[f"{name}_flag"].isin(["observed", "suspect"])
        values = filled[name].where(is_reading, filled.get(f"{name}_original", np.nan))
        unit = filled[f"{name}_unit"].iloc[0] if f"{name}_unit" in filled else "%"
        found[name] = TO_STANDARD[unit](values.astype(float)).to_numpy()
    return pd.DataFrame(found, instants(filled["timestamp"]))


def assert_true_total(filled, truth):
    """A counter knows all the rain since its first reading, that of its gaps too."""
    unit = filled["rain_unit"].iloc[0] if "rain_unit" in filled else "mm"
    total = TO_STANDARD[unit](filled.rain[1:].sum())
    np.testing.assert_allclose(total, truth.weather.rain[1:].sum(), atol=0.01)


def instants(stamps):
    """In UTC where they have a zone, and else as they are."""
    texts = pd.Series(stamps).astype(str)
    zoned = texts.str.contains(r"[+-]\d\d:\d\d$").all()
    return pd.DatetimeIndex(pd.to_datetime(texts, utc=zoned)).as_unit("s").rename(None)


def assert_same(found, expected, *, unknown=None):
    """The same instants and numbers. Cells that are `unknown` may hold anything."""
    assert instants(found.index).tolist() == instants(expected.index).tolist()
    for name in expected:
        values, wanted = found[name].to_numpy(float), expected[name].to_numpy(float)
        if unknown is not None and name in unknown:
            wanted = np.where(unknown[name], values, wanted)
        np.testing.assert_allclose(values, wanted, atol=2e-3, err_msg=name)
