"""The files and the two commands with which a user would deploy a model: `export`, then `fill`."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from gapfarm.data import features
from gapfarm.data.series import Series
from gapfarm.data.variables import STANDARD, WIND
from gapfarm.jobs import DeployJob, ModelSpec
from gapfarm_worker.execution.job_inputs import JobInputs

_BUNDLE, _OWN = "model.gapfarm", "own-model"
_LENGTHS_OF_A_FIT = ("epochs", "tuning_steps")
"""These parameters change only a model's weights, and any weights cost the same to apply."""


def export_arguments(spec: DeployJob, inputs: JobInputs, folder: Path) -> list[str]:
    """It is fitted before any cell is hidden, so that the fill meets a series that is new to it."""
    source = spec.fit or spec
    series = inputs.series[source.series]
    params, least = dict(spec.params), spec.entry.warm_up
    if spec.entry.transfers:
        params |= {name: least[name] for name in _LENGTHS_OF_A_FIT if name in least}
    return [
        "export",
        *_files(folder / "past", series, source, spec, inputs),
        f"--model={_model(spec, folder)}",
        *(f"--param={name}={json.dumps(value)}" for name, value in params.items()),
        f"--window={spec.window_s}s",
        *(f"--variables={name}" for name in series.variables),
        f"--output={_BUNDLE}",
    ]


def fill_arguments(spec: DeployJob, inputs: JobInputs, folder: Path) -> list[str]:
    series = inputs.masks["mask"].hide(inputs.series[spec.series])
    files = _files(folder / "now", series, spec, spec, inputs)
    if spec.source is not None:  # A bundle runs no code that it brings.
        files.append(f"--model={_model(spec, folder)}")
    return ["fill", *files, f"--bundle={_BUNDLE}", "--output=filled.csv"]


def _model(spec: DeployJob, folder: Path) -> str:
    """Its name or its file. That has a folder of its own, where it can hide no library."""
    if spec.source is None:
        return spec.model
    (folder / _OWN).mkdir(exist_ok=True)
    (folder / _OWN / f"{spec.entry.name}.py").write_text(spec.source, encoding="utf-8")
    return f"{_OWN}/{spec.entry.name}.py"


def _files(
    folder: Path, series: Series, source: ModelSpec, spec: DeployJob, inputs: JobInputs
) -> list[str]:
    """Write the station and what its model sees besides. Return the arguments that name them."""
    folder.mkdir()
    around = inputs.optional_series(source.neighbours)
    lenders = _lenders(series, around, spec.neighbour_count) if around else []
    lent = lenders[-1].stop if lenders else 0
    has_reference = around is not None and len(around.variables) > lent
    zone = "Z" if has_reference else ""  # A reference can be aligned only with a known clock.

    def write(name: str, part: Series) -> str:
        _write_csv(folder / name, part, zone)
        return f"{folder.name}/{name}"

    arguments = [write("station.csv", _as_logged(series))]
    arguments += [f"--column={name}={name}" for name in series.variables if name not in STANDARD]
    if around is not None:
        for number, columns in enumerate(lenders):
            neighbour = _as_logged(_columns(around, columns))
            arguments.append(f"--neighbour={write(f'neighbour{number}.csv', neighbour)}")
        if has_reference:
            reference = _columns(around, slice(lent, None))
            arguments.append(f"--reference={write('reference.csv', reference)}")
    return arguments


def _lenders(series: Series, around: Series, count: int) -> list[slice]:
    """The columns of each neighbour, which lends those of the variables that it has, in order."""
    found, first = [], 0
    for _ in range(count):
        stop = first
        for name in series.variables:
            stop += around.variables[stop : stop + 1] == (name,)
        found += [slice(first, stop)] if stop > first else []
        first = stop
    return found


def _columns(series: Series, which: slice) -> Series:
    return replace(
        series,
        variables=series.variables[which],
        units=series.units[which],
        values=series.values[:, which],
    )


def _as_logged(series: Series) -> Series:
    """With the wind as a speed and a direction, which cost more to fill than its components."""
    if not set(WIND) <= set(series.variables):
        return series
    columns = dict(zip(series.variables, series.values.T, strict=True))
    units = dict(zip(series.variables, series.units, strict=True))
    speed, columns["wind_dir"] = features.speed_and_direction(*map(columns.pop, WIND))
    columns.setdefault("wind_speed", speed)
    return replace(
        series,
        variables=tuple(columns),
        units=tuple(map(units.get, columns)),
        values=np.column_stack(list(columns.values())),
    )


def _write_csv(path: Path, series: Series, zone: str) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["timestamp", *series.variables])
        for stamp, row in zip(series.stamps, series.values.tolist(), strict=True):
            writer.writerow([f"{stamp}{zone}", *("" if np.isnan(x) else f"{x:.6g}" for x in row)])
