"""What the figures are drawn from: the very results that a verdict ranked."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd
from sqlalchemy import Connection

from gapfarm.arrays import Floats, unpack
from gapfarm.models.interface import Imputation
from gapfarm.store import artifacts, queries
from gapfarm.store.tables import jobs
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.record import Decision, Verdict

_CASE = ["station", "scenario", "repeat"]
_TRACES = 4


@dataclass(frozen=True, eq=False)
class Material:
    verdict: Verdict
    preferences: Preferences
    rows: pd.DataFrame
    """Of the `results` view: one for each ranked model and case."""
    variables: pd.DataFrame
    """Their rows of `variable_results`, with the model."""
    fills: dict[int, Imputation]
    """By job id, for the featured models in each station's first case."""
    traces: dict[str, dict[str, Floats]]
    """The power trace of a job, for the first few models that have one."""

    @classmethod
    def of(cls, connection: Connection, decision: Decision, verdict: Verdict) -> "Material":
        rows = _ranked(queries.results(connection, decision.source).frame(), verdict)
        variables = queries.variable_results(connection, decision.source).frame()
        order = [standing.model for standing in verdict.contest.standings]

        def first_jobs(among: pd.DataFrame, name: str, by: list[str]) -> dict[int, bytes]:
            ids = among.sort_values(_CASE).drop_duplicates(by).job_id.tolist()
            return artifacts.outputs(connection, name, jobs.c.id.in_(ids))

        shown = rows[rows.model.isin(featured(verdict))]
        fills = first_jobs(shown, artifacts.FILLS, ["model", "station"])
        traces = first_jobs(rows[rows.model.isin(order[:_TRACES])], artifacts.POWER, ["model"])
        models = dict(zip(rows.job_id, rows.model, strict=True))
        return cls(
            verdict,
            decision.preferences,
            rows,
            variables.merge(rows[["job_id", "model"]].drop_duplicates(), on="job_id"),
            {job_id: Imputation.from_bytes(data) for job_id, data in fills.items()},
            {models[job_id]: unpack(data) for job_id, data in traces.items()},
        )

    @cached_property
    def means(self) -> pd.DataFrame:
        """Models × criteria, best first."""
        standings = self.verdict.contest.standings
        return pd.DataFrame([s.figures for s in standings], [s.model for s in standings])


def featured(verdict: Verdict) -> list[str]:
    """The pick, or else the nearest to it, and the naive method that it is measured against."""
    gain = verdict.recommendation.gain if verdict.recommendation else None
    first = [standing.model for standing in verdict.contest.standings[:1]]
    return list(dict.fromkeys([*first, *([gain.over] if gain else [])]))


def _ranked(rows: pd.DataFrame, verdict: Verdict) -> pd.DataFrame:
    assert verdict.completeness
    cases = {(case.station, case.scenario, case.repeat) for case in verdict.completeness.cases}
    rows = rows[(rows.kind == "benchmark") & (rows.hardware == verdict.hardware)]
    tuned = rows.model.isin(rows.model[rows.tuned]) & verdict.tuned
    return rows[
        (rows.tuned == tuned)
        & (rows.state == "done")
        & rows.model.isin([standing.model for standing in verdict.contest.standings])
        & pd.MultiIndex.from_frame(rows[_CASE]).isin(list(cases))
    ]
