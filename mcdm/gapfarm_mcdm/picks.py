"""What a sweep says to fill with: a model, with the parameters that it ran with."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from gapfarm.errors import InputError, unknown
from gapfarm.filling.pick import Pick
from gapfarm.jobs import most_chosen
from gapfarm.states import JobState
from gapfarm.sweep_spec import SweepSpec
from gapfarm.wording import command
from gapfarm_mcdm.decision import decide
from gapfarm_mcdm.load import SweepResults, load_sweep
from gapfarm_mcdm.outcome import HardwareRanking
from gapfarm_mcdm.preferences import Preferences


@dataclass(frozen=True, eq=False)
class Picks:
    spec: SweepSpec
    ranking: HardwareRanking
    """Of several hardware classes, that of the best pair of a model and a class."""
    best: str | None
    """The model that `rank` headlines, for the network as a whole."""
    rows: pd.DataFrame
    """Of the results table: every success on the classes that were ranked."""
    variables: dict[str, tuple[str, ...]]
    """Those that its models were given at each station."""

    @classmethod
    def of(cls, results: SweepResults, preferences: Preferences) -> "Picks":
        decision, rows = decide(results, preferences), results.benchmarks
        by_class = {each.hardware: each for each in decision.rankings}
        if decision.choice and (pair := decision.choice.pick):
            ranking = by_class[pair.hardware]
            best: str | None = pair.model
        else:
            ranking, best = decision.main, decision.recommended
        wanted = rows.hardware.isin(list(by_class)) & (rows.state == JobState.DONE.value)
        variables = {case.station: each.series.variables for case, each in results.masked.items()}
        return cls(results.spec, ranking, best, rows[wanted], variables)

    @property
    def hardware(self) -> str:
        """The hardware class that was ranked."""
        return self.ranking.hardware or ""

    def winner(self, station: str | None = None) -> str:
        """The station's own pick, or else the network's."""
        model = self.ranking.station_picks.get(station or "", self.best)
        if model is None:
            where = f" at {station}" if station else ""
            raise InputError(
                f'"{self.spec.name}" recommends no model{where}; see {command("rank")}'
            )
        return model

    def pick(self, model: str, station: str | None = None) -> Pick:
        """With the parameters that tuning chose most often, at this station if it was one.

        Test errors play no part, so they stay a fair estimate of what these parameters do.
        """
        files = {name.casefold(): name for name in self.spec.code}
        model = self.spec.entry(files.get(model.casefold(), model)).name
        rows = self.rows[self.rows.model == model]
        if rows.empty:
            problem = unknown("model", model, sorted(set(self.rows.model)))
            raise InputError(f'among the results of "{self.spec.name}", {problem}')
        closest = {"hardware": self.hardware, "tuned": self.ranking.tuned, "station": station}
        for column, preferred in closest.items():
            if (rows[column] == preferred).any():
                rows = rows[rows[column] == preferred]
        return Pick(
            model=model,
            source=self.spec.code.get(model),
            params=most_chosen(list(rows.params)),
            seed=self.spec.seed,
            window_s=self.spec.window,
            stride_s=self.spec.stride,
            variables=self.variables.get(station or "", self.spec.variables),
            with_neighbours=self.spec.neighbours,
        )


def recommended(sweep: str, station: str | None = None, **options: Any) -> Pick:
    """The pick of a sweep, or of one of its stations, to pass to `gapfarm.fill` as its model."""
    preferences = Preferences.of(**options)
    picks = Picks.of(load_sweep(sweep), preferences)
    if station is not None and station not in picks.ranking.station_picks:
        raise InputError(unknown("station", station, picks.ranking.station_picks))
    return picks.pick(picks.winner(station), station)
