"""The indices of `summarise` against the truth, where outages are hidden in real records.

    python -m benchmarks.indices [STATION ...] [--daily FILE ...] [--model NAME]

An outage hides whole rows: for 2 to 7 days at a time, or for a season of three months. The truth is
worked out here, with pandas, for the months that are complete. The ratio is the estimate over the
truth on the days that an outage touches. Coverage is over the months that have such a day, without
those that are in no doubt, such as a July that has no frost in any draw and had none.

`--daily` takes tidy daily records of any length, with `air_temp_min`, `air_temp_max` and `rain`.
"""

import argparse
import json
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import refet
from threadpoolctl import threadpool_limits

import gapfarm
from benchmarks.fills import DATA, PATHS, network_of

HELD_BACK = (
    "guana",
    "mauna",
    "ndbc_41009",
    "aguas",
    "brazlandia",
    "paranoa",
    "ewr",
    "lga",
    "socorro",
)
"""The stations, by the start of their names, on which no choice of method was tried."""
SITES = {
    "apalachicola_fl_15min": (29.79, -84.88, 2),
    "proviantdepot_at_60min": (46.828, 10.827, 2659),
    "socorro_nm_60min": (34.36, -106.89, 1480),
    "tucson_az_60min": (32.24, -111.17, 830),
} | {
    each["station"]: (each["lat"], each["lon"], each["elevation_m"])
    for path in DATA.glob("networks/*/stations.json")
    for each in json.loads(path.read_text())
}
VARIABLES = ["air_temp", "air_temp_min", "air_temp_max", "rel_humidity", "wind_speed", "rain"]
VARIABLES += ["shortwave"]
FOLDS = 5


@cache
def truth_of(station):
    """Its own gaps of a few hours are closed, or hardly a month would be complete."""
    frame = pd.read_csv(PATHS[station], index_col=0, parse_dates=True)
    frame = gapfarm.read(frame.filter(VARIABLES)).filter(VARIABLES)
    frame = frame.asfreq(step := frame.index.diff().min())
    for name, column in frame.items():
        length = column.isna().groupby(column.notna().cumsum()).transform("sum") * step
        closed = column.fillna(0) if name == "rain" else column.interpolate()
        frame[name] = closed.where(column.notna() | (length <= pd.Timedelta("6h")))
    return frame


def by_day(frame, name, how):
    """Rain and a logger's extremes are of the step before their stamp."""
    step = frame.index[1] - frame.index[0]
    closes = step < pd.Timedelta("1D") and name in ("rain", "air_temp_min", "air_temp_max")
    days = frame[name].groupby((frame.index - int(closes) * step / 2).floor("D"))
    return days.agg(how).where(days.count() * step == pd.Timedelta("1D"))


def true_days(frame, site):
    """Each index on each day."""
    low, high = (
        by_day(frame, f"air_temp_{how}" if f"air_temp_{how}" in frame else "air_temp", how)
        for how in ("min", "max")
    )
    days = {
        "frost_days": (low < 0).where(low.notna()),
        "hot_days": (high >= 30).where(high.notna()),
        "degree_days": ((low + high) / 2 - 10).clip(lower=0),
    }
    if "air_temp" in frame:
        chills = frame.air_temp.between(0, 7.2).where(frame.air_temp.notna()).astype(float)
        days["chill_hours"] = 24 * by_day(chills.to_frame(), "air_temp", "mean")
    if "rain" in frame:
        rain = by_day(frame, "rain", "sum").round(6)
        days["wet_days"] = (rain >= 1).where(rain.notna())
    if site:
        days["et0"] = true_et0(frame, low, high, site)
    return pd.DataFrame(days).astype(float)


def true_et0(frame, low, high, site):
    def daily(name, how):
        return by_day(frame, name, how).reindex(low.index)

    night, noon = (0.6108 * np.exp(17.27 * each / (each + 237.3)) for each in (low, high))
    vapour = (night * daily("rel_humidity", "max") + noon * daily("rel_humidity", "min")) / 200
    given = {"tmin": low, "tmax": high, "ea": vapour, "zw": 2, "doy": low.index.day_of_year.values}
    given |= {"uz": daily("wind_speed", "mean") if "wind_speed" in frame else 2}
    given |= {"lat": site[0], "elev": site[2]}
    if "shortwave" in frame:
        sunshine = daily("shortwave", "mean") * 0.0864
    else:
        sky = refet.Daily(rs=0 * low, **given)
        sunshine = np.minimum(0.16 * np.sqrt(high - low) * sky.ra, sky.rso)
    return pd.Series(refet.Daily(rs=sunshine, **given).eto(), low.index).clip(lower=0)


