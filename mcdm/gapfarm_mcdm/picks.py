"""What a sweep says to fill with: a model, with the parameters that it ran with."""

from dataclasses import dataclass
from typing import Any

from gapfarm.errors import InputError, unknown
from gapfarm.filling.request import Pick
from gapfarm.jobs import most_chosen
from gapfarm.models import catalogue
from gapfarm.store import queries
from gapfarm.store.database import Database
from gapfarm.store.sweeps import find_sweep
from gapfarm.sweep.spec import SweepSpec
from gapfarm_mcdm.decision import decide
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.record import Verdict


@dataclass(frozen=True)
class Picks:
    spec: SweepSpec
    verdict: Verdict
    rows: list[dict[str, Any]]
    """The successful benchmark rows of the verdict's hardware class."""

    @classmethod
    def of(cls, db: Database, sweep: str, preferences: Preferences) -> "Picks":
        verdict = decide(db, sweep, preferences).main
        with db.read() as connection:
            spec = SweepSpec.model_validate(find_sweep(connection, sweep).spec)
            rows = queries.results(connection, sweep).dicts()
        wanted = ("benchmark", "done", verdict.hardware)
        return cls(
            spec, verdict, [r for r in rows if (r["kind"], r["state"], r["hardware"]) == wanted]
        )

    @property
    def hardware(self) -> str:
        """The hardware class that was ranked."""
        return self.verdict.hardware or ""

    def winner(self, station: str | None = None) -> str:
        """The station's own pick, or else the network's."""
        model = self.verdict.station_picks.get(station or "", self.verdict.contest.winner)
        if model is None:
            where = f" at {station}" if station else ""
            raise InputError(f'"{self.spec.name}" recommends no model{where}; see `gapfarm rank`')
        return model

    def choice(self, model: str, station: str | None = None) -> Pick:
        """With the parameters that tuning chose most often, at this station if it was one.

        Test errors play no part, so they stay a fair estimate of what these parameters do.
        """
        model = catalogue.entry(model).name
        rows = [row for row in self.rows if row["model"] == model]
        if not rows:
            ran = sorted({row["model"] for row in self.rows})
            raise InputError(
                f'among the results of "{self.spec.name}", {unknown("model", model, ran)}'
            )
        rows = [row for row in rows if row["tuned"] == self.verdict.tuned] or rows
        rows = [row for row in rows if row["station"] == station] or rows
        return Pick(
            model=model,
            params=most_chosen([row["params"] for row in rows]),
            seed=self.spec.seed,
            window_s=self.spec.window,
            stride_s=self.spec.stride,
            variables=self.spec.variables,
            with_neighbours=self.spec.neighbours,
        )


def recommended(sweep: str, station: str | None = None, **options: Any) -> Pick:
    """The pick of a sweep, or of one of its stations, to pass to `gapfarm.fill` as its model."""
    picks = Picks.of(Database.open(), sweep, Preferences.of(**options))
    if station is not None and station not in picks.verdict.station_picks:
        raise InputError(unknown("station", station, picks.verdict.station_picks))
    return picks.choice(picks.winner(station), station)
