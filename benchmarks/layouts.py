"""How the reader fares on real stations that are written in random layouts.

python -m benchmarks.layouts FOLDER... [--cases 2000] [--first-seed 0]

Each FOLDER holds tidy CSV files, with standard names and units and a row for every step.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import pandas as pd

from tests.core.data import layouts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=0)
    given = parser.parse_args()
    paths = sorted(path for folder in given.folders for path in folder.rglob("*.csv"))
    stations = [pd.read_csv(path, index_col=0, parse_dates=True) for path in paths]
    stations = [layouts.on_its_grid(station) for station in stations]
    counts = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(given.first_seed, given.first_seed + given.cases):
            verdict, why = layouts.verdict(layouts.case(seed, stations), Path(folder) / "case.csv")
            counts[verdict] += 1
            if verdict in (layouts.REFUSED, layouts.MISREAD):
                print(f"{seed}: {verdict}: {why.removeprefix(folder)[:200]}", flush=True)
    for verdict in (layouts.RIGHT, layouts.ASKS, layouts.REFUSED, layouts.MISREAD):
        print(f"{verdict}: {counts[verdict]:,} of {given.cases:,}")


if __name__ == "__main__":
    main()
