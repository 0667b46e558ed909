"""What models cost as deployed: one whole run of `fill --bundle`, from its start to its exit."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import pandas as pd

from gapfarm import criteria
from gapfarm.durations import DAY_S, HOUR_S
from gapfarm.states import ENDED, JobState
from gapfarm.wording import command, in_sweep_file
from gapfarm_mcdm.offsets import Board
from gapfarm_mcdm.results.costs import on_median_board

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
