"""The tables that only the report has, made from the ranked rows of the results."""

from collections.abc import Iterator

import pandas as pd

from gapfarm.criteria import CRITERIA
from gapfarm_mcdm.outcome import HardwareRanking
from gapfarm_orchestrator.report.tables.display import DisplayTable
from gapfarm_orchestrator.report.tables.standings import standing
from gapfarm_orchestrator.report.text.words import family_of, heading


def all_models(ranking: HardwareRanking) -> DisplayTable:
    assert ranking.classic
    ranks, field = ranking.classic.ranks, ranking.by_price.models
    shares = ranking.rows.groupby("model")[["acceptance", "coverage"]].mean()
    shares = shares.dropna(axis=1, how="all")
    criteria = [name for name in CRITERIA if name in field[0].metrics]
    rows = [
        [
            each.model,
            family_of(each.model),
            standing(ranking, each.model),
            _plain(each.score),
            *(_plain(each.metrics[name]) for name in criteria),
            *map(_plain, shares.loc[each.model]),
            *(str(places[each.model]) for places in ranks.values()),
        ]
        for each in field
    ]
    columns = ["Model", "Family", "Standing", "Score"]
    columns += [*map(heading, [*criteria, *shares]), *map(str.upper, ranks)]
    return DisplayTable("All models", columns, rows, range(3, len(columns)))


def extras(results: pd.DataFrame) -> Iterator[DisplayTable]:
    if results.scenario.nunique() > 1:
        metrics = ["mae", "rmse", "r2", "acceptance", "impute_s"]
        means = results.groupby(["scenario", "model"])[metrics].mean()
        columns = ["Scenario", "Model", *map(heading, metrics)]
        rows = [[*key, *map(_plain, values)] for key, values in means.iterrows()]
        yield DisplayTable("Scores by scenario", columns, rows, range(2, len(columns)))
    if (results.fitted_on != "target").any():
        rows = results[["model", "fitted_on"]].drop_duplicates().to_numpy().tolist()
        yield DisplayTable("What each model was fitted on", ["Model", "Fitted on"], rows)
    noted = results[results.model_notes != ""].drop_duplicates(["model", "station"])
    rows = noted[["model", "station", "model_notes"]].to_numpy().tolist()
    yield DisplayTable("Notes from the models", ["Model", "Station", "Note"], rows)


def _plain(value: float | None) -> str:
    if value is None or pd.isna(value):
        return ""
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
