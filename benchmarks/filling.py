"""Time and memory of `gapfarm fill` on long records, and of `--append` as a file ages.

    python -m benchmarks.filling [long | neighbours | append | cores]... [--beside CHECKOUT]

`--beside` also runs the `gapfarm` of another checkout's `.venv`, and gives the ratios.
"""

import argparse
import os
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from tests.commands import COMMAND, weather


def station(days, step, seed=0):
    """Seven variables, and the same record with 1% scattered, and 5% in faults of up to 5 days."""
    rng, frame = np.random.default_rng(seed), weather(days, step, seed, start="2015-01-01")
    frame["pressure"] = (1040 - frame.rel_humidity.rolling(99, 1).mean() / 3).round(1)
    frame["wind_gust"] = (frame.wind_speed * rng.uniform(1.2, 1.8, len(frame))).round(1)
    wet = (frame.rel_humidity > 78) & (rng.random(len(frame)) < 0.2)
    frame["rain"] = (wet * rng.exponential(0.5, len(frame))).round(1)
    hidden, day = rng.random(frame.shape) < 0.01, len(frame) // days
    while hidden.mean() < 0.06:
        first, length = rng.integers(len(frame)), int(day * 5 * rng.random() ** 3) + 1
        sensor = [[0], [1], [2, 3, 5], [4], [6], slice(None)][rng.integers(6)]
        hidden[first : first + length, sensor] = True
    return frame, frame.mask(hidden)


def write(path, days, step, seed=0):
    station(days, step, seed)[1].to_csv(path)


def cost(command, *arguments):
    began = time.monotonic()
    line = [*command, *map(str, arguments)]
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, code, usage = os.wait4(process.pid, 0)
    assert code == 0, line
    return np.array(
        [time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024]
    )


def show(title, costs):
    print(
        f"{title}: {costs[0]:.1f} s, {costs[1]:.1f} s of CPU, {costs[2]:.0f} MB at peak", flush=True
    )


def error(output, days, step):
    """Of the fills of temperature, humidity and pressure, in standard deviations."""
    names = ["air_temp", "rel_humidity", "pressure"]
    truth, seen = (each[names] for each in station(days, step))
    fills = pd.read_csv(output, usecols=names)[names].set_axis(truth.index)
    return float(((fills - truth).abs() / truth.std()).where(seen.isna()).mean().mean())


def whole(title, folder, apart, beside, *, days, step, neighbours):
    paths = [folder / f"{number}.csv" for number in range(neighbours + 1)]
    for seed, path in enumerate(paths):
        apart.submit(write, path, days, step, seed).result()
    arguments = ["fill", paths[0], "-o", folder / "filled.csv"]
    arguments += [word for path in paths[1:] for word in ("--neighbour", path)]
    found = []
    for command in [COMMAND, *([[beside / ".venv/bin/gapfarm"]] if beside else [])]:
        found.append(cost(command, *arguments))
        mae = apart.submit(error, folder / "filled.csv", days, step).result()
        show(f"{title}{', beside' if found[1:] else ''} (MAE {mae:.4f})", found[-1])
    if beside:
        print("  ratios of time, CPU and memory:", (found[0] / found[1]).round(2))


def on_all_cores(folder, apart, beside):
    """Five years at 5 minutes. A checkout `beside` must give the same numbers."""
    long, short, bundle = folder / "five years.csv", folder / "sixty days.csv", folder / "b.zip"
    apart.submit(write, long, 1826, "5min").result()
    apart.submit(write, short, 60, "5min", 1).result()
    commands = [COMMAND, *([[beside / ".venv/bin/gapfarm"]] if beside else [])]
    cost(commands[-1], "export", short, "-o", bundle)
    outputs = [folder / "here.csv", folder / "beside.csv"]
    for title, arguments in {
        "fill": ["fill"],
        "fill --bundle": ["fill", "--bundle", bundle],
        "summarise": ["summarise"],
    }.items():
        found = []
        for command, output in zip(commands, outputs, strict=False):
            found.append(cost(command, *arguments, long, "-o", output))
            show(f"{title}{', beside' if found[1:] else ''}", found[-1])
        if beside:
            print("  ratios of time, CPU and memory:", (found[0] / found[1]).round(2))
            print("  cells that differ:", apart.submit(differing, *outputs).result())


def differing(path, other):
    """In the columns that the other has."""
    ours, theirs = (pd.read_csv(each, dtype=str, keep_default_na=False) for each in (path, other))
    return int((ours[theirs.columns] != theirs).sum().sum())


def appending(folder, apart):
    """One run that brings a row with a gap, as a whole process."""
    logger, bundle = folder / "logger.csv", folder / "bundle.zip"
    apart.submit(write, logger, 60, "10min").result()
    cost(COMMAND, "export", logger, "--model", "TimeOfDayMean", "-o", bundle)
    for days in (60, 3 * 365):
        apart.submit(write, logger, days, "10min").result()
        arguments = ["fill", logger, "--append", "-o", folder / f"{days}.csv"]
        cost(COMMAND, *arguments, "--bundle", bundle)
        end = pd.Timestamp("2015-01-01") + pd.Timedelta(days=days)
        for row, (title, more) in enumerate([("a bundle", ["--bundle", bundle]), ("none", [])]):
            with logger.open("a") as file:
                file.write(f"{end + pd.Timedelta(minutes=10 * row)},,60,4,200,1020,6,0\n")
            show(f"--append to {days} days, with {title}", cost(COMMAND, *arguments, *more))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["long", "neighbours", "cores", "append"])
    parser.add_argument("--beside", type=Path)
    given = parser.parse_args()
    # A child's peak starts from its parent's, so the records are made in another process.
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1) as apart:
        place = Path(name), apart, given.beside
        if "long" in given.parts:
            whole("Ten years at 10 minutes", *place, days=3650, step="10min", neighbours=0)
        if "neighbours" in given.parts:
            whole(
                "A year at 10 minutes, 20 neighbours", *place, days=365, step="10min", neighbours=20
            )
        if "cores" in given.parts:
            on_all_cores(*place)
        if "append" in given.parts:
            appending(Path(name), apart)


if __name__ == "__main__":
    main()
