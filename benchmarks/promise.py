"""Whether a default sweep promises what the fill then delivers, on the stations in benchmarks/data.

python -m benchmarks.promise [errors] [tuning] [memory] [--seed N]

Each station gives its most complete 60 days, which then get gaps of 1 hour to 3 days: of the whole
logger, of one sensor at a time, or of both. The sweep and the fill see only that gappy record. The
benchmark fails if a check of any part does.
"""

import argparse
import os
import random
import subprocess
import sys
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import gapfarm
from benchmarks.fills import PATHS

SPAN = pd.Timedelta(days=60)
KINDS = {"whole logger": (12, 0), "one sensor": (0, 8), "mixed": (8, 4)}
"""How many gaps the whole logger has, and how many each sensor has by itself."""
SENSORS = {
    "thermometer": ["air_temp", "air_temp_max", "air_temp_min", "dew_point"],
    "hygrometer": ["rel_humidity", "dew_point"],
    "anemometer": ["wind_speed", "wind_dir", "wind_gust"],
}
SCORED = ["air_temp", "rel_humidity", "wind_speed", "wind_dir"]
NETWORKS = ["DLinear", "TiDE"]
TUNED_SWEEPS = 24


def read(station):
    return pd.read_csv(PATHS[station], index_col=0, parse_dates=True)


def complete_stretch(station):
    """None if the station has no stretch with 98% of its readings."""
    frame = read(station)
    rows = SPAN // (frame.index[1] - frame.index[0])
    present = frame.reindex(columns=SCORED).notna().mean(axis=1).rolling(rows).mean()
    last = int(np.nanargmax(present))
    return frame.iloc[last + 1 - rows : last + 1] if present.iloc[last] >= 0.98 else None


def with_gaps(truth, kind, seed):
    rng, gappy = np.random.default_rng(zlib.crc32(f"{kind} {seed}".encode())), truth.copy()
    whole, each = KINDS[kind]
    for columns in [list(truth)] * whole + list(SENSORS.values()) * each:
        hours = np.exp(rng.uniform(0, np.log(72)))
        start = truth.index[0] + rng.uniform(0.02, 0.93) * SPAN
        gappy.loc[start : start + pd.Timedelta(hours=hours), truth.columns.isin(columns)] = np.nan
    return gappy


def swept(folder, frames, **keys):
    """A finished sweep of these stations, with the defaults for all but the models."""
    folder.mkdir()
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv")
    keys = {"name": folder.name, "stations": str(folder / "*.csv"), "deployed": False, **keys}
    sweep = gapfarm.Farm().submit(keys, background=False)
    assert not sweep.wait().failed
    return sweep


def delivered_error(truth, gappy, filled, variable):
    cells = (gappy[variable].isna() & truth[variable].notna()).to_numpy(copy=True)
    off = filled[variable].to_numpy() - truth[variable].to_numpy()
    if variable == "wind_dir":
        off, cells = (off + 180) % 360 - 180, cells & (truth.wind_speed > 0).to_numpy()
    return np.abs(off[cells]).mean()


def errors(home, seed):
    stretches = {name: complete_stretch(name) for name in PATHS}
    truths = {name: truth for name, truth in stretches.items() if truth is not None}
    rows = []
    for kind in KINDS:
        gappy = {name: with_gaps(truth, kind, f"{name} {seed}") for name, truth in truths.items()}
        folder = home / kind.replace(" ", "-")
        sweep = swept(folder, gappy, models=["Lerp", "TimeOfDayMean", "StationFill"])
        promises = sweep.rank().to_dict()["recommendation"]["errors_by_station"]
        run("fill", "--sweep", sweep.name, "-o", folder / "filled")
        for name, truth in truths.items():
            filled = pd.read_csv(folder / "filled" / f"{name}-filled.csv")
            for each in promises[name]:
                found = delivered_error(truth, gappy[name], filled, each["variable"])
                held = each["interval"][0] <= found <= each["interval"][1]
                width = (each["interval"][1] / each["interval"][0]) ** 0.5
                rows.append((kind, each["variable"], each["mae"], found, held, width))
    table = pd.DataFrame(
        rows, columns=["kind", "variable", "promised", "delivered", "held", "width"]
    )
    table["within 20%"] = (table.promised / table.delivered - 1).abs() <= 0.2
    means = table.groupby(["kind", "variable"], sort=False).mean()
    means.insert(2, "ratio", means.promised / means.delivered)
    print(f"Means over {len(truths)} stations:\n{means.round(2).to_string()}")
    print(f"Held: {table.held.mean():.0%}. Within 20%: {table['within 20%'].mean():.0%}")
    return (means.ratio - 1).abs().max() <= 0.2 and table.held.mean() >= 0.85


