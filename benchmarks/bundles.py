"""Time and memory of `gapfarm fill --bundle` as a whole process, for every model, beside torch's.

python -m benchmarks.bundles [MODEL ...]

All the models take about ten minutes. The table is printed as Markdown.
"""

import csv
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

RUNS = 3
"""Of each fill that needs no torch, and of `import pypots`. The median counts."""
VARIABLES = ("air_temp", "rel_humidity", "wind_speed", "wind_dir")


class Cost(NamedTuple):
    seconds: float
    cpu_s: float
    peak_mb: float


def prepare(folder, names):
    """Write the station and its bundles. Gives each model's name, and why it needs torch."""
    import numpy as np

    import gapfarm
    from gapfarm.models import catalogue
    from tests.commands import weather

    station = weather(21, "15min", start="2024-03-04")
    station = station.mask(np.random.default_rng(0).random(station.shape) < 0.02)
    for index in range(len(VARIABLES)):
        station.iloc[200 + 400 * index : 296 + 400 * index, index] = np.nan
    station.to_csv(folder / "station.csv")
    reasons = {}
    for entry in map(catalogue.entry, names or [*catalogue.groups()["edge46"], "StationFill"]):
        # How long a network was trained changes nothing in the cost of a fill.
        is_network = "networks" in entry.groups
        options = {"params": {"epochs": 1}} if is_network else {}
        train = weather(3 if is_network else 21, "15min", seed=1, start="2024-03-01")
        bundle = gapfarm.export(train, folder / f"{entry.name}.zip", entry.name, **options)
        if bundle.graph:
            path = folder / f"{entry.name}-torch.zip"
            gapfarm.export(train, path, entry.name, onnx=False, **options)
        reasons[entry.name] = bundle.needs_torch and (bundle.about.why_no_graph or "no network")
    return reasons


def cost(*arguments, runs):
    costs = []
    for _ in range(runs):
        began = time.monotonic()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen([sys.executable, *map(str, arguments)], **quiet)
        _, code, usage = os.wait4(process.pid, 0)
        assert code == 0, arguments
        cpu_s = usage.ru_utime + usage.ru_stime
        costs.append(Cost(time.monotonic() - began, cpu_s, usage.ru_maxrss / 1024))
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def fill(bundle, runs):
    station, output = bundle.with_name("station.csv"), bundle.with_suffix(".csv")
    arguments = ["fill", station, "--bundle", bundle, "-o", output]
    return cost("-m", "gapfarm_orchestrator", *arguments, runs=runs)


def largest_difference(*paths):
    """Between two filled files, in the variables' own units."""
    tables = [csv.DictReader(path.read_text().splitlines()) for path in paths]
    rows = zip(*tables, strict=True)
    return max(abs(float(a[name]) - float(b[name])) for a, b in rows for name in VARIABLES)


def cells(found):
    return " | | " if found is None else "{:.2f} | {:.2f} | {:.0f}".format(*found)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with ProcessPoolExecutor(1) as apart:  # a child's peak starts from its parent's
            reasons = apart.submit(prepare, folder, sys.argv[1:]).result()
        print("| Bundle | Seconds | CPU s | MB | With torch: s | CPU s | MB | Differ by |")
        print("|---" * 8 + "|")
        importing = cost("-c", "import pypots", runs=RUNS)
        print(f"| `import pypots` | {cells(None)} | {cells(importing)} | |")
        for model, reason in reasons.items():
            bundle, twin = folder / f"{model}.zip", folder / f"{model}-torch.zip"
            light, heavy, apart_by = None, None, ""
            if reason:
                heavy = fill(bundle, runs=1)
            else:
                light = fill(bundle, runs=RUNS)
            if twin.exists():
                heavy = fill(twin, runs=1)
                outputs = (path.with_suffix(".csv") for path in (bundle, twin))
                apart_by = f"{largest_difference(*outputs):.2g}"
            print(f"| {model} | {cells(light)} | {cells(heavy)} | {apart_by} |", flush=True)
        print(f"\nWith an ONNX graph: {len(list(folder.glob('*-torch.zip')))}")
    for model, reason in reasons.items():
        if reason:
            print(f"{model} needs torch: {reason}")


if __name__ == "__main__":
    main()
