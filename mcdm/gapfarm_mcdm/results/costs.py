"""The costs that are ranked. Each step takes rows of successful jobs, and returns a copy."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from gapfarm import criteria
from gapfarm.criteria import CRITERIA
from gapfarm_mcdm.offsets import Board, board_offsets, power_readings


def on_median_board(rows: pd.DataFrame, boards: Sequence[Board]) -> pd.DataFrame:
    """As the median board would have measured them, so that where a job ran does not matter."""
    offsets = board_offsets(boards)
    if len(offsets) < 2:
        return rows
    rows = rows.copy()
    for phase, workers in (("fit", rows.fit_worker), ("impute", rows.worker)):
        power_w = rows[f"{phase}_power_w"]
        levelled_w = power_w - _power_offsets(power_w, workers, boards)
        slowness = workers.map({name: each.time_ratio or 1.0 for name, each in offsets.items()})
        slowness = slowness.astype(float).fillna(1.0)
        rows[f"{phase}_s"] /= slowness
        rows[f"{phase}_energy_j"] *= (levelled_w / power_w).fillna(1.0) / slowness
        rows[f"{phase}_net_energy_j"] /= slowness  # it is net of the board's own idle draw already
        rows[f"{phase}_power_w"] = levelled_w
    rows["time_s"] = rows.fit_s + rows.impute_s
    rows["power_w"] = (
        rows.fit_power_w * rows.fit_s + rows.impute_power_w * rows.impute_s
    ) / rows.time_s
    for total in ("energy_j", "net_energy_j"):
        rows[total] = rows[f"fit_{total}"] + rows[f"impute_{total}"]
    return rows


def _power_offsets(power_w: pd.Series, workers: pd.Series, boards: Sequence[Board]) -> pd.Series:
    """A board's offset is known at idle and under the reference job, and interpolated between."""
    offsets, loads = pd.Series(0.0, power_w.index), power_readings(boards)
    for worker, readings in power_w.groupby(workers):
        if known := sorted(load[worker] for load in loads if worker in load):
            own, typical = np.array(known).T
            offsets.loc[readings.index] = np.interp(readings, own, own - typical)
    return offsets


def with_clean_costs(rows: pd.DataFrame) -> pd.DataFrame:
    """A cost that was disturbed, or not measured, gives way to the same model's clean ones."""
    cleaned = {}
    for name in criteria.costs():
        clean = rows[name].where(rows.disturbed == "")
        # A disturbed job's own peak says more about its station than another station's does.
        found = _completed(clean, rows, across_stations=not CRITERIA[name].peak)
        cleaned[name] = _completed(found.fillna(rows[name]), rows, across_stations=True)
    return rows.assign(**cleaned)


def _completed(costs: pd.Series, rows: pd.DataFrame, *, across_stations: bool) -> pd.Series:
    """With each unknown cost taken from the nearest of the model's jobs that know it."""
    if costs.notna().all() or costs.isna().all():
        return costs
    by_station = costs.groupby([rows.model, rows.station])
    alike = costs.groupby([rows.model, rows.station, rows.scenario]).transform("mean")
    costs = costs.fillna(alike).fillna(by_station.transform("mean"))
    if not across_stations:
        return costs
    means = by_station.mean().unstack()
    for station in set(rows.station[costs.isna()]):
        # Records differ in length. The other models show how much dearer this station is.
        dearer = means.rdiv(means[station], axis=0).where(means > 0).median().fillna(1.0)
        borrowed = (means * dearer).mean(axis=1)
        costs = costs.fillna(rows.model[rows.station == station].map(borrowed))
    return costs


def with_fit_charged(rows: pd.DataFrame, models: Collection[str]) -> pd.DataFrame:
    """These models fit again on each new series, so imputing alone saves them nothing."""
    charged = rows[rows.model.isin(models)]
    wholes = {row.impute_only: row.name for row in CRITERIA.values() if row.impute_only}
    return rows.assign(
        **{
            part: charged[whole].reindex(rows.index).fillna(rows[part])
            for part, whole in wholes.items()
        }
    )
