"""Reads station files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from gapfarm.data import quality, timing
from gapfarm.data.options import ReadOptions
from gapfarm.data.record import Column, Record
from gapfarm.data.units import units_of
from gapfarm.data.variables import STANDARD

_NOTHING_STATED = ReadOptions()


def read_record(paths: Sequence[Path], options: ReadOptions = _NOTHING_STATED) -> Record:
    frame = pd.concat(pd.read_csv(path, float_precision="round_trip") for path in paths)
    times = pd.to_datetime(frame.pop("timestamp")).to_numpy("datetime64[s]").astype(np.int64)
    step_s = timing.usual_step(times)
    columns = {}
    for name, cells in frame.select_dtypes("number").items():
        unit = units_of(name)[0] if name in STANDARD else None
        raw = cells.to_numpy(float)
        column = Column(
            name, unit.name if unit else None, unit, raw, np.isnan(raw).astype(np.uint8)
        )
        columns[name] = quality.checked(name, column, times, step_s)
    return Record(times, np.zeros_like(times), step_s, columns)


def read_records(
    paths: Sequence[Path], options: ReadOptions = _NOTHING_STATED
) -> dict[str, Record]:
    return {paths[0].stem: read_record(paths, options)}
