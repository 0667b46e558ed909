"""ERA5 and ERA5-Land, from ECMWF's names, units and accumulations to the standard variables."""

import numpy as np
import pandas as pd

from gapfarm.durations import DAY_S, HOUR_S

ACCUMULATED = frozenset(
    "tp cp lsp sf ro sro ssro smlt e pev ssrd ssr ssrdc fdir strd str tisr slhf sshf".split()  # noqa: SIM905
)
_STANDARD = {
    "t2m": "air_temp",
    "mx2t": "air_temp_max",
    "mn2t": "air_temp_min",
    "d2m": "dew_point",
    "fg10": "wind_gust",
    "i10fg": "wind_gust",
    "tp": "rain",
    "sp": "pressure",
    "msl": "pressure",
}
"""Of two names for one variable, the first is preferred."""

NAMES = frozenset({*_STANDARD, "u10", "v10", "u100", "v100", "ssrd", "strd", "tcc", "skt"})
"""A table with such columns is ECMWF's."""


def covers_step(name: str) -> bool:
    """Whether a column is a total or a mean rate of the time before its stamp."""
    return name in ACCUMULATED or name.startswith("avg_")


def standard_columns(table: pd.DataFrame, step_s: int) -> pd.DataFrame:
    """`table` has a row every step, and its index is in seconds of UTC."""
    table = table.assign(
        **{name: _amounts(table[name], step_s) for name in ACCUMULATED.intersection(table)}
    )
    for name, variable in _STANDARD.items():
        if name in table and variable not in table:
            table[variable] = _in_standard_unit(variable, table.pop(name))
    if {"u10", "v10"} <= set(table):
        # u and v point where the wind goes, and a direction is where it comes from.
        table["wind_sin"], table["wind_cos"] = -table.pop("u10"), -table.pop("v10")
        table["wind_speed"] = np.hypot(table["wind_sin"], table["wind_cos"])
    if {"u100", "v100"} <= set(table):
        table["wind_speed_100m"] = np.hypot(table["u100"], table["v100"])
    return table


def _in_standard_unit(variable: str, values: pd.Series) -> pd.Series:
    """Many users have converted a column and kept its name, which its size shows."""
    if variable == "rain":  # Packing leaves a dry hour a hair from zero, on either side.
        return (values if values.max() > 1 else values * 1000).round(3).clip(lower=0)
    if variable == "pressure":
        return values / 100 if values.median() > 2000 else values
    if variable == "wind_gust":
        return values
    return values - 273.15 if values.median() > 150 else values


def _amounts(values: pd.Series, step_s: int) -> pd.Series:
    """What each step gathered.

    ERA5 gives the hour before the stamp. ERA5-Land gives all since 00:00, up to the next 00:00.
    """
    if step_s >= DAY_S:
        return values
    opens_day = (values.index - 1) % DAY_S < step_s
    # Within a day, an hour's amount falls as much as it grows, and a running total hardly falls.
    growth = values.abs().diff()[~opens_day]
    if -growth.clip(upper=0).sum() < 0.5 * growth.clip(lower=0).sum():
        return values.diff().where(~opens_day, values)
    return values * (step_s / HOUR_S)
