"""The tables that only the report has: of the ranked results, and of the stations' series."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import pandas as pd

from gapfarm.criteria import CRITERIA
from gapfarm.data.variables import SKEWED
from gapfarm.store.artifacts import MaskedCase
from gapfarm_mcdm.outcome import HardwareRanking
from gapfarm_mcdm.preferences import Preferences
from gapfarm_orchestrator.report.data import ReportData
from gapfarm_orchestrator.report.display import DisplayTable, Number, whole
from gapfarm_orchestrator.report.tables.standings import legend, marked, ram_footnote, standing
from gapfarm_orchestrator.report.text.words import family_of, heading, listed, number, percent


def all_models(ranking: HardwareRanking, preferences: Preferences) -> DisplayTable:
    """The ranks come first, and few criteria follow, so that it fits a screen and a page."""
    assert ranking.classic
    ranks, field = ranking.classic.ranks, ranking.by_price.models
    wanted = [
        "mae",
        preferences.cost,
        preferences.criterion("power"),
        "ram_mb",
        *preferences.limits,
    ]
    criteria = [name for name in dict.fromkeys(wanted) if name in field[0].metrics]
    rows = [
        [
            each.model,
            Number(place, marked(ranking, each.model, "{}").format),
            *(whole(places[each.model]) for places in ranks.values()),
            Number(each.score, number),
            *(Number(each.metrics[name], number) for name in criteria),
        ]
        for place, each in enumerate(field, start=1)
    ]
    columns = ["Model", "Rank", *map(str.upper, ranks), "Score", *map(heading, criteria)]
    return DisplayTable("All models", columns, rows, range(1, len(columns)), legend(ranking))


def model_tables(data: ReportData) -> Iterator[DisplayTable]:
    """The main table, and then every criterion of every model and family."""
    yield all_models(data.ranking, data.preferences)
    shares = data.rows.groupby("model")[["acceptance", "coverage"]].mean().dropna(axis=1, how="all")
    known = [name for name in CRITERIA if name in data.means]
    costs = [name for name in known if CRITERIA[name].kind == "cost"]
    errors = data.means[[name for name in known if name not in costs]].join(shares)
    named = errors.assign(
        family=list(map(family_of, errors.index)),
        standing=[standing(data.ranking, model) for model in errors.index],
    )
    named = named.set_index(["family", "standing"], append=True)
    yield _table("Errors and sizes of all models", ["Model", "Family", "Standing"], named)
    yield _table(
        "Costs of all models", ["Model"], data.means[costs], ram_footnote(data.ranking).strip()
    )
    yield _families(data)


def _families(data: ReportData) -> DisplayTable:
    criteria = [name for name in data.preferences.paper_criteria if name in data.means]
    rows = [
        [
            family,
            heading(name),
            whole(len(members)),
            *map(Number, members[name].quantile([0.5, 0, 1]).tolist()),
            members[name].idxmin(),
        ]
        for family, members in data.means.groupby(family_of, sort=False)
        for name in criteria
    ]
    columns = ["Family", "Criterion", "Models", "Median", "Lowest", "Highest", "Best"]
    note = "Over the family's models, each with its mean over all cases."
    note += ram_footnote(data.ranking)
    return DisplayTable("Summary by family", columns, rows, range(2, 6), note)


def accuracy_tables(data: ReportData) -> Iterator[DisplayTable]:
    best_first, note = data.means.index, "Each figure is a mean over the cases."
    by_station = data.rows.pivot_table("mae", "model", "station").reindex(best_first)
    title = "MAE by model and station"
    yield _table(title, ["Model"], by_station, f"In z-units. {note}", by_station.columns)
    for name in ("mae", "rmse"):
        title = f"{name.upper()} by model and variable"
        yield _in_units(title, data, data.readable, f"{name}_units")


def _in_units(title: str, data: ReportData, rows: pd.DataFrame, measure: str) -> DisplayTable:
    found = dict(zip(rows.variable, rows.unit.fillna(""), strict=True))
    names = [name for name in dict.fromkeys([*data.ranking.units, *found]) if name in found]
    means = rows.pivot_table(measure, "model", "variable").reindex(data.means.index, columns=names)
    headings = [f"{name} ({found[name]})" if found[name] else name for name in names]
    note = "Each figure is a mean over the cases."
    as_written = ("wind_speed",) if "wind_dir" in names else ()
    if closest := [name for name in names if name in SKEWED and name not in as_written]:
        note += f" For {listed(closest)}, it is the error of `fill --closest`."
    return _table(title, ["Model"], means, note, headings)


def extras(data: ReportData) -> Iterator[DisplayTable]:
    results = data.rows
    if len(components := data.variables.drop(data.readable.index)):
        yield _in_units("MAE of the wind's components", data, components, "mae_units")
    if results.station.nunique() > 1:
        yield _at_every_station(data)
    if results.scenario.nunique() > 1:
        metrics = ["mae", "rmse", "r2", "acceptance", "impute_s"]
        means = results.groupby(["scenario", "model"])[metrics].mean()
        yield _table("Scores by scenario", ["Scenario", "Model"], means)
    if (results.fitted_on != "target").any():
        rows = results[["model", "fitted_on"]].drop_duplicates().to_numpy().tolist()
        yield DisplayTable("What each model was fitted on", ["Model", "Fitted on"], rows)
    noted = results[results.model_notes != ""].drop_duplicates(["model", "station"])
    rows = noted[["model", "station", "model_notes"]].to_numpy().tolist()
    yield DisplayTable("Notes from the models", ["Model", "Station", "Note"], rows)


def _at_every_station(data: ReportData) -> DisplayTable:
    criteria = [name for name in data.preferences.paper_criteria if name in data.means]
    rows = []
    for station in data.ranking.breakdown.stations:
        classic = data.ranking.classic_by_station.get(station.name)
        topsis = classic.ranks["topsis"] if classic else {}
        rows += [
            [
                station.name,
                each.model,
                whole(place),
                whole(topsis.get(each.model)),
                *(Number(each.metrics.get(name), number) for name in criteria),
            ]
            for place, each in enumerate(station.by_price.models, start=1)
        ]
    columns = ["Station", "Model", "Rank", "TOPSIS", *map(heading, criteria)]
    title, note = "Every model at every station", ram_footnote(data.ranking).strip()
    return DisplayTable(title, columns, rows, range(2, len(columns)), note)


def _table(
    title: str, keys: list[str], values: pd.DataFrame, note: str = "", headings: Sequence[str] = ()
) -> DisplayTable:
    """`keys` head the levels of the index. By default the columns are criteria."""
    names = values.index.to_frame().to_numpy().tolist()
    numbers = values.to_numpy(dtype=float).tolist()
    rows = [[*key, *map(Number, row)] for key, row in zip(names, numbers, strict=True)]
    columns = [*keys, *(list(headings) or map(heading, values.columns))]
    return DisplayTable(title, columns, rows, range(len(keys), len(columns)), note)


def station_tables(cases: Sequence[MaskedCase]) -> Iterator[DisplayTable]:
    """`cases` are in the order of their stations."""
    statistics, counts = [], []
    for station, own in groupby(cases, key=lambda case: case.station):
        first, *others = own
        series = first.series
        for column, (variable, unit) in enumerate(zip(series.variables, series.units, strict=True)):
            values = series.values[:, column]
            valid = values[np.isfinite(values)]
            figures = [np.nan] * 7
            if len(valid) > 1:
                low, q1, median, q3, high = np.quantile(valid, [0, 0.25, 0.5, 0.75, 1]).tolist()
                figures = [low, q1, median, valid.mean(), q3, high, valid.std(ddof=1)]
            named = [station, f"{variable} ({unit})" if unit else variable]
            # A calm's wind vector is zero but for rounding.
            rounded = (np.round(figures, 12) + 0.0).tolist()
            statistics.append([*named, *(Number(each, number) for each in rounded)])
            missing = len(series) - len(valid)
            hidden = [np.count_nonzero(case.mask.scored[:, column]) for case in (first, *others)]
            counts.append(
                [
                    station,
                    variable,
                    *map(whole, (len(series), len(valid), missing)),
                    Number(missing / len(series), percent),
                    Number(float(np.mean(hidden)), "{:.0f}".format),
                    Number(float(np.mean(hidden)) / len(series), percent),
                ]
            )
    columns = ["Station", "Variable", "Min", "Q1", "Median", "Mean", "Q3", "Max", "SD"]
    note = "Of the valid readings on the sweep's grid, before any was hidden."
    yield DisplayTable("Station statistics", columns, statistics, range(2, 9), note)
    columns = ["Station", "Variable", "Rows", "Valid", "Missing", "Missing share"]
    columns += ["Hidden", "Hidden share"]
    note = "Missing cells are the record's own. Hidden ones are those scored, as a mean over cases."
    yield DisplayTable("Missing and hidden cells", columns, counts, range(2, 8), note)
