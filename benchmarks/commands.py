"""Times each command that ends by itself, and its Python twin, as whole processes.

python -m benchmarks.commands [small] [large]
"""

import os
import shlex
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tomli_w

from benchmarks.filling import cost, write
from tests.commands import COMMAND
from tests.mcdm.sweeps import MadeSweep

SIZES = {"small": (45, "1h", 5, 2, 3), "large": (5 * 365, "5min", 30, 30, 10)}
"""A record's days and step; a sweep's models, stations and repeats."""
QUERY = "SELECT model, avg(mae) FROM results GROUP BY model"
TWINS = {
    "models": "list_models()",
    "inspect hill.csv": "inspect('hill.csv')",
    "init hill.csv -o first.toml": "init(['hill.csv'], 'second.toml')",
    "run grid.toml --dry-run": "Farm().dry_run('grid.toml')",
    "fill hill.csv -o filled.csv": "fill('hill.csv', output='filled.csv')",
    "summarise hill.csv --by month -o months.csv": "summarise('hill.csv', by='month')",
    "export hill.csv -o a.gfb": "export('hill.csv', 'b.gfb')",
    "fill hill.csv --bundle a.gfb -o b.csv": "fill('hill.csv', bundle='a.gfb', output='b.csv')",
    "data add hill.csv": "Farm().add_stations('hill.csv', name='twin')",
    "data list": "Farm().stations()",
    "data remove hill": "Farm().remove_station('twin')",
    "status": "Farm().status()",
    "workers": "Farm().workers()",
    "logs 1": "Farm().logs(1)",
    "results made": "results('made')",
    "results made --csv": "results('made').to_csv()",
    f"sql '{QUERY}'": f"Farm().sql('{QUERY}')",
    "rank made": "Farm().sweep('made').rank()",
    "report made -o r.html": "Farm().sweep('made').report('r.html')",
    "archive made -o made.zip": "Farm().sweep('made').archive('made.zip')",
    "import made.zip --name one": "Farm().import_sweep('made.zip', name='two')",
    "compare made one": "Farm().sweep('made').compare('two')",
    "pause one": "Farm().sweep('two').pause()",
    "cancel one": "Farm().sweep('two').cancel()",
    "delete one --yes": "Farm().sweep('two').delete()",
}


def prepare(days, step, models, stations, repeats):
    write(Path("hill.csv"), days, step, seed=11)
    keys = {"stations": ["hill.csv"], "models": "edge46", "repeats": stations * repeats}
    Path("grid.toml").write_text(tomli_w.dumps({"name": "grid", **keys}))
    sweep = MadeSweep(stations=[f"s{n}" for n in range(stations)], repeats=repeats, rows=3000)
    for number, (mae, fit_s) in enumerate(
        np.random.default_rng(3).uniform([0.5, 1], [1, 500], (models, 2))
    ):
        sweep.add(f"model{number}", mae, fit_s=fit_s)


def main(size):
    for name in [name for name in os.environ if name.startswith("GAPFARM_")]:
        del os.environ[name]
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["GAPFARM_HOME"] = folder
        prepare(*SIZES[size])
        print(f"{size:<44} seconds  in Python")
        for line, twin in TWINS.items():
            seconds = cost(COMMAND, *shlex.split(line))[0]
            twin_s = cost([sys.executable, "-c"], f"import gapfarm; gapfarm.{twin}")[0]
            print(f"{line[:44]:<44} {seconds:7.1f} {twin_s:10.1f}", flush=True)


if __name__ == "__main__":
    for size in sys.argv[1:] or SIZES:
        main(size)
