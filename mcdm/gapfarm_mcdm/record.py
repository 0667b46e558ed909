"""The decision: everything that the terminal, the JSON document and the report show."""

from dataclasses import dataclass, field

from gapfarm_mcdm.breakdown import Breakdown
from gapfarm_mcdm.contest import Contest
from gapfarm_mcdm.offsets import Offset
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.ranking import Ranking
from gapfarm_mcdm.recommendation import Recommendation
from gapfarm_mcdm.robustness import Robustness
from gapfarm_mcdm.selection import Completeness


@dataclass(frozen=True)
class Move:
    """One model before and after tuning. Each pair is (untuned, tuned)."""

    model: str
    mae: tuple[float, float]
    place: tuple[int, int]
    """By the price rule."""
    topsis: tuple[int, int]
    notes: tuple[str, ...]
    """Such as that the compact configuration stayed, once for each case that says so."""


@dataclass(frozen=True)
class Tuning:
    """The two sets of results compared, on the cases that both have finished."""

    picks: tuple[str | None, str | None]
    moves: tuple[Move, ...]


@dataclass(frozen=True)
class Boards:
    offsets: dict[str, Offset]
    """Of the boards that ran the ranked jobs."""
    other_pick: str | None
    other_topsis: str | None
    """Who would win instead, had the median board run every job. None where nothing changes."""


@dataclass(frozen=True)
class Verdict:
    """The outcome for one hardware class, or for a matrix file."""

    contest: Contest
    recommendation: Recommendation | None
    ranking: Ranking | None
    """The paper's, on the means over all cases. None when no model has them all."""
    robustness: Robustness | None
    unmeasured: tuple[str, ...] = ()
    """Criteria that are left out for want of values."""

    # The rest is for sweeps only.
    hardware: str | None = None
    tuned: bool = False
    repeats: int = 0
    """The fewest of any station and scenario."""
    completeness: Completeness | None = None
    station_rankings: dict[str, Ranking] = field(default_factory=dict)
    breakdown: Breakdown = field(default_factory=Breakdown)
    refitted: tuple[str, ...] = ()
    """Models whose fit is charged even to impute only, since they fit each new series afresh."""
    tuning: Tuning | None = None
    boards: Boards | None = None
    dropped: dict[str, str] = field(default_factory=dict)
    """When and why a race dropped each model that it did."""

    @property
    def station_picks(self) -> dict[str, str | None]:
        return {part.name: part.winner for part in self.breakdown.stations}


@dataclass(frozen=True)
class Decision:
    source: str
    """The sweep's name, or the matrix file's."""
    preferences: Preferences
    verdicts: tuple[Verdict, ...]
    """One for each hardware class, since classes are never pooled."""
    state: str = "finished"
    """Of a sweep: finished, running, paused or cancelled."""
    race_preferences: Preferences | None = None
    """What the sweep's race, if it had one, dropped models by."""
    ignored: tuple[str, ...] = ()
    """The columns of a matrix file that hold text."""

    @property
    def main(self) -> Verdict:
        """That of the sweep's first hardware class with anything to rank."""
        return next((each for each in self.verdicts if each.ranking), self.verdicts[0])

    @property
    def recommended(self) -> str | None:
        return self.main.contest.winner
