"""The stations' series in numbers."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from gapfarm.store.artifacts import MaskedCase
from gapfarm_orchestrator.report.tables.display import DisplayTable, Number, whole
from gapfarm_orchestrator.report.text.words import number, percent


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