def tuning(home, seed):
    """One search is one piece of luck, however many cases it has. So there are many sweeps."""
    stretches = {name: complete_stretch(name) for name in PATHS}
    truths = {name: truth for name, truth in stretches.items() if truth is not None}
    changes = []
    for number in range(TUNED_SWEEPS):
        chance = random.Random(f"{seed} {number}")
        names = chance.sample(sorted(truths), chance.choice([1, 2, 2, 4]))
        kind, epochs = chance.choice(list(KINDS)), chance.choice([20, 50])
        gappy = {name: with_gaps(truths[name], kind, f"{name} {seed} {number}") for name in names}
        keys = {"models": NETWORKS, "step": "1h", "epochs": epochs, "tune": {}}
        results = swept(home / f"tuned{number}", gappy, **keys).results()
        errors = results.pivot_table("mae", ["model", "station", "repeat"], "role")
        changes.append((errors.tuned / errors.compact - 1).groupby("model").mean())
    found = pd.DataFrame(changes).agg(["mean", "sem", "min", "max", np.count_nonzero])
    print(f"Change in test MAE from tuning, over the sweeps:\n{found.round(4).to_string()}")
    return found.loc["mean"].max() <= 0


def memory(home, _):
    """The least budget for RAM that each model passes, beside the peak of the fill that runs it."""
    records = {
        "60 days of four": with_gaps(complete_stretch("jfk")[SCORED], "mixed", 0),
        "a year of seven": read("apalachicola_fl_15min"),
    }
    fits = True
    for number, (about, record) in enumerate(records.items()):
        models, folder = ["Lerp", "StationFill", "DLinear"], home / f"memory{number}"
        sweep = swept(folder, {"station": record}, models=models, span="30d", repeats=1, epochs=1)
        for standing in sweep.rank(max_ram=1).to_dict()["standings"]:
            model, budget = standing["model"], standing["breaches"][0]["value"]
            fill = ["fill", folder / "station.csv", "-o", home / "filled.csv", "--model", model]
            alone = run(*fill, *["--param=epochs=1"] * (model in NETWORKS))
            looked_up = run(*fill, "--sweep", sweep.name)
            print(
                f"{about}, {model}: {standing['figures']['ram_mb']:.0f} MB in its job, passes at "
                f"{budget:.0f}; fill takes {alone:.0f}, and with --sweep {looked_up:.0f}",
                flush=True,
            )
            fits &= max(alone, looked_up) <= budget
    return fits


def run(*arguments):
    """Run the command, and return its peak memory in MB."""
    command = ["/usr/bin/time", "-f", "%M", sys.executable, "-m", "gapfarm_orchestrator"]
    done = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return int(done.stderr.split()[-1]) / 1024


def main():
    parts = {part.__name__: part for part in (errors, tuning, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with TemporaryDirectory() as home:
        for name in ("GAPFARM_DATABASE_URL", "GAPFARM_BROKER_URL"):
            os.environ.pop(name, None)
        os.environ["GAPFARM_HOME"] = home
        failed = [name for name in arguments.parts if not parts[name](Path(home), arguments.seed)]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
