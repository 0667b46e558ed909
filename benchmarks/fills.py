"""Totals, distributions and intervals of fills, on the stations under benchmarks/data.

python -m benchmarks.fills [STATION ...] [--folds N] [--model NAME]

Each record's first year is cut into stretches of 2 to 7 days, and a fold hides every fifth, so that
five folds hide each day once. Gaps of 1 to 8 hours lie between them. Either whole rows are hidden,
or, in the first 90 days, each sensor has gaps of its own. Ratios are fill over truth, pooled over
the hidden cells.
"""

import argparse
import zlib
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from gapfarm.data.read_options import ReadOptions
from gapfarm.data.reading import read_frame
from gapfarm.filling import imputing
from gapfarm.filling.inputs import FillInput
from gapfarm.filling.pick import Pick
from gapfarm.filling.placement import Placement
from gapfarm.models import plausible

DATA = Path(__file__).parent / "data"
PATHS = {
    path.stem: path
    for pattern in ("stations/*.csv", "reanalysis/plaffeien.csv", "networks/*/*.csv")
    for path in sorted(DATA.glob(pattern))
}
HELD_BACK = ("guana", "mauna_loa", "ndbc_41009", "aguas", "brazlandia", "paranoa", "ewr", "lga")
"""The stations, by the start of their names, on which no choice of method was tried."""
FOLDS = 5
SENSOR_SPAN = pd.Timedelta(days=90)
ANEMOMETER = ["wind_speed", "wind_dir", "wind_gust"]


@cache
def truth_of(station):
    frame = pd.read_csv(PATHS[station], index_col=0, parse_dates=True)
    frame = frame[frame.index < frame.index[0] + pd.Timedelta(days=366)]
    record = read_frame(frame, ReadOptions())
    columns = {name: column.values for name, column in record.columns.items()}
    return pd.DataFrame(columns, index=pd.DatetimeIndex(record.file_stamps))


def network_of(station):
    folder = PATHS[station].parent
    others = [name for name, path in PATHS.items() if path.parent == folder and name != station]
    return others if folder.parent.name == "networks" else []


@dataclass(frozen=True)
class Trial:
    station: str
    with_neighbours: bool
    whole_row: bool
    fold: int

    @property
    def truth(self):
        whole = truth_of(self.station)
        return whole if self.whole_row else whole[: whole.index[0] + SENSOR_SPAN]

    @property
    def gap_hours(self):
        """For each cell, the length of the gap that hides it, or 0."""
        truth = self.truth
        sensors = {
            name: "row" if self.whole_row else "wind" if name in ANEMOMETER else name
            for name in truth
        }
        lengths = {sensor: self._gaps(truth.index, sensor) for sensor in set(sensors.values())}
        return pd.DataFrame({name: lengths[sensors[name]] for name in truth}, index=truth.index)

    def _gaps(self, stamps, sensor):
        rng = np.random.default_rng(zlib.crc32(f"{self.station} {sensor}".encode()))
        hour = pd.Timedelta("1h") // (stamps[1] - stamps[0])
        hours, start, number = np.zeros(len(stamps)), 0, rng.integers(FOLDS)
        while start < len(stamps):
            length = rng.integers(48, 7 * 24 + 1)
            offsets = np.arange(10, length - 20, 23) + rng.integers(11)
            short = rng.integers(1, 9, len(offsets))
            if number % FOLDS == self.fold:
                hours[start : start + length * hour] = length
            elif (number + 2) % FOLDS == self.fold:
                for offset, size in zip(offsets, short, strict=True):
                    hours[start + offset * hour : start + (offset + size) * hour] = size
            start, number = start + length * hour, number + 1
        return hours

    def given(self):
        visible = self.truth.mask(self.gap_hours > 0)
        around = network_of(self.station) if self.with_neighbours else []
        neighbours = {name: read_frame(truth_of(name), ReadOptions()) for name in around}
        return FillInput.of(read_frame(visible, ReadOptions()), Pick(), neighbours=neighbours)


def closest_values(trial, given, model):
    return imputing.fit_and_impute(replace(given, pick=Pick(model=model).settled()))


def measure(trial, model):
    """Rows of (variable, gaps, measure, numerator, denominator), which add up over trials."""
    given, hours = trial.given(), trial.gap_hours
    truth, closest = trial.truth, closest_values(trial, given, model)
    course = plausible.course(closest, given.series, given.neighbours)
    likeliest, filled = map(Placement.of(given).columns, (closest, course))
    rows = []
    for name, gaps in product(filled, ("hours", "days")):
        hidden = hours[name].between(*((1, 8) if gaps == "hours" else (48, np.inf)))
        cells = (hidden & truth[name].notna()).to_numpy() & filled[name].filled
        bands = likeliest[name].band[cells], filled[name].band[cells]
        rows += [(name, gaps, *each) for each in _of_cells(name, truth[name][cells], *bands)]
    if trial.whole_row:
        rows += _of_temperature(truth.air_temp, hours.air_temp, likeliest["air_temp"].values)
        if trial.with_neighbours and model == "StationFill":
            rows += _of_regression(trial, given)
    rows += _of_draws(truth, hours, given, closest)
    table = pd.DataFrame(rows, columns=["variable", "gaps", "measure", "over", "under"])
    return table.assign(**vars(trial))


