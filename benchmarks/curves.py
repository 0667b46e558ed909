"""Records each model's error and time in each case of a sweep, at the epochs that a race uses.

python -m benchmarks.curves SWEEP.toml [SECONDS]

One fit in this process gives a model's whole curve. Its time is the CPU's, which does not mind what
else the machine does, and a shorter fit is given its share of the epochs. With SECONDS, a model
that has taken that long enters no case after its second. The rows are kept in GAPFARM_HOME, and a
second run adds only those that are missing.
"""

import math
import sys
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from gapfarm.data.features import Scaling
from gapfarm.gaps.mask import prefilled
from gapfarm.models import catalogue
from gapfarm.models.interface import Encoder, Imputation, Setup
from gapfarm.models.pypots.library import torch
from gapfarm.scoring.scores import score
from gapfarm.store.artifacts import sweep_cases
from gapfarm.store.database import Database
from gapfarm.store.sweeps import find_sweep
from gapfarm_orchestrator.planning.racing.planner import diagonals
from gapfarm_orchestrator.planning.racing.priors import SHORT_FITS
from gapfarm_orchestrator.sweeps.following import SweepRun
from gapfarm_orchestrator.sweeps.submission import Submission

CASE = ["station", "scenario", "repeat"]
LEAST_CASES = 2


def drawn_cases(path):
    """In the order of a race, so that the first few differ in station and scenario."""
    db = Database.open()
    made = Submission.read(db, path)
    changes = {"name": f"{made.spec.name}-gaps", "models": ("Mean",), "deployed": False}
    drawing = made.spec.model_copy(update=changes)
    with SweepRun(db, drawing.name) as run:
        run.submit(replace(made, spec=drawing))
        run.follow(lambda status: None)
    by_station = {}
    with db.read() as connection:
        for case in sweep_cases(connection, find_sweep(connection, drawing.name).id):
            by_station.setdefault(case.station, []).append(case)
    return made.spec, diagonals(list(by_station.values()))


def curve(spec, case, entry):
    hidden = case.mask.hide(case.series)
    visible = prefilled(hidden, spec.prefill, case.mask.hidden)
    encoder, scaling = Encoder.of(visible), Scaling.of(hidden.values)
    target, params = encoder.inputs(visible), spec.compact_params(entry)
    in_full = params.get("epochs", 1)
    setup = Setup(
        seed=spec.seed + case.repeat,
        window_s=spec.window,
        stride_s=spec.stride,
        checkpoints=tuple(count for count in SHORT_FITS if count < in_full and entry.checkpoints),
    )
    model = entry.build(params, setup, to_fill=spec.as_fill)
    began = time.process_time()
    model.fit(target)
    fitted = time.process_time()
    fills = {in_full: model.impute(target).values}
    epoch_s, impute_s = (fitted - began) / in_full, time.process_time() - fitted
    fills |= model.impute_earlier(target) if setup.checkpoints else {}
    for epochs, values in fills.items():
        answer = Imputation(scaling.to_z(encoder.values.to_units(values)))
        yield {
            "model": entry.name,
            **{key: getattr(case, key) for key in CASE},
            "rows": len(case.series),
            "step_s": case.series.step_s,
            "epochs": epochs,
            "mae": score(case.series, answer, case.mask.scored, scaling, None)[0].mae,
            "time_s": epoch_s * epochs + impute_s,
        }


def recorded(path, allowed_s=math.inf):
    """The curves that are kept, with those added that are missing."""
    torch.set_num_threads(1)
    threadpool_limits(1)
    spec, cases = drawn_cases(path)
    kept = Database.open().settings.home / f"{path.stem}-curves.csv"
    rows = pd.read_csv(kept).to_dict("records") if kept.exists() else []
    for number, case in enumerate(cases):
        for entry in sorted(map(catalogue.entry, spec.models), key=lambda entry: entry.cost):
            # A model's first row in a case is that of its full fit.
            own = [row for row in reversed(rows) if row["model"] == entry.name]
            spent_s = {tuple(map(row.get, CASE)): row["time_s"] for row in own}
            is_new = (case.station, case.scenario, case.repeat) not in spent_s
            if is_new and (number < LEAST_CASES or sum(spent_s.values()) < allowed_s):
                rows += curve(spec, case, entry)
                pd.DataFrame(rows).to_csv(kept, index=False)
    return spec, pd.DataFrame(rows)


if __name__ == "__main__":
    recorded(Path(sys.argv[1]), *map(float, sys.argv[2:]))
