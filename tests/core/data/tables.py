"""Small station files to read, and plain views of what was read."""

from pathlib import Path

import numpy as np
import pandas as pd

HARD_FILES = Path(__file__).with_name("hard-files")


def table(step, start="2024-01-01", **columns):
    frame = pd.DataFrame(columns)
    frame.insert(0, "timestamp", pd.date_range(start, periods=len(frame), freq=step))
    return frame.to_csv(index=False)


def hourly(**columns):
    return table("h", **columns)


def stamps(record):
    return record.file_stamps.astype("datetime64[m]").astype(str).tolist()


def values(record, name="air_temp"):
    return [None if np.isnan(value) else round(value, 2) for value in record.columns[name].values]
