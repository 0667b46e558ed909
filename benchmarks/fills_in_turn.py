"""Fills in gaps that hide each row once: rain's total, wind's energy, and a reanalysis's help.

python -m benchmarks.fills_in_turn rain|wind|reference
"""

import sys
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import gapfarm
from benchmarks.fills import FOLDS, HELD_BACK, PATHS, Trial, network_of, truth_of
from gapfarm.data.series import Series
from gapfarm.durations import DAY_S
from gapfarm.models import catalogue, plausible
from gapfarm.models.interface import Encoder, Setup
from gapfarm.models.plausible.rain import Rain


def reference():
    """Temperature RMSE in outages of 2 to 7 days that hide each day of Plaffeien once."""
    truth, path = truth_of("plaffeien"), PATHS["plaffeien"].with_name("era5.csv")
    hourly = pd.read_csv(path, index_col=0, parse_dates=True).t2m - 273.15
    era5, errors = hourly.reindex(truth.index).interpolate(), []
    for fold in range(FOLDS):
        hours = Trial("plaffeien", with_neighbours=False, whole_row=True, fold=fold).gap_hours
        hidden = hours.air_temp >= 48
        visible = truth.mask(hidden, axis=0)
        bias = (visible.air_temp - era5).groupby(truth.index.hour).transform("mean")
        filled = gapfarm.fill(visible, reference=path, variables=["air_temp"]).air_temp.to_numpy()
        fills = pd.DataFrame({"ERA5 less its bias by hour": era5 + bias, "StationFill": filled})
        errors.append(fills.sub(truth.air_temp, axis=0)[hidden])
    print(np.sqrt((pd.concat(errors) ** 2).mean()).round(3).to_string())


def rain():
    """Whole rows are hidden so that each is hidden once, which a total of rain needs.

    No model is run: its closest values would only move rain within a third of a month.
    """
    rows = []
    for station, helped, hours in product(PATHS, (False, True), ((1, 8), (48, 168))):
        truth, others = truth_of(station), network_of(station) if helped else []
        if "rain" not in truth or (helped and not others):
            continue
        lent = [truth_of(name).reindex(truth.index) for name in others]
        both = pd.DataFrame({"fill": _rain_hidden_in_turn(truth, lent, hours), "truth": truth.rain})
        days = both.dropna().resample("D", closed="right").sum()
        sums = {"total": days.sum(), "wet days": (days >= 1).sum(), "20 mm": (days >= 20).sum()}
        about = {"hours": hours, "neighbours": helped, "held back": station.startswith(HELD_BACK)}
        rows += [{**about, "station": station, "of": of, **each} for of, each in sums.items()]
    _print_ratios(rows, "hours", "neighbours")


def _rain_hidden_in_turn(truth, lent, hours):
    whole, around = _series(truth), _series(pd.concat(lent, axis=1)) if lent else None
    lengths = np.random.default_rng(0).integers(*hours, size=len(truth), endpoint=True)
    ends = np.cumsum(lengths * 3600 // whole.step_s)
    turn, filled = np.searchsorted(ends, np.arange(len(truth)), "right") % FOLDS, truth.rain.copy()
    for fold in range(FOLDS):
        visible = replace(whole, values=np.where(turn[:, None] == fold, np.nan, whole.values))
        column = visible.values[:, visible.variables.index("rain")].copy()
        missing = np.isnan(column)
        column[missing] = Rain(column.copy(), np.zeros(len(column)), visible, around).course()
        filled[turn == fold] = column[turn == fold]
    return filled


def wind():
    """Wind speed alone, in outages that hide each day once: its energy rests on a few storms."""
    rows = []
    for station, fold in product(PATHS, range(FOLDS)):
        whole = _series(truth_of(station)).select(["wind_speed"])
        hours = Trial(station, with_neighbours=False, whole_row=True, fold=fold).gap_hours
        hidden = hours[["wind_speed"]].to_numpy() >= 48
        visible = replace(whole, values=np.where(hidden, np.nan, whole.values))
        encoder = Encoder.of(visible)
        model = catalogue.entry("StationFill").build({}, Setup(42, DAY_S, DAY_S // 4))
        model.fit(encoder.inputs(visible))
        closest = model.impute(encoder.inputs(visible)).mapped(encoder.values.to_units)
        cells = hidden & np.isfinite(whole.values)
        truth, fill = whole.values[cells], plausible.course(closest, visible).values[cells]
        pairs = {
            "mean": (fill, truth),
            "mean cube": (fill**3, truth**3),
            "MAE over closest": (abs(fill - truth), abs(closest.values[cells] - truth)),
        }
        about = {"station": station, "held back": station.startswith(HELD_BACK)}
        rows += [
            {**about, "of": of, "fill": a.sum(), "truth": b.sum()} for of, (a, b) in pairs.items()
        ]
    _print_ratios(rows)


def _print_ratios(rows, *by):
    for last in ("held back", "station"):
        sums = pd.DataFrame(rows).groupby([*by, last, "of"])[["fill", "truth"]].sum()
        print((sums.fill / sums.truth).unstack().round(2).to_string())


def _series(frame):
    frame = frame.drop(columns="wind_dir")
    start, step = frame.index[0], frame.index[1] - frame.index[0]
    units = (None,) * frame.shape[1]
    return Series(start.to_pydatetime(), step.seconds, tuple(frame), units, frame.to_numpy())


if __name__ == "__main__":
    with threadpool_limits(1):
        {"reference": reference, "rain": rain, "wind": wind}[sys.argv[1]](*sys.argv[2:])
