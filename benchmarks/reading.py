"""Time and memory of `gapfarm inspect` on one year at one minute, and on ten.

python -m benchmarks.reading
"""

import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from subprocess import DEVNULL

import pyarrow as pa
import pyarrow.csv

from tests.commands import start, weather


def write(path, years):
    frame = weather(365 * years, "1min").reset_index().astype({"timestamp": "datetime64[s]"})
    pyarrow.csv.write_csv(pa.Table.from_pandas(frame), path)
    return len(frame)


def main():
    with tempfile.TemporaryDirectory() as folder:
        for years in (1, 10):
            path = Path(folder) / "station.csv"
            with ProcessPoolExecutor(1) as apart:  # a child's peak starts from its parent's
                rows = apart.submit(write, path, years).result()
            began = time.monotonic()
            _, code, usage = os.wait4(start("inspect", path, stdout=DEVNULL).pid, 0)
            assert code == 0
            print(
                f"{rows:,} rows, {path.stat().st_size / 1e6:.0f} MB: "
                f"{time.monotonic() - began:.1f} s, "
                f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU, "
                f"{usage.ru_maxrss / 1024:.0f} MB at peak"
            )


if __name__ == "__main__":
    main()
