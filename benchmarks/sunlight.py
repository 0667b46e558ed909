"""Fills of shortwave and soil in outages of weeks and of seasons, at the stations with radiation.

python -m benchmarks.sunlight [STATION ...] [--no-site] [--soil] [--model NAME]

Four trials each hide every eighth week of a two-year record, and four hide one season each. Either
the sensor is down, or the whole logger. A ratio is the fills' total over the truth's. It fails if a
pooled ratio is off by more than a tenth, or if a fill, a bound or a draw is lit by night. The
column `MDS` has the MAE of the flux towers' method on the same cells.
"""

import argparse
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import mds
from gapfarm.data.loading import Loader, Station
from gapfarm.data.record import Flag
from gapfarm.filling import imputing
from gapfarm.filling.filled import FilledRecord, FillRules
from gapfarm.filling.inputs import FillInput
from gapfarm.filling.pick import DEFAULT_MODEL, Pick
from tests.sunlight import above_air

DATA = Path(__file__).parent / "data" / "radiation"
SITES = {
    "tucson_az": (32.24, -111.17),
    "socorro_nm": (34.36, -106.89),
    "proviantdepot_at": (46.828, 10.827),
}
WEATHER = ("air_temp", "rel_humidity", "wind_speed", "rain", "shortwave")
SOIL = ("soil_temp_10cm", "soil_moisture_10cm")
OUTAGES = {
    "weeks": [[(day, 7) for day in range(first, 720, 56)] for first in (7, 21, 35, 49)],
    "seasons": [[(first, 91)] for first in (91, 273, 364, 546)],
}
"""For each trial, the first day and the length of each outage."""


def trial(record, outages, down, scored, model):
    """A row for each outage that has most of its truth, and each scored variable."""
    days = (record.times - record.times[0]) // 86_400
    periods = [(first <= days) & (days < first + length) for first, length in outages]
    hidden = np.any(periods, axis=0)
    columns = {
        name: column.flagged(hidden, Flag.MISSING) if down == "logger" or name in scored else column
        for name, column in record.columns.items()
    }
    variables = [name for name in dict.fromkeys([*WEATHER, *scored]) if name in columns]
    given = FillInput.of(replace(record, columns=columns), Pick(model=model).settled(), variables)
    filled = FilledRecord(given, imputing.fit_and_impute(given), FillRules())
    draws = [filled.placement.columns(each) for each in filled.draws()]
    visible = {name: np.where(each.observed, each.values, np.nan) for name, each in columns.items()}
    for name, period in product(scored, periods):
        truth = record.columns[name].values
        rows = period & np.isfinite(truth)
        if rows.sum() > period.sum() / 2:
            drawn = np.array([each[name].values[rows] for each in draws])
            rival = mds.fills(visible, name, np.flatnonzero(rows))
            yield name, rows, truth[rows], filled.columns[name].band[rows], drawn, rival


def scores(truth, band, drawn, rival, top):
    least, most = np.quantile(drawn.sum(axis=1), [0.05, 0.95], method="weibull")
    held = (band[:, 1] <= truth) & (truth <= band[:, 2])
    brightest = np.nanmax([*band.T, *drawn], axis=0)
    return {
        "fills": band[:, 0].sum(),
        "truth": truth.sum(),
        "ratio": band[:, 0].sum() / truth.sum(),
        "MAE": np.abs(band[:, 0] - truth).mean(),
        "MDS": np.abs(rival - truth).mean(),
        "cells held": held[top > 0].mean(),
        "totals held": least <= truth.sum() <= most,
        "by night": brightest[top == 0].max(initial=0),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stations", nargs="*", default=list(SITES))
    parser.add_argument("--no-site", action="store_true")
    parser.add_argument("--soil", action="store_true")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    asked = parser.parse_args()
    scored, rows = SOIL if asked.soil else ("shortwave",), []
    for station in asked.stations:
        site = None if asked.no_site else SITES[station]
        [record] = Loader.of(Station(DATA / f"{station}_60min.csv"), site=site).load().values()
        if not set(scored) <= record.columns.keys():
            continue
        top = np.ones(len(record)) if asked.soil else above_air(record.stamps, *SITES[station])
        for (kind, trials), down in product(OUTAGES.items(), ("sensor", "logger")):
            for outages in trials:
                for name, cells, *found in trial(record, outages, down, scored, asked.model):
                    case = {"variable": name, "station": station, "outages": kind, "down": down}
                    rows.append(case | scores(*found, top[cells]))
    groups = pd.DataFrame(rows).groupby(["variable", "outages", "down", "station"], sort=False)
    table = groups[["MAE", "MDS", "cells held", "totals held"]].mean()
    if not asked.soil:
        table["pooled ratio"] = groups.fills.sum() / groups.truth.sum()
        table["least"], table["most"] = groups.ratio.min(), groups.ratio.max()
        table["within 10%"] = groups.ratio.agg(lambda ratios: (abs(ratios - 1) <= 0.1).mean())
        table["by night"] = groups["by night"].max()
    print(table.sort_index().round(3).to_string())
    if not asked.soil and (abs(table["pooled ratio"] - 1) > 0.1).any():
        sys.exit("a total is off by more than a tenth")
    # Without a site, the record's own dawn may come some minutes before the sun's.
    if not asked.soil and table["by night"].max() > (10 if asked.no_site else 0.5):
        sys.exit("a fill is lit by night")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
