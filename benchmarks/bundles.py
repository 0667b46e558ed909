"""Time and memory of `gapfarm fill --bundle` as a whole process, for every model, beside torch's.

python -m benchmarks.bundles [MODEL ...]

All the models take about ten minutes. The table is printed as Markdown, a row at a time.
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

VARIABLES = ("air_temp", "rel_humidity", "wind_speed", "wind_dir")


class Cost(NamedTuple):
    seconds: float
    cpu_s: float
    peak_mb: float


def write_station(folder):
    """Three weeks that lack 2% of their cells, and a day of each variable."""
    import numpy as np

    from tests.commands import weather

    station = weather(21, "15min", start="2024-03-04")
    station = station.mask(np.random.default_rng(0).random(station.shape) < 0.02)
    for index in range(len(VARIABLES)):
        station.iloc[200 + 400 * index : 296 + 400 * index, index] = np.nan
    station.to_csv(folder / "station.csv")


def every_model():
    from gapfarm.models import catalogue

    return ["StationFill", *catalogue.groups()["edge46"]]


def export(folder, model):
    """Write its bundle as `light.zip` if it needs no torch, and any that does as `torch.zip`."""
    import gapfarm
    from gapfarm.models import catalogue
    from tests.commands import weather

    # How long a network was trained changes nothing in the cost of a fill.
    is_network = "networks" in catalogue.entry(model).groups
    options = {"params": {"epochs": 1}} if is_network else {}
    train = weather(2 if is_network else 21, "15min", seed=1)
    bundle = gapfarm.export(train, folder / "light.zip", model, **options)
    if bundle.needs_torch:
        (folder / "light.zip").rename(folder / "torch.zip")
    elif bundle.graph:
        gapfarm.export(train, folder / "torch.zip", model, onnx=False, **options)


def cost(*arguments):
    began = time.monotonic()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, *map(str, arguments)], **quiet)
    _, code, usage = os.wait4(process.pid, 0)
    assert code == 0, arguments
    return Cost(time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def fill(bundle):
    station, output = bundle.parents[1] / "station.csv", bundle.with_suffix(".csv")
    arguments = ["fill", station, "--bundle", bundle, "-o", output]
    return cost("-m", "gapfarm_orchestrator", *arguments) if bundle.exists() else None


def largest_difference(*paths):
    """Between two filled files, in the variables' own units."""
    tables = [csv.DictReader(path.read_text().splitlines()) for path in paths]
    rows = zip(*tables, strict=True)
    return max(abs(float(a[name]) - float(b[name])) for a, b in rows for name in VARIABLES)


def cells(found):
    return " | | " if found is None else "{:.2f} | {:.2f} | {:.0f}".format(*found)


def main():
    # The libraries stay in another process, since a child's peak starts from its parent's.
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1) as apart:
        apart.submit(write_station, Path(name)).result()
        print("| Bundle | Seconds | CPU s | MB | With torch: s | CPU s | MB | Differ by |")
        print("|---" * 8 + "|")
        print(f"| `import pypots` | {cells(None)} | {cells(cost('-c', 'import pypots'))} | |")
        graphs = 0
        for model in sys.argv[1:] or apart.submit(every_model).result():
            (folder := Path(name, model)).mkdir()
            apart.submit(export, folder, model).result()
            light, heavy, differ_by = fill(folder / "light.zip"), fill(folder / "torch.zip"), ""
            if light and heavy:
                graphs += 1
                differ_by = f"{largest_difference(*folder.glob('*.csv')):.2g}"
            print(f"| {model} | {cells(light)} | {cells(heavy)} | {differ_by} |", flush=True)
        print(f"\nNetworks with an ONNX graph: {graphs}")


if __name__ == "__main__":
    main()
