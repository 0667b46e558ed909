"""The list of a filled record's gaps."""

import numpy as np
import pandas as pd

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data.variables import WIND
from gapfarm.durations import HOUR_S
from gapfarm.filling.filled import FilledRecord
from gapfarm.filling.table import stamp_texts

_DRAWS = 30


def runs(cells: Bools) -> tuple[Ints, Ints]:
    """The first row of each run of true cells, and the row after its last."""
    edges = np.flatnonzero(np.diff(cells, prepend=False, append=False))
    return edges[::2], edges[1::2]


def list_gaps(filled: FilledRecord) -> pd.DataFrame:
    """A row for each gap of each variable. docs/filling.md describes the columns."""
    record, errors, tables = filled.record, _expected_errors(filled), []
    for name, column in filled.columns.items():
        firsts, stops = gaps = runs(~column.kept)
        was_filled = column.filled[firsts]
        table = {
            "variable": name,
            "start": stamp_texts(record, firsts),
            "end": stamp_texts(record, stops - 1),
            "hours": (_sums(record.covered_s, gaps) / HOUR_S).round(3),
            "rows": stops - firsts,
            "rejected": _sums(column.column.faulty, gaps).astype(int),
            "filled_by": np.where(was_filled, _method(filled, name), "nothing"),
            "sources": np.where(was_filled, _sources(filled, name, gaps), ""),
            "expected_error": np.where(
                was_filled, _three_digits(_sums(errors[name], gaps) / (stops - firsts)), np.nan
            ),
            "unit": "deg" if name == "wind_dir" else column.column.source_unit or "",
        }
        tables.append(pd.DataFrame(table))
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


def _sums(values: Floats | Ints | Bools, gaps: tuple[Ints, Ints]) -> Floats:
    running = np.r_[0.0, np.cumsum(values)]
    return running[gaps[1]] - running[gaps[0]]


def _three_digits(values: Floats) -> Floats:
    return np.array([float(f"{value:.3g}") for value in values])


def _method(filled: FilledRecord, name: str) -> str:
    model = filled.given.pick.model
    return f"{model}, plausible course" if name in filled.coursed else model


def _sources(filled: FilledRecord, name: str, gaps: tuple[Ints, Ints]) -> list[str]:
    """The neighbours, and the reference, that have this variable for most of each gap."""
    given, found = filled.given, [""] * len(gaps[0])
    if given.neighbours is None:
        return found
    rows = filled.placement.steps
    for index, source in enumerate(given.lenders):
        if given.neighbours.variables[index] != (WIND[0] if name == "wind_dir" else name):
            continue
        present = _sums(np.isfinite(given.neighbours.values[rows, index]), gaps)
        for gap in np.flatnonzero(2 * present >= gaps[1] - gaps[0]):
            found[gap] += f"; {source}" if found[gap] else source
    return found


def _expected_errors(filled: FilledRecord) -> dict[str, Floats]:
    """How far each fill lies from the draws on average, any of which could be the truth."""
    errors = {name: np.zeros(len(filled.record)) for name in filled.columns}
    rows = np.flatnonzero(filled.placement.takes_a_fill)
    placement = filled.placement.at(rows)
    for draw in map(placement.columns, filled.draws(_DRAWS)):
        for name, column in filled.columns.items():
            apart = np.nan_to_num(np.abs(draw[name].values - column.values[rows]))
            if name == "wind_dir":
                apart = column.column.in_standard_unit(apart)
                apart = np.minimum(apart, 360 - apart)
            errors[name][rows] += apart / _DRAWS
    return errors
