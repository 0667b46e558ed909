"""The decision: everything that the terminal, the JSON document and the report show."""

from dataclasses import dataclass, field

import pandas as pd

from gapfarm.states import SweepState
from gapfarm_mcdm.breakdown import BoardEffect, Breakdown, TuningEffect
from gapfarm_mcdm.classic import ClassicRanking
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.price import Breach, PriceRanking
from gapfarm_mcdm.recommendation import Recommendation
from gapfarm_mcdm.results.costs import DeployedCosts
from gapfarm_mcdm.results.records import GapsFaced
from gapfarm_mcdm.results.selection import Completeness
from gapfarm_mcdm.robustness import Robustness


@dataclass(frozen=True, eq=False)
class HardwareRanking:
    """The outcome for one hardware class, or for a matrix file."""

    by_price: PriceRanking = field(default_factory=PriceRanking)
    recommendation: Recommendation | None = None
    classic: ClassicRanking | None = None
    """The paper's, on the means over all cases. None when no model has them all."""
    robustness: Robustness | None = None
    unmeasured: tuple[str, ...] = ()
    """Criteria that are left out for want of values."""

    # The rest is for sweeps only.
    hardware: str | None = None
    tuned: bool = False
    repeats: int = 0
    """The fewest of any station and scenario."""
    completeness: Completeness | None = None
    classic_by_station: dict[str, ClassicRanking] = field(default_factory=dict)
    breakdown: Breakdown = field(default_factory=Breakdown)
    units: dict[str, str | None] = field(default_factory=dict)
    """Of the variables that were scored."""
    gaps: tuple[GapsFaced, ...] = ()
    """For each station and scenario."""
    averaged: tuple[str, ...] = ()
    """The stations that were scored on means of several readings, where `fill` fills each one."""
    apart: bool = False
    """Whether `span` found no one stretch for all the stations."""
    fill_overhead_mb: float | None = None
    """The most that a fill takes beyond its model's RAM. A budget for RAM counts it."""
    by_default: tuple[str, ...] = ()
    """The stations' other standard variables, which a fill leaves to the default model."""
    charged_for_pypots: tuple[str, ...] = ()
    """Models whose RAM is mostly that of a library which `fill` does not load for them."""
    unscored: tuple[str, ...] = ()
    """Models with a result that predates the criteria of each variable."""
    refitted: tuple[str, ...] = ()
    """Models whose fit is charged even to impute only, since they fit each new series afresh."""
    deployed: dict[str, DeployedCosts] = field(default_factory=dict)
    """By model, for those that have been measured as deployed."""
    undeployed: dict[str, str] = field(default_factory=dict)
    """Where those costs are ranked: the models that have none, and why."""
    tuning: TuningEffect | None = None
    boards: BoardEffect | None = None
    dropped: dict[str, str] = field(default_factory=dict)
    """When and why a race dropped each model that it did."""
    unrun: tuple[str, ...] = ()
    """Those of them that never ran a job here."""
    unexamined: tuple[str, ...] = ()
    """Those of them that still had a chance when the race's time was up."""
    raced_otherwise: bool = False
    """Whether they were dropped under other budgets or another price than this ranking's."""
    race_risk: float | None = None
    """At most the chance that one of them would have scored over 2% better than the finalists.

    None if the race was cut short or had other terms, since its estimate then does not hold.
    """
    rows: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Of the results table: one for each ranked model and case, with the costs as ranked."""

    @property
    def station_picks(self) -> dict[str, str | None]:
        return {subset.name: subset.winner for subset in self.breakdown.stations}


@dataclass(frozen=True)
class Pair:
    """A model on a hardware class."""

    model: str
    hardware: str
    power_mode: str | None
    """None unless it alone tells the classes apart."""
    score: float
    metrics: dict[str, float]
    breaches: tuple[Breach, ...]
    deployed: DeployedCosts | None


@dataclass(frozen=True)
class Choice:
    pairs: tuple[Pair, ...] = ()
    """Model by model, the best first, and each model's cheapest class within the budgets first."""
    obstacle: str | None = None
    """Why the classes cannot be compared."""

    @property
    def pick(self) -> Pair | None:
        return next((pair for pair in self.pairs if not pair.breaches), None)


@dataclass(frozen=True)
class Decision:
    source: str
    """The sweep's name, or the matrix file's."""
    preferences: Preferences
    rankings: tuple[HardwareRanking, ...]
    """One for each hardware class, since classes are never pooled."""
    state: SweepState = SweepState.FINISHED
    ignored: tuple[str, ...] = ()
    """The columns of a matrix file that hold text."""
    choice: Choice | None = None
    """Among the model-and-class pairs, where there are several classes."""
    why_not_deployed: str | None = None
    """Where a board only imputes: why the costs are not those of the whole command."""
    budgets_of_the_race: tuple[str, ...] = ()
    """Those among the preferences that the sweep's file gave, and not whoever ranks it."""

    @property
    def main(self) -> HardwareRanking:
        """That of the sweep's first hardware class with anything to rank."""
        return next((each for each in self.rankings if each.classic), self.rankings[0])

    @property
    def recommended(self) -> str | None:
        return self.main.by_price.winner