@dataclass(frozen=True)
class Trial:
    station: str
    with_neighbours: bool
    outage: str
    fold: int

    @property
    def hidden(self):
        stamps = truth_of(self.station).index
        if self.outage == "season":
            # Every fifth, so that the seasons take turns. December opens a winter.
            seasons = (12 * stamps.year + stamps.month) // 3
            return np.asarray((seasons - seasons[0]) % FOLDS == self.fold)
        rng = np.random.default_rng(zlib.crc32(self.station.encode()))
        hours = (stamps - stamps[0]) / pd.Timedelta("1h")
        ends = np.cumsum(rng.integers(48, 7 * 24 + 1, int(hours[-1] / 48) + 1))
        return np.searchsorted(ends, hours) % FOLDS == self.fold

    def summary(self, indices, model):
        around = network_of(self.station) if self.with_neighbours else []
        visible = truth_of(self.station).copy()
        visible[self.hidden] = np.nan
        options = {"neighbours": list(map(truth_of, around)), "skip_checks": "all"}
        if site := SITES.get(self.station):
            options |= {"site": site, "time_zone": "UTC-05:00" if "_fl" in self.station else "UTC"}
        return gapfarm.summarise(visible, model, by="month", index=indices, **options)


def measure(trial, model):
    """A row for each index and each month that an outage touches."""
    truth = truth_of(trial.station)
    days = true_days(truth, SITES.get(trial.station))
    seen = true_days(
        truth.mask(np.outer(trial.hidden, truth.notna().any())), SITES.get(trial.station)
    )
    summary = trial.summary(list(days), model).set_index("period")
    months, tables = days.index.strftime("%Y-%m"), []
    for name in days:
        true, known = days[name].groupby(months), seen[name].groupby(months)
        table = {
            "truth": true.sum().where(true.count() == true.size()),
            "estimate": summary[name],
            "lower": summary[f"{name}_lower"],
            "upper": summary[f"{name}_upper"],
        }
        table = pd.DataFrame(table).sub(known.sum(), axis=0).dropna()
        touched = (known.count() < known.size())[table.index]
        tables.append(table[touched].assign(index=name, **vars(trial)))
    return pd.concat(tables)


def trials(stations):
    for station in stations:
        stamps = truth_of(station).index
        has_seasons = stamps[-1] - stamps[0] > pd.Timedelta(days=360)
        for helped in (False, True)[: 1 + bool(network_of(station))]:
            yield from (Trial(station, helped, "days", fold) for fold in (1, 3))
            yield from (Trial(station, helped, "season", f) for f in range(FOLDS * has_seasons))


def report(results, *by):
    slack = 1e-4 * (1 + results.truth)
    is_held = results.truth.between(results.lower - slack, results.upper + slack)
    in_doubt = (results.upper - results.lower > slack) | ~is_held
    results = results.assign(
        held=is_held & in_doubt,
        months=in_doubt,
        stations=np.where(results.station.str.startswith(HELD_BACK), "held back", "tried"),
        sources=np.where(results.with_neighbours, "neighbours", "alone"),
    )
    sums = results.groupby([*by, "index"])[["truth", "estimate", "held", "months"]].sum()
    sums = sums.assign(ratio=sums.estimate / sums.truth, coverage=sums.held / sums.months)
    print(sums[["truth", "ratio", "months", "coverage"]].round(2).to_string(), "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stations", nargs="*")
    parser.add_argument("--daily", nargs="+", type=Path, default=[])
    parser.add_argument("--model", default="StationFill")
    arguments = parser.parse_args()
    PATHS.update({path.stem: path for path in sorted(DATA.glob("radiation/*.csv"))})
    stations = [*arguments.stations, *(path.stem for path in arguments.daily)] or list(PATHS)
    PATHS.update({path.stem: path for path in arguments.daily})
    with threadpool_limits(1):
        results = pd.concat(measure(trial, arguments.model) for trial in trials(stations))
    for by in (["outage", "sources"], ["stations"], []):
        report(results, *by)


if __name__ == "__main__":
    main()
