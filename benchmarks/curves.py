"""Every model's error and time in every case of a sweep, after the epochs that a race asks for.

One fit in this process gives a model's whole curve. Its time is the CPU's, which does not mind what
else the machine does, and a shorter fit is given its share of the epochs.
"""

import time
from dataclasses import replace

import pandas as pd
from threadpoolctl import threadpool_limits

from gapfarm.data.features import Scaling
from gapfarm.gaps.prefill import prefilled
from gapfarm.models import catalogue
from gapfarm.models.interface import Encoder, Imputation, Setup
from gapfarm.models.pypots.library import torch
from gapfarm.scoring.errors import score
from gapfarm.store.artifacts import sweep_cases
from gapfarm.store.database import Database
from gapfarm.store.sweeps import find_sweep
from gapfarm_orchestrator.planning.racing.entrants import Entrant
from gapfarm_orchestrator.sweeps.run import SweepRun
from gapfarm_orchestrator.sweeps.submission import Submission


def drawn_cases(path):
    db = Database.open()
    made = Submission.read(db, path)
    drawing = made.spec.model_copy(update={"name": f"{made.spec.name}-gaps", "models": ("Mean",)})
    with SweepRun(db, drawing.name) as run:
        run.submit(replace(made, spec=drawing))
        run.follow(lambda status: None)
    with db.read() as connection:
        return made.spec, list(sweep_cases(connection, find_sweep(connection, drawing.name).id))


def curve(spec, case, entry):
    hidden = case.mask.hide(case.series)
    visible = prefilled(hidden, spec.prefill, case.mask.hidden)
    encoder, scaling = Encoder.of(visible), Scaling.of(hidden.values)
    target, params = encoder.inputs(visible), spec.compact_params(entry)
    entrant = Entrant(entry.name, params.get("epochs", 1))
    setup = Setup(
        seed=spec.seed + case.repeat,
        window_s=spec.window,
        stride_s=spec.stride,
        checkpoints=tuple({1, entrant.short} - {entrant.epochs}),
    )
    model = entry.build(params, setup)
    began = time.process_time()
    model.fit(target)
    fills = {entrant.epochs: model.impute(target).values}
    epoch_s = (time.process_time() - began) / entrant.epochs
    fills |= model.impute_earlier(target) if setup.checkpoints else {}
    for epochs, values in fills.items():
        answer = Imputation(scaling.to_z(encoder.values.to_units(values)))
        yield {
            "model": entry.name,
            "station": case.station,
            "repeat": case.repeat,
            "epochs": epochs,
            "mae": score(case.series, answer, case.mask.scored, scaling, None)[0].mae,
            "time_s": epoch_s * epochs,
        }


def recorded(path):
    """They are kept in GAPFARM_HOME, so they are recorded only once."""
    kept = Database.open().settings.home / f"{path.stem}-curves.csv"
    if not kept.exists():
        torch.set_num_threads(1)
        threadpool_limits(1)
        spec, cases = drawn_cases(path)
        entries = [catalogue.entry(name) for name in spec.models]
        rows = [row for case in cases for entry in entries for row in curve(spec, case, entry)]
        pd.DataFrame(rows).to_csv(kept, index=False)
    return pd.read_csv(kept)
