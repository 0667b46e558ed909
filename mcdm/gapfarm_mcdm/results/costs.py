"""The costs that are ranked: those of benchmark jobs, and those of a model as deployed.

Each step takes rows of successful jobs, and returns a copy. A cost as deployed is that of one whole
run of `fill --bundle`, from its start to its exit.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from gapfarm import criteria
from gapfarm.criteria import CRITERIA
from gapfarm.durations import DAY_S, HOUR_S
from gapfarm.states import ENDED, JobState
from gapfarm.wording import command, in_sweep_file
from gapfarm_mcdm.board_offsets import Board, board_offsets, power_readings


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


_CONFIGURATION = ["hardware", "model", "tuned"]


@dataclass(frozen=True)
class DeployedCosts:
    """The columns of `deployed_results`, as the median board would have measured them."""

    startup_s: float
    impute_s: float
    time_s: float
    startup_energy_j: float | None
    impute_energy_j: float | None
    energy_j: float | None
    startup_ram_mb: float
    ram_mb: float
    daily_wh: float | None
    """Of a day's fills."""
    daily_with_idle_wh: float | None
    """Of a board that also stays on between them."""
    station: str
    series_rows: int
    disturbed: str | None


def why_unknown(benchmarks: pd.DataFrame, deployed: pd.DataFrame, *, asked: bool) -> str | None:
    """What keeps these results from being ranked as deployed, and the way out.

    Until every model has been measured, those that were measured first would win.
    """
    if not asked:
        advice = in_sweep_file(
            "put `deployed = true` in the sweep file and run it again",
            page="launch it again with “Measure as deployed too”",
        )
        lack = "the sweep did not measure its models as deployed"
        return f"{lack}; {advice}, which keeps its results"
    wanted = benchmarks.loc[benchmarks.state == JobState.DONE.value, _CONFIGURATION]
    found = wanted.drop_duplicates().merge(deployed, how="left", on=_CONFIGURATION)
    if not found.state.isin(ENDED).all():
        return f"not every model has been measured as deployed yet; see {command('status')}"
    if len(found) and not (found.state == JobState.DONE.value).any():
        return (
            f"no model could be measured as deployed ({found.error.iloc[0]}); "
            f"{command('retry')} tries again"
        )
    return None


def levelled(deployed: pd.DataFrame, boards: Sequence[Board]) -> pd.DataFrame:
    """The successful rows, without their boards' offsets. Start-up is levelled as a fit is."""
    done = deployed[deployed.state == JobState.DONE.value]
    as_fits = done.rename(columns=lambda name: name.replace("startup_", "fit_"))
    rows = on_median_board(as_fits.assign(fit_worker=done.worker), boards)
    return rows.rename(columns=lambda name: name.replace("fit_", "startup_"))


def with_deployed_costs(rows: pd.DataFrame, deployed: pd.DataFrame) -> pd.DataFrame:
    """Benchmark rows with these costs in place of their own. A model that has none is left out."""
    names = [name for name in criteria.costs() if name in deployed]
    return rows.drop(columns=names).merge(deployed[[*_CONFIGURATION, *names]], on=_CONFIGURATION)


def of_models(rows: pd.DataFrame, deployed: pd.DataFrame) -> pd.DataFrame:
    """Those for the configurations that these benchmark rows ran with."""
    return deployed.merge(rows[_CONFIGURATION].drop_duplicates(), on=_CONFIGURATION)


def costs_by_model(deployed: pd.DataFrame, every_s: float) -> dict[str, DeployedCosts]:
    """With a fill every `every_s`, or else one after another if a fill takes longer."""
    fills = DAY_S / deployed.time_s.clip(lower=every_s)
    idle_wh = deployed.idle_power_w * (DAY_S - fills * deployed.time_s) / HOUR_S
    daily_wh = fills * deployed.energy_j / HOUR_S
    table = deployed.assign(daily_wh=daily_wh, daily_with_idle_wh=daily_wh + idle_wh)
    table = table.set_index("model")[[field.name for field in fields(DeployedCosts)]]
    known = table.astype(object).where(table.notna(), None)
    return {model: DeployedCosts(**row) for model, row in known.to_dict("index").items()}
