"""What a growing file's model learns from, once a sensor has been down for weeks."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gapfarm.data import network
from gapfarm.data.grid import to_series
from gapfarm.data.options import ReadOptions
from gapfarm.data.reading.merge import merge
from gapfarm.data.reading.parts import read_parts
from gapfarm.data.reading.text import read_text
from gapfarm.durations import DAY_S
from gapfarm.filling.growing.journal import State
from gapfarm.filling.growing.recent import CONTEXT_S, FEWEST_ROWS
from gapfarm.filling.growing.rows import Layout, as_csv, rows_from
from gapfarm.filling.inputs import FillInput, Training

_USUAL_RAIN_S = 2 * 365 * DAY_S
"""How much of the output tells the usual rain."""


def with_training(given: FillInput, state: State) -> FillInput:
    """The latest weeks in which no sensor had lost half its readings, which `state` keeps."""
    series, former = given.series, state.training
    recent = Training(series, given.neighbours).last(max(series.steps(CONTEXT_S), FEWEST_ROWS))
    readings, most = recent.readings, np.array(state.most_readings)
    if not former or (former.fitted, former.series.step_s) != (recent.fitted, series.step_s):
        most = readings
    elif (2 * readings < most).any():
        return replace(given, training=former)
    state.training, state.most_readings = recent, np.maximum(readings, most).tolist()
    return given


def usual_rain(given: FillInput, output: Path, layout: Layout) -> Training | None:
    """The weeks that have a neighbour's gauge beside ours, or else the output's own past."""
    training, series = given.training, given.series
    if training and training.neighbours and "rain" in training.neighbours.variables:
        return training
    until = layout.keys(given.record)[0]
    rows, _ = rows_from(output, until - _USUAL_RAIN_S)
    before = [row for key, row in rows.items() if until - _USUAL_RAIN_S <= key < until]
    if len(before) < 2:
        return None
    table, options = read_text(as_csv([layout.header, *before]).encode(), timed=True), ReadOptions()
    past = merge(list(read_parts(table, options).values()), options, keeps_repeats=True)
    if past.utc_offset_s is not None:
        past = network.on_one_clock({"now": given.record, "past": past})["past"]
    found = to_series(past, series.step_s)
    columns = dict(zip(found.variables, found.values.T, strict=True))
    values = [columns.get(name, np.full(len(found), np.nan)) for name in series.variables]
    return Training(replace(series, start=found.start, values=np.column_stack(values)), None)
