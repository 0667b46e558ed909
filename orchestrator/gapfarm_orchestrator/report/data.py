"""What the figures are drawn from: the very results that were ranked."""

from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd
from sqlalchemy import Connection

from gapfarm.arrays import Floats, unpack
from gapfarm.data.variables import WIND
from gapfarm.models.interface import Imputation
from gapfarm.store import artifacts, queries
from gapfarm.store.tables import jobs
from gapfarm_mcdm.outcome import Decision, HardwareRanking
from gapfarm_mcdm.preferences import Preferences

_TRACES = 4


@dataclass(frozen=True, eq=False)
class ReportData:
    """The opening figure needs only the ranking and the preferences. `of` reads the rest."""

    ranking: HardwareRanking
    preferences: Preferences
    variables: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The ranked jobs' rows of `variable_results`, with the model."""
    fills: dict[int, Imputation] = field(default_factory=dict)
    """By job id, for the featured models in each station's first case."""
    traces: dict[str, dict[str, Floats]] = field(default_factory=dict)
    """The power trace of a job, for the first few models that have one."""

    @classmethod
    def of(
        cls, connection: Connection, decision: Decision, ranking: HardwareRanking
    ) -> "ReportData":
        rows = ranking.rows
        variables = queries.variable_results(connection, decision.source).frame()
        order = [ranked.model for ranked in ranking.by_price.models]

        def first_jobs(among: pd.DataFrame, name: str, by: list[str]) -> dict[int, bytes]:
            ids = among.sort_values("case").drop_duplicates(by).job_id.tolist()
            return artifacts.outputs(connection, name, jobs.c.id.in_(ids))

        shown = rows[rows.model.isin(featured(ranking))]
        fills = first_jobs(shown, artifacts.FILLS, ["model", "station"])
        traces = first_jobs(rows[rows.model.isin(order[:_TRACES])], artifacts.POWER, ["model"])
        models = dict(zip(rows.job_id, rows.model, strict=True))
        return cls(
            ranking=ranking,
            preferences=decision.preferences,
            variables=variables.merge(rows[["job_id", "model"]].drop_duplicates(), on="job_id"),
            fills={job_id: Imputation.from_bytes(data) for job_id, data in fills.items()},
            traces={models[job_id]: unpack(data) for job_id, data in traces.items()},
        )

    @property
    def rows(self) -> pd.DataFrame:
        return self.ranking.rows

    @cached_property
    def readable(self) -> pd.DataFrame:
        """`variables` without the wind's components, where it has a speed and a direction."""
        names = self.variables.variable
        return self.variables[~(names.isin(WIND) & (names == "wind_dir").any())]

    @cached_property
    def means(self) -> pd.DataFrame:
        """Models × criteria, best first."""
        ranked = self.ranking.by_price.models
        return pd.DataFrame([each.metrics for each in ranked], [each.model for each in ranked])


def featured(ranking: HardwareRanking) -> list[str]:
    """The pick, or else the nearest to it, and the simple method that it is measured against."""
    gain = ranking.recommendation.gain if ranking.recommendation else None
    first = [ranked.model for ranked in ranking.by_price.models[:1]]
    return list(dict.fromkeys([*first, *([gain.over] if gain else [])]))