def _of_cells(name, truth, likeliest, filled):
    value, lower, upper = filled.T
    if name == "wind_dir":
        inside = ((truth - lower) % 360 <= (upper - lower) % 360) | (upper - lower == 360)
    else:
        inside = (lower - 1e-9 <= truth) & (truth <= upper + 1e-9)
    yield "coverage", inside.sum(), np.isfinite(lower).sum()
    if name in ("wind_speed", "wind_gust"):
        yield "mean", value.sum(), truth.sum()
        yield "mean cube", (value**3).sum(), (truth**3).sum()
        yield "spread", value.std() * len(value), truth.std() * len(value)
        yield "MAE over closest", (value - truth).abs().sum(), (likeliest[:, 0] - truth).abs().sum()
    if name == "rain":
        both = pd.DataFrame({"fill": value, "truth": truth})
        days = both.groupby((both.index - pd.Timedelta("1s")).date).sum()
        yield "total", *both.sum()
        yield "wet days", *(days >= 1).sum()
        yield "days of 20 mm", *(days >= 20).sum()
        yield "wet steps", *(both > 0).sum()


def _of_temperature(truth, hours, filled, measure="MAE"):
    errors = (truth - filled).abs()
    lengths = pd.cut(hours, [0, 1, 3, 8, np.inf], labels=["1 h", "2-3 h", "4-8 h", "days"])
    by_length = errors.groupby(lengths, observed=True)
    return [("air_temp", gaps, measure, each.sum(), each.count()) for gaps, each in by_length]


def _of_regression(trial, given):
    filled = Placement.of(given).columns(closest_values(trial, given, "NeighbourRegression"))
    truth, hours = trial.truth.air_temp, trial.gap_hours.air_temp
    return _of_temperature(truth, hours, filled["air_temp"].values, "regression's MAE")


def _of_draws(truth, hours, given, closest):
    """The daily range of temperature, and how often a month's 90% bounds hold its truth."""
    names = [name for name in ("air_temp", "wind_speed", "rain") if name in truth]
    columns = [given.series.variables.index(name) for name in names]
    draws = plausible.draws(closest, given.series, given.neighbours)
    drawn = np.stack([draw[:, columns] for draw in draws], axis=-1)
    rows, ends = [], truth.index - pd.Timedelta("1s")
    for place, name in enumerate(names):
        cells = ((hours[name] > 0) & truth[name].notna()).to_numpy()
        table = pd.DataFrame(drawn[cells, place]).assign(truth=truth[name][cells].to_numpy())
        months = table.groupby(ends[cells].to_period("M")).sum()
        real = months.pop("truth")
        lower, upper = np.quantile(months, [0.05, 0.95], axis=1, method="weibull")
        inside = (lower - 1e-6 <= real) & (real <= upper + 1e-6)
        rows.append((name, "months", "coverage", inside.sum(), len(inside)))
        if name == "rain":
            rows.append((name, "wet months", "coverage", inside[upper > 1].sum(), sum(upper > 1)))
        if name == "air_temp":
            days = table.groupby(ends[cells].date)
            ranges = (days.max() - days.min())[days.size() * given.series.step_s == 86_400]
            real = ranges.pop("truth")
            rows.append((name, "days", "daily range", ranges.mean(axis=1).sum(), real.sum()))
    return rows


def trials(stations, folds):
    for station, helped, whole_row in product(stations, (False, True), (True, False)):
        if network_of(station) or not helped:
            # One fold of single sensors has gaps in every variable, at different times.
            for fold in range(folds if whole_row else 1):
                yield Trial(station, helped, whole_row, fold)


def report(results, *by):
    results = results.assign(
        stations=np.where(results.station.str.startswith(HELD_BACK), "held back", "tried"),
        sources=np.where(results.with_neighbours, "neighbours", "alone"),
        missing=np.where(results.whole_row, "row", "sensor"),
    )
    sums = results.groupby(["measure", "variable", "gaps", *by])[["over", "under"]].sum()
    print((sums.over / sums.under).unstack(list(by)).sort_index(axis=1).round(2).to_string(), "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stations", nargs="*", default=list(PATHS))
    parser.add_argument("--folds", type=int, default=FOLDS)
    parser.add_argument("--model", default="StationFill")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        each = trials(arguments.stations, arguments.folds)
        results = pd.concat(measure(trial, arguments.model) for trial in each)
    report(results, "stations", "sources", "missing")
    report(results[results.whole_row & ~results.with_neighbours], "station")


if __name__ == "__main__":
    main()
